//! The work on a chunk that needs nothing of the chunks before it, and so is done on any thread.

use std::cell::Cell;

use anyhow::Result;
use tickscope_trace::Compression;
use tickscope_trace::index::WatchedChunk;
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::{ChunkKind, Header};

thread_local!(static SPARE: Cell<Option<Box<WatchedChunk>>> = const { Cell::new(None) });

/// What a capture needs of each chunk.
#[derive(Clone, Copy, Default)]
pub(super) struct Preparation {
    /// What it is compressed with anew.
    pub compression: Option<Compression>,
    /// Whether it is decoded for a watcher.
    pub is_watched: bool,
}

/// A whole chunk whose checksums are right.
pub(super) struct Arrival {
    /// The header that it came with.
    pub header: Header,
    bytes: Result<Vec<u8>>,
    watched: Option<Box<WatchedChunk>>,
}

impl Preparation {
    pub(super) fn apply(self, header: Header, bytes: Vec<u8>) -> Arrival {
        let (stored, mut watched) = (&bytes[HEADER_LEN..], None);
        if self.is_watched && header.kind == ChunkKind::EVENTS {
            watched.insert(SPARE.take().unwrap_or_default()).decode(&header, stored);
        }
        let bytes = match self.compression {
            Some(compression) => compression.reseal(&header, stored, &mut Vec::new()),
            None => Ok(bytes),
        };
        Arrival { header, bytes, watched }
    }
}

impl Arrival {
    /// The chunk with its header. It fails if it could not be compressed anew.
    pub(super) fn take_bytes(&mut self) -> Result<Vec<u8>> {
        std::mem::replace(&mut self.bytes, Ok(Vec::new()))
    }

    /// The decoded events, if it was prepared for a watcher and has any.
    pub(super) fn watched(&mut self) -> Option<&mut WatchedChunk> {
        self.watched.as_deref_mut()
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        if self.watched.is_some() {
            SPARE.set(self.watched.take());
        }
    }
}
