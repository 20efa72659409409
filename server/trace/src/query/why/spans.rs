//! The time of a span and its descendants in which none of them was polled.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::extra::Link;

use super::executors::Executor;
use super::intervals::Intervals;
use super::share::{Awaited, CauseKind, Key, PathInterner, Share, Wait};
use crate::model::open_spans::{self, OpenSpans};
use crate::{Event, Nanos, Trace, Window};

/// The most spans of one window that are looked at.
const MAX_SPANS: usize = 1 << 19;
/// Past this many paths, a span counts as a part of its parent.
const MAX_PATHS: usize = 512;

struct Member {
    path: u32,
    /// The nearest ancestor that this span does not outlive, by its place among the members.
    waiter: Option<usize>,
    life: (Nanos, Nanos),
    children: Intervals,
}

/// What the spans of one path did. A moment counts once, however many of them share it.
#[derive(Default)]
struct Times {
    /// The time in which one of the spans was open, with no child.
    alone: Intervals,
    polled: Intervals,
    ready: Intervals,
    /// The start and the thread of each poll, in order.
    polls: Vec<(Nanos, u32)>,
}

/// A span, and the spans below it that end no later than it does. It has not waited for the others.
#[derive(Default)]
pub(super) struct SpanTree {
    /// The path of each recorded span of the window. `None` if it is not in the tree.
    paths: FxHashMap<u64, Option<u32>>,
    times: BTreeMap<u32, Times>,
    /// The spans outside of the tree that have woken it, by the times at which they did.
    wakers: FxHashMap<Nanos, Awaited>,
}

impl SpanTree {
    pub(super) fn read(
        trace: &Trace,
        (root, root_path): (&Event, u32),
        window: Window,
        paths: &mut PathInterner<'_>,
    ) -> Result<SpanTree> {
        let (catalog, mut tree) = (trace.catalog(), SpanTree::default());
        let process = |span: &Event| catalog.process_number(span.thread);
        let (mut members, mut open) = (Vec::<Member>::new(), OpenSpans::new(catalog));
        let mut spans = trace.events(window).only_spans();
        while let Some((span, extra)) = spans.next_span()?.filter(|_| members.len() < MAX_SPANS) {
            open.place(&span, extra, |parent: Option<&mut Option<usize>>| {
                let parent = parent.and_then(|parent| *parent);
                let mut above =
                    std::iter::successors(parent, |&it| members[it].waiter).take(MAX_PATHS);
                let waiter = above.find(|&it| span.end() <= members[it].life.1);
                let path = match parent.zip(waiter) {
                    Some((parent, waiter)) => {
                        members[waiter].children.add(span.start, span.end());
                        let own = paths.extended(members[parent].path, &span, extra);
                        let has_room =
                            tree.times.len() < MAX_PATHS || tree.times.contains_key(&own);
                        Some(if has_room { own } else { members[parent].path })
                    }
                    None => (members.is_empty() && span.without_extra() == root.without_extra())
                        .then_some(root_path),
                };
                let id =
                    open_spans::span_of(&span, extra).filter(|_| process(&span) == process(root));
                tree.paths.extend(
                    id.filter(|_| path.is_some() || tree.paths.len() < MAX_SPANS)
                        .map(|id| (id, path)),
                );
                tree.times.entry(path?).or_default();
                members.push(Member {
                    path: path?,
                    waiter,
                    life: (span.start, span.end()),
                    children: Intervals::default(),
                });
                Some(members.len() - 1)
            });
        }
        for Member { path, life, mut children, .. } in members {
            let mut alone = Intervals::default();
            alone.add(life.0.max(window.from), life.1.min(window.to));
            alone.remove(&mut children);
            tree.times.entry(path).or_default().alone.add_all(&alone);
        }
        Ok(tree)
    }

    /// Takes a zone. If it is a poll, returns the path of its span, if that is in the tree.
    pub(super) fn take_zone(&mut self, zone: &Event, extra: &[u8]) -> Option<Option<u32>> {
        let path = *self.paths.get(&Link::Span.of(extra)?)?;
        let waker =
            Link::Waker.of(extra).filter(|waker| self.paths.get(waker).is_none_or(Option::is_none));
        if let Some(times) = path.and_then(|path| self.times.get_mut(&path)) {
            let ready = Link::Ready.of(extra).unwrap_or(0).min(Event::MAX_TIME as u64) as Nanos;
            times.polled.add(zone.start, zone.end());
            times.ready.add(zone.start - ready, zone.start);
            times.polls.push((zone.start, zone.thread));
            self.wakers
                .extend(waker.map(|span| (zone.start - ready, Awaited::Span(span, zone.thread))));
        }
        Some(path)
    }

