//! The frame around every payload. `docs/reference/formats.md` has its bytes.

use crate::{Error, Nanos, preamble};

/// What every header begins with.
pub const MAGIC: [u8; 4] = *b"\xc7TCK";
/// The length of a header.
pub const HEADER_LEN: usize = 80;
/// The largest payload in a file, stored or decompressed. One imported event may fill most of it.
pub const MAX_FILE_PAYLOAD: u32 = 48 << 20;
/// The largest payload that a program may send. The SDK stays under half of it.
pub const MAX_SENT_PAYLOAD: u32 = 8 << 20;

/// The codec of a payload stored as it is.
pub const CODEC_NONE: u8 = 0;
/// The codec of a payload stored as one LZ4 block.
pub const CODEC_LZ4: u8 = 1;

/// What a payload holds. A reader skips kinds that it does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ChunkKind(pub u8);

impl ChunkKind {
    /// A [`Hello`](crate::meta::Hello): the first chunk that a program sends. Never stored.
    pub const HELLO: Self = Self(1);
    /// A [`Reply`](crate::meta::Reply) from the collector. Never stored.
    pub const REPLY: Self = Self(2);
    /// The [`Program`](crate::meta::Program) behind a stream.
    pub const PROGRAM: Self = Self(3);
    /// A list of [`Definition`](crate::meta::Definition)s.
    pub const DEFINITIONS: Self = Self(4);
    /// Events, in [`columns`](crate::columns).
    pub const EVENTS: Self = Self(5);
    /// No payload. The program is ending, or the file is whole. In a file, `sequence` is the
    /// offset of the index, or zero.
    pub const END: Self = Self(6);
    /// How far a black box's rings have been drained.
    pub const CHECKPOINT: Self = Self(7);
    /// The first of the kinds that a later program may send.
    pub const FIRST_UNKNOWN_KIND: u8 = 8;
    /// The first of the kinds that only the collector writes and reads.
    pub const FIRST_STORE_KIND: u8 = 32;
}

/// A chunk's header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// What the payload holds.
    pub kind: ChunkKind,
    /// How the payload is compressed.
    pub codec: u8,
    /// The level that the payload was compressed at, for derived files to inherit.
    pub level: u8,
    /// The format version of the payload. A file may hold chunks of several.
    pub version: u8,
    /// The length of the payload that follows.
    pub stored_len: u32,
    /// The payload's length once decompressed.
    pub raw_len: u32,
    /// This many bytes at the payload's end are stored as they are, after the compressed ones.
    pub plain_len: u32,
    /// A random number that stands for one run of one program.
    pub stream: u64,
    /// Counts a stream's chunks of this kind from zero.
    pub sequence: u64,
    /// Zones that the program opened before this chunk, kept or dropped. With `zones_after` it
    /// tells a reader exactly how many zones a missing chunk held.
    pub zones_before: u64,
    /// The `end` of the chunk before. Events may be older: they can wait in a ring.
    pub start: Nanos,
    /// The time up to which the program is known to have lived.
    pub end: Nanos,
    /// The number of events in the payload.
    pub events: u32,
    /// `zones_before` of the next chunk.
    pub zones_after: u64,
    /// The CRC-32 of the stored payload.
    pub checksum: u32,
}

impl Header {
    /// A header of the current version, with only its kind and stream set.
    pub fn new(kind: ChunkKind, stream: u64) -> Header {
        Header { kind, stream, version: preamble::VERSION as u8, ..Header::default() }
    }

    /// The header of a whole chunk that this process has sealed.
    pub fn of_own_chunk(chunk: &[u8]) -> Option<Header> {
        Header::parse(chunk.first_chunk()?, u32::MAX).ok()
    }

    /// Reads a header, refusing payloads longer than `max_payload`.
    pub fn parse(bytes: &[u8; HEADER_LEN], max_payload: u32) -> Result<Header, Error> {
        let short = |at: usize| u32::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        let long = |at: usize| u64::from_le_bytes(std::array::from_fn(|i| bytes[at + i]));
        if bytes[..4] != MAGIC {
            return Err(Error::Malformed("chunk header"));
        }
        if short(76) != crc32fast::hash(&bytes[..76]) {
            return Err(Error::Checksum);
        }
        let longest = short(8).max(short(12));
        Error::check_limit("bytes in a chunk", longest.into(), max_payload.into())?;
        Ok(Header {
            kind: ChunkKind(bytes[4]),
            codec: bytes[5],
            level: bytes[6],
            version: bytes[7],
            stored_len: short(8),
            raw_len: short(12),
            plain_len: short(60),
            stream: long(16),
            sequence: long(24),
            zones_before: long(32),
            start: long(40) as Nanos,
            end: long(48) as Nanos,
            events: short(56),
            zones_after: long(64),
            checksum: short(72),
        })
    }

