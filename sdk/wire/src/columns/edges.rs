//! Times as edges, which suits zones that nest.
//!
//! An edge is a beginning or an end: the time since the edge before, doubled, plus one for a
//! beginning. Depths and durations follow from their order, so they take no room. Each beginning is
//! a row. One with no end is open, and an end with no beginning is that of an earlier chunk's zone.

use std::ops::RangeInclusive;

use super::entries::EntryWriter;
use super::payload::{Column, Payload, SectionHead};
use crate::{Flags, Kind, Nanos};

/// A section of edges being built.
#[derive(Default)]
pub struct EdgeWriter {
    edges: Vec<u32>,
    sites: Vec<u32>,
    /// The upper halves of the edges. This list and `flags` end at their last number that is not
    /// zero.
    upper_halves: Vec<u32>,
    flags: Vec<u32>,
    /// The times of the first edge and of the last.
    origin: Nanos,
    last: Nanos,
    /// The zones that were open before the first edge.
    depth: u16,
    /// The extra bytes of the rows.
    pub entries: EntryWriter,
}

impl EdgeWriter {
    /// The edge that comes `step` nanoseconds after the last, where that is below 2^31.
    #[inline(always)]
    pub fn edge(step: u32, is_beginning: bool) -> u32 {
        step << 1 | u32::from(is_beginning)
    }

    /// The number of rows so far.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.sites.len()
    }

    /// The time of the last edge.
    #[inline(always)]
    pub fn last_time(&self) -> Option<Nanos> {
        (!self.edges.is_empty()).then_some(self.last)
    }

    /// Adds the beginning of a zone with this site, or else an end. `time` is no earlier than the
    /// last edge. If this is the first edge, `depth` zones are open before it.
    #[inline]
    pub fn push(&mut self, time: Nanos, site: Option<u32>, depth: u16) {
        if self.edges.is_empty() {
            (self.origin, self.last, self.depth) = (time, time, depth);
        }
        let step = time.abs_diff(std::mem::replace(&mut self.last, time));
        if step >> 31 != 0 {
            self.upper_halves.resize(self.edges.len(), 0);
            self.upper_halves.push((step >> 31) as u32);
        }
        self.edges.push(Self::edge(step as u32, site.is_some()));
        self.sites.extend(site);
    }

    /// Adds edges that lie at `times`, with the sites of their beginnings. If they are the first,
    /// `depth` zones are open before them, and the first one's step is left out.
    #[inline]
    pub fn extend(
        &mut self,
        edges: &[u32],
        sites: &[u32],
        times: RangeInclusive<Nanos>,
        depth: u16,
    ) {
        let are_first = self.edges.is_empty();
        self.edges.extend_from_slice(edges);
        self.sites.extend_from_slice(sites);
        self.last = *times.end();
        if let Some(first) = self.edges.first_mut().filter(|_| are_first) {
            (*first, self.origin, self.depth) = (*first & 1, *times.start(), depth);
        }
    }

    /// The site and the start of each of `rows`, which are all that are open, the outermost first.
    pub fn describe_open(&self, rows: &[u32]) -> Vec<(u32, Nanos)> {
        let (mut described, mut time, mut later) = (Vec::new(), self.last, self.edges.len());
        for (inner, &row) in rows.iter().rev().enumerate() {
            // Each later row has two edges, unless it is open too.
            let first = self.edges.len() - (2 * (self.rows() - 1 - row as usize) - inner);
            let sum = |halves: &[u32], shift: u32| {
                let halves = &halves[first.min(halves.len())..later.min(halves.len())];
                halves.iter().map(|half| u64::from(half >> shift)).sum::<u64>()
            };
            time -= (sum(&self.edges, 1) + (sum(&self.upper_halves, 0) << 31)) as Nanos;
            later = first;
            described.push((self.sites[row as usize], time));
        }
        described.reverse();
        described
    }

    /// Sets the flags of a row.
    pub fn set_flags(&mut self, row: u32, flags: Flags) {
        self.flags.resize(self.flags.len().max(row as usize + 1), 0);
        self.flags[row as usize] = flags.0.into();
    }

    /// The duration of the zone whose end is the last edge, if `row` is its row and all zones within
    /// it are withdrawn.
    pub fn duration_if_empty(&self, row: u32) -> Option<Nanos> {
        let is_withdrawn = |row| self.flags.get(row) == Some(&Flags::WITHDRAWN.0.into());
        let rows = row as usize..self.rows();
        let inner = (self.edges.len() + 1).checked_sub(2 * rows.len())?;
        let is_short = self.upper_halves.len() <= inner;
        (!rows.is_empty() && is_short && rows.skip(1).all(is_withdrawn))
            .then(|| self.edges[inner..].iter().map(|edge| Nanos::from(edge >> 1)).sum())
    }

    /// Appends the section to `out`, unless it has no rows, and empties it.
    pub fn finish(&mut self, thread: u32, out: &mut Payload) {
        let (rows, origin) = (self.rows(), self.origin);
        if rows > 0 {
            out.begin_section(SectionHead { thread, kind: Kind::Zone, rows, origin });
            out.put_halves(Column::Site, &self.sites, &[]);
            out.put_numbers(Column::Depth, [self.depth.into()].into_iter());
            out.put_numbers(Column::Flags, self.flags.iter().map(|&flags| flags.into()));
            out.put_halves(Column::Edges, &self.edges, &self.upper_halves);
            self.entries.finish(out);
            out.end_section();
        }
        self.edges.clear();
        self.sites.clear();
        self.upper_halves.clear();
        self.flags.clear();
    }
}
