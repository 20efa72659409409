//! Where derived chunks are kept.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use bincode::{Decode, Encode};
use tickscope_wire::Header;
use tickscope_wire::columns::Payload;

use crate::Compression;
use crate::io::output::scratch_file;
use crate::io::positioned::FileExt;
use crate::store::DERIVED;

/// An offset's bits from this one up count the files of a rotating capture or a folder. A number past those is
/// the trace's own file.
pub(crate) const FILE_SHIFT: u32 = 44;

/// Where a chunk is.
#[derive(Clone, Debug, Encode, Decode)]
pub(crate) enum ChunkAddress {
    /// At this offset of the trace's file.
    File(u64),
    /// At this offset of a scratch file, for a trace that was opened unfinished.
    Scratch(u64),
    /// An uncompressed payload, for the newest part of a trace that is still growing.
    Memory(Arc<Vec<u8>>),
}

impl ChunkAddress {
    pub(crate) fn offset(&self) -> u64 {
        match self {
            ChunkAddress::File(offset) | ChunkAddress::Scratch(offset) => *offset,
            ChunkAddress::Memory(_) => 0,
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct DerivedChunks {
    /// The file that is being finished. Without one, chunks go to `scratch`.
    own: Option<Arc<File>>,
    pub scratch: Option<Arc<File>>,
    end: u64,
    /// What is added to the offsets in `own`, to tell it from the other files of a folder.
    pub base: u64,
    /// The compression of the first events chunk, which derived chunks reuse.
    pub compression: Option<Compression>,
    /// Whether to keep chunks in memory, because they belong to a copy of the index that is
    /// finished early to look at a growing file.
    pub is_provisional: bool,
}

impl DerivedChunks {
    /// Derived chunks that are appended after the first `len` bytes of a file.
    pub(crate) fn behind(file: Arc<File>, len: u64) -> DerivedChunks {
        DerivedChunks { own: Some(file), end: len, ..DerivedChunks::default() }
    }

    /// Copies what the scratch file holds to just after the first `len` bytes of `file`, and goes
    /// on there.
    pub(crate) fn move_behind(&mut self, file: &Arc<File>, len: u64) -> Result<()> {
        if let Some(scratch) = self.scratch.take() {
            let mut buffer = vec![0; 1 << 20];
            for at in (0..self.end).step_by(buffer.len()) {
                let piece = (self.end - at).min(buffer.len() as u64) as usize;
                scratch.read_exact_at(&mut buffer[..piece], at)?;
                file.write_all_at(&buffer[..piece], len + at)?;
            }
        }
        (self.own, self.end) = (Some(file.clone()), len + self.end);
        Ok(())
    }

    /// Stores a derived chunk, whose payload has `events` events.
    pub(crate) fn put(&mut self, payload: &mut Payload, events: usize) -> Result<ChunkAddress> {
        if self.is_provisional {
            return Ok(ChunkAddress::Memory(Arc::new(payload.take_bytes())));
        }
        let header = Header { events: events as u32, ..Header::new(DERIVED, 0) };
        let chunk = self.compression.unwrap_or(Compression::LZ4).seal_events(header, payload)?;
        self.write(&chunk).context("cannot store the index")
    }

    pub(crate) fn append(&mut self, header: Header, payload: &[u8]) -> Result<ChunkAddress> {
        let chunk = match payload {
            [] => header.seal_plain(payload),
            _ => self.compression.unwrap_or(Compression::LZ4).seal(header, payload)?,
        };
        self.write(&chunk)
    }

    fn write(&mut self, chunk: &[u8]) -> Result<ChunkAddress> {
        let (file, place) = match (&self.own, &mut self.scratch) {
            (Some(file), _) => (file, ChunkAddress::File(self.base + self.end)),
            (None, Some(file)) => (&*file, ChunkAddress::Scratch(self.end)),
            (None, none) => {
                (&*none.insert(scratch_file()?.into()), ChunkAddress::Scratch(self.end))
            }
        };
        file.write_all_at(chunk, self.end)?;
        self.end += chunk.len() as u64;
        Ok(place)
    }
}
