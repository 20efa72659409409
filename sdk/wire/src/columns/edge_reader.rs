//! Turns a section's [edges](super::edges) into starts, ends and depths. Every reader of zones spends
//! much of its time here.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x8};

use super::nesting::{NESTINGS, Totals};
use super::payload::{Column, Columns, SectionHead};
use super::scratch::Scratch;
use super::section::Section;
use crate::varint::MALFORMED;
use crate::vector::{LANES, running_sums, signs, widest};
use crate::{Error, Event, Flags, Nanos};

/// Stands for the end of a zone that stays open.
const NEVER: u32 = u32::MAX;

/// Fills in the section's starts, ends and depths, and flags the zones that stay open.
pub(super) fn read_times(
    SectionHead { rows, origin, .. }: SectionHead,
    columns: &Columns<'_>,
    Scratch { halves, numbers, places, zones, .. }: &mut Scratch,
    section: &mut Section,
) -> Result<(), Error> {
    let depth = columns.read_narrow(Column::Depth, u16::BITS, halves.take(1))?[0] as usize;
    let count = columns.len(Column::Edges)?;
    let last_depth = (depth + 2 * rows).checked_sub(count).ok_or(MALFORMED)?;
    // Ends that take no time fill up the first group. They change nothing.
    let padded = halves.take(count.next_multiple_of(LANES));
    let (padding, edges) = padded.split_at_mut(count.wrapping_neg() % LANES);
    padding.fill(0);
    let is_narrow = columns.read_low(Column::Edges, edges)?.0.is_empty();
    let (beginnings, sum) = widest(
        &mut (),
        #[inline(always)]
        |()| {
            let add = |(odd, sum), &edge| (odd + (edge & 1), sum + u64::from(edge));
            edges.iter().fold((0_u32, 0), add)
        },
    );
    let mut length = (sum - u64::from(beginnings)) / 2;
    if beginnings as usize != rows || !Event::is_valid_time(origin) {
        return Err(MALFORMED);
    }

    // The pairing works in 32 bits, which hold four seconds. The edges of a longer section count
    // as one nanosecond each, and their real times are looked up afterwards.
    let (is_long, mut last) = (!is_narrow || length >= NEVER.into(), origin + length as Nanos);
    if is_long {
        columns.read(Column::Edges, edges, numbers)?;
        last = origin;
        for (edge, number) in edges.iter_mut().zip(numbers.iter_mut()) {
            last = last.saturating_add_unsigned(*number >> 1);
            (*edge, *number) = (2 | *number as u32 & 1, last as u64);
        }
        length = count as u64;
    }
    if !Event::is_valid_time(last) {
        return Err(MALFORMED);
    }

    let [starts, ends, depths] = zones.each_mut().map(|buffer| buffer.take(LANES + rows));
    let stack = places.take(count - rows + 3 * LANES);
    let deepest = dispatch!(Level::new(), simd => {
        let mut zones = Zones { starts, ends, depths };
        zones.pair(simd, padded.as_chunks().0, (length as u32, last_depth as u32), stack);
        zones.close_open(&mut section.flags);
        match is_long {
            true => zones.widen(section, |edge| numbers[edge as usize - 1] as Nanos),
            false => zones.widen(section, |time| origin + Nanos::from(time)),
        }
        zones.depths[LANES..].iter().fold(0, |any, depth| any | depth)
    });
    if deepest <= u16::MAX.into() { Ok(()) } else { Err(MALFORMED) }
}

/// Zones with their times since the origin. Each column begins with [`LANES`] spare numbers.
struct Zones<'a> {
    starts: &'a mut [u32],
    ends: &'a mut [u32],
    depths: &'a mut [u32],
}

impl Zones<'_> {
    /// Fills the columns from the last edge backward, given the time and the depth after that edge.
    /// A group writes whole vectors, and the groups before it overwrite the lanes that it did not need.
    #[inline(always)]
    fn pair<S: Simd>(
        &mut self,
        simd: S,
        groups: &[[u32; LANES]],
        (mut time, mut depth): (u32, u32),
        stack: &mut [u32],
    ) {
        let (mut rows, mut waiting) = (self.starts.len() - LANES, 0_usize);
        let (ends, depths) = (&mut self.ends[..LANES + rows], &mut self.depths[..LANES + rows]);
        stack[..LANES].fill(NEVER);
        for edges in groups.iter().rev() {
            let edges = u32x8::load_array_ref(simd, edges);
            let order = usize::from(signs(edges << 31).to_bitmask() as u8);
            let (nesting, Totals { beginnings, pops, pushes }) =
                (&NESTINGS.0[order], NESTINGS.1[order]);
            let sums = running_sums(edges >> 1);
            time = time.wrapping_sub(sums[LANES - 1]);
            let (times, top) = (sums + time, u32x8::from_slice(simd, &stack[waiting..][..LANES]));

            nesting.starts(times).store_slice(&mut self.starts[rows..][..LANES]);
            nesting.ends(times, top).store_slice(&mut ends[rows..][..LANES]);
            nesting.depths(simd, depth).store_slice(&mut depths[rows..][..LANES]);
            rows -= usize::from(beginnings);

            waiting = waiting.saturating_sub(pops.into());
            nesting.unpaired(times).store_slice(&mut stack[LANES + waiting..][..LANES]);
            waiting += usize::from(pushes);
            depth = depth.wrapping_add(pushes.into()).wrapping_sub(pops.into());
        }
    }

    /// Flags the zones that stay open, and ends each at its start.
    #[inline(always)]
    fn close_open(&mut self, flags: &mut [Flags]) {
        const GROUP: usize = 256;
        let times = self.starts[LANES..].chunks(GROUP).zip(self.ends[LANES..].chunks_mut(GROUP));
        for ((starts, ends), flags) in times.zip(flags.chunks_mut(GROUP)) {
            if ends.iter().fold(0, |latest, &end| end.max(latest)) == NEVER {
                let rows = starts.iter().zip(ends).zip(flags);
                for ((&start, end), flags) in rows.filter(|((_, end), _)| **end == NEVER) {
                    (*end, *flags) = (start, *flags | Flags::OPEN);
                }
            }
        }
    }

    #[inline(always)]
    fn widen(&self, section: &mut Section, time: impl Fn(u32) -> Nanos) {
        #[inline(always)]
        fn fill<T: Copy + Default>(column: &mut Vec<T>, narrow: &[u32], widen: impl Fn(u32) -> T) {
            column.resize(narrow.len() - LANES, T::default());
            for (wide, &narrow) in column.iter_mut().zip(&narrow[LANES..]) {
                *wide = widen(narrow);
            }
        }
        fill(&mut section.starts, self.starts, &time);
        fill(&mut section.ends, self.ends, &time);
        fill(&mut section.depths, self.depths, |depth| depth as u16);
    }
}
