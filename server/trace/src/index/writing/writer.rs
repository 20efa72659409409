//! Writes a `.tick` file from whole events in time order.

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::chunk::MAX_FILE_PAYLOAD;
use tickscope_wire::columns::{Payload, RowWriter};
use tickscope_wire::{ChunkKind, Error, Header};

use crate::index::{ChunkFile, Trace};
use crate::io::parallel::Stage;
use crate::model::nesting::{HasOverlap, Nesting};
use crate::store::{ATTACHMENT, CATALOG, PIECE, SORTED, catalog_items};
use crate::{Batch, Catalog, Compression, Event, Flags, Kind, Nanos, Observer};

/// A chunk is written at this many events, or bytes of extras.
const CHUNK_EVENTS: usize = 16_384;
const CHUNK_EXTRAS: usize = 1 << 20;
/// Chunks of long events overlap many others, and are read by every query that they overlap.
const LONG_CHUNK_EVENTS: usize = 2048;
const INDEXED_AT_ONCE: usize = 16;

/// What one thread keeps from chunk to chunk.
#[derive(Default)]
struct Encoder {
    sections: FxHashMap<(u32, Kind), RowWriter>,
    payload: Payload,
}

impl Encoder {
    fn seal(&mut self, series: usize, batch: &Batch, compression: Compression) -> Result<Vec<u8>> {
        for run in batch.events.chunk_by(|a, b| (a.thread, a.kind) == (b.thread, b.kind)) {
            let section = self.sections.entry((run[0].thread, run[0].kind)).or_default();
            run.iter().for_each(|event| section.push(event, batch.extra(event)));
        }
        // The sections that were used keep their memory for the next chunk.
        self.sections.retain(|_, section| section.rows() > 0);
        let mut sections: Vec<_> = self.sections.iter_mut().collect();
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
        let (sequence, events) = (series as u64, batch.events.len() as u32);
        compression
            .seal_events(Header { sequence, events, ..Header::new(SORTED, 0) }, &mut self.payload)
    }
}

/// Makes a trace from a catalog and events that use its numbers. All cores encode its chunks.
pub struct Writer {
    file: ChunkFile,
    compression: Compression,
    nesting: Nesting<HasOverlap>,
    /// The next chunk of each series. Series 0 has the ordinary events; the others have long
    /// ones by magnitude, which would give an ordinary chunk a wide time range.
    pending: [Batch; 17],
    /// The duration from which an event counts as long: several times the range of the last
    /// ordinary chunk.
    long: Nanos,
    /// Takes a series and its events, and gives the chunk and the memory of the events.
    encoders: Stage<(usize, Batch), (Vec<u8>, Batch)>,
    indexing: Stage<u64, ()>,
    /// The number of chunks since the index was last brought on.
    unindexed: usize,
}

impl Writer {
    /// Begins a trace in an empty file that is open for reading and writing.
    pub fn new(file: File, catalog: &Catalog, compression: Compression) -> Result<Writer> {
        let file = ChunkFile::new(file)?;
        let mut writer = Writer {
            indexing: file.indexing()?,
            unindexed: 0,
            file,
            compression,
            nesting: Nesting::new(catalog.threads.len()),
            pending: Default::default(),
            long: Nanos::MAX,
            encoders: Stage::new(move |encoder: &mut Encoder, (series, batch)| {
                Ok((encoder.seal(series, &batch, compression)?, batch))
            }),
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
    pub(crate) fn enclosing_end(&mut self, event: &Event) -> Option<Nanos> {
        self.nesting.enclosing_end(event)
    }

    /// Adds an event that starts no earlier than the last. Of two zones with one start, the outer
    /// comes first. Depths are worked out here.
    #[inline]
    pub fn push(&mut self, event: &Event, extra: &[u8]) -> Result<()> {
        let (depth, overlaps) =
            if event.kind == Kind::Zone { self.nesting.place_by_times(event) } else { (0, false) };
        let flags =
            Flags(event.flags.0 & !Flags::OVERLAPS.0 | (u8::from(overlaps) * Flags::OVERLAPS.0));
        // A gap must not come after the frame marks that follow it.
        let is_long = event.duration > self.long && event.kind != Kind::Gap;
        let series = if is_long { 1 + event.duration.ilog2() as usize / 4 } else { 0 };
        let pending = &mut self.pending[series];
        pending.push(Event { depth, flags, ..*event }, extra);
        let capacity = if series == 0 { CHUNK_EVENTS } else { LONG_CHUNK_EVENTS };
        if pending.events.len() < capacity && pending.extras.len() < CHUNK_EXTRAS {
            return Ok(());
        }
        if series == 0 {
            self.long = (event.start - pending.events[0].start).saturating_mul(4).max(0);
        } else {
            // The trace may have become sparse, so that all its events seem long.
            self.long = self.long.saturating_add(self.long / 8 + 1);
        }
        self.flush(series)
    }

    fn flush(&mut self, series: usize) -> Result<()> {
        if !self.pending[series].events.is_empty() {
            let spare = if self.encoders.is_full() { self.append_encoded()? } else { None };
            let full = std::mem::replace(&mut self.pending[series], spare.unwrap_or_default());
            self.encoders.add((series, full));
        }
        Ok(())
    }

    /// Appends the earliest chunk that is being encoded, if there is one, and returns an empty batch.
    fn append_encoded(&mut self) -> Result<Option<Batch>> {
        let Some((chunk, mut batch)) = self.encoders.take()? else { return Ok(None) };
        self.file.append(&chunk)?;
        self.unindexed += 1;
        if self.unindexed == INDEXED_AT_ONCE {
            // If this has failed, as for lack of a scratch file, the index is made at the end.
            let _ = self.indexing.take();
            self.indexing.add(self.file.written());
            self.unindexed = 0;
        }
        batch.clear();
        Ok(Some(batch))
    }

    /// Writes the rest and the index, and opens the trace.
    pub fn finish(mut self, observer: Arc<dyn Observer>) -> Result<Trace> {
        (0..self.pending.len()).try_for_each(|series| self.flush(series))?;
        while self.append_encoded()?.is_some() {}
        let _ = self.indexing.take();
        self.file.finish(observer)
    }
}
