//! Finds chunks by time. Their ranges overlap, and one long zone can make a range very wide.

use super::ChunkEntry;
use crate::{Nanos, Window};

/// The chunks in the order of their starts, under a tree of their latest ends.
pub(crate) struct ChunkOrder {
    /// Each chunk's start and its number in the index.
    by_start: Vec<(Nanos, usize)>,
    /// The latest end below each node, in a binary heap's layout: the leaves are the second half.
    latest_end: Vec<Nanos>,
    /// The chunks' first starts in order, each with the number of events in that chunk and those
    /// before it.
    pub begun: Vec<(Nanos, u64)>,
    /// The chunks' last starts in order, each with the number of events in that chunk and those
    /// before it.
    pub passed: Vec<(Nanos, u64)>,
}

impl ChunkOrder {
    pub(crate) fn new(chunks: &[ChunkEntry]) -> ChunkOrder {
        let of_events = chunks.iter().zip(0..).filter(|(chunk, _)| !chunk.is_for_views);
        let mut by_start: Vec<_> = of_events.map(|(chunk, number)| (chunk.start, number)).collect();
        by_start.sort();
        let leaves = chunks.len().next_power_of_two();
        let mut latest_end = vec![Nanos::MIN; 2 * leaves];
        for (leaf, &(_, number)) in latest_end[leaves..].iter_mut().zip(&by_start) {
            *leaf = chunks[number].end;
        }
        for node in (1..leaves).rev() {
            latest_end[node] = latest_end[2 * node].max(latest_end[2 * node + 1]);
        }
        let running_sums = |time: fn(&ChunkEntry) -> Nanos| {
            let chunks = by_start.iter().map(|&(_, number)| &chunks[number]);
            let mut sums: Vec<_> =
                chunks.map(|chunk| (time(chunk), u64::from(chunk.events))).collect();
            sums.sort();
            (1..sums.len()).for_each(|index| sums[index].1 += sums[index - 1].1);
            sums
        };
        let (begun, passed) =
            (running_sums(|chunk| chunk.start), running_sums(|chunk| chunk.last_start));
        ChunkOrder { by_start, latest_end, begun, passed }
    }

    /// The numbers of the chunks whose ranges touch the window.
    pub(crate) fn overlapping(&self, window: Window) -> impl Iterator<Item = usize> + Send {
        let leaves = self.latest_end.len() / 2;
        let mut pending = vec![1];
        let touching = std::iter::from_fn(move || {
            while let Some(node) = pending.pop() {
                if self.latest_end[node] >= window.from {
                    if node >= leaves {
                        return self.by_start.get(node - leaves);
                    }
                    pending.extend([2 * node + 1, 2 * node]);
                }
            }
            None
        });
        touching.take_while(move |(start, _)| *start < window.to).map(|&(_, number)| number)
    }
}
