//! Answers a range from summaries that add up.
//!
//! A trace's time is cut into slices, and four neighbours make a node of the next level. A range is
//! a few nodes and two ragged edges, and only the edges are read. Time is cut at a slice's bounds,
//! and a call counts in the slice that it starts in. Nodes are summed up when they are first needed.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use anyhow::Result;
use bincode::{Decode, Encode};
use tickscope_wire::meta;

use crate::index::SummaryStore;
use crate::io::parallel;
use crate::{Nanos, Trace, Window};

const FAN_OUT_BITS: u32 = 2;
const KINDS: u64 = 3;
/// A node with more rows or bytes would take about as long to merge as its events take to read.
pub(super) const MAX_ROWS: usize = 16_384;
const MAX_BYTES: usize = 16 << 20;

/// The sums of a query, over some windows of time that follow each other.
pub(super) trait Sums: Sized {
    /// The form in which the sums are stored.
    type Summary: Encode + Decode<()> + Send;
    /// Tells this query's summaries from the others'. It is below [`KINDS`].
    const KIND: u64;
    /// How many of the trace's slices make one slice of this query. Longer ones save the first
    /// question the cost of many summaries, and make each later one read longer edges.
    const JOINED_SLICES: usize = 1;

    /// Empty sums that select every event, from which a summary is made. They may give up past
    /// [`MAX_ROWS`].
    fn for_summary(trace: &Trace) -> impl Sums<Summary = Self::Summary>;
    /// Does, on all cores, what any window's fields must first be known for.
    fn prepare_fields(&self) -> Result<()>;
    /// Adds the next window by reading its events. With fields, that must lie within one slice. Calls that began before it count only if
    /// `is_first`.
    fn read(&mut self, trace: &Trace, window: Window, is_first: bool) -> Result<()>;
    /// Whether fresh sums would have given up by now.
    fn has_many_rows(&self) -> bool;
    /// Adds the next window from its summary.
    fn merge(&mut self, summary: Self::Summary);
    /// The sums as a summary, or `None` if they have more than [`MAX_ROWS`] rows.
    fn into_summary(self) -> Option<Self::Summary>;
}

#[derive(Clone, Copy)]
struct Node {
    level: u32,
    number: usize,
}

struct Tree<'a> {
    trace: &'a Trace,
    store: &'a SummaryStore,
    /// The times between the slices.
    bounds: &'a [Nanos],
}

impl Tree<'_> {
    fn slices(&self) -> usize {
        self.bounds.len() + 1
    }

    fn slices_of(&self, node: Node) -> std::ops::Range<usize> {
        let first = |number: usize| (number << (FAN_OUT_BITS * node.level)).min(self.slices());
        first(node.number)..first(node.number + 1)
    }

    fn children(&self, node: Node) -> impl Iterator<Item = Node> {
        let numbers = node.number << FAN_OUT_BITS..(node.number + 1) << FAN_OUT_BITS;
        let children = numbers
            .filter_map(move |number| Some(Node { level: node.level.checked_sub(1)?, number }));
        children.filter(|&child| !self.slices_of(child).is_empty())
    }

    /// When a slice begins, or with the number of slices, when the last ends.
    fn bound(&self, slice: usize) -> Nanos {
        slice
            .checked_sub(1)
            .map_or(Nanos::MIN, |at| self.bounds.get(at).copied().unwrap_or(Nanos::MAX))
    }

    fn window(&self, node: Node) -> Window {
        Window::new(self.bound(self.slices_of(node).start), self.bound(self.slices_of(node).end))
    }

    /// The node's entry in the store: its place among the nodes of all levels, the lowest first.
    fn entry<S: Sums>(&self, node: Node) -> u64 {
        let below =
            (0..node.level).map(|level| self.slices().div_ceil(1 << (FAN_OUT_BITS * level)));
        KINDS * (below.sum::<usize>() + node.number) as u64 + S::KIND
    }

    /// The fewest nodes that make up these slices, in order.
    fn cover(&self, slices: std::ops::Range<usize>) -> Vec<Node> {
        let level = self.slices().next_power_of_two().ilog2().div_ceil(FAN_OUT_BITS);
        let (mut nodes, mut pending) = (Vec::new(), vec![Node { level, number: 0 }]);
        while let Some(node) = pending.pop() {
            let own = self.slices_of(node);
            if slices.start <= own.start && own.end <= slices.end {
                nodes.push(node);
            } else if own.start < slices.end && slices.start < own.end {
                pending.extend(self.children(node));
            }
        }
        nodes.reverse();
        nodes
    }

    /// Sums up, on all cores, the slices below `nodes` that are not known yet. Four that make a node go
    /// to one thread, which then need not read them back to merge them.
    fn prepare<S: Sums>(&self, nodes: &[Node]) -> Result<()> {
        let is_unknown = |node: &Node| !self.store.has(self.entry::<S>(*node));
        let lowest = |node: Node| {
            let (level, slices) = (node.level.min(1), self.slices_of(node));
            let firsts = slices.step_by(1 << (FAN_OUT_BITS * level));
            firsts.map(move |first| Node { level, number: first >> (FAN_OUT_BITS * level) })
        };
        let unknown = nodes.iter().copied().filter(is_unknown).flat_map(lowest);
        let unknown: Vec<_> = unknown.filter(is_unknown).collect();
        if unknown.is_empty() {
            return Ok(());
        }
        let slices = unknown.iter().flat_map(|&node| self.slices_of(node));
        let slices = slices.map(|number| Node { level: 0, number }).filter(is_unknown);
        let events = slices.map(|slice| self.trace.events_to_read(self.window(slice)));
        self.trace.observer().begin("reading", events.sum());
        parallel::map_ordered(
            unknown.into_iter().map(Ok),
            |(), node| self.summary::<S>(node).map(drop),
            Ok,
        )
    }

    /// The node's summary, which is made and stored if need be. It is `None` if the node has too
    /// many rows to be worth one.
    fn summary<S: Sums>(&self, node: Node) -> Result<Option<S::Summary>> {
        let entry = self.entry::<S>(node);
        if let Some(known) = self.store.get(entry).and_then(|bytes| meta::decode(&bytes).ok()) {
            return Ok(known);
        }
        let summary = match node.level {
            0 => summary_of::<S>(self.trace, self.window(node))?,
            _ => self.merge_children::<S>(node)?,
        };
        // The warning about a damaged chunk must come again, and only reading gives it.
        if !self.trace.has_met_damage() {
            let bytes = Some(meta::encode(&summary)).filter(|bytes| bytes.len() <= MAX_BYTES);
            self.store.put(entry, &bytes.unwrap_or_else(|| meta::encode(&None::<S::Summary>)));
        }
        Ok(summary)
    }

    fn merge_children<S: Sums>(&self, node: Node) -> Result<Option<S::Summary>> {
        let mut sums = Some(S::for_summary(self.trace));
        for child in self.children(node) {
            match (self.summary::<S>(child)?, &mut sums) {
                (Some(summary), Some(sums)) => sums.merge(summary),
                // This node gets no summary. The loop goes on to make those of its other children, which stand in for it.
                _ => sums = None,
            }
        }
        Ok(sums.and_then(Sums::into_summary))
    }

    fn add<S: Sums>(&self, node: Node, sums: &mut S) -> Result<()> {
        match self.summary::<S>(node)? {
            Some(summary) => sums.merge(summary),
            None if node.level == 0 => sums.read(self.trace, self.window(node), false)?,
            None => self.children(node).try_for_each(|child| self.add(child, sums))?,
        }
        Ok(())
    }
}

