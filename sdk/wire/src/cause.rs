//! Why a process ended.

use std::fmt;

/// The signals by their numbers on Linux, from 1 up. Other systems translate theirs by name.
const SIGNALS: [&str; 31] = [
    "SIGHUP",
    "SIGINT",
    "SIGQUIT",
    "SIGILL",
    "SIGTRAP",
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGKILL",
    "SIGUSR1",
    "SIGSEGV",
    "SIGUSR2",
    "SIGPIPE",
    "SIGALRM",
    "SIGTERM",
    "SIGSTKFLT",
    "SIGCHLD",
    "SIGCONT",
    "SIGSTOP",
    "SIGTSTP",
    "SIGTTIN",
    "SIGTTOU",
    "SIGURG",
    "SIGXCPU",
    "SIGXFSZ",
    "SIGVTALRM",
    "SIGPROF",
    "SIGWINCH",
    "SIGIO",
    "SIGPWR",
    "SIGSYS",
];

/// A class in the upper half, and a status or a signal in the lower. Zero is no known cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Cause(pub u64);

impl Cause {
    const STATUS_CLASS: u64 = 1;
    const SIGNAL_CLASS: u64 = 2;
    /// `exit` was called or `main` returned, with a status that is not known.
    pub const EXIT: Cause = Cause(3 << 32);
    /// The library that holds the SDK was unloaded, or its program exited.
    pub const UNLOAD: Cause = Cause(4 << 32);
    /// A thread ran out of stack.
    pub const STACK_OVERFLOW: Cause = Cause(5 << 32);
    /// On Windows, an exception that nothing handled.
    pub const EXCEPTION: Cause = Cause(6 << 32);
    /// On Windows, Ctrl-C or a closed console.
    pub const CONSOLE_EVENT: Cause = Cause(7 << 32);
    /// The collector has found the process gone, with no word from it.
    pub const VANISHED: Cause = Cause(8 << 32);
    /// What `abort` raises.
    pub const ABORT: Cause = Cause::signal(6);

    /// What Rust exits with when the main thread panics.
    pub const PANIC: Cause = Cause::status(101);

    const IN_WORDS: [(Cause, &str); 6] = [
        (Cause::EXIT, "exit"),
        (Cause::UNLOAD, "exit or unload"),
        (Cause::STACK_OVERFLOW, "a stack overflow"),
        (Cause::EXCEPTION, "an unhandled exception"),
        (Cause::CONSOLE_EVENT, "Ctrl-C, or a closed console"),
        (Cause::VANISHED, "a kill, `_exit` or `exec`"),
    ];

    /// An exit with this status.
    pub const fn status(status: i32) -> Cause {
        Cause(Cause::STATUS_CLASS << 32 | status as u32 as u64)
    }

    /// The signal that has this number on Linux.
    pub const fn signal(number: u32) -> Cause {
        Cause(Cause::SIGNAL_CLASS << 32 | number as u64)
    }

    /// The signal with a name such as `SIGTERM`.
    pub fn signal_named(name: &str) -> Option<Cause> {
        (1..)
            .zip(SIGNALS)
            .find(|(_, known)| *known == name)
            .map(|(number, _)| Cause::signal(number))
    }

    /// Whether the cause is a fault or a kill, rather than an exit or a request to end.
    pub fn is_crash(self) -> bool {
        let is_request = ["SIGHUP", "SIGINT", "SIGPIPE", "SIGTERM"]
            .iter()
            .any(|name| Cause::signal_named(name) == Some(self));
        [Cause::PANIC, Cause::STACK_OVERFLOW, Cause::EXCEPTION, Cause::VANISHED].contains(&self)
            || self.0 >> 32 == Cause::SIGNAL_CLASS && !is_request
    }

    /// The cause that is printed as these words.
    pub fn from_words(words: &str) -> Option<Cause> {
        let status = || words.strip_prefix("exit with status ")?.parse().ok().map(Cause::status);
        let signal = || words.strip_prefix("signal ")?.parse().ok().map(Cause::signal);
        let fixed =
            Cause::IN_WORDS.iter().find(|(_, known)| *known == words).map(|(cause, _)| *cause);
        fixed.or_else(status).or_else(signal).or_else(|| Cause::signal_named(words))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.0 as u32;
        let fixed = Cause::IN_WORDS.iter().find(|(known, _)| known == self);
        match (fixed, self.0 >> 32, SIGNALS.get((number as usize).wrapping_sub(1))) {
            (Some((_, words)), ..) | (_, Cause::SIGNAL_CLASS, Some(words)) => f.write_str(words),
            (_, Cause::SIGNAL_CLASS, None) => write!(f, "signal {number}"),
            (_, Cause::STATUS_CLASS, _) => write!(f, "exit with status {}", number as i32),
            _ => write!(f, "a cause that this version does not know ({:#x})", self.0),
        }
    }
}
