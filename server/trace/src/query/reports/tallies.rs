//! The loop that nearly every zone of a trace goes through.
//!
//! It touches one cache line for the zone's row, one for its parent's, and one of the row's durations.

use std::hint::cold_path;
use std::ops::Range;

use tickscope_wire::columns::Section;
use tickscope_wire::vector::widest;

use super::buckets::bucket_of_short;
use super::rows::{Row, UNSELECTED};
use super::tally::Tally;
use crate::model::nesting::{LastZone, ZoneStack, ZoneStacks};
use crate::{Event, Flags, Nanos, Window};

/// This many zones are checked at once for whether all are usual: finished, within the window, and
/// shorter than 2^32 ns.
const BLOCK: usize = 1024;

/// Adds zones to the rows of a report, which have them all only after [`Tallies::settle`].
pub(super) struct Tallies {
    of_row: Vec<Tally>,
    steps: Box<Steps>,
    /// This field and the next three are about the window that is being read.
    window: Window,
    counts_from: Nanos,
    stacks: ZoneStacks,
    /// The thread of the last zones.
    thread: u32,
}

impl Default for Tallies {
    fn default() -> Tallies {
        let steps = Box::new(Steps {
            durations: [0; _],
            buckets: [0; _],
            parents: [(0, 0); _],
            notable: Vec::with_capacity(BLOCK),
        });
        Tallies {
            of_row: Vec::new(),
            steps,
            stacks: ZoneStacks::default(),
            window: Window::ALL,
            counts_from: Nanos::MIN,
            thread: u32::MAX,
        }
    }
}

impl Tallies {
    /// Goes on to a later window. Of a zone that starts before `counts_from`, only the time counts.
    pub(super) fn enter(&mut self, window: Window, counts_from: Nanos) {
        (self.window, self.counts_from, self.thread) = (window, counts_from, u32::MAX);
        self.stacks.clear();
        self.of_row.iter_mut().for_each(|tally| tally.total.forget());
    }

    /// Adds the zones in `range`, each to the row that `numbers` gives it.
    pub(super) fn add(
        &mut self,
        rows: &mut [Row],
        section: &Section,
        numbers: &[u32],
        range: Range<usize>,
    ) {
        let Tallies { of_row: tallies, window, counts_from, stacks, thread, steps } = self;
        tallies.extend(rows[tallies.len()..].iter().map(Tally::of));
        let stack = stacks.entry(section.thread).or_default();
        stack.make_room(&section.depths[range.clone()]);
        // The last zones were of another thread, so the rows learn again which of them are open on
        // this one.
        if std::mem::replace(thread, section.thread) != section.thread {
            for zone in stack.zones().iter().filter(|zone| zone.end > section.starts[range.start]) {
                tallies[zone.tag as usize].total.cover(*thread, zone.end, 0);
            }
        }
        for first in range.clone().step_by(BLOCK) {
            let range = first..range.end.min(first + BLOCK);
            let block = Block {
                section,
                first,
                starts: &section.starts[range.clone()],
                ends: &section.ends[range.clone()],
                depths: &section.depths[range.clone()],
                numbers: &numbers[range],
            };
            if block.is_usual(*window, steps) {
                block.add_usual(steps, rows, tallies, stack);
            } else {
                block.add_any(*window, *counts_from, rows, tallies, stack);
            }
        }
    }

    /// The zones so far that are open when `event` starts, the outermost first. Their tags are their rows.
    pub(super) fn around(&self, event: &Event) -> &[LastZone<u32>] {
        self.stacks.get(&event.thread).map_or(&[], |stack| stack.open_at(event.start))
    }

    pub(super) fn settle(self, rows: &mut [Row]) {
        self.of_row.into_iter().zip(rows).for_each(|(tally, row)| tally.settle(row));
    }
}

/// What is worked out for each zone of a block, if they are usual.
struct Steps {
    durations: [u32; BLOCK],
    buckets: [u16; BLOCK],
    /// The parent's row, and the time taken off its self time.
    parents: [(u32, u32); BLOCK],
    /// The indices of the zones that their rows may keep.
    notable: Vec<usize>,
}

/// Zones that follow each other in a section, from its row `first` on.
struct Block<'a> {
    section: &'a Section,
    first: usize,
    starts: &'a [Nanos],
    ends: &'a [Nanos],
    depths: &'a [u16],
    numbers: &'a [u32],
}

