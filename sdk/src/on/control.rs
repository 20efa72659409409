//! How the program's threads talk to the worker. It is all atomics, so a signal handler may too.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::thread::Thread;
use std::time::{Duration, Instant};

use once_cell::sync::OnceCell;
use tickscope_ring::record::MAX_SITE;
use tickscope_wire::Cause;

use super::gate;

/// How often a thread that waits for the worker looks again.
pub const POLL: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Control {
    worker: OnceCell<Thread>,
    /// The worker is in a long sleep, from which busy threads should wake it.
    pub is_dozing: AtomicBool,
    /// A thread found no room.
    pub is_starved: AtomicBool,
    /// Each request to deliver takes the next ticket.
    pub requested: AtomicU64,
    pub delivered: AtomicU64,
    /// The last ticket after which a first connection was tried, in vain.
    pub unreachable: AtomicU64,
    /// The worker is to stop; then, that it has.
    pub should_stop: AtomicBool,
    pub has_stopped: AtomicBool,
    cause: AtomicU64,
}

impl Control {
    /// Called by the worker.
    pub fn register_worker(&self) {
        let _ = self.worker.set(std::thread::current());
    }

    pub fn wake(&self) {
        if let Some(worker) = self.worker.get() {
            worker.unpark();
        }
    }

    pub fn set_cause(&self, cause: Cause) {
        self.cause.store(cause.0, SeqCst);
    }

    pub fn take_cause(&self) -> Option<Cause> {
        Some(Cause(self.cause.swap(0, SeqCst))).filter(|&cause| cause != Cause::default())
    }

    /// Has everything so far delivered, and returns whether it was within `patience`. If
    /// `needs_collector`, gives up as soon as it is clear that there never was one.
    pub fn deliver(&self, patience: Option<Duration>, needs_collector: bool) -> bool {
        let started = Instant::now();
        let ticket = self.requested.fetch_add(1, SeqCst) + 1;
        self.wake();
        while self.delivered.load(SeqCst) < ticket {
            if self.has_stopped.load(SeqCst)
                || needs_collector && self.unreachable.load(SeqCst) >= ticket
                || patience.is_some_and(|patience| started.elapsed() >= patience)
            {
                return false;
            }
            std::thread::sleep(POLL.max(started.elapsed() / 16).min(POLL * 25));
        }
        true
    }
}

/// Hands out site ids, and keeps names within their share of the memory.
pub struct NameBudget {
    left: AtomicUsize,
}

/// Survives `fork`, so that a child's ids are all above its parent's.
static NEXT_SITE: AtomicU32 = AtomicU32::new(2);

impl NameBudget {
    /// What a definition costs besides its strings.
    const OVERHEAD: usize = 32;

    pub fn new(bytes: usize) -> NameBudget {
        NameBudget { left: AtomicUsize::new(bytes) }
    }

    pub fn spend(&self, bytes: usize) -> bool {
        self.left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes + Self::OVERHEAD))
            .is_ok()
    }

    /// A new id or, past the budget, the first id of the process, which stands for all the rest.
    pub fn reserve_site(&self, bytes: usize) -> u32 {
        self.spend(bytes).then(next_site).flatten().unwrap_or_else(gate::first_id)
    }
}

pub fn next_site() -> Option<u32> {
    NEXT_SITE.fetch_update(Relaxed, Relaxed, |id| (id <= MAX_SITE).then_some(id + 1)).ok()
}
