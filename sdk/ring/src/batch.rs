//! Reads the usual records in batches: beginnings, the innermost zone's end and fields, and other
//! events of a fixed length. The worker spends most of its time here.
//!
//! In a real call tree it is a coin toss whether a record begins or ends a zone. So the first loop
//! does the stores of both cases, and moves its counters by one or by zero. The second turns ticks
//! into edges with vector instructions.

use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x8, u64x4};
use tickscope_wire::Nanos;
use tickscope_wire::columns::EdgeWriter;
use tickscope_wire::vector::{LANES, fetch, signs};

use crate::Word;
use crate::open_zones::{OpenZone, OpenZones};
use crate::record::{Code, Field};
use crate::timebase::Epoch;

/// The most words whose records make one batch.
pub(crate) const REACH: usize = 512;
/// A batch's times are worked on in 31 bits, so it must last less than this.
const MAX_LENGTH: Nanos = 1 << 30;
/// Steps up to this many nanoseconds cannot add up to more.
const MAX_STEP: u32 = MAX_LENGTH as u32 / REACH as u32;
/// A reading that lies this many nanoseconds before the last is no tie, but a step of the clock.
const MAX_DELAY: u64 = 1 << 12;
/// Room for a number for each edge, and for the rest of the last vector.
const ROOM: usize = REACH + 2 * LANES;

/// A record of an event that is no zone.
#[derive(Clone, Copy)]
pub(crate) struct Instant {
    /// The index of its first word, and that word.
    pub at: usize,
    pub word: u64,
    edges_before: usize,
    /// Its time, once the edges are written.
    pub time: Nanos,
}

#[repr(C, align(32))]
pub(crate) struct Batch {
    /// The records of the edges.
    words: [u64; ROOM],
    /// Each edge with its time in place of its step. The edge before the batch ends the first vector.
    stamps: [u32; ROOM],
    edges: [u32; ROOM],
    sites: [u32; ROOM],
    /// For each field, the index of its record and the row of its zone.
    fields: [(u32, u32); REACH / 2],
    instants: Vec<Instant>,
    edge_count: usize,
    field_count: usize,
    rows: usize,
}

impl Batch {
    pub(crate) const EMPTY: Batch = Batch {
        words: [0; _],
        stamps: [0; _],
        edges: [0; _],
        sites: [0; _],
        fields: [(0, 0); _],
        instants: Vec::new(),
        edge_count: 0,
        field_count: 0,
        rows: 0,
    };

    /// Takes the usual records at the front of `words`, and returns the number of their words.
    /// `first_place` is the distance of the first from the thread's slot, and `row` is the next row.
    #[inline(never)]
    pub(crate) fn gather(
        &mut self,
        words: &[Word],
        first_place: u32,
        row: u32,
        open: &mut OpenZones,
    ) -> usize {
        let (words, later) = words.split_at(words.len().min(REACH));
        // Another core has written them, and mispredictions keep the processor from reading ahead.
        later.iter().take(REACH).step_by(8).for_each(fetch);
        self.field_count = 0;
        self.instants.clear();
        let (mut at, mut edges, mut level) = (0, 0, open.level);
        let mut next = OpenZone::next(first_place, row);
        while let Some(word) = words.get(at) {
            let word = word.load(Relaxed);
            if !Code::is_edge_word(word) {
                // Fields are not rare, but edges have the better use for the registers.
                crate::cold_path();
                let used = self.step_over(words, at, edges, open.at(level));
                if used == 0 {
                    break;
                }
                (at, next) = (at + used, next.further(used));
                continue;
            }
            // Minus one for an end, and zero for a beginning.
            let if_end = word as i64 >> 63;
            if open.at(level).mismatch(word) & if_end as u64 > u32::MAX.into() {
                break;
            }
            self.words[edges % REACH] = word;
            open.put_above(level, next.begun_by(word));
            (level, next) =
                (level.wrapping_add_signed(2 * if_end as isize + 1), next.after(if_end));
            (at, edges) = (at + 1, edges + 1);
        }
        self.rows = (edges + level - open.level) / 2;
        (self.edge_count, open.level) = (edges, level);
        at
    }

