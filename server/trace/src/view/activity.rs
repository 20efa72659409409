//! The range of time that a timeline opens on. One early event, or one long zone, must not squeeze
//! all the others into a pixel.

use anyhow::Result;

use crate::{Event, Kind, Nanos, Trace, Window};

/// This many events at each end of a trace may lie apart from the rest.
const MAX_STRAYS: u64 = 1000;
/// An event lies apart if its distance from the rest is this many times the length of the rest.
const APART: Nanos = 10;
/// A trace opens whole unless that is this many times as long as its activity.
const SQUEEZED: Nanos = 50;

pub(super) fn of(trace: &Trace) -> Result<(Nanos, Nanos)> {
    let totals = trace.totals();
    let (whole, count) = ((totals.start, totals.end), totals.events());
    let mut events = read(trace, 0, count.min(MAX_STRAYS))?;
    events.extend(read(trace, count.saturating_sub(MAX_STRAYS).max(MAX_STRAYS), count)?);
    // A saved frame has its two marks, and the whole of each zone that reaches into it.
    let marks: Vec<_> =
        events.iter().filter(|it| it.kind == Kind::Frame).map(|it| it.start).collect();
    if let ([first, .., last], Some(newest), Some(_)) =
        (&marks[..], events.last(), trace.catalog().parent)
        && first < last
        && *last == newest.start
        && events.iter().all(|event| event.end() >= *first)
    {
        return Ok((*first, *last));
    }

    let mut kept = &events[..];
    while let [first, .., last] = kept {
        let is_apart = |gap: Nanos, rest: Nanos| rest > 0 && gap / APART > rest;
        let (from, to, half) = (first.start, last.start, kept.len() / 2);
        let gap = |at: usize| kept[at].start - kept[at - 1].start;
        let early = (1..half).rfind(|&at| is_apart(gap(at), to - kept[at].start));
        let late = (half + 2..kept.len()).find(|&at| is_apart(gap(at), kept[at - 1].start - from));
        // The events between the two ends were not read, so the gap there is none.
        let is_read =
            |&at: &usize| count <= 2 * MAX_STRAYS || kept[at] != events[MAX_STRAYS as usize];
        kept = match (early.filter(is_read), late.filter(is_read)) {
            (Some(at), _) => &kept[at..],
            (_, Some(at)) => &kept[..at],
            (None, None) => {
                let ends = kept.iter().map(Event::end).filter(|end| !is_apart(end - to, to - from));
                let to = ends.max().unwrap_or(to).max(to);
                let is_squeezed = to > from && (whole.1 - whole.0) / SQUEEZED > to - from;
                return Ok(if is_squeezed { (from, to) } else { whole });
            }
        };
    }
    Ok(whole)
}

/// The events with these indices.
fn read(trace: &Trace, first: u64, end: u64) -> Result<Vec<Event>> {
    let mut found = Vec::new();
    if first < end {
        let mut events =
            if first == 0 { trace.events(Window::ALL) } else { trace.events_from(first)? };
        while let Some((event, _)) =
            events.next_event()?.filter(|_| (found.len() as u64) < end - first)
        {
            found.push(event);
        }
    }
    Ok(found)
}
