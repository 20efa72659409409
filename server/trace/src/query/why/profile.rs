//! Splits the time of one call into shares, over all threads of its process.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::share::{CauseKind, Key, PathInterner, Share};
use super::spans::SpanTree;
use super::threads::{Owner, Timeline};
use crate::model::folded::FoldedPart;
use crate::query::Subject;
use crate::{Event, Kind, Nanos, Trace, Window};

#[derive(Default)]
pub(super) struct Profile {
    pub duration: Nanos,
    pub shares: FxHashMap<Key, Share>,
}

impl Profile {
    /// The share of the zone that a share lies in.
    pub(super) fn zone_of(&self, key: &Key) -> Option<&Share> {
        self.shares.get(&Key { kind: CauseKind::Zone, lock: 0, ..*key })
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
}

impl<'a> Profiler<'a> {
    pub(super) fn new(trace: &'a Trace, subject: Subject, name: &str) -> Profiler<'a> {
        let mut paths = PathInterner::new(trace.catalog());
        let name = paths.names.intern(name);
        let root = paths.child(0, name);
        Profiler { trace, paths, subject, root }
    }

    pub(super) fn profile(&mut self, call: &Event) -> Result<Profile> {
        self.profile_as(self.subject, call)
    }

    /// Splits the time of `call` as that of a `subject`. As a frame, any part of a thread's time
    /// can be split.
    pub(super) fn profile_as(&mut self, subject: Subject, call: &Event) -> Result<Profile> {
        let mut tree = match subject {
            Subject::Spans => SpanTree::read(self.trace, call, self.root, &mut self.paths)?,
            _ => SpanTree::default(),
        };
        let mut profile = Profile { duration: call.duration, ..Profile::default() };
        for mut timeline in self.timelines(subject, call, &mut tree)?.into_values() {
            timeline.advance(call.end());
            // What an executor's thread does between a span's polls is not that span's work.
            let is_own = timeline.shares.keys().any(|key| !key.is_elsewhere);
            let shares = timeline.shares.into_iter().filter(|(key, _)| key.is_elsewhere != is_own);
            shares.for_each(|(key, share)| profile.add(key, share));
        }
        tree.into_shares(&self.paths, call.thread)
            .into_iter()
            .for_each(|(key, share)| profile.add(key, share));
        Ok(profile)
    }

    fn timelines(
        &mut self,
        subject: Subject,
        call: &Event,
        tree: &mut SpanTree,
    ) -> Result<BTreeMap<u32, Timeline>> {
        let (trace, window) = (self.trace, Window::new(call.start, call.end()));
        let process = |thread: u32| trace.catalog().process_number(thread);
        let new_timeline = |thread: u32| {
            let is_own = subject != Subject::Spans && thread == call.thread;
            let owner = if is_own { Owner::Subject } else { Owner::Other };
            Timeline::new(
                thread,
                window,
                owner,
                trace.totals().threads[thread as usize].is_scheduled,
            )
        };
        let mut timelines = BTreeMap::from([(call.thread, new_timeline(call.thread))]);
        let mut events = trace.events(window).only_kinds(&[
            Kind::Zone,
            Kind::Running,
            Kind::LockWait,
            Kind::Sample,
            Kind::Folded,
        ]);
        while let Some((event, extra)) = events.next_event()? {
            if process(event.thread) != process(call.thread) {
                continue;
            }
            let timeline =
                timelines.entry(event.thread).or_insert_with(|| new_timeline(event.thread));
            timeline.advance(event.start);
            let is_around = subject == Subject::Zones
                && event.thread == call.thread
                && event.depth <= call.depth;
            match event.kind {
                Kind::Running => timeline.run(&event),
                Kind::LockWait => {
                    timeline.wait(&event, self.paths.names.number(&event, extra) as u32)
                }
                Kind::Sample => timeline.sample(event.value),
                Kind::Folded => {
                    let path = self.paths.folded_in(timeline.innermost().path);
                    timeline.enter_folded(FoldedPart::of(&event, extra, window), path);
                }
                _ if is_around && event.depth < call.depth => {}
                _ if is_around => timeline.enter(&event, extra, self.root, Owner::Subject),
                _ => {
                    let outer = timeline.innermost();
                    let (path, owner) = match tree.take_zone(&event, extra) {
                        Some(Some(path)) => (path, Owner::Subject),
                        Some(None) if outer.owner != Owner::Subject => (0, Owner::OtherRequest),
                        _ if outer.owner == Owner::OtherRequest => (0, Owner::OtherRequest),
                        _ => (self.paths.extended(outer.path, &event, extra), outer.owner),
                    };
                    timeline.enter(&event, extra, path, owner);
                }
            }
        }
        Ok(timelines)
    }
}
