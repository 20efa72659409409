//! The payload of an events chunk: sections, each with the events of one kind on one thread, as
//! columns. `docs/reference/formats.md` has its bytes.
//!
//! A [`RowWriter`] takes events of any kind, and an [`EdgeWriter`] zones that nest. Both finish
//! into a [`Payload`]. A [`Table`] reads either back as the same [`Section`].

mod edge_reader;
mod edges;
mod entries;
mod nesting;
mod payload;
mod rows;
mod scratch;
mod section;
mod table;

pub use edges::EdgeWriter;
pub use entries::{EntryWriter, Key};
pub use payload::Payload;
pub use rows::RowWriter;
pub use section::Section;
pub use table::Table;

use crate::{Batch, Error};

/// The most events in one chunk.
pub const MAX_EVENTS: usize = 1 << 17;

/// The payload for a batch. Each run of one thread and kind becomes a section, so grouped events
/// encode smaller.
pub fn encode(batch: &Batch) -> Payload {
    let (mut payload, mut rows) = (Payload::default(), RowWriter::default());
    for run in batch.events.chunk_by(|a, b| (a.thread, a.kind) == (b.thread, b.kind)) {
        run.iter().for_each(|event| rows.push(event, batch.extra(event)));
        rows.finish(run[0].thread, run[0].kind, &mut payload);
    }
    payload
}

/// The events of a payload, one by one.
pub fn decode(payload: &[u8]) -> Result<Batch, Error> {
    let (mut table, mut batch) = (Table::default(), Batch::default());
    table.decode(payload, |_| true)?;
    table.sections.iter().for_each(|section| section.append_to(&mut batch));
    Ok(batch)
}
