//! The ways in which a chunk of a `.tick` file can be compressed.
//!
//! To add one, write a file like `zstd.rs` with an unused id, and list it in [`CODECS`].

mod gzip;
mod lz4;
mod none;
pub(crate) mod pieces;
mod zstd;

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use tickscope_wire::Header;
use tickscope_wire::columns::Payload;

/// Every codec of this build.
pub static CODECS: [&Codec; 4] = [&none::CODEC, &lz4::CODEC, &zstd::CODEC, &gzip::CODEC];

/// One compression algorithm.
#[derive(Debug)]
pub struct Codec {
    /// The number that stands for the codec in a chunk's header.
    pub id: u8,
    /// What users call the codec.
    pub name: &'static str,
    /// When to choose the codec, as `collector list` prints it.
    pub purpose: &'static str,
    /// The codec's levels and the usual one among them, if it has any.
    pub levels: Option<(RangeInclusive<u8>, u8)>,
    compress: fn(raw: &[u8], level: u8) -> Result<Vec<u8>>,
    /// Decompresses `stored`, which must fill `raw` exactly.
    decompress: fn(stored: &[u8], raw: &mut [u8]) -> Result<()>,
}

/// A codec at one level.
#[derive(Clone, Copy, Debug)]
pub struct Compression {
    codec: &'static Codec,
    level: u8,
}

impl Compression {
    /// The compression that programs send.
    pub const LZ4: Compression = Compression { codec: &lz4::CODEC, level: 0 };

    /// The compression with this codec id and level, as a chunk's header has them.
    pub(crate) fn from_id(id: u8, level: u8) -> Result<Compression> {
        let Some(codec) = CODECS.iter().find(|codec| codec.id == id) else {
            bail!("unknown codec {id}: this build has {}; a newer one may read it", names());
        };
        let level =
            codec.levels.as_ref().map_or(0, |(all, _)| level.clamp(*all.start(), *all.end()));
        Ok(Compression { codec, level })
    }

    pub(crate) fn to_id(self) -> (u8, u8) {
        (self.codec.id, self.level)
    }

    /// The codec's name.
    pub fn name(&self) -> &'static str {
        self.codec.name
    }

    /// The level, if the codec has levels.
    pub fn level(&self) -> Option<u8> {
        self.codec.levels.as_ref().map(|_| self.level)
    }

    /// Compresses `raw` into a complete stream of the codec's own format.
    pub(crate) fn compress(&self, raw: &[u8]) -> Result<Vec<u8>> {
        (self.codec.compress)(raw, self.level)
    }

    /// A whole chunk that holds `raw`.
    pub(crate) fn seal(&self, header: Header, raw: &[u8]) -> Result<Vec<u8>> {
        let header = Header { codec: self.codec.id, level: self.level, ..header };
        Ok(header.frame(raw.len(), &self.compress(raw)?, &[]))
    }

    /// A whole chunk that holds `events`, which is empty afterwards. LZ4 is spent only on the
    /// columns that it shrinks; a stronger codec gains on all.
    pub(crate) fn seal_events(&self, header: Header, events: &mut Payload) -> Result<Vec<u8>> {
        if self.codec.id == lz4::CODEC.id {
            return Ok(events.seal_lz4(header));
        }
        self.seal(header, &events.take_bytes())
    }

    /// A chunk in this compression, made from one in any. `raw` is scratch space. A payload that
    /// does not decompress is passed on as it is, for the reader to report.
    pub fn reseal(&self, header: &Header, stored: &[u8], raw: &mut Vec<u8>) -> Result<Vec<u8>> {
        if (header.codec, header.level) == self.to_id() || decompress(header, stored, raw).is_err()
        {
            return Ok([&header.to_bytes(), stored].concat());
        }
        self.seal(*header, raw)
    }
}

/// Replaces `raw` with a chunk's decompressed payload.
pub(crate) fn decompress(header: &Header, stored: &[u8], raw: &mut Vec<u8>) -> Result<()> {
    let compression = Compression::from_id(header.codec, header.level)?;
    header.unseal(stored, raw, compression.codec.decompress)
}

fn names() -> String {
    CODECS.map(|codec| codec.name).join(", ")
}

fn check_filled(written: usize, raw: &[u8]) -> Result<()> {
    anyhow::ensure!(written == raw.len(), "a payload is shorter than its header says");
    Ok(())
}

impl FromStr for Compression {
    type Err = anyhow::Error;

    /// Parses `ALG` or `ALG:LEVEL`.
    fn from_str(text: &str) -> Result<Compression> {
        let (name, level) =
            text.split_once(':').map_or((text, None), |(name, level)| (name, Some(level)));
        let found = CODECS.iter().find(|codec| codec.name.eq_ignore_ascii_case(name));
        let codec =
            found.with_context(|| format!("unknown codec `{name}`; there are {}", names()))?;
        let level = match (&codec.levels, level) {
            (None, None) => 0,
            (None, Some(_)) => bail!("{name} has no levels"),
            (Some((_, usual)), None) => *usual,
            (Some((all, _)), Some(level)) => {
                let level = level.parse().ok().filter(|level| all.contains(level));
                level.with_context(|| {
                    format!("{name} has levels {} to {}", all.start(), all.end())
                })?
            }
        };
        Ok(Compression { codec, level })
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.codec.name)?;
        self.level().map_or(Ok(()), |level| write!(f, ":{level}"))
    }
}
