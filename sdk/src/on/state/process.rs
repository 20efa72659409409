//! The life of a process, as far as recording goes.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::{gate, warn};

/// How long a thread waits for another to start recording. It may hold a lock that the other
/// needs, such as its allocator's, so it cannot wait for ever.
pub(crate) const START_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// There has been no event, or recording has been off. The child of a `fork` begins here again.
    NotStarted,
    /// One thread is making the runtime, and the others wait for it.
    Starting,
    /// A young child of a `fork`, which may be about to `exec`: it has rings, and no threads yet.
    Forked,
    Recording,
    /// The process is exiting, or recording has failed. Zones that are open still get their ends.
    Ending,
}

static PHASE: AtomicU8 = AtomicU8::new(Phase::NotStarted as u8);

#[inline]
pub(crate) fn phase() -> Phase {
    use Phase::*;
    [NotStarted, Starting, Forked, Recording, Ending][usize::from(PHASE.load(SeqCst)).min(4)]
}

/// Moves to the phase `to`. Returns false if the phase is not `from`, because another thread was
/// first.
pub(crate) fn advance(from: Phase, to: Phase) -> bool {
    PHASE.compare_exchange(from as u8, to as u8, SeqCst, SeqCst).is_ok()
}

/// Stops recording for good.
pub(crate) fn end() {
    PHASE.store(Phase::Ending as u8, SeqCst);
    gate::stop();
}

/// Stops recording for good, and says why.
pub(crate) fn give_up(reason: &dyn std::fmt::Display) {
    warn(format_args!("not recording: {reason}"));
    end();
}
