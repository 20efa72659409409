//! What the kernel tells of the sampled threads, and what is made of it on the way to a stream.

use std::sync::Arc;

use tickscope_trace::Nanos;
use tickscope_wire::wait::Reason;

use super::binary::{BinaryFile, FileId};

/// The frame pointer, the stack pointer and the instruction pointer, by the kernel's numbers.
#[cfg(target_arch = "x86_64")]
pub(super) const REGISTERS: [u8; 3] = [6, 7, 8];
/// The frame pointer, the link register, the stack pointer and the instruction pointer, by the
/// kernel's numbers.
#[cfg(target_arch = "aarch64")]
pub const REGISTERS: [u8; 4] = [29, 30, 31, 32];

pub(super) type Registers = [u64; REGISTERS.len()];

/// One thing that happened to a thread. Its time and its ids are those that the collector sees.
pub(super) struct Record {
    pub time: Nanos,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    pub what: What,
}

/// A place in a file or, with no file, an address.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct StackFrame {
    pub file: Option<Arc<BinaryFile>>,
    pub offset: u64,
}

/// What the kernel has copied of a thread.
#[derive(Default)]
pub(super) struct Snapshot {
    pub registers: Option<Registers>,
    /// The top of the stack.
    pub stack: Vec<u8>,
    /// The return addresses that the frame pointers lead to, the innermost first.
    pub by_frame_pointers: Vec<u64>,
    /// The same for the kernel's own stack.
    pub in_kernel: Vec<u64>,
}

/// A stack that has been unwound, its innermost frame first.
#[derive(Default)]
pub(super) struct CallStack {
    pub in_kernel: Vec<u64>,
    pub frames: Vec<StackFrame>,
    /// Whether its outer callers are missing.
    pub is_cut: bool,
}

/// Why a stack was taken.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Occasion {
    /// The thread has run for one period.
    Tick,
    /// It is about to leave the processor.
    Leaving,
    /// It was seen blocked, and had not run since this time.
    Blocked(Reason, Nanos),
}

/// A process that has other ids or another clock than the collector.
#[derive(Clone, PartialEq)]
pub(super) struct Inside {
    pub pid: u32,
    /// The process's [`boot_id`](tickscope_wire::meta::Program::boot_id).
    pub system: String,
    /// What the process's monotonic clock is ahead of the collector's.
    pub shift: Nanos,
}

pub(super) enum What {
    Sample {
        /// The id of the perf event that took the sample.
        event: u64,
        occasion: Occasion,
        snapshot: Snapshot,
    },
    /// A sample that has been unwound.
    Stack(Occasion, CallStack),
    /// Code was mapped.
    Map {
        start: u64,
        len: u64,
        offset: u64,
        file: FileId,
    },
    Name {
        name: String,
        is_exec: bool,
    },
    /// A thread began, which may be the first of its process.
    Fork {
        parent_pid: u32,
        parent_tid: u32,
    },
    /// A thread was there already when sampling began.
    Found {
        name: String,
    },
    /// How the thread sees itself: its process, and its own id.
    Inside(Inside, u32),
    Exit,
    SwitchIn,
    SwitchOut {
        is_preempted: bool,
    },
    /// The thread `woken` was made ready. The record's own thread, which need not be a sampled one, did that
    /// unless it was an interrupt.
    Wake {
        woken: u32,
        is_interrupt: bool,
    },
    /// The kernel takes no samples for a while, or takes them again.
    Throttle {
        is_on: bool,
    },
    /// The processor's ring is full, so what happens there until this time is not known.
    Blind {
        until: Nanos,
    },
    /// So many records were lost meanwhile.
    Lost(u64),
    Nothing,
}