impl Block<'_> {
    /// Whether all zones are usual. If so, it fills in their durations and buckets.
    fn is_usual(&self, window: Window, steps: &mut Steps) -> bool {
        let Block { starts, ends, .. } = *self;
        let flags = &self.section.flags[self.first..][..starts.len()];
        widest(
            steps,
            #[inline(always)]
            |Steps { durations, buckets, .. }| {
                let (mut any, mut longest) = (0, 0);
                for (duration, (start, end)) in durations.iter_mut().zip(starts.iter().zip(ends)) {
                    (*duration, any) = ((end - start) as u32, any | (end - start));
                }
                for (bucket, &duration) in buckets.iter_mut().zip(&durations[..starts.len()]) {
                    *bucket = bucket_of_short(duration) as u16;
                    longest = duration.max(longest);
                }
                // The starts are in order.
                let is_within = starts[0] >= window.from
                    && (starts[starts.len() - 1] + Nanos::from(longest) <= window.to
                        || ends.iter().all(|&end| end <= window.to));
                let flags = flags.iter().fold(Flags::default(), |any, &flags| any | flags);
                any >> 32 == 0 && is_within && !flags.any(Flags::UNFINISHED)
            },
        )
    }

    fn add_usual(
        &self,
        steps: &mut Steps,
        rows: &mut [Row],
        tallies: &mut [Tally],
        stack: &mut ZoneStack<u32>,
    ) {
        let number = |at: usize| self.numbers[at] as usize;
        self.find_parents(steps, stack);
        self.add_to_tallies(steps, rows, tallies);
        for at in steps.notable.drain(..) {
            let least = rows[number(at)].offer(&self.section.event(self.first + at));
            *tallies[number(at)].limit(steps.buckets[at]) = least.min(u32::MAX.into()) as u32;
        }
    }

    /// A processor may hold back a load that can follow a store to its address until it knows the
    /// addresses of all earlier stores. So the parents are found in one loop, and written to in another.
    #[inline(never)]
    fn find_parents(&self, steps: &mut Steps, stack: &mut ZoneStack<u32>) {
        let (times, mut stack) = (self.starts.iter().zip(self.ends), stack.depths());
        let zones = times.zip(self.depths.iter().zip(self.numbers));
        for (((&start, &end), (&depth, &number)), found) in zones.zip(&mut steps.parents) {
            stack.place(depth, end, (start, end), |parent, taken| {
                *found = (parent, taken as u32);
                number
            });
        }
    }

    /// Takes the zones off their parents, counts them, and picks out those that their rows may keep.
    #[inline(never)]
    fn add_to_tallies(&self, steps: &mut Steps, rows: &mut [Row], tallies: &mut [Tally]) {
        let (len, thread) = (self.numbers.len().min(BLOCK), self.section.thread);
        let (numbers, starts, ends) =
            (&self.numbers[..len], &self.starts[..len], &self.ends[..len]);
        for at in 0..len {
            let (parent, taken) = steps.parents[at];
            let children = &mut tallies[parent as usize].children;
            *children = children.wrapping_add(taken.into());
            if numbers[at] == UNSELECTED {
                continue;
            }
            let (tally, duration) = (&mut tallies[numbers[at] as usize], steps.durations[at]);
            tally.total.add(thread, starts[at], ends[at]);
            if tally.durations.len() == tally.durations.capacity() {
                tally.make_room(&mut rows[numbers[at] as usize]);
            }
            tally.durations.push(duration);
            if duration >= *tally.limit(steps.buckets[at]) {
                cold_path();
                steps.notable.push(at);
            }
        }
    }

    /// Adds zones straight to their rows. Of one that starts before `counts_from`, only the time counts.
    fn add_any(
        &self,
        window: Window,
        counts_from: Nanos,
        rows: &mut [Row],
        tallies: &mut [Tally],
        stack: &mut ZoneStack<u32>,
    ) {
        for (at, &number) in self.numbers.iter().enumerate() {
            let zone = self.section.event(self.first + at);
            let (from, to) = (zone.start.max(window.from), zone.end().min(window.to));
            stack.depths().place(zone.depth, zone.end(), (from, to), |parent, taken| {
                rows[parent as usize].self_time -= i128::from(taken);
                number
            });
            if number != UNSELECTED {
                let row = &mut rows[number as usize];
                row.total += i128::from(tallies[number as usize].total.cover(
                    zone.thread,
                    zone.end(),
                    to - from,
                ));
                row.self_time += i128::from(to - from);
                if zone.start >= counts_from {
                    row.add(&zone);
                }
            }
        }
    }
}
