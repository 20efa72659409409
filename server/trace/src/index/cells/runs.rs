//! The first step of folding zones, which is all that most zones of a dense trace pass through.

use std::ops::Range;

use tickscope_wire::columns::{MAX_EVENTS, Section};

use crate::Nanos;

const ROW_BITS: u32 = MAX_EVENTS.ilog2();
/// The longest duration that fits beside a row in [`ZoneRun::longest`].
const MAX_WIDTH: Nanos = Nanos::MAX >> ROW_BITS;

/// Zones of one depth that follow each other within one width from the first one's start.
#[derive(Clone, Copy)]
pub(super) struct ZoneRun {
    pub start: Nanos,
    pub end: Nanos,
    pub count: u64,
    /// The longest zone: its duration in the upper bits, and its row, inverted, in the lower. So a
    /// `max` finds both with no branch, and prefers the first of equals.
    longest: u64,
}

impl ZoneRun {
    /// A run that no zone can join.
    const NONE: ZoneRun = ZoneRun { start: 0, end: Nanos::MAX, count: 0, longest: 0 };

    pub(super) fn longest_row(&self) -> usize {
        !self.longest as usize % MAX_EVENTS
    }
}

#[derive(Clone, Default)]
pub(super) struct ZoneRuns {
    /// The last run at each depth.
    open: Vec<ZoneRun>,
    open_depths: Vec<u16>,
    closed: Vec<ZoneRun>,
}

impl ZoneRuns {
    /// The runs that some rows of zones make. Those of one depth are in the order of the rows.
    #[inline(never)]
    pub(super) fn gather(
        &mut self,
        section: &Section,
        rows: Range<usize>,
        width: Nanos,
    ) -> &[ZoneRun] {
        self.closed.clear();
        let (depths, starts) = (&section.depths[rows.clone()], &section.starts[rows.clone()]);
        let (ends, width) = (&section.ends[rows.clone()], width.min(MAX_WIDTH));
        let deepest = depths.iter().copied().max().unwrap_or(0);
        self.open.resize(self.open.len().max(usize::from(deepest) + 1), ZoneRun::NONE);
        let open = &mut self.open[..];
        for (row, ((&depth, &start), &end)) in
            (rows.start..).zip(depths.iter().zip(starts).zip(ends))
        {
            let longest = ((end - start) as u64) << ROW_BITS | (MAX_EVENTS - 1 - row) as u64;
            let run = &mut open[usize::from(depth)];
            if start >= run.end && end - run.start <= width {
                (run.end, run.longest) = (end, run.longest.max(longest));
                run.count += 1;
                continue;
            }
            match std::mem::replace(run, ZoneRun { start, end, count: 1, longest }) {
                ZoneRun { count: 0, .. } => self.open_depths.push(depth),
                full => self.closed.push(full),
            }
        }
        let last = self.open_depths.drain(..).map(usize::from);
        self.closed.extend(last.map(|depth| std::mem::replace(&mut open[depth], ZoneRun::NONE)));
        &self.closed
    }
}
