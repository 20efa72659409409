//! Where derived chunks are kept.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::Result;
use bincode::{Decode, Encode};
use tickscope_wire::{Batch, ChunkKind, Header, columns};

use crate::Compression;
use crate::output::scratch_file;

/// Where a chunk is.
#[derive(Clone, Debug, Encode, Decode)]
pub(super) enum Place {
    /// At this offset of the trace's file.
    File(u64),
    /// At this offset of a scratch file, for a trace that was opened unfinished.
    Scratch(u64),
    /// An uncompressed payload, for the newest part of a trace that is still growing.
    Memory(Arc<Vec<u8>>),
}

impl Place {
    pub fn offset(&self) -> u64 {
        match self {
            Place::File(offset) | Place::Scratch(offset) => *offset,
            Place::Memory(_) => 0,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Shelf {
    /// The file that is being finished. Without one, chunks go to `scratch`.
    own: Option<Arc<File>>,
    pub scratch: Option<Arc<File>>,
    end: u64,
    /// That of the first events chunk.
    pub compression: Option<Compression>,
    /// Keep chunks in memory: this belongs to a copy, finished early to look at a growing file.
    pub is_provisional: bool,
}

impl Shelf {
    /// A shelf behind the first `len` bytes of a file.
    pub fn behind(file: Arc<File>, len: u64) -> Shelf {
        Shelf { own: Some(file), end: len, ..Shelf::default() }
    }

    pub fn put(&mut self, kind: ChunkKind, batch: &Batch) -> Result<Place> {
        let payload = columns::encode(batch);
        if self.is_provisional {
            return Ok(Place::Memory(Arc::new(payload)));
        }
        self.append(Header { events: batch.events.len() as u32, ..Header::new(kind, 0) }, &payload)
    }

    pub fn append(&mut self, header: Header, payload: &[u8]) -> Result<Place> {
        let (file, place) = match (&self.own, &mut self.scratch) {
            (Some(file), _) => (file, Place::File(self.end)),
            (None, Some(file)) => (&*file, Place::Scratch(self.end)),
            (None, none) => (&*none.insert(scratch_file()?.into()), Place::Scratch(self.end)),
        };
        let chunk = match payload {
            [] => header.seal_plain(payload),
            _ => self.compression.unwrap_or(Compression::LZ4).seal(header, payload)?,
        };
        file.write_all_at(&chunk, self.end)?;
        self.end += chunk.len() as u64;
        Ok(place)
    }
}
