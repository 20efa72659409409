//! Collects, for one key, what the zones, spans and messages of one slice have of it.

use std::cmp::Reverse;
use std::hash::BuildHasher;

use anyhow::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tickscope_wire::columns::Section;
use tickscope_wire::extra::Link;

use crate::index::contents::kind_bits;
use crate::index::field_values::{Holder, NO_VALUE, SpanKey, Values};
use crate::index::{Decoder, Trace};
use crate::model::field::{self, KeyFilter};
use crate::model::open_spans::{OpenSpans, imported_track, span_of};
use crate::{Batch, Catalog, Event, Kind, Nanos, Window};

pub(super) fn span_key(catalog: &Catalog, span: &Event, extra: &[u8]) -> SpanKey {
    let Event { start, duration, thread, site, .. } = *span;
    let imported = || {
        FxBuildHasher.hash_one((
            start,
            duration,
            thread,
            site,
            imported_track(catalog, span, extra),
        ))
    };
    (catalog.process_number(thread), span_of(span, extra).unwrap_or_else(imported))
}

pub(super) struct Span {
    pub key: SpanKey,
    pub start: Nanos,
    pub own: u32,
    /// The parent's place among the spans.
    pub parent: Option<usize>,
    /// Whether the span reaches out of the slice.
    pub crosses: bool,
}

/// Where a span has its value from.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Nothing,
    Value(u32),
    /// A span that reaches out of the slice.
    Span(SpanKey),
}

/// A message that has the key.
struct Message {
    time: Nanos,
    value: u32,
    /// The innermost zone so far that it lies in, and the span that that is a poll of.
    zone: Option<(Holder, Option<u64>)>,
}

pub(super) struct Reading {
    slice: Window,
    pub values: Values,
    /// Each parent comes before its children.
    pub spans: Vec<Span>,
    messages: FxHashMap<u32, Vec<Message>>,
    /// The zones that have the field themselves, by thread.
    pub zones: FxHashMap<u32, Vec<Holder>>,
    pub has_empty_zones: bool,
    pub polls: Vec<(u32, Holder, SpanKey)>,
    /// The zones that have it from messages, each with its thread. A later one counts.
    pub lent_to_zones: Vec<(u32, Holder)>,
    /// The time and the value of the last message in each span.
    pub lent_to_spans: FxHashMap<SpanKey, (Nanos, u32)>,
}

impl Reading {
    /// Reads the spans and the messages, unless none of the trace `may_have` the key.
    pub(super) fn of_spans(
        trace: &Trace,
        key: &str,
        slice: Window,
        may_have: bool,
    ) -> Result<Reading> {
        let (values, spans, messages, zones, polls, lent_to_zones, lent_to_spans) =
            Default::default();
        let mut reading = Reading {
            slice,
            values,
            spans,
            messages,
            zones,
            has_empty_zones: false,
            polls,
            lent_to_zones,
            lent_to_spans,
        };
        if !may_have {
            return Ok(reading);
        }
        let (kinds, mut spans) = (kind_bits(&[Kind::Span, Kind::Message]), Batch::default());
        let mut decoder = Decoder::default();
        decoder.skipped = !kinds;
        // A parent may end at the very moment at which its child starts.
        let window = Window::new(slice.from.saturating_sub(1), slice.to);
        // A message's level is its own alone.
        let lends = field::own_key(Kind::Message) != Some(key);
        for chunk in trace.chunks_in(window).filter(|chunk| chunk.kinds & kinds != 0) {
            for section in trace.sections_within(chunk, window, &mut decoder)? {
                match section.kind {
                    Kind::Span => section.append_to(&mut spans),
                    _ if lends => reading.add_messages(section, key),
                    _ => {}
                }
            }
        }
        reading.messages.values_mut().for_each(|all| all.sort_by_key(|message| message.time));

        spans.events.sort_by_key(|span| (span.start, Reverse(span.duration)));
        let mut open = OpenSpans::new(trace.catalog());
        for (span, extra) in spans.iter() {
            let own = field::with_field(span, extra, key, |own| reading.values.add(&own));
            open.place(span, extra, |parent| {
                reading.spans.push(Span {
                    key: span_key(trace.catalog(), span, extra),
                    start: span.start,
                    own: own.unwrap_or(NO_VALUE),
                    parent: parent.copied(),
                    crosses: span.start < slice.from || span.end() >= slice.to,
                });
                reading.spans.len() - 1
            });
        }
        Ok(reading)
    }

