//! Damaged files open with what is left, and say so.

use std::sync::{Arc, Mutex};

use tickscope_trace::Window;
use tickscope_trace::{Kind, Observer, Trace};
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::{ChunkKind, Header, preamble};

use crate::support::Lab;

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Observer for Warnings {
    fn warn(&self, message: &str) {
        self.0.lock().unwrap().push(message.into());
    }
}

/// A capture of a few small chunks, and where each chunk ends.
fn small_capture(lab: &Lab) -> (Vec<u8>, Vec<(usize, Header)>) {
    lab.run("open zones=10 flush=60000 zones=20 flush=60000 zones=40 close").succeeded();
    let bytes = std::fs::read(lab.path("trace.tick")).unwrap();
    let (mut at, mut chunks) = (preamble::LEN, Vec::new());
    while let Some(header) = bytes[at..].first_chunk() {
        let header = Header::parse(header, u32::MAX).unwrap();
        at += HEADER_LEN + header.stored_len as usize;
        chunks.push((at, header));
    }
    (bytes, chunks)
}

/// Zones kept and dropped, and the warnings.
fn open(lab: &Lab, bytes: &[u8]) -> (u64, u64, String) {
    std::fs::write(lab.path("damaged.tick"), bytes).unwrap();
    let warnings = Arc::new(Warnings::default());
    let trace = Trace::open(&lab.path("damaged.tick"), warnings.clone()).unwrap();
    let (mut events, mut zones) = (trace.events(Window::ALL), 0);
    while let Some((event, _)) = events.next_event().unwrap() {
        zones += u64::from(event.kind == Kind::Zone);
    }
    assert_eq!(zones, trace.totals().count(Kind::Zone));
    (zones, trace.totals().dropped_zones, warnings.0.lock().unwrap().join("\n"))
}

#[test]
fn a_file_cut_at_any_byte_opens_to_its_last_whole_chunk() {
    let lab = Lab::new();
    let (bytes, chunks) = small_capture(&lab);
    assert_eq!(open(&lab, &bytes), (71, 0, String::new()));
    for len in 0..bytes.len() {
        let whole = chunks.iter().filter(|(end, _)| *end <= len);
        let wanted = whole.map(|(_, header)| header.zones_after).max().unwrap_or(0);
        let (zones, dropped, warnings) = open(&lab, &bytes[..len]);
        assert!(
            (zones, dropped) == (wanted, 0) && warnings.contains("cut off"),
            "{len}: {zones} {warnings}"
        );
    }
}

#[test]
fn a_flipped_bit_costs_one_chunk_and_is_reported() {
    let lab = Lab::new();
    let (bytes, chunks) = small_capture(&lab);
    let last_events =
        chunks.iter().rposition(|(_, header)| header.kind == ChunkKind::EVENTS).unwrap();
    for at in preamble::LEN..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        let hit = chunks.iter().position(|(end, _)| at < *end).unwrap();
        let held = chunks[hit].1.zones_after - chunks[hit].1.zones_before;
        let (zones, dropped, warnings) = open(&lab, &damaged);
        assert!(
            warnings.contains("1 damaged chunk") && zones >= 71 - held,
            "{at}: {zones} {warnings}"
        );
        // Only a later chunk can tell how many zones the damaged one held.
        assert!(zones + dropped == 71 || hit == last_events, "{at}: {zones} + {dropped}");
    }
}

#[test]
fn a_newer_version_or_an_unknown_codec_is_refused_by_name() {
    let lab = Lab::new();
    let (mut bytes, chunks) = small_capture(&lab);
    let (end, header) = chunks[1];
    let odd = Header { codec: 77, ..header }.to_bytes();
    std::fs::write(
        lab.path("codec.tick"),
        [&bytes[..chunks[0].0], &odd, &bytes[chunks[0].0 + HEADER_LEN..end]].concat(),
    )
    .unwrap();
    lab.collector("info codec.tick").said(1, "unknown codec 77");
    bytes[8] = 9;
    std::fs::write(lab.path("newer.tick"), bytes).unwrap();
    lab.collector("info newer.tick")
        .said(1, "format version 9, but this build reads up to version 2");
}

#[test]
fn a_damaged_black_box_never_crashes_recover() {
    let lab = Lab::new();
    let steps = "TICKSCOPE_BLACKBOX=boxes TICKSCOPE_MEMORY=256KiB open basics flush=1 strings trees=50 sigkill";
    lab.program(&crate::support::unused_address(), steps).wait();
    let rings = lab.path("boxes").join(&lab.files("boxes")[0]).join("rings");
    let (sound, mut seed) = (std::fs::read(&rings).unwrap(), 7_u64);
    let used: Vec<usize> = (0..sound.len()).filter(|&at| sound[at] != 0).collect();
    for round in 0..60 {
        let mut damaged = sound.clone();
        for _ in 0..40 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            // Every other round hits the header and the slots, which come first.
            let among = if round % 2 == 0 { used.len() } else { 60 };
            damaged[used[(seed >> 33) as usize % among] ^ (seed >> 20 & 7) as usize] =
                (seed >> 24) as u8;
        }
        std::fs::write(&rings, damaged).unwrap();
        let done = lab.collector("recover boxes -o out.json --force");
        assert!(done.status == 0 && !done.stderr.contains("panicked"), "{round}: {done:?}");
    }
}
