//! Merges overlapping chunks into one stream in time order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::iter::Peekable;

use anyhow::Result;

use super::contents::{kind_bit, kind_bits};
use super::{ChunkEntry, Decoder, Trace};
use crate::model::field::KeyFilter;
use crate::{Batch, Event, Kind, Nanos, Selection, Window};

/// The key that orders events. Among equal keys, the order in which they were stored decides.
#[inline]
fn key(event: &Event) -> Key {
    (event.start, event.thread, event.kind, event.depth)
}

type Key = (Nanos, u32, Kind, u16);

/// The key of a loaded chunk's next event, the chunk's rank in storage, and its slot.
type Head = (Key, usize, usize);

/// Events in the order of their starts. It holds only the chunks that overlap the current time.
pub struct Cursor<'a> {
    trace: &'a Trace,
    window: Window,
    earliest_start: Nanos,
    waiting: Peekable<Box<dyn Iterator<Item = usize> + Send + 'a>>,
    /// Loaded chunks, and the next row of each.
    slots: Vec<(Batch, usize)>,
    free_slots: Vec<usize>,
    /// The chunk with the next event is kept out of the heap, which spares long runs its cost.
    current: Option<Head>,
    heads: BinaryHeap<Reverse<Head>>,
    decoder: Decoder,
    reports_progress: bool,
    keys: KeyFilter,
}

/// Spans in the order of their starts, and the longer of two with one start first.
pub(crate) struct Spans<'a> {
    events: Cursor<'a>,
    /// The spans of one start, and after them the first span of the next start.
    batch: Batch,
    given: usize,
    ready: usize,
}

impl Spans<'_> {
    /// The next span and its extra bytes.
    pub(crate) fn next_span(&mut self) -> Result<Option<(Event, &[u8])>> {
        const MAX_SORTED: usize = 1 << 16;
        if self.given == self.ready {
            let batch = &mut self.batch;
            batch.events.drain(..self.ready);
            let used = batch.events.first().map_or(batch.extras.len(), |it| it.extra_at as usize);
            batch.extras.drain(..used);
            batch.events.iter_mut().for_each(|span| span.extra_at = 0);
            while batch.events.last().is_none_or(|last| last.start == batch.events[0].start)
                && batch.events.len() < MAX_SORTED
                && let Some((span, extra)) = self.events.next_event()?
            {
                batch.push(span, extra);
            }
            let Some(start) = batch.events.first().map(|first| first.start) else {
                (self.given, self.ready) = (0, 0);
                return Ok(None);
            };
            (self.given, self.ready) = (0, batch.events.partition_point(|it| it.start == start));
            batch.events[..self.ready].sort_by_key(|span| Reverse(span.duration));
        }
        let span = self.batch.events[self.given];
        self.given += 1;
        Ok(Some((span, self.batch.extra(&span))))
    }
}

impl<'a> Cursor<'a> {
    /// Leaves out all but the spans, and gives each parent before its children.
    pub(crate) fn only_spans(self) -> Spans<'a> {
        Spans {
            events: self.only_kinds(&[Kind::Span]),
            batch: Batch::default(),
            given: 0,
            ready: 0,
        }
    }

    fn new(trace: &'a Trace, window: Window) -> Cursor<'a> {
        let waiting: Box<dyn Iterator<Item = _> + Send> =
            Box::new(trace.order().overlapping(window));
        Cursor {
            trace,
            window,
            earliest_start: Nanos::MIN,
            waiting: waiting.peekable(),
            slots: Vec::new(),
            free_slots: Vec::new(),
            current: None,
            heads: BinaryHeap::new(),
            decoder: Decoder::default(),
            reports_progress: false,
            keys: KeyFilter::default(),
        }
    }

    /// Makes the cursor report its progress to the trace's observer, as the step of this name.
    pub(crate) fn with_progress(self, step: &str) -> Self {
        self.trace.observer().begin(step, self.trace.events_to_read(self.window));
        Cursor { reports_progress: true, ..self }
    }

    /// The next event and its extra bytes.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<(Event, &[u8])>> {
        if let Some((_, rank, slot)) = self.current {
            let (batch, row) = &self.slots[slot];
            self.current = batch.events.get(*row).map(|event| (key(event), rank, slot));
            if self.current.is_none() {
                self.free_slots.push(slot);
            }
        }
        loop {
            if self
                .heads
                .peek()
                .is_some_and(|next| self.current.is_none_or(|current| next.0 < current))
            {
                let next = self.heads.pop().map(|next| next.0);
                self.heads.extend(std::mem::replace(&mut self.current, next).map(Reverse));
            }
            let (chunks, current) = (&self.trace.index.chunks, self.current);
            let is_due =
                |&number: &usize| current.is_none_or(|(key, ..)| chunks[number].start <= key.0);
            let Some(&number) = self.waiting.peek().filter(|number| is_due(number)) else { break };
            self.waiting.next();
            self.load(number, &chunks[number])?;
        }
        let Some((.., slot)) = self.current else { return Ok(None) };
        let (batch, row) = &mut self.slots[slot];
        let event = batch.events[*row];
        *row += 1;
        Ok(Some((event, batch.extra(&event))))
    }

    /// Leaves out the events that start before the window.
    pub(crate) fn only_starts(self) -> Self {
        Cursor { earliest_start: self.window.from, ..self }
    }

    /// Leaves out all other kinds, and reads no chunk that lacks these.
    pub fn only_kinds(mut self, kinds: &[Kind]) -> Self {
        self.decoder.skipped = !kind_bits(kinds);
        self
    }

    /// Reads no chunk that cannot hold an event with the fields that `selection` tests, nor a gap.
    pub(crate) fn for_selection(self, selection: &Selection) -> Self {
        Cursor { keys: selection.keys(), ..self }
    }

    #[inline(never)]
    fn load(&mut self, number: usize, chunk: &ChunkEntry) -> Result<()> {
        if self.reports_progress {
            self.trace.observer().advance(chunk.events.into());
        }
        let may_match = chunk.keys.may_hold(self.keys) || chunk.kinds & kind_bit(Kind::Gap) != 0;
        if !may_match
            || chunk.kinds & !self.decoder.skipped == 0
            || chunk.last_start < self.earliest_start
        {
            return Ok(());
        }
        let slot = self.free_slots.pop().unwrap_or(self.slots.len());
        if slot == self.slots.len() {
            self.slots.push(Default::default());
        }
        let (batch, row) = &mut self.slots[slot];
        batch.clear();
        let sections = self.trace.sections_within(chunk, self.window, &mut self.decoder)?;
        sections.iter().for_each(|section| section.append_to(batch));
        if chunk.start < self.window.from || chunk.last_start >= self.window.to {
            batch.events.retain(|event| event.start >= self.earliest_start);
            batch.events.shrink_to_fit();
        }
        batch.events.sort_by_key(key);
        *row = 0;
        match batch.events.first() {
            Some(first) => self.heads.push(Reverse((key(first), number, slot))),
            None => self.free_slots.push(slot),
        }
        Ok(())
    }
}

impl Trace {
    /// The events of a window, in the order of their starts.
    pub fn events(&self, window: Window) -> Cursor<'_> {
        Cursor::new(self, window)
    }
}
