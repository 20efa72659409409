//! Splits the time of one call into shares, over all threads of its process.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::extra::Link;
use tickscope_wire::gap;
use tickscope_wire::wait::Reason;

use super::executors::Executor;
use super::intervals::Intervals;
use super::peers::Found;
use super::share::{Awaited, CauseKind, Key, PathInterner, Share};
use super::spans::SpanTree;
use super::threads::{Owner, State, Timeline};
use super::wakers::Wakers;
use crate::index::Role;
use crate::model::folded::FoldedPart;
use crate::model::gpu;
use crate::query::Subject;
use crate::{Event, Kind, Nanos, Trace, Window};

#[derive(Clone, Default)]
pub(super) struct Profile {
    pub duration: Nanos,
    pub shares: FxHashMap<Key, Share>,
}

impl Profile {
    /// The share of the zone that a share lies in.
    pub(super) fn zone_of(&self, key: &Key) -> Option<&Share> {
        self.shares.get(&Key { kind: CauseKind::Zone, lock: 0, reason: None, ..*key })
    }

    /// The longest call of the zone that a share lies in.
    pub(super) fn longest_call(&self, key: &Key) -> Option<(Event, &[u8])> {
        self.zone_of(key)?.longest.as_ref().map(|(zone, extra)| (*zone, &**extra))
    }

    fn add(&mut self, key: Key, share: Share) {
        let known = self
            .shares
            .entry(key)
            .or_insert_with(|| Share { thread: share.thread, ..Share::default() });
        // Other threads work side by side, so the call can have waited only for the busiest.
        if key.is_elsewhere {
            let reaches_out = known.reaches_out | share.reaches_out;
            if share.time >= known.time {
                *known = share;
            }
            known.reaches_out = reaches_out;
            return;
        }
        (known.time, known.calls) = (known.time + share.time, known.calls + share.calls);
        known.waits.extend(share.waits);
        share.longest.iter().for_each(|(event, extra)| known.offer(event, extra));
        share
            .samples
            .into_iter()
            .for_each(|(stack, count)| *known.samples.entry(stack).or_default() += count);
    }
}

pub(super) struct Profiler<'a> {
    pub trace: &'a Trace,
    pub paths: PathInterner<'a>,
    subject: Subject,
    /// The path of a zone or span that is explained, and of its peers.
    root: u32,
    wakers: Wakers<'a>,
}

/// Whose time is split.
enum Scope<'a> {
    /// That of a call with this path, and of all other threads of its process.
    Call(Subject, &'a Event, u32),
    /// These times of these threads.
    Threads(BTreeMap<u32, Intervals>),
}

impl<'a> Profiler<'a> {
    pub(super) fn new(trace: &'a Trace, found: &Found) -> Result<Profiler<'a>> {
        let mut paths = PathInterner::new(trace.catalog(), &found.aliases);
        let name = paths.names.intern(&found.name);
        let root = paths.child(0, name);
        Ok(Profiler { trace, paths, subject: found.subject, root, wakers: Wakers::new(trace)? })
    }

    pub(super) fn profile(&mut self, call: &Event) -> Result<Profile> {
        self.split(Scope::Call(self.subject, call, self.root), Window::new(call.start, call.end()))
    }

    /// Splits a part of the time of any span.
    pub(super) fn profile_span(
        &mut self,
        span: &Event,
        extra: &[u8],
        window: Window,
    ) -> Result<Profile> {
        let path = self.paths.extended(0, span, extra);
        let mut profile = self.split(Scope::Call(Subject::Spans, span, path), window)?;
        profile.shares.retain(|key, _| !key.is_elsewhere);
        Ok(profile)
    }

    /// Splits some times of some threads.
    pub(super) fn profile_threads(
        &mut self,
        mut times: BTreeMap<u32, Intervals>,
    ) -> Result<Profile> {
        let all = times.values_mut().flat_map(|times| times.tidy().iter().copied());
        match all.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
            Some((from, to)) => self.split(Scope::Threads(times), Window::new(from, to)),
            None => Ok(Profile::default()),
        }
    }

    fn split(&mut self, scope: Scope<'_>, window: Window) -> Result<Profile> {
        let mut sweep = Sweep::new(self, scope, window)?;
        let kinds = [
            Kind::Zone,
            Kind::Running,
            Kind::Wait,
            Kind::Gap,
            Kind::LockWait,
            Kind::Sample,
            Kind::Folded,
        ];
        let mut events = self.trace.events(window).only_kinds(&kinds);
        while let Some((event, extra)) = events.next_event()? {
            sweep.take(self, &event, extra);
        }
        let mut profile = Profile { duration: window.to - window.from, ..Profile::default() };
        let mut shares = Vec::new();
        for mut timeline in sweep.timelines.into_values() {
            timeline.advance(window.to);
            // What an executor's thread does between a span's polls is not that span's work.
            let is_own = timeline.shares.keys().any(|key| !key.is_elsewhere);
            shares
                .extend(timeline.shares.into_iter().filter(|(key, _)| key.is_elsewhere != is_own));
        }
        if let Some(call) = sweep.call {
            shares.extend(sweep.tree.into_shares(
                &self.paths,
                (call.event.thread, window),
                &sweep.executors,
            ));
        }
        // A share of several threads is that of the one with the most time.
        shares.sort_by_key(|(_, share)| Reverse(share.time));
        for (key, share) in shares {
            profile.add(key, share);
        }
        Ok(profile)
    }
}

#[derive(Clone, Copy)]
struct Call {
    subject: Subject,
    event: Event,
    path: u32,
}

