//! The loop that nearly every zone of a trace goes through.
//!
//! It touches one cache line for each row of the report, and leaves counts, sums and histograms to
//! vector instructions, which take a row's durations a thousand at a time.

use std::ops::Range;

use tickscope_wire::columns::Section;
use tickscope_wire::vector::{fetch, widest};

use super::buckets::{BIN_SHIFT, bucket_of_short};
use super::durations::BATCH;
use super::rows::{Row, UNSELECTED};
use super::zone_stack::{ZoneStack, ZoneStacks};
use crate::{Flags, Nanos, Window};

/// This many zones are checked at once for whether all are usual: finished, within the window, and
/// shorter than 2^32 ns.
const BLOCK: usize = 256;
/// A row's list of durations has room for at least this many.
const LEAST_ROOM: usize = 22;
/// The tallies of more rows than this do not stay in the cache.
const CACHED_ROWS: usize = 4096;

/// What the usual zones of a row have added up to since it was last settled.
#[repr(align(64))]
struct Tally {
    /// The first `len` of these are in use.
    durations: Box<[u32]>,
    len: usize,
    /// A zone is of interest to the row only if it takes as long as the limit for its bin,
    /// or as `floor` in a row without bins. The limits may be too low.
    limits: Option<Box<[u32; 256]>>,
    floor: u32,
    /// A thread, and the time up to which the row's total includes that thread's zones.
    thread: u32,
    counted: Nanos,
    total: u64,
    children: u64,
}

impl Tally {
    fn of(row: &Row) -> Tally {
        Tally {
            durations: Box::default(),
            len: 0,
            limits: row.has_bins().then(|| Box::new([0; _])),
            floor: 0,
            thread: u32::MAX,
            counted: Nanos::MIN,
            total: 0,
            children: 0,
        }
    }

    #[inline(always)]
    fn limit(&mut self, bin: u8) -> &mut u32 {
        self.limits.as_mut().map_or(&mut self.floor, |limits| &mut limits[usize::from(bin)])
    }

    /// Says that the row has a zone from `from` to `to`, and returns how much of it is not within an
    /// earlier one.
    #[inline(always)]
    fn cover(&mut self, thread: u32, from: Nanos, to: Nanos) -> Nanos {
        let known = std::hint::select_unpredictable(self.thread == thread, self.counted, from);
        // The compiler would turn `max` into branches, which recursion makes a coin toss.
        let [of_from, of_to] = [from - known, to - known].map(|ahead| ahead & (ahead >> 63));
        (self.thread, self.counted) = (thread, to - of_to);
        to - from + of_from - of_to
    }

    #[cold]
    fn make_room(&mut self, row: &mut Row) {
        if self.len >= BATCH {
            let sum = row.durations.add_all(&self.durations);
            return self.settle(row, sum);
        }
        let mut durations = std::mem::take(&mut self.durations).into_vec();
        durations.resize((2 * self.len).clamp(LEAST_ROOM, BATCH), 0);
        self.durations = durations.into();
    }