    /// Notes the record at `at` if it is a field of `innermost` or an instant. Returns its words, or zero.
    #[inline(always)]
    fn step_over(&mut self, words: &[Word], at: usize, edges: usize, innermost: OpenZone) -> usize {
        let (word, rest) = (words[at].load(Relaxed), &words[at + 1..]);
        let code = Code::split(word).0;
        if let Some(field) = Field::read(code, rest).filter(|it| it.zone == innermost.token()) {
            self.fields[self.field_count % (REACH / 2)] = (at as u32, innermost.row());
            self.field_count += 1;
            return 1 + field.words();
        }
        self.step_over_instant(word, at, edges, rest.len())
    }

    #[inline(never)]
    fn step_over_instant(
        &mut self,
        word: u64,
        at: usize,
        edges_before: usize,
        left: usize,
    ) -> usize {
        let numbers = Code::split(word).0.numbers_of_event();
        let Some(numbers) = numbers.filter(|&numbers| numbers <= left) else { return 0 };
        self.instants.push(Instant { at, word, edges_before, time: 0 });
        1 + numbers
    }

    /// The index of each field's record, and the row of its zone.
    pub(crate) fn fields(&self) -> &[(u32, u32)] {
        &self.fields[..self.field_count]
    }

    pub(crate) fn instants(&self) -> &[Instant] {
        &self.instants
    }

    /// Appends the edges, which come after `last` and inside `depth` zones, and gives the instants their
    /// times. Returns the last time.
    #[inline]
    pub(crate) fn write(
        &mut self,
        clock: Epoch<'_>,
        mut last: Nanos,
        depth: u16,
        out: &mut EdgeWriter,
    ) -> Nanos {
        let Some(&last_word) = self.words[..self.edge_count].last() else { return last };
        let [first, end] = [self.words[0], last_word].map(|word| clock.on_line(word as u32));
        let start = first.max(last + 1);
        // Before the section's first edge, any earlier time will do.
        let last_edge = out.last_time().unwrap_or(start - 1);
        let are_right = dispatch!(Level::new(), simd => self.make_edges(simd, clock, last_edge))
            && (0..MAX_LENGTH).contains(&end.wrapping_sub(last_edge))
            && (last + 1..=end).contains(&first);
        let times = are_right.then(|| self.time_instants(clock)).flatten();
        let times = times.map(|instant| [end, end.max(instant)]);
        if let Some([end, latest]) = times.or_else(|| self.part_ties(clock, last, last_edge))
            && latest <= clock.horizon()
        {
            let (edges, sites) = (&self.edges[..self.edge_count], &self.sites[..self.rows]);
            out.extend(edges, sites, start..=end, depth);
            return latest;
        }
        // The records go one by one after a long pause, and if the clock has stepped.
        let mut instants = self.instants.iter_mut().peekable();
        for (&word, edges) in self.words[..self.edge_count].iter().zip(1..) {
            let (code, low) = Code::split(word);
            last = clock.after(last, low);
            out.push(last, (!code.is_end()).then_some(code.0), depth);
            while let Some(instant) = instants.next_if(|it| it.edges_before == edges) {
                last = clock.after(last, instant.word as u32);
                instant.time = last;
            }
        }
        last
    }