/// Adds all of `window` to `sums`, for a question that the stored summaries do not answer. All cores make
/// summaries of their own, from `fresh` sums that give up past [`MAX_ROWS`].
pub(super) fn read_on_all_cores<S: Sums>(
    trace: &Trace,
    window: Window,
    fresh: impl Fn() -> S + Sync,
    sums: &mut S,
) -> Result<()> {
    trace.observer().begin("reading", trace.events_to_read(window));
    sums.prepare_fields()?;
    let slices = Vec::from_iter(trace.slices(window));
    let read = |sums: &mut S, share: &[Window]| {
        share.iter().try_for_each(|&slice| sums.read(trace, slice, slice.from == window.from))
    };
    // The first slice mostly shows whether the others would give up, which would waste their memory.
    let (first, slices) = slices.split_at(1);
    read(sums, first)?;
    let has_many_rows = AtomicBool::new(sums.has_many_rows());
    let summarise = |(): &mut (), share| {
        let mut own = (!has_many_rows.load(Relaxed)).then(&fresh);
        own.iter_mut().try_for_each(|own| read(own, share))?;
        let summary = own.and_then(Sums::into_summary);
        has_many_rows.fetch_or(summary.is_none(), Relaxed);
        Ok((share, summary))
    };
    parallel::map_ordered(slices.chunks(S::JOINED_SLICES).map(Ok), summarise, |(share, summary)| {
        match summary {
            Some(summary) => sums.merge(summary),
            None => read(sums, share)?,
        }
        Ok(())
    })
}

/// Adds all of `window` to `sums` from the stored summaries, which select every event.
pub(super) fn sum_up<S: Sums>(trace: &Trace, window: Window, sums: &mut S) -> Result<()> {
    let (totals, store) = (trace.totals(), trace.summaries());
    let groups = store.bounds.chunks_exact(S::JOINED_SLICES);
    let bounds: Vec<_> = groups.map(|group| group[group.len() - 1]).collect();
    let tree = Tree { trace, store, bounds: &bounds };
    // The edge at the start must not be empty: it counts the calls that reach into the window.
    let first = if window.from <= totals.start {
        0
    } else {
        1 + bounds.partition_point(|&it| it <= window.from)
    };
    let end = if window.to > totals.end {
        tree.slices()
    } else {
        bounds.partition_point(|&it| it <= window.to)
    };
    if store.bounds.is_empty() || first > end {
        trace.observer().begin("reading", trace.events_to_read(window));
        return sums.read(trace, window, true);
    }
    let nodes = tree.cover(first..end);
    tree.prepare::<S>(&nodes)?;
    let last_edge = (end < tree.slices() && tree.bound(end) < window.to)
        .then(|| Window::new(tree.bound(end), window.to));
    thread::scope(|scope| {
        // The edges take nearly all the time, so the last is summed up beside the first.
        let summing =
            last_edge.map(|edge| (edge, scope.spawn(move || summary_of::<S>(trace, edge))));
        if first > 0 {
            sums.read(trace, Window::new(window.from, tree.bound(first)), true)?;
        }
        nodes.iter().try_for_each(|&node| tree.add(node, sums))?;
        let Some((edge, summing)) = summing else { return Ok(()) };
        match summing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))? {
            Some(summary) => sums.merge(summary),
            None => sums.read(trace, edge, false)?,
        }
        Ok(())
    })
}

/// The summary of a window that follows another, made by reading its events.
fn summary_of<S: Sums>(trace: &Trace, window: Window) -> Result<Option<S::Summary>> {
    let mut sums = S::for_summary(trace);
    sums.read(trace, window, false).map(|()| sums.into_summary())
}
