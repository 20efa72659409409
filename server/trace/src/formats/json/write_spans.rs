//! Spans as JSON, in a form that Perfetto nests.
//!
//! Perfetto nests the spans that share an id, and they must not overlap in part. So a span gets its
//! parent's id if it lies within that parent and after its last such child. Others get their own.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;

use super::write_event::EventWriter;
use crate::index::Spans;
use crate::model::open_spans::OpenSpans;
use crate::{Event, Nanos, Trace, Window};

/// Perfetto nests no deeper.
const MAX_DEPTH: u32 = 500;
/// The most bytes of ends that wait for their turn. The order matters only among those of one moment.
const MAX_WAITING: usize = 48 << 20;

/// Where a span is written, and what room it has for children there.
pub(crate) struct SpanPlace {
    pub track: u64,
    depth: u32,
    /// A child on the same track must lie between this time and `end`.
    free_from: Nanos,
    end: Nanos,
}

pub(super) struct SpanWriter<'a> {
    writer: &'a EventWriter<'a>,
    spans: Spans<'a>,
    open: OpenSpans<'a, SpanPlace>,
    /// The ends that wait for their turn. Of ends at one moment, that of the span that began last
    /// comes first.
    ends: BinaryHeap<(Reverse<Nanos>, u64, Box<[u8]>)>,
    waiting_bytes: usize,
    count: u64,
}

impl<'a> SpanWriter<'a> {
    pub(super) fn new(trace: &'a Trace, writer: &'a EventWriter<'a>) -> SpanWriter<'a> {
        let (spans, open) =
            (trace.events(Window::ALL).only_spans(), OpenSpans::new(trace.catalog()));
        SpanWriter { writer, spans, open, ends: BinaryHeap::new(), waiting_bytes: 0, count: 0 }
    }

    /// The next events, each behind a comma, in about `len` bytes.
    pub(super) fn next_text(&mut self, len: usize) -> Result<Option<Vec<u8>>> {
        let mut text = Vec::new();
        while text.len() < len {
            let Some((span, extra)) = self.spans.next_span()? else {
                match self.ends.pop() {
                    Some((.., end)) => text.extend(end),
                    None => break,
                }
                continue;
            };
            let mut track = 0;
            self.open.place(&span, extra, |parent| {
                let place = SpanPlace::new(&span, parent, || span.value);
                track = place.track;
                place
            });
            let [beginning, end] = self.writer.span(&span, extra, track);
            while self
                .ends
                .peek()
                .is_some_and(|it| it.0.0 <= span.start || self.waiting_bytes > MAX_WAITING)
                && let Some((.., end)) = self.ends.pop()
            {
                self.waiting_bytes -= end.len();
                text.extend(end);
            }
            text.extend(beginning);
            (self.count, self.waiting_bytes) = (self.count + 1, self.waiting_bytes + end.len());
            self.ends.push((Reverse(span.end()), self.count, end.into()));
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }
}

impl SpanPlace {
    /// Places a span on its parent's track if there is room, and otherwise on the track that
    /// `own_track` gives.
    pub(crate) fn new(
        span: &Event,
        parent: Option<&mut SpanPlace>,
        own_track: impl FnOnce() -> u64,
    ) -> SpanPlace {
        let place =
            |track, depth| SpanPlace { track, depth, free_from: span.start, end: span.end() };
        let has_room = |parent: &&mut SpanPlace| {
            (parent.free_from..parent.end).contains(&span.start)
                && span.end() <= parent.end
                && parent.depth < MAX_DEPTH
        };
        let Some(parent) = parent.filter(has_room) else { return place(own_track(), 0) };
        parent.free_from = span.end();
        place(parent.track, parent.depth + 1)
    }
}
