//! How the program's threads talk to the worker. It is all atomics, so a signal handler may too.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::thread::Thread;
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use tickscope_wire::Cause;

use crate::on::sys;

/// How often a thread that waits for the worker looks again.
pub(crate) const POLL: Duration = Duration::from_micros(200);

/// Polls `is_so`, and returns whether it came true within `patience`. The longer that takes, the
/// less often it is polled.
pub(crate) fn wait_until(patience: Duration, is_so: impl Fn() -> bool) -> bool {
    let began = Instant::now();
    while !is_so() {
        let waited = began.elapsed();
        if waited >= patience {
            return false;
        }
        sys::keeping_errno(|| std::thread::sleep((waited / 16).clamp(POLL / 10, POLL * 25)));
    }
    true
}

#[derive(Default)]
pub(crate) struct Control {
    worker: OnceCell<Thread>,
    /// The worker has opened all that it needs.
    pub is_ready: AtomicBool,
    /// The program has no thread left.
    pub is_abandoned: AtomicBool,
    /// The worker is in a long sleep, from which busy threads should wake it.
    pub is_sleeping_long: AtomicBool,
    /// A thread found no room.
    pub needs_room: AtomicBool,
    /// The last ticket that was taken, and the last that was served. Each request to deliver takes
    /// the next ticket.
    pub requested: AtomicU64,
    pub delivered: AtomicU64,
    /// The last ticket after which a first connection was tried, in vain.
    pub unreachable: AtomicU64,
    /// Snapshots that were asked for and are not saved yet.
    pub unsaved: AtomicUsize,
    /// Set when the worker is to stop. The worker sets `has_stopped` once it has.
    pub should_stop: AtomicBool,
    pub has_stopped: AtomicBool,
    /// The number of the thread that got the signal of a crash, or zero.
    pub crashed_thread: AtomicU32,
    cause: AtomicU64,
}

impl Control {
    /// Makes the calling thread the worker, which [`Control::wake`] wakes.
    pub(crate) fn register_worker(&self) {
        let _ = self.worker.set(std::thread::current());
    }

    pub(crate) fn wake(&self) {
        if let Some(worker) = self.worker.get() {
            worker.unpark();
        }
    }

    pub(crate) fn set_cause(&self, cause: Cause) {
        self.cause.store(cause.0, SeqCst);
    }

    pub(crate) fn take_cause(&self) -> Option<Cause> {
        Some(Cause(self.cause.swap(0, SeqCst))).filter(|&cause| cause != Cause::default())
    }

    /// Asks the worker to deliver everything so far, and returns whether it did within `patience`.
    /// With `needs_collector`, this gives up as soon as it is clear that there never was a
    /// collector.
    pub(crate) fn deliver(&self, patience: Option<Duration>, needs_collector: bool) -> bool {
        let ticket = self.requested.fetch_add(1, SeqCst) + 1;
        self.wake();
        let is_delivered = || self.delivered.load(SeqCst) >= ticket;
        wait_until(patience.unwrap_or(Duration::MAX), || {
            is_delivered()
                || self.has_stopped.load(SeqCst)
                || needs_collector && self.unreachable.load(SeqCst) >= ticket
        });
        is_delivered()
    }

    /// Tells the worker to stop, and gives it `patience` to do so. This takes no ticket, since
    /// serving one would put a chunk after the end marker.
    pub(crate) fn stop(&self, patience: Duration) {
        self.should_stop.store(true, SeqCst);
        self.wake();
        wait_until(patience, || self.has_stopped.load(SeqCst));
    }
}
