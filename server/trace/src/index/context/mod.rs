//! The fields that events have from the zones and spans around them.
//!
//! A [`Context`] is read for one key and one slice of a trace's time, so slices can be worked on by all cores, and
//! in bounded memory. What lasts beyond a slice may get its value in another. [`crossing`] finds those values first.

mod crossing;
mod reading;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;

use self::reading::{Reading, Source, span_key};
use super::Trace;
use super::field_values::{Holder, Holders, NO_VALUE, SpanKey, Values};
use crate::model::field::{self, KeyFilter};
use crate::{Catalog, Event, Kind, Window};

/// The value that one key has for the events of one slice. Values are numbers into [`Context::values`].
pub(crate) struct Context {
    pub key: String,
    pub slice: Window,
    pub values: Values,
    threads: FxHashMap<u32, Holders>,
    spans: FxHashMap<SpanKey, u32>,
    /// What the key means on each thread where no event has it.
    of_thread: FxHashMap<u32, u32>,
    /// Whether a zone of no length has the key. Such zones are not told apart by their times.
    pub has_empty_zones: bool,
    /// Whether any event of the slice may have a value.
    pub may_have_values: bool,
}

impl Context {
    pub(crate) fn find_crossings(trace: &Trace, key: &str) -> Result<()> {
        crossing::of(trace, key).map(drop)
    }

    pub(crate) fn read(trace: &Trace, key: &str, slice: Window) -> Result<Context> {
        let mut launches =
            if trace.devices().is_empty() { Vec::new() } else { trace.launches(slice)? };
        launches.sort_by_key(|&(.., time)| time);
        let (mut values, mut lent) = (Values::default(), Vec::new());
        for launches in launches.chunk_by(|a, b| trace.slice_at(a.2) == trace.slice_at(b.2)) {
            let mut host =
                Context::read_with(trace, key, trace.slice_at(launches[0].2), &values, &[])?;
            for &(zone, thread, time) in launches {
                let value =
                    host.threads.get_mut(&thread).map(|it| it.value_at((time, u16::MAX), time));
                lent.extend(
                    value
                        .and_then(|it| host.values.get(it))
                        .map(|field| (zone, values.add(&field))),
                );
            }
        }
        Context::read_with(trace, key, slice, &values, &lent)
    }

    /// `launched` are the zones on devices that have one of `of_launches` from the zones that launched them.
    fn read_with(
        trace: &Trace,
        key: &str,
        slice: Window,
        of_launches: &Values,
        launched: &[(Event, u32)],
    ) -> Result<Context> {
        let crossing = crossing::of(trace, key)?;
        let mut reading = Reading::of_spans(trace, key, slice, crossing.is_some())?;
        let lent = crossing.iter().flat_map(|crossing| crossing.zones_in(slice));
        let lent = Vec::from_iter(
            lent.map(|(thread, zone, field)| (thread, zone.with(reading.values.add(&field)))),
        );
        let crossing_value = |span| crossing.as_ref()?.span(span);
        let has_valued_spans = reading
            .spans
            .iter()
            .any(|span| span.own != NO_VALUE || crossing_value(span.key).is_some());
        reading.read_zones(trace, key, has_valued_spans)?;

        let sources = reading.sources();
        let Reading { mut values, mut zones, polls, spans, lent_to_zones, has_empty_zones, .. } =
            reading;
        let spans = spans.iter().zip(sources).filter_map(|(span, source)| match source {
            Source::Nothing => None,
            Source::Value(value) => Some((span.key, value)),
            Source::Span(other) => Some((span.key, values.add(&crossing_value(other)?))),
        });
        let spans = FxHashMap::from_iter(spans);
        let polls = polls
            .into_iter()
            .filter_map(|(thread, poll, span)| Some((thread, poll.with(*spans.get(&span)?))));
        let launched = launched.iter().filter_map(|(zone, value)| {
            Some((zone.thread, Holder::of_zone(zone, values.add(&of_launches.get(*value)?))))
        });
        // Of several values for one zone the first counts: its own, and then that of its last message.
        for (thread, zone) in lent
            .into_iter()
            .rev()
            .chain(lent_to_zones.into_iter().rev())
            .chain(polls)
            .chain(launched)
        {
            zones.entry(thread).or_default().push(zone);
        }
        let filter = KeyFilter::of_key(key.as_bytes());
        let may_have_values = !values.is_empty()
            || field::PLACE_KEYS.contains(&key)
            || trace.chunks_in(slice).any(|chunk| chunk.keys.may_hold(filter));
        Ok(Context {
            key: key.into(),
            slice,
            values,
            threads: zones
                .into_iter()
                .map(|(thread, zones)| (thread, Holders::new(zones)))
                .collect(),
            spans,
            of_thread: FxHashMap::default(),
            has_empty_zones,
            may_have_values,
        })
    }

    /// The value for an event that starts in the slice, or for a zone or a span that reaches into it.
    pub(crate) fn value(&mut self, catalog: &Catalog, event: &Event, extra: &[u8]) -> u32 {
        let own = |field: field::Field<'_>| self.values.add(&field);
        let own =
            (!event.kind.is_folded()).then(|| field::with_field(event, extra, &self.key, own));
        own.flatten().unwrap_or_else(|| self.inherited(catalog, event, extra))
    }

    /// The same for an event that lacks the field itself.
    pub(crate) fn inherited(&mut self, catalog: &Catalog, event: &Event, extra: &[u8]) -> u32 {
        if event.kind == Kind::Span
            && let Some(&value) = self.spans.get(&span_key(catalog, event, extra))
        {
            return value;
        }
        let (depth, reach) = match event.kind {
            // Folded calls may have had the field themselves, and may lie in several zones.
            Kind::FoldedCalls => return self.of_thread(catalog, event.thread),
            Kind::Zone => (event.depth, event.end()),
            Kind::Span => (u16::MAX, event.end()),
            _ => (u16::MAX, event.start),
        };
        let holders = self.threads.get_mut(&event.thread);
        match holders.map_or(NO_VALUE, |holders| holders.value_at((event.start, depth), reach)) {
            NO_VALUE => self.of_thread(catalog, event.thread),
            value => value,
        }
    }

    /// Does what [`Context::value`] does for each row of a section.
    pub(crate) fn column(&mut self, catalog: &Catalog, section: &Section) -> Vec<u32> {
        if section.kind != Kind::Zone {
            let value = |row| self.value(catalog, &section.event(row), &section.extra(row));
            return (0..section.rows()).map(value).collect();
        }
        let outside = self.of_thread(catalog, section.thread);
        let mut column = vec![outside; section.rows()];
        if let Some(holders) = self.threads.get_mut(&section.thread) {
            holders.fill(section, outside, &mut column);
        }
        if self.has_empty_zones {
            field::column(section, &self.key)
                .for_each(|(row, own)| column[row] = self.values.add(&own));
        }
        column
    }

    fn of_thread(&mut self, catalog: &Catalog, thread: u32) -> u32 {
        *self.of_thread.entry(thread).or_insert_with(|| {
            field::of_place(catalog, thread, &self.key).map_or(NO_VALUE, |it| self.values.add(&it))
        })
    }
}
