//! The time of a span and its descendants in which none of them was polled.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::extra::Link;

use super::intervals::Intervals;
use super::share::{CauseKind, Key, PathInterner, Share};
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
}

impl SpanTree {
    pub(super) fn read(
        trace: &Trace,
        root: &Event,
        root_path: u32,
        paths: &mut PathInterner<'_>,
    ) -> Result<SpanTree> {
        let (catalog, mut tree) = (trace.catalog(), SpanTree::default());
        let process = |span: &Event| catalog.process_number(span.thread);
        let (mut members, mut open) = (Vec::<Member>::new(), OpenSpans::new(catalog));
        let mut spans = trace.events(Window::new(root.start, root.end())).only_spans();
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
            alone.add(life.0, life.1);
            alone.remove(&mut children);
            tree.times.entry(path).or_default().alone.add_all(&alone);
        }
        Ok(tree)
    }

    /// Takes a zone. If it is a poll, returns the path of its span, if that is in the tree.
    pub(super) fn take_zone(&mut self, zone: &Event, extra: &[u8]) -> Option<Option<u32>> {
        let path = *self.paths.get(&Link::Span.of(extra)?)?;
        if let Some(times) = path.and_then(|path| self.times.get_mut(&path)) {
            let ready = Link::Ready.of(extra).unwrap_or(0).min(Event::MAX_TIME as u64) as Nanos;
            times.polled.add(zone.start, zone.end());
            times.ready.add(zone.start - ready, zone.start);
            times.polls.push((zone.start, zone.thread));
        }
        Some(path)
    }

    /// The shares of awaiting and of waiting for the scheduler. A span does not wait while one
    /// around it is polled or ready. Of two tasks that are ready, one within the other, the inner
    /// one has the time.
    pub(super) fn into_shares(
        mut self,
        paths: &PathInterner<'_>,
        thread: u32,
    ) -> Vec<(Key, Share)> {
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
            for (kind, mut moments) in
                [(CauseKind::Await, own.alone), (CauseKind::Scheduler, own.ready)]
            {
                let longest = moments.longest().and_then(|(start, end)| {
                    let &(_, thread) =
                        own.polls.get(own.polls.partition_point(|poll| poll.0 < end))?;
                    Some((
                        Event { start, duration: end - start, thread, ..Event::default() },
                        Vec::new(),
                    ))
                });
                let time = moments.length();
                let key = Key { is_elsewhere: false, kind, path, lock: 0 };
                shares.push((key, Share { time, thread, longest, ..Share::default() }));
            }
        }
        shares
    }
}
