//! Gives each moment of one thread to one share.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tickscope_wire::wait::Reason;

use super::intervals::Intervals;
use super::share::{Awaited, CauseKind, Key, Share, Wait};
use crate::model::folded::FoldedPart;
use crate::{Event, Kind, Nanos, Trace, Window};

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

/// What a thread does for a while, apart from the zones that it is in.
#[derive(Clone, Copy)]
pub(super) struct State {
    pub until: Nanos,
    pub kind: CauseKind,
    /// As in a [`Key`].
    pub lock: u32,
    pub reason: Option<Reason>,
    pub stack: u64,
    pub awaited: Option<Awaited>,
}

impl State {
    pub(super) fn new(kind: CauseKind, until: Nanos) -> State {
        State { until, kind, lock: 0, reason: None, stack: 0, awaited: None }
    }
}

pub(super) struct Timeline {
    thread: u32,
    window: Window,
    /// The times that count.
    counted: Intervals,
    /// All time before this has been given to shares.
    now: Nanos,
    /// The open zones. The first stands for the time outside of zones, and never ends.
    zones: Vec<OpenZone>,
    /// What the sampler has last told of the thread, if it has followed that.
    scheduled: Option<State>,
    /// What the time is of which the sampler tells nothing.
    untold: CauseKind,
    /// The thread's last wait for one of tickscope's locks, or for a device.
    lock: State,
    pub shares: FxHashMap<Key, Share>,
}

impl Timeline {
    pub(super) fn new(
        trace: &Trace,
        thread: u32,
        window: Window,
        counted: Intervals,
        owner: Owner,
    ) -> Timeline {
        let never = State::new(CauseKind::Zone, Nanos::MIN);
        Timeline {
            thread,
            window,
            counted,
            now: window.from,
            zones: vec![OpenZone { end: Nanos::MAX, path: 0, owner }],
            scheduled: trace.totals().threads[thread as usize].is_scheduled.then_some(never),
            // Older traces have only the runs.
            untold: if trace.totals().count(Kind::Wait) > 0 {
                CauseKind::Unknown
            } else {
                CauseKind::Waiting
            },
            lock: never,
            shares: FxHashMap::default(),
        }
    }

    pub(super) fn innermost(&self) -> OpenZone {
        self.zones[self.zones.len() - 1]
    }

    fn share(&mut self, State { kind, lock, reason, .. }: State) -> Option<&mut Share> {
        let (OpenZone { path, owner, .. }, thread) = (self.innermost(), self.thread);
        let key = Key { is_elsewhere: owner != Owner::Subject, kind, path, lock, reason };
        (owner != Owner::OtherRequest)
            .then(|| self.shares.entry(key).or_insert_with(|| Share { thread, ..Share::default() }))
    }

    /// The share of the innermost zone, if any time of an event counts.
    fn zone_share(&mut self, from: Nanos, to: Nanos) -> Option<&mut Share> {
        self.counted.within(from, to.max(from + 1)).next()?;
        self.share(State::new(CauseKind::Zone, to))
    }

    /// Gives out the time up to `time`.
    pub(super) fn advance(&mut self, time: Nanos) {
        loop {
            while self.zones.pop_if(|zone| zone.end <= self.now).is_some() {}
            if self.now >= time {
                return;
            }
            let (zone, now) = (self.innermost(), self.now);
            let state = match self.scheduled {
                _ if self.lock.until > now => self.lock,
                Some(state) if state.until > now => state,
                Some(_) => State::new(self.untold, time),
                None => State::new(CauseKind::Zone, time),
            };
            self.now = time.min(state.until).min(zone.end);
            let is_known_work =
                state.lock != 0 || state.kind == CauseKind::Zone && self.scheduled.is_some();
            // Another thread that is in no zone may just be idle.
            if zone.path == 0 && zone.owner != Owner::Subject && !is_known_work {
                continue;
            }
            for (from, to) in self.counted.within(now, self.now).collect::<SmallVec<[_; 2]>>() {
                let Some(share) = self.share(state) else { break };
                share.time += to - from;
                if state.stack != 0 {
                    *share.samples.entry(state.stack).or_default() += (to - from) as u64;
                }
                if let Some(awaited) = state.awaited {
                    share.add_wait(Wait { from, to, awaited });
                }
            }
        }
    }

    pub(super) fn enter(&mut self, zone: &Event, extra: &[u8], path: u32, owner: Owner) {
        let reaches_out = zone.start < self.window.from || zone.end() > self.window.to;
        self.zones.push(OpenZone { end: zone.end(), path, owner });
        if let Some(share) = self.zone_share(zone.start, zone.end()) {
            share.calls += 1;
            share.reaches_out |= reaches_out;
            share.offer(zone, extra);
        }
    }

    /// Takes folded zones, whose path is `path`, as one zone that is as long as they were busy.
    pub(super) fn enter_folded(&mut self, part: FoldedPart, path: u32) {
        let outer = self.innermost();
        self.zones.push(OpenZone { end: outer.end.min(self.now + part.busy), path, ..outer });
        if let Some(share) = self.zone_share(self.now, self.now + part.busy) {
            share.calls += part.zones;
        }
    }

    /// Takes a run, a wait or a gap of the sampler.
    pub(super) fn schedule(&mut self, event: &Event, state: State) {
        self.scheduled = Some(state);
        if event.kind == Kind::Wait {
            self.offer(event, state);
        }
    }

    pub(super) fn wait_for_lock(&mut self, wait: &Event, lock: u32) {
        let awaited = Some(Awaited::Holder(*wait));
        self.lock = State { lock, awaited, ..State::new(CauseKind::Lock, wait.end()) };
        self.offer(wait, self.lock);
    }

    pub(super) fn wait_for_devices(&mut self, call: &Event, name: u32) {
        let awaited = Some(Awaited::Devices(call.thread));
        self.lock = State { lock: name, awaited, ..State::new(CauseKind::Gpu, call.end()) };
        self.offer(call, self.lock);
    }

    fn offer(&mut self, wait: &Event, state: State) {
        let reaches_out = wait.start < self.window.from || wait.end() > self.window.to;
        if self.counted.within(wait.start, wait.end()).next().is_some()
            && let Some(share) = self.share(state)
        {
            share.reaches_out |= reaches_out;
            share.offer(wait, &[]);
        }
    }

    pub(super) fn sample(&mut self, stack: u64) {
        if self.lock.until <= self.now
            && let Some(share) = self.zone_share(self.now, self.now)
        {
            *share.samples.entry(stack).or_default() += 1;
        }
    }
}
