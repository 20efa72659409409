//! The life of a process, as far as recording goes.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;

use super::gate;
use super::runtime::Runtime;
use crate::on::sys::LeakedRef;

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
static RUNTIME: LeakedRef<Runtime> = LeakedRef::new();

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

/// The runtime, which exists from the end of [`Phase::Starting`] on, unless starting failed.
pub(crate) fn runtime() -> Option<&'static Runtime> {
    RUNTIME.get()
}

pub(crate) fn set_runtime(runtime: Option<&'static Runtime>) {
    RUNTIME.set(runtime);
}
