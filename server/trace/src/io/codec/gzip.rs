use std::io::{Read, Write};

use anyhow::{Result, ensure};
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use flate2::{Compress, FlushCompress};

use super::Codec;

pub(super) static CODEC: Codec = Codec {
    id: 3,
    name: "gzip",
    purpose: "for readers that have nothing else",
    levels: Some((1..=12, 6)),
    compress: |raw, level| {
        let mut encoder = GzEncoder::new(Vec::new(), effort(level));
        encoder.write_all(raw)?;
        Ok(encoder.finish()?)
    },
    decompress: |stored, raw| {
        let mut decoder = GzDecoder::new(stored);
        decoder.read_exact(raw)?;
        ensure!(decoder.read(&mut [0])? == 0, "a payload is longer than its header says");
        Ok(())
    },
};

/// The header of a gzip member that has no name and no time.
pub(super) const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// An empty block that is marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

/// The zlib level for one of ours. zlib has nine levels, while files and command lines may name up
/// to twelve.
fn effort(level: u8) -> flate2::Compression {
    flate2::Compression::new(level.min(9).into())
}

/// Deflates `raw` into blocks that end on a whole byte, so that other such blocks can follow them.
pub(super) fn blocks(raw: &[u8], level: u8) -> Result<Vec<u8>> {
    let (mut deflater, mut blocks) = (Compress::new(effort(level), false), Vec::new());
    loop {
        blocks.reserve(raw.len() / 4 + 64);
        let rest = &raw[deflater.total_in() as usize..];
        deflater.compress_vec(rest, &mut blocks, FlushCompress::Sync)?;
        // The flush is whole once it has left room.
        if deflater.total_in() == raw.len() as u64 && blocks.len() < blocks.capacity() {
            return Ok(blocks);
        }
    }
}

/// The end of a gzip member whose text has this checksum and length. The format keeps the length's
/// lower half.
pub(super) fn trailer(checksum: u32, len: u64) -> Vec<u8> {
    [&LAST_BLOCK[..], &checksum.to_le_bytes(), &(len as u32).to_le_bytes()].concat()
}
