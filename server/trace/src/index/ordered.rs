//! Visits events as columns, with each thread's zones in the order of their starts.
//!
//! A [`Cursor`](super::Cursor) sorts single events of all threads, which costs several times as much.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;
use tickscope_wire::vector::widest;

use super::contents::kind_bits;
use super::{ChunkEntry, Decoder, Trace};
use crate::model::field::KeyFilter;
use crate::{Kind, Nanos, Window};

/// What [`Trace::visit`] hands the sections to.
pub(crate) trait Visitor {
    /// What the visitor works out for a section as a whole.
    type Prepared;

    /// Whether the visitor looks at the fields of events.
    fn needs_fields(&self) -> bool;

    /// Takes a section, in no order. Unless this returns `None`, the section's rows come again
    /// through `visit`.
    fn prepare(&mut self, section: &Section) -> Option<Self::Prepared>;

    /// Takes rows that start no earlier than any of their thread that came before.
    fn visit(&mut self, section: &Section, prepared: &Self::Prepared, rows: Range<usize>);

    /// Says that every event that starts before `time` has been visited. Returns whether to go on.
    fn reach(&mut self, time: Nanos) -> bool;
}

type Key = (Nanos, Kind, u16);

/// A section that has rows left.
struct Pending<T> {
    section: Section,
    prepared: T,
    /// The section's rows sorted by their keys, in the rare case that they do not lie so.
    order: Option<Vec<usize>>,
    visited: usize,
}

impl<T> Pending<T> {
    fn new(section: Section, prepared: T) -> Pending<T> {
        let mut pending = Pending { section, prepared, order: None, visited: 0 };
        let rows = 0..pending.section.rows();
        if !pending.section.is_in_order && !pending.is_sorted() {
            let mut order: Vec<_> = rows.collect();
            order.sort_by_key(|&row| pending.key(row));
            pending.order = Some(order);
        }
        pending
    }

    fn is_sorted(&self) -> bool {
        let starts = &self.section.starts;
        let is_rising = widest(
            &mut (),
            #[inline(always)]
            |(), _| starts.iter().zip(&starts[1..]).fold(true, |so_far, (a, b)| so_far & (a < b)),
        );
        is_rising || (0..starts.len()).is_sorted_by_key(|row| self.key(row))
    }

    fn row(&self, place: usize) -> usize {
        self.order.as_ref().map_or(place, |order| order[place])
    }

    fn key(&self, place: usize) -> Key {
        let row = self.row(place);
        (self.section.starts[row], self.section.kind, self.section.depths[row])
    }

    /// The next row, and those that follow it and start before `limit`.
    fn take_run(&mut self, limit: Nanos) -> Range<usize> {
        let (first, later) = (self.row(self.visited), &self.section.starts[self.visited + 1..]);
        let len =
            1 + if self.order.is_some() { 0 } else { later.partition_point(|&it| it < limit) };
        self.visited += len;
        first..first + len
    }
}

struct Queue<T> {
    /// Each thread's sections, and the start under which it waits in `due`.
    threads: FxHashMap<u32, (Vec<Pending<T>>, Nanos)>,
    due: BinaryHeap<Reverse<(Nanos, u32)>>,
    /// A section that is used up, whose memory the decoder gets back while it is still in the cache.
    spare: Section,
}

impl<T> Queue<T> {
    fn add(&mut self, pending: Pending<T>) {
        let (thread, start) = (pending.section.thread, pending.key(0).0);
        let (sections, waits_under) =
            self.threads.entry(thread).or_insert((Vec::new(), Nanos::MAX));
        sections.push(pending);
        if start < *waits_under {
            *waits_under = start;
            self.due.push(Reverse((start, thread)));
        }
    }

    fn visit_before(&mut self, horizon: Nanos, visitor: &mut impl Visitor<Prepared = T>) {
        while let Some(&Reverse((start, thread))) = self.due.peek().filter(|due| due.0.0 < horizon)
        {
            self.due.pop();
            let Some((sections, waits_under)) =
                self.threads.get_mut(&thread).filter(|it| it.1 == start)
            else {
                continue;
            };
            let head = |pending: &Pending<T>| pending.key(pending.visited);
            while let Some(first) = (0..sections.len()).min_by_key(|&at| head(&sections[at]))
                && head(&sections[first]).0 < horizon
            {
                let others = sections.iter().enumerate().filter(|&(at, _)| at != first);
                let limit = others.map(|(_, other)| head(other).0).fold(horizon, Nanos::min);
                let pending = &mut sections[first];
                let rows = pending.take_run(limit);
                visitor.visit(&pending.section, &pending.prepared, rows);
                if pending.visited == pending.section.rows() {
                    let used = sections.remove(first).section;
                    if used.starts.capacity() > self.spare.starts.capacity() {
                        self.spare = used;
                    }
                }
            }
            match sections.iter().map(|pending| head(pending).0).min() {
                Some(next) => {
                    *waits_under = next;
                    self.due.push(Reverse((next, thread)));
                }
                None => drop(self.threads.remove(&thread)),
            }
        }
    }
}

impl Trace {
    /// Shows `visitor` the events of these kinds that `window` holds. A chunk is skipped if no event
    /// with all of `keys` can lie within its time.
    pub(crate) fn visit<V: Visitor>(
        &self,
        window: Window,
        kinds: &[Kind],
        keys: KeyFilter,
        visitor: &mut V,
    ) -> Result<()> {
        let wanted = kind_bits(kinds);
        let mut decoder = Decoder::default();
        (decoder.skipped, decoder.table.skips_fields) = (!wanted, !visitor.needs_fields());
        let of_kinds = || self.chunks_in(window).filter(|chunk| chunk.kinds & wanted != 0);
        let mut matching = of_kinds().filter(|chunk| chunk.keys.may_hold(keys)).peekable();
        let mut matching_end = Nanos::MIN;
        // The children of a selected zone count for its self time, whatever their fields.
        let mut is_needed = |chunk: &ChunkEntry| {
            while let Some(earlier) = matching.next_if(|other| other.start <= chunk.start) {
                matching_end = matching_end.max(earlier.end);
            }
            matching_end >= chunk.start
                || matching.peek().is_some_and(|next| next.start <= chunk.end)
        };

        let mut queue = Queue {
            threads: FxHashMap::default(),
            due: BinaryHeap::new(),
            spare: Section::default(),
        };
        for chunk in of_kinds() {
            self.observer().advance(chunk.events.into());
            if !is_needed(chunk) {
                continue;
            }
            queue.visit_before(chunk.start, visitor);
            if !visitor.reach(chunk.start) {
                return Ok(());
            }
            if let Some(first) = decoder.table.sections.first_mut()
                && queue.spare.starts.capacity() > first.starts.capacity()
            {
                std::mem::swap(first, &mut queue.spare);
            }
            for section in self.sections_within(chunk, window, &mut decoder)? {
                if let Some(prepared) =
                    (section.rows() > 0).then(|| visitor.prepare(section)).flatten()
                {
                    // A short section may wait long, and must not keep a long one's memory.
                    let is_long = section.rows() > section.starts.capacity() / 8;
                    let own = if is_long { std::mem::take(section) } else { section.clone() };
                    queue.add(Pending::new(own, prepared));
                }
            }
        }
        queue.visit_before(Nanos::MAX, visitor);
        visitor.reach(Nanos::MAX);
        Ok(())
    }
}
