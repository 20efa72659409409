//! Reads the usual records in batches: beginnings, and the innermost zone's end and fields. The
//! worker spends most of its time here.
//!
//! In a real call tree it is a coin toss whether a record begins or ends a zone. So the first loop
//! does the stores of both cases, and moves its counters by one or by zero. The second turns ticks
//! into edges with vector instructions. A batch is short enough for a byte to index it with no check.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::Nanos;
use tickscope_wire::columns::EdgeWriter;
use tickscope_wire::vector::widest;

use crate::Word;
use crate::record::{Code, Field, Token};
use crate::timebase::Epoch;

/// The most words whose records make one batch.
pub(crate) const REACH: usize = 255;
/// Steps below this many nanoseconds cannot add up to a wrap within one batch.
const MAX_STEP: u32 = 1 << 22;

/// A zone that is open.
#[derive(Clone, Copy, Default)]
pub(crate) struct OpenZone {
    pub token: u32,
    pub row: u32,
}

/// Part of the stack of open zones.
pub(crate) type Window = [OpenZone; 257];

/// The vector loops take this many edges at a time.
const GROUP: usize = 32;

pub(crate) struct EdgeBatch {
    /// For each edge, its record's code and the lower half of its clock.
    codes: [u32; 256],
    ticks: [u32; 256],
    /// The site of each new row, at that row's lowest byte.
    sites: [u32; 256],
    /// For each field, the place of its record and the row of its zone.
    fields: [(u32, u32); 256],
    /// The lower half of each edge's time. Index 0 has the time of the edge before the batch.
    times: [u32; 257 + GROUP],
    edges: [u32; 256],
    edge_count: usize,
    field_count: usize,
    rows: Range<u32>,
}

impl EdgeBatch {
    pub(crate) const EMPTY: EdgeBatch = EdgeBatch {
        codes: [0; _],
        ticks: [0; _],
        sites: [0; _],
        fields: [(0, 0); _],
        times: [0; _],
        edges: [0; _],
        edge_count: 0,
        field_count: 0,
        rows: 0..0,
    };

    /// Takes the usual records at the front of `words`, and returns the number of their words.
    /// `first_place` is the distance of the first from the thread's slot, `row` is the next row, and the
    /// innermost zone is at `level` in `open`.
    #[inline(never)]
    pub(crate) fn gather(
        &mut self,
        words: &[Word],
        first_place: u32,
        mut row: u32,
        open: &mut Window,
        mut level: usize,
    ) -> usize {
        let mut near = words[..words.len().min(REACH)].iter();
        // A record's place is the sum of `edges` and `place_of_others`.
        let (mut edges, mut place_of_others) = (0_u8, first_place);
        (self.field_count, self.rows.start) = (0, row);
        while level < 256
            && let Some(word) = near.next()
        {
            let (code, low) = Code::split(word.load(Relaxed));
            if !code.is_edge() {
                // Fields are not rare, but edges have the better use for the registers.
                std::hint::cold_path();
                let Some(field) =
                    Field::read(code, near.as_slice()).filter(|it| it.zone == open[level].token)
                else {
                    break;
                };
                self.fields[self.field_count % 256] =
                    (place_of_others.wrapping_add(edges.into()), open[level].row);
                self.field_count += 1;
                near.nth(field.words() - 1);
                place_of_others = place_of_others.wrapping_add(1 + field.words() as u32);
                continue;
            }
            // Minus one for an end, and zero for a beginning.
            let if_end = code.0 as i32 >> 31;
            if (code.0 ^ open[level].token) & if_end as u32 != 0 {
                break;
            }
            (self.codes[usize::from(edges)], self.ticks[usize::from(edges)]) = (code.0, low);
            self.sites[row as usize % 256] = code.0;
            let token = Token::new(low, place_of_others.wrapping_add(edges.into())).bits();
            open[level + 1] = OpenZone { token, row };
            row = row.wrapping_add_signed(1 + if_end);
            level = level.wrapping_add_signed((1 | if_end) as isize);
            edges = edges.wrapping_add(1);
        }
        (self.edge_count, self.rows.end) = (edges.into(), row);
        place_of_others.wrapping_sub(first_place) as usize + self.edge_count
    }

    /// The level in the stack of open zones after the batch, given the `level` before it.
    pub(crate) fn level_after(&self, level: usize) -> usize {
        level + 2 * self.rows.len() - self.edge_count
    }

    /// The place of each field's record, and the row of its zone.
    pub(crate) fn fields(&self) -> &[(u32, u32)] {
        &self.fields[..self.field_count]
    }

    /// Appends the edges, which come after `last` and inside `depth` zones. Returns the last time.
    #[inline]
    pub(crate) fn write(
        &mut self,
        clock: Epoch<'_>,
        mut last: Nanos,
        depth: u16,
        out: &mut EdgeWriter,
    ) -> Nanos {
        let Some(&last_ticks) = self.ticks[..self.edge_count].last() else { return last };
        let (first, end) = (clock.on_line(self.ticks[0]), clock.on_line(last_ticks));
        let is_near = |last_edge: Nanos| (0..1 << 30).contains(&end.wrapping_sub(last_edge));
        if let Some(last_edge) = out.last_time().filter(|&last_edge| is_near(last_edge))
            && (last + 1..=end).contains(&first)
            && end <= clock.horizon()
            && self.make_edges(clock, last_edge)
        {
            let (wrapped, sites) = self.sites.split_at(self.rows.start as usize % 256);
            let sites = &sites[..sites.len().min(self.rows.len())];
            out.extend(
                &self.edges[..self.edge_count],
                [sites, &wrapped[..self.rows.len() - sites.len()]],
                end,
            );
            return end;
        }
        // The edges go one by one at the chunk's first edge, after a long pause, and if the clock
        // is coarse or has stepped.
        for (&code, &ticks) in self.codes[..self.edge_count].iter().zip(&self.ticks) {
            last = clock.after(last, ticks);
            out.push(last, (!Code(code).is_end()).then_some(code), depth);
        }
        last
    }

    /// Computes the batch's edges with vector instructions. Returns false, and the edges are
    /// invalid, unless each step is forward and short.
    #[inline]
    fn make_edges(&mut self, clock: Epoch<'_>, last_edge: Nanos) -> bool {
        let line = clock.low_line();
        self.times[0] = last_edge as u32;
        widest(
            self,
            #[inline(always)]
            move |EdgeBatch { codes, ticks, times, edges, edge_count, .. }, _| {
                let count = *edge_count % 256;
                let (whole, mut any) = (count.div_ceil(GROUP) * GROUP, 0);
                for at in 0..whole {
                    times[at + 1] = line.at(ticks[at]);
                }
                // The last group is filled up with steps that pass the check.
                let last = times[count];
                for (time, later) in times[count + 1..][..GROUP].iter_mut().zip(1..) {
                    *time = last.wrapping_add(later);
                }
                for at in 0..whole {
                    let step = times[at + 1].wrapping_sub(times[at]);
                    any |= step.wrapping_sub(1);
                    edges[at] = EdgeWriter::edge(step, !Code(codes[at]).is_end());
                }
                any < MAX_STEP
            },
        )
    }
}