    fn add_messages(&mut self, section: &Section, key: &str) {
        for (row, field) in
            field::column(section, key).filter(|it| section.starts[it.0] >= self.slice.from)
        {
            let message =
                Message { time: section.starts[row], value: self.values.add(&field), zone: None };
            self.messages.entry(section.thread).or_default().push(message);
        }
    }

    pub(super) fn has_messages(&self) -> bool {
        !self.messages.is_empty()
    }

    /// Reads the zones that have the key, and those that the messages lie in. Polls are of use only if a
    /// span has a value.
    pub(super) fn read_zones(
        &mut self,
        trace: &Trace,
        key: &str,
        has_valued_spans: bool,
    ) -> Result<()> {
        let needs_all = has_valued_spans || self.has_messages();
        let filter =
            if needs_all { KeyFilter::default() } else { KeyFilter::of_key(key.as_bytes()) };
        let (kinds, mut decoder) = (kind_bits(&[Kind::Zone]), Decoder::default());
        decoder.skipped = !kinds;
        for chunk in trace
            .chunks_in(self.slice)
            .filter(|it| it.kinds & kinds != 0 && it.keys.may_hold(filter))
        {
            for zones in trace.sections_within(chunk, self.slice, &mut decoder)? {
                self.add_holders(zones, key);
                if needs_all {
                    let process = trace.catalog().process_number(zones.thread);
                    let poll = |(row, span)| {
                        (zones.thread, Holder::of(zones, row, NO_VALUE), (process, span))
                    };
                    self.polls.extend(zones.links(Link::Span).map(poll));
                    self.find_zones_of_messages(zones);
                }
            }
        }
        for (&thread, messages) in &self.messages {
            for &Message { time, value, zone } in messages {
                match zone {
                    Some((_, Some(span))) => {
                        let last = self
                            .lent_to_spans
                            .entry((trace.catalog().process_number(thread), span));
                        last.and_modify(|last| *last = (time, value).max(*last))
                            .or_insert((time, value));
                    }
                    Some((zone, None)) => self.lent_to_zones.push((thread, zone.with(value))),
                    None => {}
                }
            }
        }
        Ok(())
    }

    fn add_holders(&mut self, zones: &Section, key: &str) {
        let (holders, mut last_row) = (self.zones.entry(zones.thread).or_default(), usize::MAX);
        for (row, field) in field::column(zones, key) {
            let holder = Holder::of(zones, row, self.values.add(&field));
            if holder.start == holder.end {
                self.has_empty_zones = true;
                continue;
            }
            // Of two fields with one key, the later counts.
            if std::mem::replace(&mut last_row, row) == row {
                holders.pop();
            }
            holders.push(holder);
        }
    }

    fn find_zones_of_messages(&mut self, zones: &Section) {
        let Some(messages) = self.messages.get_mut(&zones.thread) else { return };
        let (mut polls, mut next) = (zones.links(Link::Span).peekable(), 0);
        for (row, (&start, &end)) in zones.starts.iter().zip(&zones.ends).enumerate() {
            let is_next = messages[..next].last().is_none_or(|before| before.time < start)
                && messages.get(next).is_none_or(|message| message.time >= start);
            if !is_next {
                next = messages.partition_point(|message| message.time < start);
            }
            for message in messages[next..].iter_mut().take_while(|message| message.time < end) {
                if message
                    .zone
                    .is_none_or(|(zone, _)| (zone.start, zone.depth) < (start, zones.depths[row]))
                {
                    while polls.next_if(|&(poll, _)| poll < row).is_some() {}
                    let span =
                        polls.peek().filter(|&&(poll, _)| poll == row).map(|&(_, span)| span);
                    message.zone = Some((Holder::of(zones, row, NO_VALUE), span));
                }
            }
        }
    }

    /// Where each of the spans has its value from.
    pub(super) fn sources(&self) -> Vec<Source> {
        let mut sources = Vec::with_capacity(self.spans.len());
        for span in &self.spans {
            sources.push(match (span.own, self.lent_to_spans.get(&span.key)) {
                (value @ 1.., _) if span.start >= self.slice.from => Source::Value(value),
                _ if span.crosses => Source::Span(span.key),
                (_, Some(&(_, value))) => Source::Value(value),
                _ => span.parent.map_or(Source::Nothing, |parent| sources[parent]),
            });
        }
        sources
    }
}
