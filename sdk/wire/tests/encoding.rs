//! Seeded properties of the encoding, and the golden bytes of version 1.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickscope_wire::chunk::{self, HEADER_LEN, MAX_FILE_PAYLOAD};
use tickscope_wire::columns::encode;
use tickscope_wire::extra::{self, Entry, Value};
use tickscope_wire::meta::{self, Definition, Hello, PlotStyle, Position, Program, Reply, Site};
use tickscope_wire::{Batch, ChunkKind, Error, Event, Flags, Header, Kind, columns, preamble};

fn rows(batch: &Batch) -> Vec<(Event, Vec<u8>)> {
    batch.iter().map(|(event, extra)| (Event { extra_at: 0, ..*event }, extra.to_vec())).collect()
}

fn batches() -> impl Strategy<Value = Batch> {
    let time = prop_oneof![0..200_i64, -Event::MAX_TIME..Event::MAX_TIME / 2];
    let duration = prop_oneof![0..200_i64, 0..Event::MAX_TIME / 2];
    let value = prop_oneof![Just(0), any::<u64>()];
    let site = prop_oneof![0..200_u32, any::<u32>()];
    let depth = prop_oneof![0..4_u16, any::<u16>()];
    let extra = prop_oneof![Just(vec![]), prop::collection::vec(any::<u8>(), 0..200)];
    let row = (time, duration, value, site, depth, 0..8_u8, extra);
    let section = (0..3_u32, 0..3_u8, prop::collection::vec(row, 0..40));
    prop::collection::vec(section, 0..5).prop_map(|sections| {
        let mut batch = Batch::default();
        for (thread, kind, rows) in sections {
            for (start, duration, value, site, depth, flags, extra) in rows {
                let (kind, flags) = (Kind(kind), Flags(flags));
                let event = Event { start, duration, value, site, thread, ..Event::default() };
                batch.push(Event { depth, kind, flags, ..event }, &extra);
            }
        }
        batch
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(7186),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn events_survive_a_whole_chunk(batch in batches()) {
        let sealed = Header::new(ChunkKind::EVENTS, 9).seal_lz4(&encode(&batch));
        let (header, stored) = sealed.split_first_chunk::<HEADER_LEN>().unwrap();
        let header = Header::parse(header, MAX_FILE_PAYLOAD).unwrap();
        header.verify(stored).unwrap();
        let mut raw = vec![0; header.raw_len as usize];
        chunk::lz4_decompress(stored, &mut raw).unwrap();
        let mut decoded = Batch::default();
        columns::decode(&raw, &mut decoded).unwrap();
        prop_assert_eq!(rows(&decoded), rows(&batch));
    }

    #[test]
    fn damaged_columns_give_an_error_or_usable_events(
        batch in batches(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let mut payload = encode(&batch);
        payload.push(0);
        for (at, byte) in damage {
            *at.get_mut(&mut payload) = byte;
        }
        payload.pop();
        let mut decoded = Batch::default();
        if columns::decode(&payload, &mut decoded).is_ok() {
            for (event, extra) in decoded.iter() {
                prop_assert!(event.start <= event.end() && event.end() <= Event::MAX_TIME);
                prop_assert!(extra::entries(extra).count() <= extra.len());
            }
        }
        prop_assert!(decoded.events.capacity() <= 2 * payload.len() + 4);
    }

    #[test]
    fn a_cut_message_is_refused(name in ".{0,40}", cut in any::<prop::sample::Index>()) {
        let hello = Hello { token: name.clone(), program: Program { name, ..Program::default() } };
        let bytes = meta::encode(&hello);
        prop_assert_eq!(meta::decode::<Hello>(&bytes), Ok(hello));
        prop_assert!(meta::decode::<Hello>(&bytes[..cut.index(bytes.len())]).is_err());
    }

    #[test]
    fn entries_survive(key in ".{0,9}", text in ".{0,40}", number in any::<i64>()) {
        let written = [
            Entry::Name(&text),
            Entry::Field(&key, Value::Signed(number)),
            Entry::Field(&key, Value::Unsigned(number as u64)),
            Entry::Field(&key, Value::Float(number as f64)),
            Entry::Field(&key, Value::Bool(number > 0)),
            Entry::Field(&key, Value::Text(&text)),
            Entry::Text(&text),
            Entry::Members(&text),
            Entry::EndMembers(&text),
            Entry::Args(&text),
            Entry::EndArgs(&text),
        ];
        let bytes = written.map(Entry::to_vec).concat();
        prop_assert_eq!(extra::entries(&bytes).collect::<Vec<_>>(), written);
        prop_assert_eq!(extra::name(&bytes), Some(text.as_str()));
    }
}

#[test]
fn long_sections_of_mostly_small_numbers_survive() {
    let mut batch = Batch::default();
    for row in 0..1000 {
        let (start, duration) =
            (row * 50 + row / 97 * 9000, if row % 61 == 0 { 300 } else { row % 40 });
        let value = if row % 300 == 7 { 5 } else { 0 };
        batch
            .push(Event { start, duration, value, depth: row as u16 % 3, ..Event::default() }, b"");
    }
    let mut decoded = Batch::default();
    columns::decode(&encode(&batch), &mut decoded).unwrap();
    assert_eq!(decoded.events, batch.events);
}

#[test]
fn every_flipped_bit_of_a_chunk_is_noticed() {
    let sealed = Header::new(ChunkKind::EVENTS, 9).seal_plain(b"payload");
    for bit in 0..sealed.len() * 8 {
        let mut damaged = sealed.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let (header, stored) = damaged.split_first_chunk().unwrap();
        let checked = Header::parse(header, 100).and_then(|header| header.verify(stored));
        assert!(checked.is_err(), "bit {bit}");
    }
}

#[test]
fn declared_sizes_are_refused_before_any_allocation() {
    let header = Header { raw_len: u32::MAX, ..Header::default() }.to_bytes();
    assert!(matches!(Header::parse(&header, MAX_FILE_PAYLOAD), Err(Error::TooLarge { .. })));

    let petabyte_string = [253, 0, 0, 0, 0, 0, 0, 4, 0];
    assert_eq!(meta::decode::<Hello>(&petabyte_string), Err(Error::Malformed("metadata")));

    let billion_rows = [1, 0, 0x80, 0x94, 0xeb, 0xdc, 0x03];
    let refused = columns::decode(&billion_rows, &mut Batch::default());
    assert!(matches!(refused, Err(Error::TooLarge { size: 1_000_000_000, .. })));
}

#[test]
fn another_version_is_refused_by_number() {
    assert_eq!(&preamble::bytes(), b"TICKSCOP\x01\0\0\0");
    let error = preamble::check(b"TICKSCOP\x07\0\0\0").unwrap_err();
    assert_eq!(error.to_string(), "the data has format version 7, but this build reads version 1");
}

#[test]
fn golden_bytes_of_the_metadata() {
    let delivered = Position { sequence: 1, zones: 2, time: 3 };
    let (name, boot_id) = ("game".into(), "b".into());
    let program = Program {
        pid: 300,
        name,
        boot_id,
        started: 5,
        started_wall: -1,
        delivered,
        is_sampled: false,
    };
    let hello = Hello { token: "key".into(), program };
    assert_eq!(meta::encode(&hello), b"\x03key\xfb\x2c\x01\x04game\x01b\x0a\x01\x01\x02\x06\x00");

    let replies = [
        Reply::Welcome { definitions: 1, events: 2 },
        Reply::Written(3),
        Reply::Refused("no".into()),
    ];
    assert_eq!(meta::encode(&replies), b"\x00\x01\x02\x01\x03\x02\x02no");

    let (name, category, file) = ("z".into(), "c".into(), "f".into());
    let style = PlotStyle { unit: meta::Unit::Bytes, step: true, fill: false, color: None };
    let definitions = vec![
        Definition::Site(4, Site { name, category, file, line: 9, color: Some(8) }),
        Definition::Plot("p".into(), style),
        Definition::ProcessName("n".into()),
    ];
    let golden = b"\x03\x00\x04\x01z\x01c\x01f\x09\x01\x08\x01\x01p\x01\x01\x00\x00\x02\x01n";
    assert_eq!(meta::encode(&definitions), golden);
}

#[test]
fn golden_bytes_of_the_columns() {
    let zone = Event { thread: 2, site: 5, ..Event::default() };
    let mut batch = Batch::default();
    batch.push(Event { start: 100, duration: 50, ..zone }, b"");
    batch.push(Event { start: 110, duration: 5, depth: 1, ..zone }, &Entry::Name("a").to_vec());
    batch.push(Event { start: 160, flags: Flags::OPEN, ..zone }, b"");
    let golden: [&[u8]; 8] = [
        &[2, 0, 3],
        &[1, 5],
        &[3, 0, 8, 1],
        &[4, 200, 1, 20, 90],
        &[3, 50, 5, 0],
        &[0],
        &[2, 1, 3],
        &[3, 6, b'a', 0xff],
    ];
    assert_eq!(encode(&batch), golden.concat());
}
