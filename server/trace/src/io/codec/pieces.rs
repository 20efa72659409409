//! A compressed file whose pieces are made on any thread.
//!
//! Pieces of gzip join into one member, since a browser's `DecompressionStream` refuses a second.
//! Those of other codecs are whole frames.

use std::io::Write;

use anyhow::Result;
use crc32fast::Hasher;

use super::{Compression, gzip};

/// A compressed part of a file.
pub(crate) struct Piece {
    stored: Vec<u8>,
    /// For gzip, the checksum and the length of what was compressed.
    raw: Option<(Hasher, u64)>,
}

impl Compression {
    /// Compresses `raw` for a [`PieceWriter`] of this compression.
    pub(crate) fn piece(&self, raw: &[u8]) -> Result<Piece> {
        if !self.is_gzip() {
            return Ok(Piece { stored: self.compress(raw)?, raw: None });
        }
        let mut checksum = Hasher::new();
        checksum.update(raw);
        let stored = gzip::blocks(raw, self.level)?;
        Ok(Piece { stored, raw: Some((checksum, raw.len() as u64)) })
    }

    fn is_gzip(&self) -> bool {
        self.codec.id == gzip::CODEC.id
    }
}

/// Joins pieces into a file, which is whole after [`PieceWriter::finish`].
pub(crate) struct PieceWriter<W> {
    out: W,
    compression: Compression,
    checksum: Hasher,
    len: u64,
}

impl<W: Write> PieceWriter<W> {
    pub(crate) fn new(mut out: W, compression: Compression) -> Result<PieceWriter<W>> {
        if compression.is_gzip() {
            out.write_all(&gzip::HEADER)?;
        }
        Ok(PieceWriter { out, compression, checksum: Hasher::new(), len: 0 })
    }

    pub(crate) fn append(&mut self, piece: &Piece) -> Result<()> {
        if let Some((checksum, len)) = &piece.raw {
            self.checksum.combine(checksum);
            self.len += len;
        }
        Ok(self.out.write_all(&piece.stored)?)
    }

    /// Compresses `raw` on this thread, and appends it.
    pub(crate) fn write(&mut self, raw: &[u8]) -> Result<()> {
        self.append(&self.compression.piece(raw)?)
    }

    pub(crate) fn finish(mut self) -> Result<()> {
        if self.compression.is_gzip() {
            self.out.write_all(&gzip::trailer(self.checksum.finalize(), self.len))?;
        }
        Ok(())
    }
}
