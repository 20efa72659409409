//! The values of the spans and zones that cross from one slice into another. Such a one may have its value from a
//! message in any of its slices, or from a parent that has ended long ago.

use std::sync::{Arc, PoisonError};

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::reading::{Reading, Source};
use crate::index::Trace;
use crate::index::contents::kind_bits;
use crate::index::field_values::{Crossing, Found, NO_VALUE};
use crate::io::parallel;
use crate::model::field::KeyFilter;
use crate::{Kind, Window};

/// A trace remembers the crossings of this many keys, for the questions that follow.
const REMEMBERED_KEYS: usize = 16;

/// The crossings of a key. The first who asks finds them, and the others wait.
pub(super) fn of(trace: &Trace, key: &str) -> Result<Found> {
    let mut known = trace.crossings.0.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, found)) = known.iter().find(|(known, _)| known == key) {
        return Ok(found.clone());
    }
    let (kinds, filter) =
        (kind_bits(&[Kind::Span, Kind::Message]), KeyFilter::of_key(key.as_bytes()));
    let may_have =
        trace.chunks_in(Window::ALL).any(|it| it.kinds & kinds != 0 && it.keys.may_hold(filter));
    let found = if may_have { find(trace, key)?.map(Arc::new) } else { None };
    known.truncate(REMEMBERED_KEYS - 1);
    known.push_front((key.into(), found.clone()));
    Ok(found)
}

fn find(trace: &Trace, key: &str) -> Result<Option<Crossing>> {
    let read = |(): &mut (), slice: Window| {
        let mut reading = Reading::of_spans(trace, key, slice, true)?;
        let has_key = !reading.values.is_empty();
        if reading.has_messages() {
            reading.read_zones(trace, key, false)?;
        }
        (reading.zones, reading.polls) = Default::default();
        Ok((slice, has_key, reading.sources(), reading))
    };
    let (mut crossing, mut is_anywhere) = (Crossing::default(), false);
    // Each span with its own value and its parent's, and the values from messages.
    let (mut spans, mut lent) = (Vec::new(), FxHashMap::default());
    parallel::map_ordered(
        trace.slices(Window::ALL).map(Ok),
        read,
        |(slice, has_key, sources, reading)| {
            is_anywhere |= has_key;
            let mut keep =
                |value| reading.values.get(value).map_or(NO_VALUE, |it| crossing.values.add(&it));
            for span in reading.spans.iter().filter(|span| span.crosses) {
                lent.extend(
                    reading.lent_to_spans.get(&span.key).map(|&(_, value)| (span.key, keep(value))),
                );
                let inherited = match span.parent.map_or(Source::Nothing, |parent| sources[parent])
                {
                    Source::Value(value) => Source::Value(keep(value)),
                    other => other,
                };
                spans.extend(
                    (span.start >= slice.from).then(|| (span.key, keep(span.own), inherited)),
                );
            }
            let crossing_zones = reading
                .lent_to_zones
                .iter()
                .filter(|(_, it)| it.start < slice.from || it.end > slice.to);
            for (thread, zone) in crossing_zones {
                let zone = zone.with(keep(zone.value));
                // A zone with a million messages is kept once.
                crossing.zones.pop_if(|(other, last)| {
                    (*other, last.start, last.depth) == (*thread, zone.start, zone.depth)
                });
                crossing.zones.push((*thread, zone));
            }
            Ok(())
        },
    )?;
    for (span, own, inherited) in spans {
        let inherited = match inherited {
            Source::Nothing => None,
            Source::Value(value) => Some(value),
            Source::Span(other) => crossing.spans.get(&other).copied(),
        };
        let value =
            Some(own).filter(|&own| own != NO_VALUE).or(lent.get(&span).copied()).or(inherited);
        crossing.spans.extend(value.map(|value| (span, value)));
    }
    Ok(is_anywhere.then_some(crossing))
}
