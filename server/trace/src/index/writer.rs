//! Writes a `.tick` file from whole events in time order.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::chunk::MAX_FILE_PAYLOAD;
use tickscope_wire::columns::{Payload, RowWriter};
use tickscope_wire::{ChunkKind, Error, Header};

use super::{ChunkFile, Trace};
use crate::model::nesting::Nesting;
use crate::store::{ATTACHMENT, CATALOG, PIECE, SORTED, catalog_items};
use crate::{Catalog, Compression, Event, Flags, Kind, Nanos, Observer};

/// A chunk is written at this many events, or bytes of extras.
const CHUNK_EVENTS: u32 = 16_384;
const CHUNK_EXTRAS: usize = 1 << 20;
/// Chunks of long events overlap many others, and are read by every query that they overlap.
const LONG_CHUNK_EVENTS: u32 = 2048;

#[derive(Default)]
struct Pending {
    sections: FxHashMap<(u32, Kind), RowWriter>,
    events: u32,
    extras: usize,
    first_start: Nanos,
}

/// Makes a trace from a catalog and events that use its numbers.
pub struct Writer {
    file: ChunkFile,
    compression: Compression,
    nesting: Nesting<()>,
    /// The next chunk of each series. Series 0 has the ordinary events; the others have long
    /// ones by magnitude, which would give an ordinary chunk a wide time range.
    pending: BTreeMap<u8, Pending>,
    /// The duration from which an event counts as long: several times the range of the last
    /// ordinary chunk.
    long: Nanos,
    payload: Payload,
}

impl Writer {
    /// Begins a trace in an empty file that is open for reading and writing.
    pub fn new(file: File, catalog: &Catalog, compression: Compression) -> Result<Writer> {
        let mut writer = Writer {
            file: ChunkFile::new(file)?,
            compression,
            nesting: Nesting::new(catalog.threads.len()),
            pending: BTreeMap::new(),
            long: Nanos::MAX,
            payload: Payload::default(),
        };
        let bytes = catalog_items::encode(catalog);
        for (piece, left) in bytes.chunks(PIECE).zip((0..bytes.len().div_ceil(PIECE) as u64).rev())
        {
            writer.append(CATALOG, left, piece)?;
        }
        Ok(writer)
    }

    fn append(&mut self, kind: ChunkKind, sequence: u64, payload: &[u8]) -> Result<()> {
        let chunk = self.compression.seal(Header { sequence, ..Header::new(kind, 0) }, payload)?;
        Ok(self.file.append(&chunk)?)
    }

    /// Adds the next piece of the value of one of the catalog's attachments.
    pub fn attach(&mut self, number: usize, piece: &[u8]) -> Result<()> {
        piece.chunks(PIECE).try_for_each(|piece| self.append(ATTACHMENT, number as u64, piece))
    }

    /// The end of the innermost zone so far that is open when `event` starts.
    pub(crate) fn enclosing_end(&self, event: &Event) -> Option<Nanos> {
        self.nesting.enclosing_end(event)
    }

    /// Adds an event that starts no earlier than the last. Of two zones with one start, the outer
    /// comes first. Depths are worked out here.
    #[inline]
    pub fn push(&mut self, event: &Event, extra: &[u8]) -> Result<()> {
        let placement = (event.kind == Kind::Zone).then(|| self.nesting.place(event, |_| ()));
        let (depth, overlaps) = placement.map_or((0, false), |it| (it.depth, it.overlaps));
        let flags =
            Flags(event.flags.0 & !Flags::OVERLAPS.0 | (u8::from(overlaps) * Flags::OVERLAPS.0));
        // A gap must not come after the frame marks that follow it.
        let is_long = event.duration > self.long && event.kind != Kind::Gap;
        let series = if is_long { 1 + event.duration.ilog2() as u8 / 4 } else { 0 };
        let pending = self.pending.entry(series).or_default();
        pending
            .sections
            .entry((event.thread, event.kind))
            .or_default()
            .push(&Event { depth, flags, ..*event }, extra);
        if pending.events == 0 {
            pending.first_start = event.start;
        }
        (pending.events, pending.extras) = (pending.events + 1, pending.extras + extra.len());
        let capacity = if series == 0 { CHUNK_EVENTS } else { LONG_CHUNK_EVENTS };
        if pending.events < capacity && pending.extras < CHUNK_EXTRAS {
            return Ok(());
        }
        if series == 0 {
            self.long = (event.start - pending.first_start).saturating_mul(4).max(0);
        } else {
            // The trace may have become sparse, so that all its events seem long.
            self.long = self.long.saturating_add(self.long / 8 + 1);
        }
        self.flush(series)
    }

    fn flush(&mut self, series: u8) -> Result<()> {
        let Some(pending) = self.pending.get_mut(&series).filter(|pending| pending.events > 0)
        else {
            return Ok(());
        };
        // The sections that were used keep their memory for the next chunk.
        pending.sections.retain(|_, section| section.rows() > 0);
        let mut sections: Vec<_> = pending.sections.iter_mut().collect();
        sections.sort_by_key(|(key, _)| **key);
        for (&(thread, kind), section) in sections {
            let is_oversized = section.capacity() > 4 * section.rows() + 16
                || section.entries.bytes() > CHUNK_EXTRAS;
            section.finish(thread, kind, &mut self.payload);
            if is_oversized {
                *section = RowWriter::default();
            }
        }
        Error::check_limit(
            "bytes in one event",
            self.payload.size() as u64,
            (MAX_FILE_PAYLOAD - (1 << 20)).into(),
        )?;
        let events = std::mem::take(&mut pending.events);
        pending.extras = 0;
        let header = Header { sequence: series.into(), events, ..Header::new(SORTED, 0) };
        Ok(self.file.append(&self.compression.seal_events(header, &mut self.payload)?)?)
    }

    /// Writes the rest and the index, and opens the trace.
    pub fn finish(mut self, observer: Arc<dyn Observer>) -> Result<Trace> {
        (0..=u8::MAX).try_for_each(|series| self.flush(series))?;
        self.file.finish(observer)
    }
}
