//! When the rings are swept, and for how long the worker sleeps.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::link::Link;
use crate::on::state::control::POLL;
use crate::on::state::runtime::Runtime;

/// The longest that an event waits in its ring, and the worker's sleep in a quiet program.
pub(super) const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// The sweep interval once no thread has recorded for [`IDLE_AFTER`], when waking is most of what
/// the SDK costs.
const IDLE_SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// Until the late handlers are there, a signal loses what has not been sent, so sweeps come more often.
const UNGUARDED_SWEEP_INTERVAL: Duration = Duration::from_millis(4);
/// The longest sleep while recording waits on demand. The rings then get next to nothing, so they are
/// swept when the worker wakes to dial.
const WAITING_SLEEP: Duration = Duration::from_secs(1);
/// The worker's sleep in a busy program, which grows while it finds too little to sweep. Polling
/// spares the threads from waking it.
pub(super) const BUSY_SLEEP: Duration = Duration::from_millis(1);
const LONGEST_BUSY_SLEEP: Duration = Duration::from_millis(5);
pub(super) const STAY_BUSY: Duration = Duration::from_millis(250);
/// A quiet program still sends a chunk this often, so that its open zones are known to last.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub(super) struct Nap {
    pub length: Duration,
    pub is_busy: bool,
}

pub(super) struct Pace {
    /// Whether every signal that ends the program leaves time for its tail.
    pub is_guarded: bool,
    last_sweep: Instant,
    last_chunk: Instant,
    last_heard: Instant,
    busy_until: Instant,
}

impl Pace {
    pub(super) fn new(is_guarded: bool) -> Pace {
        let now = Instant::now();
        Pace { is_guarded, last_sweep: now, last_chunk: now, last_heard: now, busy_until: now }
    }

    /// Whether a sweep is to begin now. If so, it is taken to have begun.
    pub(super) fn begins_sweep(
        &mut self,
        runtime: &Runtime,
        link: Option<&Link>,
        is_asked: bool,
    ) -> bool {
        let now = Instant::now();
        // With many threads, each holding a block, room can run out below the usual pressure.
        let is_waited_for = || {
            now >= self.last_sweep + BUSY_SLEEP && runtime.control.needs_room.swap(false, Relaxed)
        };
        if runtime.arena.pressure() >= runtime.sweep_pressure {
            self.busy_until = now + STAY_BUSY;
        } else if !is_asked && now < self.next_sweep(link) && !is_waited_for() {
            return false;
        }
        self.last_sweep = now;
        true
    }

    pub(super) fn note_chunk(&mut self, is_from_a_thread: bool) {
        self.last_chunk = Instant::now();
        if is_from_a_thread {
            self.last_heard = self.last_chunk;
        }
    }

    pub(super) fn is_heartbeat_due(&self) -> bool {
        self.last_chunk.elapsed() >= HEARTBEAT
    }

    fn next_sweep(&self, link: Option<&Link>) -> Instant {
        if !self.is_guarded && link.is_none_or(Link::is_welcome) {
            return self.last_sweep + UNGUARDED_SWEEP_INTERVAL;
        }
        let is_idle = self.last_sweep > self.last_heard + IDLE_AFTER;
        self.last_sweep + if is_idle { IDLE_SWEEP_INTERVAL } else { SWEEP_INTERVAL }
    }

    /// The sleep of a worker that has nothing to do. `is_waiting` if recording waits on demand.
    pub(super) fn nap(&self, link: Option<&Link>, is_waiting: bool) -> Nap {
        let now = Instant::now();
        let is_busy = now < self.busy_until;
        let own = match is_busy {
            true => (now - self.last_sweep).clamp(BUSY_SLEEP, LONGEST_BUSY_SLEEP),
            false if is_waiting => WAITING_SLEEP,
            false => self.next_sweep(link).saturating_duration_since(now),
        };
        // While the backlog blocks sweeps, the next one is overdue for as long as that lasts.
        let own = if own.is_zero() { BUSY_SLEEP * 10 } else { own };
        let links = link.and_then(|link| link.next_look(now));
        Nap { length: links.map_or(own, |links| links.min(own)).max(POLL), is_busy }
    }
}
