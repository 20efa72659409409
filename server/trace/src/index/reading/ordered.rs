//! Visits events as columns, with each thread's zones in the order of their starts.
//!
//! A [`Cursor`](crate::index::Cursor) sorts single events of all threads, which costs several times as much.

use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;
use tickscope_wire::vector::widest;

use super::ahead::{ChunksAhead, Wanted};
use crate::index::Trace;
use crate::index::contents::kind_bits;
use crate::model::heads::Heads;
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
    /// Of rows with one key, those of the section with the lower rank come first.
    rank: u64,
}

impl<T> Pending<T> {
    fn new(section: Section, prepared: T, rank: u64) -> Pending<T> {
        let mut pending = Pending { section, prepared, order: None, visited: 0, rank };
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
            |()| starts.iter().zip(&starts[1..]).fold(true, |so_far, (a, b)| so_far & (a < b)),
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

    /// The key of the next row, unless all are visited.
    fn head(&self) -> Option<(Key, u64)> {
        (self.visited < self.section.rows()).then(|| (self.key(self.visited), self.rank))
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

type Sections<T> = Heads<(Key, u64), Box<Pending<T>>>;

struct Queue<T> {
    threads: FxHashMap<u32, Sections<T>>,
    /// The threads by the starts of their sections, and of what is left of those.
    due: Heads<(Nanos, u64), u32>,
    added: u64,
    /// A section that is used up, whose memory the decoder gets back while it is still in the cache.
    spare: Section,
}

impl<T> Queue<T> {
    fn add(&mut self, section: Section, prepared: T) {
        self.added += 1;
        let pending = Pending::new(section, prepared, self.added);
        let (thread, key) = (pending.section.thread, pending.key(0));
        let sections = self.threads.entry(thread).or_default();
        if sections.first().is_none_or(|((first, _), _)| key.0 < first.0) {
            self.due.add((key.0, self.added), thread);
        }
        sections.add((key, self.added), Box::new(pending));
    }

    fn visit_before(&mut self, horizon: Nanos, visitor: &mut impl Visitor<Prepared = T>) {
        let next_start = |sections: &Sections<T>| sections.first().map(|((key, _), _)| key.0);
        while let Some((&(start, rank), &thread)) = self.due.first().filter(|due| due.0.0 < horizon)
        {
            self.due.take_first();
            // The thread may have been due earlier, and have got past this.
            let Some(sections) =
                self.threads.get_mut(&thread).filter(|it| next_start(it) == Some(start))
            else {
                continue;
            };
            while next_start(sections).is_some_and(|start| start < horizon)
                && let Some(mut pending) = sections.take_first()
            {
                let rows = pending
                    .take_run(next_start(sections).map_or(horizon, |other| other.min(horizon)));
                visitor.visit(&pending.section, &pending.prepared, rows);
                match pending.head() {
                    Some(key) => sections.add(key, pending),
                    None if pending.section.starts.capacity() > self.spare.starts.capacity() => {
                        self.spare = pending.section
                    }
                    None => {}
                }
            }
            match next_start(sections) {
                Some(next) => self.due.add((next, rank), thread),
                None => drop(self.threads.remove(&thread)),
            }
        }
    }
}

impl Trace {
    /// Shows `visitor` the events of these kinds that `window` holds.
    pub(crate) fn visit<V: Visitor>(
        &self,
        window: Window,
        kinds: &[Kind],
        visitor: &mut V,
    ) -> Result<()> {
        let (kinds, skips_fields) = (kind_bits(kinds), !visitor.needs_fields());
        let wanted = Wanted {
            window,
            earliest_start: Nanos::MIN,
            kinds,
            uses_all_cores: true,
            reports_progress: true,
        };
        let mut chunks = ChunksAhead::new(
            self,
            wanted,
            move |trace, chunk, decoder, sections: &mut Vec<Section>| {
                (decoder.skipped, decoder.table.skips_fields) = (!kinds, skips_fields);
                decoder.table.sections = std::mem::take(sections);
                trace.sections_within(chunk, window, decoder)?;
                *sections = std::mem::take(&mut decoder.table.sections);
                Ok(())
            },
        );
        let mut queue = Queue {
            threads: Default::default(),
            due: Default::default(),
            added: Default::default(),
            spare: Default::default(),
        };
        while let Some(start) = chunks.next_start() {
            queue.visit_before(start, visitor);
            if !visitor.reach(start) {
                return Ok(());
            }
            let Some((_, mut sections)) = chunks.take()? else { break };
            for section in sections.iter_mut().filter(|section| section.rows() > 0) {
                if let Some(prepared) = visitor.prepare(section) {
                    // A short section may wait long, and must not keep a long one's memory.
                    let is_long = section.rows() > section.starts.capacity() / 8;
                    queue.add(
                        if is_long { std::mem::take(section) } else { section.clone() },
                        prepared,
                    );
                }
            }
            if let Some(first) = sections
                .first_mut()
                .filter(|it| it.starts.capacity() < queue.spare.starts.capacity())
            {
                std::mem::swap(first, &mut queue.spare);
            }
            chunks.spare.push(sections);
        }
        queue.visit_before(Nanos::MAX, visitor);
        visitor.reach(Nanos::MAX);
        Ok(())
    }
}
