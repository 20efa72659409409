//! What every importer needs: to sort events, to join beginnings with their ends, and to follow flows.

mod flows;
mod open_events;
mod pair;
mod sorter;

use anyhow::Result;
pub(crate) use flows::{Binding, FlowPoint, Flows, Role};
pub(crate) use pair::Pairer;
pub(crate) use sorter::Sorter;

use crate::index::Writer;
use crate::io::parallel;
use crate::{Event, Flags, Kind, Nanos, Observer};

/// Writes the events in order. `threads` gives the thread that each one's events belong to, and `end` is
/// that of the trace.
pub(crate) fn write_sorted(
    events: Sorter,
    threads: &[u32],
    writer: &mut Writer,
    end: Nanos,
    observer: &dyn Observer,
) -> Result<()> {
    parallel::pipe(
        |out| {
            events.drain(|event, extra| {
                out.push(Event { thread: threads[event.thread as usize], ..event }, extra)
            })
        },
        |batch| {
            observer.advance(batch.events.len() as u64);
            batch.iter().try_for_each(|(event, extra)| {
                // A zone whose end is missing is only known to last as long as the one around it.
                let is_endless = event.kind == Kind::Zone
                    && event.flags.any(Flags::UNFINISHED)
                    && event.end() == end;
                let cut = is_endless.then(|| writer.enclosing_end(event)).flatten();
                writer.push(
                    &Event {
                        duration: cut.map_or(event.duration, |cut| cut - event.start),
                        ..*event
                    },
                    extra,
                )
            })
        },
    )
}