/// One pass over the events of a window.
struct Sweep {
    window: Window,
    call: Option<Call>,
    tree: SpanTree,
    timelines: BTreeMap<u32, Timeline>,
    executors: BTreeMap<u32, Executor>,
}

impl Sweep {
    fn new(profiler: &mut Profiler<'_>, scope: Scope<'_>, window: Window) -> Result<Sweep> {
        let (trace, (tree, timelines, executors)) = (profiler.trace, Default::default());
        let mut sweep = Sweep { window, call: None, tree, timelines, executors };
        match scope {
            Scope::Threads(times) => {
                let timeline = |(thread, times)| {
                    (thread, Timeline::new(trace, thread, window, times, Owner::Subject))
                };
                sweep.timelines.extend(times.into_iter().map(timeline));
            }
            Scope::Call(subject, &event, path) => {
                sweep.call = Some(Call { subject, event, path });
                if subject == Subject::Spans {
                    sweep.tree =
                        SpanTree::read(trace, (&event, path), window, &mut profiler.paths)?;
                }
                sweep.add_thread(trace, event.thread);
            }
        }
        Ok(sweep)
    }

    /// Begins to follow a thread, if it is of the call's process.
    fn add_thread(&mut self, trace: &Trace, thread: u32) {
        let process = |thread: u32| trace.catalog().process_number(thread);
        let Some(call) = self.call.filter(|call| process(call.event.thread) == process(thread))
        else {
            return;
        };
        let (window, mut all) = (self.window, Intervals::default());
        all.add(window.from, window.to);
        let is_own = call.subject != Subject::Spans && thread == call.event.thread;
        let owner = if is_own { Owner::Subject } else { Owner::Other };
        self.timelines.insert(thread, Timeline::new(trace, thread, window, all, owner));
        if call.subject == Subject::Spans {
            let is_scheduled = trace.totals().threads[thread as usize].is_scheduled;
            self.executors.insert(thread, Executor::new(is_scheduled, window.from));
        }
    }

    fn take(&mut self, profiler: &mut Profiler<'_>, event: &Event, extra: &[u8]) {
        let (Profiler { trace, paths, wakers, .. }, thread) = (profiler, event.thread);
        let (catalog, role) = (trace.catalog(), trace.devices().role(thread));
        let awaits_device = event.kind == Kind::Zone
            && !trace.devices().is_empty()
            && gpu::is_wait(catalog.category(event), catalog.name(event, extra));
        let thread = match role {
            Role::Calls(Some(caller)) if awaits_device => caller,
            Role::Calls(_) => return,
            _ => thread,
        };
        if !self.timelines.contains_key(&thread) {
            self.add_thread(trace, thread);
        }
        let Some(timeline) = self.timelines.get_mut(&thread) else { return };
        let executor = self.executors.get_mut(&thread);
        timeline.advance(event.start);
        if awaits_device {
            return timeline.wait_for_devices(event, paths.names.number(event, extra) as u32);
        }
        match event.kind {
            Kind::Running => timeline.schedule(event, State::new(CauseKind::Zone, event.end())),
            Kind::Gap if event.duration == 0 || !gap::is_of_the_sampler(extra) => {}
            Kind::Gap => {
                timeline.schedule(event, State::new(CauseKind::Unknown, event.end()));
                if let Some(executor) = executor {
                    executor.rest(event, None);
                }
            }
            Kind::Wait => {
                let (reason, waker) =
                    (Reason::named(catalog.name(event, extra)), wakers.of(event, extra));
                let (kind, awaited) = match reason {
                    Reason::Preempted => {
                        (CauseKind::Preempted, Some(Awaited::Processor(thread, event.end())))
                    }
                    Reason::Lock => (CauseKind::Lock, waker.map(Awaited::Thread)),
                    _ => (CauseKind::Waiting, waker.map(Awaited::Thread)),
                };
                let state = State::new(kind, event.end());
                timeline.schedule(
                    event,
                    State { reason: Some(reason), stack: event.value, awaited, ..state },
                );
                if let Some(executor) = executor {
                    executor.wait(catalog, event, reason, waker);
                }
            }
            Kind::LockWait => {
                timeline.wait_for_lock(event, paths.names.number(event, extra) as u32)
            }
            Kind::Sample => {
                timeline.sample(event.value);
                if let Some(executor) = executor {
                    executor.sample(catalog, event.value);
                }
            }
            Kind::Folded => {
                let path = paths.folded_in(timeline.innermost().path);
                timeline.enter_folded(FoldedPart::of(event, extra, self.window), path);
            }
            _ => {
                let is_own =
                    |call: &Call| call.subject == Subject::Zones && thread == call.event.thread;
                let outer = timeline.innermost();
                let (path, owner) = match self.call.filter(is_own) {
                    Some(call) if event.depth < call.event.depth => return,
                    Some(call) if event.depth == call.event.depth => (call.path, Owner::Subject),
                    _ => match self.tree.take_zone(event, extra) {
                        Some(Some(path)) => (path, Owner::Subject),
                        Some(None) if outer.owner != Owner::Subject => (0, Owner::OtherRequest),
                        _ if outer.owner == Owner::OtherRequest => (0, Owner::OtherRequest),
                        _ => (paths.extended(outer.path, event, extra), outer.owner),
                    },
                };
                timeline.enter(event, extra, path, owner);
                if let Some(executor) = executor {
                    let is_poll = Link::Span.of(extra).is_some();
                    executor.zone(
                        event,
                        catalog.name(event, extra),
                        is_poll,
                        owner == Owner::Subject,
                    );
                }
            }
        }
    }
}