    /// The header as it is sent and stored.
    pub fn to_bytes(&self) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        let mut put = |at: usize, field: &[u8]| bytes[at..at + field.len()].copy_from_slice(field);
        put(0, &MAGIC);
        put(4, &[self.kind.0, self.codec, self.level, self.version]);
        put(8, &self.stored_len.to_le_bytes());
        put(12, &self.raw_len.to_le_bytes());
        put(16, &self.stream.to_le_bytes());
        put(24, &self.sequence.to_le_bytes());
        put(32, &self.zones_before.to_le_bytes());
        put(40, &self.start.to_le_bytes());
        put(48, &self.end.to_le_bytes());
        put(56, &self.events.to_le_bytes());
        put(60, &self.plain_len.to_le_bytes());
        put(64, &self.zones_after.to_le_bytes());
        put(72, &self.checksum.to_le_bytes());
        let checksum = crc32fast::hash(&bytes[..76]);
        bytes[76..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    /// Checks a stored payload against this header.
    pub fn verify(&self, stored: &[u8]) -> Result<(), Error> {
        if stored.len() != self.stored_len as usize || crc32fast::hash(stored) != self.checksum {
            return Err(Error::Checksum);
        }
        Ok(())
    }

    /// A whole chunk around a payload: `raw_len` bytes that `self.codec` has made into
    /// `compressed`, and then `plain`.
    pub fn frame(mut self, raw_len: usize, compressed: &[u8], plain: &[u8]) -> Vec<u8> {
        let mut chunk = [&[0; HEADER_LEN], compressed, plain].concat();
        self.raw_len = (raw_len + plain.len()) as u32;
        self.plain_len = plain.len() as u32;
        self.stored_len = (chunk.len() - HEADER_LEN) as u32;
        self.checksum = crc32fast::hash(&chunk[HEADER_LEN..]);
        chunk[..HEADER_LEN].copy_from_slice(&self.to_bytes());
        chunk
    }

    /// A whole chunk with `raw` stored as it is.
    pub fn seal_plain(self, raw: &[u8]) -> Vec<u8> {
        Header { codec: CODEC_NONE, ..self }.frame(raw.len(), raw, &[])
    }

    /// A whole chunk with `raw` compressed by LZ4.
    pub fn seal_lz4(self, raw: &[u8]) -> Vec<u8> {
        self.seal_partly_lz4(raw, &[])
    }

    /// A whole chunk whose payload is `raw`, which is compressed by LZ4, and then `plain`.
    pub(crate) fn seal_partly_lz4(self, raw: &[u8], plain: &[u8]) -> Vec<u8> {
        Header { codec: CODEC_LZ4, level: 0, ..self }.frame(raw.len(), &lz4_compress(raw), plain)
    }

    /// Decodes the `stored` payload into `raw`. `decompress` is handed the compressed part of
    /// `stored`, and the bytes that it must fill.
    pub fn unseal<E: From<Error>>(
        &self,
        stored: &[u8],
        raw: &mut Vec<u8>,
        decompress: impl FnOnce(&[u8], &mut [u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let before_plain = |len: usize| len.checked_sub(self.plain_len as usize);
        let (Some(compressed_len), Some(filled_len)) =
            (before_plain(stored.len()), before_plain(self.raw_len as usize))
        else {
            return Err(Error::Malformed("chunk header").into());
        };
        raw.resize(self.raw_len as usize, 0);
        raw[filled_len..].copy_from_slice(&stored[compressed_len..]);
        decompress(&stored[..compressed_len], &mut raw[..filled_len])
    }
}

/// Compresses `raw` into one LZ4 block.
pub fn lz4_compress(raw: &[u8]) -> Vec<u8> {
    lz4_flex::block::compress(raw)
}

/// Decompresses an LZ4 block that must fill `raw` exactly.
pub fn lz4_decompress(stored: &[u8], raw: &mut [u8]) -> Result<(), Error> {
    match lz4_flex::block::decompress_into(stored, raw) {
        Ok(written) if written == raw.len() => Ok(()),
        _ => Err(Error::Malformed("LZ4 block")),
    }
}