    /// The shares of awaiting and of waiting for the scheduler. A span does not wait while one
    /// around it is polled or ready. Of two tasks that are ready, one within the other, the inner
    /// one has the time.
    pub(super) fn into_shares(
        mut self,
        paths: &PathInterner<'_>,
        (thread, window): (u32, Window),
        executors: &BTreeMap<u32, Executor>,
    ) -> Vec<(Key, Share)> {
        let root = self.times.keys().next().copied().unwrap_or(0);
        let mut held = BTreeMap::<u32, Intervals>::new();
        let (mut shares, mut ready_within) = (Vec::new(), FxHashMap::<u32, Intervals>::default());
        // A path has a higher number than those that it begins with.
        while let Some((path, mut own)) = self.times.pop_last() {
            let mut inner = ready_within.remove(&path).unwrap_or_default();
            own.alone.remove(&mut own.polled);
            own.alone.remove(&mut own.ready);
            for outer in paths.lineage(path).skip(1) {
                let Some(outer) = self.times.get_mut(&outer) else { continue };
                own.alone.remove(&mut outer.polled);
                own.alone.remove(&mut outer.ready);
                own.ready.remove(&mut outer.polled);
            }
            own.ready.remove(&mut inner);
            if let Some(parent) = paths.lineage(path).nth(1) {
                [&inner, &own.ready]
                    .into_iter()
                    .for_each(|it| ready_within.entry(parent).or_default().add_all(it));
            }
            let next_thread =
                |time| Some(own.polls.get(own.polls.partition_point(|poll| poll.0 < time))?.1);
            let [mut awaiting, mut ready] = [(); 2].map(|()| Share { thread, ..Share::default() });
            for (from, to) in own.ready.within(window.from, window.to) {
                let poller = next_thread(to);
                add(&mut ready, (from, to), poller, poller.map(Awaited::Thread));
            }
            for (from, to) in own.alone.within(window.from, window.to) {
                let poller = next_thread(to);
                let executor = poller.and_then(|thread| executors.get(&thread));
                let by_thread = executor.and_then(|it| it.woken_by(to));
                let by_thread =
                    by_thread.filter(|waker| executors.get(waker).is_some_and(|it| !it.is_known));
                let awaited = self.wakers.get(&to).copied().or(by_thread.map(Awaited::Thread));
                let since = executor.and_then(|it| it.held_since((from, to)));
                if let Some((poller, since)) = poller.zip(since) {
                    held.entry(poller).or_default().add(since, to);
                }
                add(
                    &mut awaiting,
                    (from, since.unwrap_or(to)),
                    poller,
                    awaited.filter(|_| since.is_none()),
                );
            }
            shares.push((Key::own(CauseKind::Await, path), awaiting));
            shares.push((Key::own(CauseKind::Scheduler, path), ready));
        }
        // Whatever the request awaited has no part in this, so it counts for the request itself.
        for (poller, mut times) in held {
            // Where another of its own tasks held the thread, that task's zones have the time already.
            times.remove(&mut executors[&poller].own_holds.clone());
            let mut share = Share { thread, ..Share::default() };
            for &times in times.tidy() {
                add(&mut share, times, Some(poller), Some(Awaited::Thread(poller)));
            }
            shares.push((Key::own(CauseKind::Scheduler, root), share));
        }
        shares
    }
}

/// Adds a wait, which ends with a poll on the thread `poller`.
fn add(
    share: &mut Share,
    (from, to): (Nanos, Nanos),
    poller: Option<u32>,
    awaited: Option<Awaited>,
) {
    share.time += to - from;
    if let Some(thread) = poller {
        share.offer(&Event { start: from, duration: to - from, thread, ..Event::default() }, &[]);
    }
    if let Some(awaited) = awaited {
        share.add_wait(Wait { from, to, awaited });
    }
}
