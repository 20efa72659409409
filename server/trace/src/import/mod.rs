//! What every importer needs: to sort events, and to join beginnings with their ends.

mod pair;
mod sorter;

use anyhow::Result;
pub use pair::Pairer;
pub use sorter::Sorter;

use crate::index::Writer;
use crate::io::parallel;
use crate::{Event, Flags, Kind, Nanos, Observer};

/// Writes the events in order. `end` is that of the trace.
pub fn write_sorted(
    events: Sorter,
    writer: &mut Writer,
    end: Nanos,
    observer: &dyn Observer,
) -> Result<()> {
    parallel::pipe(
        |out| events.drain(|event, extra| out.push(event, extra)),
        |batch| {
            observer.advance(batch.events.len() as u64);
            batch.iter().try_for_each(|(event, extra)| {
                // A zone whose end is missing is only known to last as long as the one around it.
                let is_endless = event.kind == Kind::ZONE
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