    /// Hands the row the rest, once it has the durations, which add up to `sum`.
    fn settle(&mut self, row: &mut Row, sum: u64) {
        self.len = 0;
        row.total += i128::from(std::mem::take(&mut self.total));
        row.self_time += i128::from(sum) - i128::from(std::mem::take(&mut self.children));
    }
}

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
        let (of_row, stacks) = Default::default();
        let steps = Box::new(Steps {
            durations: [0; _],
            bins: [0; _],
            parents: [(0, 0); _],
            places: [0; _],
            uncached: Picked::NONE,
            notable: Picked::NONE,
        });
        Tallies {
            of_row,
            steps,
            stacks,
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
            for zone in stack.iter().filter(|zone| zone.end > section.starts[range.start]) {
                let tally = &mut tallies[zone.tag as usize];
                let known = if tally.thread == *thread { tally.counted } else { Nanos::MIN };
                (tally.thread, tally.counted) = (*thread, known.max(zone.end));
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

    pub(super) fn settle(self, rows: &mut [Row]) {
        for (mut tally, row) in self.of_row.into_iter().zip(rows) {
            let mut durations = std::mem::take(&mut tally.durations).into_vec();
            durations.truncate(tally.len);
            let sum = row.durations.add_list(durations);
            tally.settle(row, sum);
        }
    }
}

/// What is worked out for each zone of a block, if they are usual.
struct Steps {
    durations: [u32; BLOCK],
    bins: [u8; BLOCK],
    /// The parent's row, and the time taken off its self time.
    parents: [(u32, u32); BLOCK],
    /// The place in its row's list of durations.
    places: [u32; BLOCK],
    /// The zones whose rows are not in the cache, and those that their rows may keep.
    uncached: Picked,
    notable: Picked,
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

/// Some indices into a block.
struct Picked {
    indices: [u8; BLOCK],
    len: usize,
}

impl Picked {
    const NONE: Picked = Picked { indices: [0; _], len: 0 };

    #[inline(always)]
    fn note(&mut self, at: usize, is_picked: bool) {
        self.indices[self.len % BLOCK] = at as u8;
        self.len += usize::from(is_picked);
    }

    fn iter(&self) -> impl Iterator<Item = usize> {
        self.indices[..self.len].iter().map(|&at| at.into())
    }
}

impl Block<'_> {
    /// Whether all zones are usual. If so, it fills in their durations and bins.
    fn is_usual(&self, window: Window, steps: &mut Steps) -> bool {
        let Block { starts, ends, .. } = *self;
        let flags = &self.section.flags[self.first..][..starts.len()];
        widest(
            steps,
            #[inline(always)]
            |Steps { durations, bins, .. }, _| {
                let (mut any, mut longest) = (0, 0);
                for (duration, (start, end)) in durations.iter_mut().zip(starts.iter().zip(ends)) {
                    (*duration, any) = ((end - start) as u32, any | (end - start));
                }
                for (bin, &duration) in bins.iter_mut().zip(&durations[..starts.len()]) {
                    *bin = (bucket_of_short(duration) >> BIN_SHIFT) as u8;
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

    /// A processor holds back a load that may follow a store to its address until it knows the
    /// addresses of all earlier stores. So where such a load gives the address of a store, the two
    /// are in different loops.
    fn add_usual(
        &self,
        steps: &mut Steps,
        rows: &mut [Row],
        tallies: &mut [Tally],
        stack: &mut ZoneStack,
    ) {
        let number = |at: usize| self.numbers[at] as usize;
        (steps.uncached.len, steps.notable.len) = (0, 0);
        if tallies.len() > CACHED_ROWS {
            (0..self.numbers.len())
                .for_each(|at| steps.uncached.note(at, number(at) > CACHED_ROWS));
        }
        steps.uncached.iter().for_each(|at| fetch(&tallies[number(at)]));
        self.find_parents(steps, stack);
        for tally in steps.uncached.iter().map(|at| &tallies[number(at)]) {
            tally.durations.get(tally.len).map(fetch);
        }
        let mut first = 0;
        while first < self.numbers.len() {
            let end = self.add_totals(first, steps, tallies);
            self.add_durations(first..end, steps, tallies);
            if let Some(&full) = self.numbers.get(end) {
                tallies[full as usize].make_room(&mut rows[full as usize]);
            }
            first = end;
        }
        steps.notable.iter().for_each(|at| rows[number(at)].fetch_slowest());
        for at in steps.notable.iter() {
            let limit = rows[number(at)].offer(&self.section.event(self.first + at));
            *tallies[number(at)].limit(steps.bins[at]) = limit.min(u32::MAX.into()) as u32;
        }
    }

    #[inline(never)]
    fn find_parents(&self, steps: &mut Steps, stack: &mut ZoneStack) {
        let (times, mut stack) = (self.starts.iter().zip(self.ends), stack.depths());
        let zones = times.zip(self.depths.iter().zip(self.numbers));
        for (((&start, &end), (&depth, &number)), found) in zones.zip(&mut steps.parents) {
            stack.place(depth, end, (start, end), |parent, taken| {
                *found = (parent, taken as u32);
                number
            });
        }
    }

    /// Adds to the totals from the zone `first` on, and finds each duration's place. It stops at a
    /// zone whose list is full, and returns its index.
    #[inline(never)]
    fn add_totals(&self, first: usize, steps: &mut Steps, tallies: &mut [Tally]) -> usize {
        let (len, thread) = (self.numbers.len().min(BLOCK), self.section.thread);
        let (numbers, starts, ends) =
            (&self.numbers[..len], &self.starts[..len], &self.ends[..len]);
        for at in first..len {
            if numbers[at] != UNSELECTED {
                let tally = &mut tallies[numbers[at] as usize];
                if tally.len == tally.durations.len() {
                    return at;
                }
                steps.places[at] = tally.len as u32;
                tally.len += 1;
                tally.total += tally.cover(thread, starts[at], ends[at]) as u64;
            }
        }
        len
    }

    /// Lists the durations and takes them off their parents, and notes the zones that their rows
    /// may keep.
    #[inline(never)]
    fn add_durations(&self, range: Range<usize>, steps: &mut Steps, tallies: &mut [Tally]) {
        let numbers = &self.numbers[..range.end.min(BLOCK)];
        for at in range.start..numbers.len() {
            let (parent, taken) = steps.parents[at];
            let children = &mut tallies[parent as usize].children;
            *children = children.wrapping_add(taken.into());
            if numbers[at] != UNSELECTED {
                let (tally, duration) = (&mut tallies[numbers[at] as usize], steps.durations[at]);
                tally.durations[steps.places[at] as usize] = duration;
                if duration >= *tally.limit(steps.bins[at]) {
                    std::hint::cold_path();
                    steps.notable.note(at, true);
                }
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
        stack: &mut ZoneStack,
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
                row.total += i128::from(tallies[number as usize].cover(zone.thread, from, to));
                row.self_time += i128::from(to - from);
                if zone.start >= counts_from {
                    row.add(&zone);
                }
            }
        }
    }
}