    /// Computes the batch's edges and sites. Returns false, and the edges are invalid, unless each step is
    /// forward and short.
    #[inline(always)]
    fn make_edges<S: Simd>(&mut self, simd: S, clock: Epoch<'_>, last_edge: Nanos) -> bool {
        let (line, count) = (clock.low_line(), self.edge_count.min(REACH));
        let (groups, mut rows) = (count.div_ceil(LANES), 0);
        self.stamps[LANES - 1] = EdgeWriter::edge(last_edge as u32, false);
        let stamps = self.stamps[LANES..].as_chunks_mut::<LANES>().0;
        for (words, stamps) in self.words.as_chunks::<LANES>().0[..groups].iter().zip(stamps) {
            let front: u32x8<S> = u64x4::from_slice(simd, &words[..LANES / 2]).bitcast();
            let back: u32x8<S> = u64x4::from_slice(simd, &words[LANES / 2..]).bitcast();
            let (ticks, codes) = front.deinterleave(back);
            ((line.at(ticks) << 1) + 1 - (codes >> 31)).store_array(stamps);
            let beginnings = !signs(codes);
            codes.compress(beginnings).store_slice(&mut self.sites[rows % REACH..][..LANES]);
            rows += beginnings.to_bitmask().count_ones() as usize;
        }
        // The last vector is filled up with steps that pass the check.
        (u32x8::load_array(simd, [2, 4, 6, 8, 10, 12, 14, 16]) + self.stamps[LANES - 1 + count])
            .store_slice(&mut self.stamps[LANES + count..][..LANES]);
        let mut longest = u32x8::splat(simd, 0);
        for at in (0..groups).map(|group| group * LANES % REACH) {
            let earlier = u32x8::from_slice(simd, &self.stamps[at + LANES - 1..][..LANES]) & !1;
            let edges = u32x8::from_slice(simd, &self.stamps[at + LANES..][..LANES]) - earlier;
            edges.store_slice(&mut self.edges[at..][..LANES]);
            longest = longest.max(edges - EdgeWriter::edge(1, false));
        }
        longest.reduce_max() < EdgeWriter::edge(MAX_STEP, false)
    }

    /// Computes the edges and the instants' times where readings may be equal, as many are on processors
    /// whose clock advances only every 10 ns. Returns the times of the last edge and of the last record,
    /// unless a step is far back or very long.
    #[inline(never)]
    fn part_ties(
        &mut self,
        clock: Epoch<'_>,
        mut last: Nanos,
        mut last_edge: Nanos,
    ) -> Option<[Nanos; 2]> {
        let (mut from, mut delays, mut steps) = (0, 0, 0);
        let mut time_of = |word: u64| {
            let read = clock.on_line(word as u32);
            last = read.max(last.wrapping_add(1));
            delays |= last.wrapping_sub(read) as u64;
            last
        };
        for instant in self.instants.iter_mut().map(Some).chain([None]) {
            let to = instant.as_ref().map_or(self.edge_count, |it| it.edges_before);
            for (&word, edge) in self.words[from..to].iter().zip(&mut self.edges[from..to]) {
                let time = time_of(word);
                let step = time.wrapping_sub(std::mem::replace(&mut last_edge, time)) as u64;
                (*edge, steps) = (EdgeWriter::edge(step as u32, word >> 63 == 0), steps | step);
            }
            if let Some(instant) = instant {
                instant.time = time_of(instant.word);
            }
            from = to;
        }
        (delays < MAX_DELAY && steps < MAX_LENGTH as u64).then_some([last_edge, last])
    }

    /// Gives the instants their times, and returns the last. `None` unless each lies between its neighbours.
    fn time_instants(&mut self, clock: Epoch<'_>) -> Option<Nanos> {
        let (edges, mut last) = (&self.edges[..self.edge_count], Nanos::MIN);
        for instant in &mut self.instants {
            let words = [*self.words[..instant.edges_before].last()?, instant.word];
            let [edge, time] = words.map(|word| clock.on_line(word as u32));
            let step = edges.get(instant.edges_before).map(|next| Nanos::from(next >> 1));
            if time <= last.max(edge) || step.is_some_and(|step| time.wrapping_sub(edge) >= step) {
                return None;
            }
            (instant.time, last) = (time, time);
        }
        Some(last)
    }
}
