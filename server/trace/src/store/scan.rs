//! Reads chunks from a file, stepping over damage.

use std::fs::File;

use anyhow::Result;
use tickscope_wire::chunk::{HEADER_LEN, MAGIC, MAX_FILE_PAYLOAD};
use tickscope_wire::{Error, Header, preamble};

use crate::io::positioned::FileExt;

/// What lies at an offset.
pub(crate) enum Found {
    /// A whole chunk whose checksums are right. Its payload is in [`Scanner::stored`].
    Chunk(Header),
    /// Bytes that are no chunk. The scanner has moved on to the next one.
    Damage,
}

/// Walks through a file from one chunk to the next.
#[derive(Clone, Default)]
pub(crate) struct Scanner {
    offset: u64,
    stored: Vec<u8>,
}

/// Checks the preamble. A file cut within it holds no events, but is still one of ours.
pub(crate) fn check_preamble(file: &File) -> Result<()> {
    let mut bytes = preamble::bytes();
    let present = file.metadata()?.len().min(preamble::LEN as u64) as usize;
    file.read_exact_at(&mut bytes[..present], 0)?;
    preamble::check(&bytes)?;
    Ok(())
}

fn read_header(file: &File, offset: u64) -> Result<Result<Header, Error>> {
    let mut bytes = [0; HEADER_LEN];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(Header::parse(&bytes, MAX_FILE_PAYLOAD))
}

impl Scanner {
    /// A scanner at the first chunk.
    pub(crate) fn new() -> Scanner {
        Scanner::at(preamble::LEN as u64)
    }

    /// A scanner at the chunk that begins at `offset`.
    pub(crate) fn at(offset: u64) -> Scanner {
        Scanner { offset, stored: Vec::new() }
    }

    /// Where the next chunk begins.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    /// The payload of the last chunk, as it is stored.
    pub(crate) fn stored(&self) -> &[u8] {
        &self.stored
    }

    /// Moves to another chunk.
    pub(crate) fn seek(&mut self, offset: u64) {
        self.offset = offset;
    }

    /// The next thing within the first `len` bytes, and its offset. `None` at the end, or at a
    /// chunk that the end cuts short.
    pub(crate) fn next(&mut self, file: &File, len: u64) -> Result<Option<(u64, Found)>> {
        let offset = self.offset;
        let payload = offset.saturating_add(HEADER_LEN as u64);
        if payload > len {
            return Ok(None);
        }
        let Ok(header) = read_header(file, offset)? else {
            self.offset = next_header(file, offset + 1, len)?;
            return Ok(Some((offset, Found::Damage)));
        };
        let end = payload + u64::from(header.stored_len);
        if end > len {
            return Ok(None);
        }
        self.stored.resize(header.stored_len as usize, 0);
        file.read_exact_at(&mut self.stored, payload)?;
        self.offset = end;
        let found = header.verify(&self.stored).map_or(Found::Damage, |()| Found::Chunk(header));
        Ok(Some((offset, found)))
    }
}

/// The offset of the first sound header from `offset` on, or `len`.
fn next_header(file: &File, mut offset: u64, len: u64) -> Result<u64> {
    let mut window = vec![0; 1 << 16];
    while offset + HEADER_LEN as u64 <= len {
        let filled = (len - offset).min(window.len() as u64) as usize;
        let window = &mut window[..filled];
        file.read_exact_at(window, offset)?;
        let is_header = |&at: &usize| {
            window[at..]
                .first_chunk()
                .is_some_and(|bytes| Header::parse(bytes, MAX_FILE_PAYLOAD).is_ok())
        };
        if let Some(at) = memchr::memmem::find_iter(window, &MAGIC).find(is_header) {
            return Ok(offset + at as u64);
        }
        offset += (filled - HEADER_LEN + 1) as u64;
    }
    Ok(len)
}
