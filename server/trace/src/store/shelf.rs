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

#[derive(Clone)]
pub(super) enum Shelf {
    /// Behind the events of the file that is being finished.
    File {
        file: Arc<File>,
        end: u64,
    },
    Scratch {
        file: Option<Arc<File>>,
        end: u64,
    },
}

impl Shelf {
    pub fn scratch_file(&self) -> Option<Arc<File>> {
        match self {
            Shelf::File { .. } => None,
            Shelf::Scratch { file, .. } => file.clone(),
        }
    }

    /// Stores a batch. A `provisional` one stays in memory.
    pub fn put(
        &mut self,
        kind: ChunkKind,
        batch: &Batch,
        compression: Compression,
        provisional: bool,
    ) -> Result<Place> {
        let mut payload = Vec::new();
        columns::Encoder::default().encode(&batch.events, &batch.extras, &mut payload);
        if provisional {
            return Ok(Place::Memory(Arc::new(payload)));
        }
        let header = Header { events: batch.events.len() as u32, ..Header::new(kind, 0) };
        self.append(&compression.seal(header, &payload)?)
    }

    pub fn append(&mut self, chunk: &[u8]) -> Result<Place> {
        let (file, end, place): (&File, _, fn(u64) -> Place) = match self {
            Shelf::File { file, end } => (file, end, Place::File),
            Shelf::Scratch { file: Some(file), end } => (file, end, Place::Scratch),
            Shelf::Scratch { file: none, end } => {
                (none.insert(scratch_file()?.into()), end, Place::Scratch)
            }
        };
        file.write_all_at(chunk, *end)?;
        Ok(place(std::mem::replace(end, *end + chunk.len() as u64)))
    }
}
