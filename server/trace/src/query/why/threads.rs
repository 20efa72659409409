//! Gives each moment of one thread to one share.

use rustc_hash::FxHashMap;

use super::share::{CauseKind, Key, Share};
use crate::model::folded::FoldedPart;
use crate::{Event, Nanos, Window};

/// Whose work a zone is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Owner {
    /// The work of the call that is explained.
    Subject,
    /// Work that the call may have waited for.
    Other,
    /// Work that is known to be another request's.
    OtherRequest,
}

#[derive(Clone, Copy)]
pub(super) struct OpenZone {
    pub end: Nanos,
    pub path: u32,
    pub owner: Owner,
}

pub(super) struct Timeline {
    thread: u32,
    window: Window,
    /// All time before this has been given to shares.
    now: Nanos,
    /// The open zones. The first stands for the time outside of zones, and never ends.
    zones: Vec<OpenZone>,
    /// The end of the thread's last run, if the trace tells when it was on a processor.
    runs_until: Option<Nanos>,
    /// The end of the thread's last wait for a lock, and the lock's name.
    lock: (Nanos, u32),
    pub shares: FxHashMap<Key, Share>,
}

impl Timeline {
    pub(super) fn new(thread: u32, window: Window, owner: Owner, is_scheduled: bool) -> Timeline {
        Timeline {
            thread,
            window,
            now: window.from,
            zones: vec![OpenZone { end: Nanos::MAX, path: 0, owner }],
            runs_until: is_scheduled.then_some(Nanos::MIN),
            lock: (Nanos::MIN, 0),
            shares: FxHashMap::default(),
        }
    }

    pub(super) fn innermost(&self) -> OpenZone {
        self.zones[self.zones.len() - 1]
    }

    fn share(&mut self, kind: CauseKind, lock: u32) -> Option<&mut Share> {
        let (OpenZone { path, owner, .. }, thread) = (self.innermost(), self.thread);
        let key = Key { is_elsewhere: owner != Owner::Subject, kind, path, lock };
        (owner != Owner::OtherRequest)
            .then(|| self.shares.entry(key).or_insert_with(|| Share { thread, ..Share::default() }))
    }

    /// Gives out the time up to `time`.
    pub(super) fn advance(&mut self, time: Nanos) {
        loop {
            while self.zones.pop_if(|zone| zone.end <= self.now).is_some() {}
            if self.now >= time {
                return;
            }
            let (zone, now) = (self.innermost(), self.now);
            let (kind, lock, until) = match self.runs_until {
                _ if self.lock.0 > now => (CauseKind::Lock, self.lock.1, self.lock.0),
                Some(until) if until <= now => (CauseKind::Waiting, 0, time),
                until => (CauseKind::Zone, 0, until.unwrap_or(time)),
            };
            let is_known_work =
                kind == CauseKind::Lock || kind == CauseKind::Zone && self.runs_until.is_some();
            self.now = time.min(until).min(zone.end);
            let passed = self.now - now;
            // Another thread that is in no zone may just be idle.
            if (zone.path != 0 || zone.owner == Owner::Subject || is_known_work)
                && let Some(share) = self.share(kind, lock)
            {
                share.time += passed;
            }
        }
    }

    pub(super) fn enter(&mut self, zone: &Event, extra: &[u8], path: u32, owner: Owner) {
        let reaches_out = zone.start < self.window.from || zone.end() > self.window.to;
        self.zones.push(OpenZone { end: zone.end(), path, owner });
        if let Some(share) = self.share(CauseKind::Zone, 0) {
            share.calls += 1;
            share.reaches_out |= reaches_out;
            share.offer(zone, extra);
        }
    }

    /// Takes folded zones, whose path is `path`, as one zone that is as long as they were busy.
    pub(super) fn enter_folded(&mut self, part: FoldedPart, path: u32) {
        let outer = self.innermost();
        self.zones.push(OpenZone { end: outer.end.min(self.now + part.busy), path, ..outer });
        if let Some(share) = self.share(CauseKind::Zone, 0) {
            share.calls += part.zones;
        }
    }

    pub(super) fn run(&mut self, run: &Event) {
        self.runs_until = Some(run.end());
    }

    pub(super) fn wait(&mut self, wait: &Event, lock: u32) {
        let reaches_out = wait.start < self.window.from || wait.end() > self.window.to;
        self.lock = (wait.end(), lock);
        if let Some(share) = self.share(CauseKind::Lock, lock) {
            share.reaches_out |= reaches_out;
            share.offer(wait, &[]);
        }
    }

    pub(super) fn sample(&mut self, stack: u64) {
        if self.lock.0 <= self.now
            && let Some(share) = self.share(CauseKind::Zone, 0)
        {
            *share.samples.entry(stack).or_default() += 1;
        }
    }
}
