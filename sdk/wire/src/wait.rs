//! What a [`Kind::Wait`](crate::Kind::Wait) row tells, and the stack frames that stand for no function.

/// The field that has the id of the thread that ended the wait, if that was a sampled one.
pub const WAKER: &str = "woken_by";
/// The field that has the id of that thread's process, if it is another.
pub const WAKER_PROCESS: &str = "woken_by_pid";

/// The category of the kernel's functions.
pub const KERNEL_MODULE: &str = "[kernel]";
/// The name that stands for those where they are not known.
pub const KERNEL: &str = "(kernel)";
/// The outermost frame of a stack whose further callers are not known.
pub const CUT_STACK: &str = "(cut stack)";

/// Why a thread was off the processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    /// It was ready to run.
    Preempted,
    /// It waited for a mutex, a channel, a condition variable or the end of a thread.
    Lock,
    /// It had asked to sleep.
    Sleep,
    /// It waited for input or output.
    Io,
    /// It was blocked for another reason, or for one that is not known.
    Other,
}

impl Reason {
    /// The name of a wait that has this reason.
    pub fn name(self) -> &'static str {
        match self {
            Reason::Preempted => "preempted",
            Reason::Lock => "lock",
            Reason::Sleep => "sleep",
            Reason::Io => "io",
            Reason::Other => "other",
        }
    }

    /// The reason of a wait that has this name.
    pub fn named(name: &str) -> Reason {
        let known = [Reason::Preempted, Reason::Lock, Reason::Sleep, Reason::Io];
        known.into_iter().find(|reason| reason.name() == name).unwrap_or(Reason::Other)
    }
}
