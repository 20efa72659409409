//! Merges overlapping chunks into one stream in time order.

use std::cmp::Reverse;
use std::convert::Infallible;

use anyhow::Result;

use super::ahead::{ChunksAhead, Wanted};
use crate::index::contents::kind_bits;
use crate::index::{ChunkEntry, Decoder, Trace};
use crate::model::heads::Heads;
use crate::{Batch, Event, Kind, Nanos, Window};

/// The key that orders events. Among equal keys, the order in which they were stored decides.
#[inline]
fn key(event: &Event) -> Key {
    (event.start, event.thread, event.kind, event.depth)
}

type Key = (Nanos, u32, Kind, u16);

/// A chunk's events in order, the number of those that are given, and the chunk's rank in storage.
struct Loaded {
    batch: Batch,
    given: usize,
    rank: usize,
}

impl Loaded {
    #[inline]
    fn head(&self) -> Option<(Key, usize)> {
        self.batch.events.get(self.given).map(|event| (key(event), self.rank))
    }
}

fn load(
    wanted: Wanted,
    (trace, chunk): (&Trace, &ChunkEntry),
    decoder: &mut Decoder,
    batch: &mut Batch,
) -> Result<()> {
    batch.clear();
    decoder.skipped = !wanted.kinds;
    let sections = trace.sections_within(chunk, wanted.window, decoder)?;
    sections.iter().for_each(|section| section.append_to(batch));
    if chunk.start < wanted.window.from || chunk.last_start >= wanted.window.to {
        batch.events.retain(|event| event.start >= wanted.earliest_start);
        batch.events.shrink_to_fit();
    }
    batch.events.sort_by_key(key);
    Ok(())
}

/// Events in the order of their starts. It holds only the chunks that overlap the current time, and a few
/// that come next.
pub struct Cursor<'a> {
    trace: &'a Trace,
    wanted: Wanted,
    /// It is made when the first event is asked for.
    chunks: Option<ChunksAhead<'a, Batch>>,
    /// When the next of those chunks starts.
    coming_at: Option<Nanos>,
    heads: Heads<(Key, usize), Box<Loaded>>,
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

    /// Has all cores load the chunks ahead, for a caller who reads to the end.
    pub(crate) fn on_all_cores(mut self) -> Self {
        self.wanted.uses_all_cores = true;
        self
    }

    /// Does the same, and reports the progress to the trace's observer, as the step of this name.
    pub(crate) fn with_progress(mut self, step: &str) -> Self {
        self.trace.observer().begin(step, self.trace.events_to_read(self.wanted.window));
        self.wanted.reports_progress = true;
        self.on_all_cores()
    }

    /// Leaves out the events that start before the window.
    pub(crate) fn only_starts(mut self) -> Self {
        self.wanted.earliest_start = self.wanted.window.from;
        self
    }

    /// Leaves out all other kinds, and reads no chunk that lacks these.
    pub fn only_kinds(mut self, kinds: &[Kind]) -> Self {
        self.wanted.kinds = kind_bits(kinds);
        self
    }

    /// The next event and its extra bytes.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<(Event, &[u8])>> {
        let Ok(used) = self.heads.advance(|loaded| {
            loaded.given += 1;
            Ok::<_, Infallible>(loaded.head())
        });
        if let Some((used, chunks)) = used.zip(self.chunks.as_mut()) {
            chunks.spare.push(used.batch);
        }
        while self
            .coming_at
            .is_some_and(|start| self.heads.first().is_none_or(|((key, _), _)| start <= key.0))
        {
            self.load_next()?;
        }
        Ok(self.current())
    }

    /// What [`Cursor::next_event`] has given last.
    #[inline]
    pub(crate) fn current(&self) -> Option<(Event, &[u8])> {
        let (_, Loaded { batch, given, .. }) = self.heads.first().map(|(key, it)| (key, &**it))?;
        Some((batch.events[*given], batch.extra(&batch.events[*given])))
    }

    #[inline(never)]
    fn load_next(&mut self) -> Result<()> {
        let wanted = self.wanted;
        let load =
            move |trace: &Trace, chunk: &ChunkEntry, decoder: &mut Decoder, batch: &mut Batch| {
                load(wanted, (trace, chunk), decoder, batch)
            };
        let chunks = self.chunks.get_or_insert_with(|| ChunksAhead::new(self.trace, wanted, load));
        if let Some((rank, batch)) = chunks.take()? {
            let loaded = Loaded { batch, given: 0, rank };
            match loaded.head() {
                Some(key) => self.heads.add(key, Box::new(loaded)),
                None => chunks.spare.push(loaded.batch),
            }
        }
        self.coming_at = chunks.next_start();
        Ok(())
    }
}

impl Trace {
    /// The events of a window, in the order of their starts.
    pub fn events(&self, window: Window) -> Cursor<'_> {
        let (earliest_start, kinds) = (Nanos::MIN, u32::MAX);
        let wanted = Wanted {
            window,
            earliest_start,
            kinds,
            uses_all_cores: false,
            reports_progress: false,
        };
        Cursor {
            trace: self,
            wanted,
            chunks: None,
            coming_at: Some(Nanos::MIN),
            heads: Heads::default(),
        }
    }
}
