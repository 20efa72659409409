//! The first bytes that each side reads from the other.
#![no_main]

use tickscope_wire::meta::{self, Hello, MAX_HANDSHAKE, Reply};
use tickscope_wire::{ChunkKind, Header, preamble};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Some((start, rest)) = bytes.split_first_chunk()
        && preamble::check(start).is_ok()
        && let Some((header, payload)) = rest.split_first_chunk()
        && let Ok(header) = Header::parse(header, MAX_HANDSHAKE)
    {
        let _ = header.verify(payload).and_then(|()| Hello::parse(&header, payload));
    }
    // A fuzzer rarely guesses a checksum, and a client can compute one.
    if let Ok(hello) = Hello::parse(&Header::new(ChunkKind::HELLO, 1), bytes) {
        assert_eq!(meta::decode(&meta::encode(&hello)), Ok(hello));
    }
    let _ = meta::decode::<Reply>(bytes);
});
