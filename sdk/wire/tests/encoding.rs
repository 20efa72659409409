//! Seeded properties of the encoding, and its golden bytes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickscope_wire::chunk::{self, HEADER_LEN, MAX_FILE_PAYLOAD};
use tickscope_wire::columns::{EdgeWriter, Payload, Table};
use tickscope_wire::extra::{self, Entry, Value};
use tickscope_wire::meta::{self, Definition, Hello, PlotStyle, Position, Program, Reply, Site};
use tickscope_wire::{
    Batch, Cause, ChunkKind, Error, Event, Flags, Header, Kind, columns, preamble,
};

fn rows(batch: &Batch) -> Vec<(Event, Vec<u8>)> {
    batch.iter().map(|(event, extra)| (Event { extra_at: 0, ..*event }, extra.to_vec())).collect()
}

fn encode(batch: &Batch) -> Vec<u8> {
    columns::encode(batch).take_bytes()
}

fn extras() -> impl Strategy<Value = Vec<u8>> {
    let entry =
        (0..8, "[ab]{0,2}", ".{0,20}", any::<i64>()).prop_map(|(tag, key, text, number)| {
            match tag {
                0 => Entry::Field(&key, Value::Signed(number)).to_vec(),
                1 => Entry::Field(&key, Value::Unsigned(number as u64)).to_vec(),
                2 => Entry::Field(&key, Value::Float(f64::from_bits(number as u64))).to_vec(),
                3 => Entry::Field(&key, Value::Bool(number > 0)).to_vec(),
                4 => Entry::Field(&key, Value::Text(&text)).to_vec(),
                5 => Entry::Args(&text).to_vec(),
                // Tags that no version has yet.
                6 => [&[100], key.as_bytes(), b"\xff", &number.to_le_bytes()].concat(),
                _ => [&[200], key.as_bytes(), b"\xff", text.as_bytes(), b"\xff"].concat(),
            }
        });
    prop::collection::vec(entry, 0..3).prop_map(|entries| entries.concat())
}

fn batches() -> impl Strategy<Value = Batch> {
    let time = prop_oneof![0..200_i64, -Event::MAX_TIME..Event::MAX_TIME / 2];
    let duration = prop_oneof![0..200_i64, 0..Event::MAX_TIME / 2];
    let value = prop_oneof![Just(0), any::<u64>()];
    let site = prop_oneof![0..200_u32, any::<u32>()];
    let depth = prop_oneof![0..4_u16, any::<u16>()];
    let row = (time, duration, value, site, depth, any::<u8>(), extras());
    let section = (0..3_u32, prop_oneof![0..3_u8, any::<u8>()], prop::collection::vec(row, 0..150));
    prop::collection::vec(section, 0..5).prop_map(|sections| {
        let mut batch = Batch::default();
        for (thread, kind, rows) in sections {
            for (start, duration, value, site, depth, flags, extra) in rows {
                let (kind, flags) = (Kind::from(kind), Flags(flags));
                let event = Event { start, duration, value, site, thread, ..Event::default() };
                batch.push(Event { depth, kind, flags, ..event }, &extra);
            }
        }
        batch
    })
}

/// A payload of so many edges in no regular order, inside zones of earlier chunks.
fn edges(count: usize) -> Vec<u8> {
    let (mut writer, mut payload) = (EdgeWriter::default(), Payload::default());
    (0..count as i64).for_each(|at| writer.push(at * at, (at * at % 7 < 3).then_some(5), 200));
    writer.finish(1, &mut payload);
    payload.take_bytes()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(7186),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn events_survive_a_whole_chunk(batch in batches()) {
        let sealed = columns::encode(&batch).seal_lz4(Header::new(ChunkKind::EVENTS, 9));
        let (header, stored) = sealed.split_first_chunk::<HEADER_LEN>().unwrap();
        let header = Header::parse(header, MAX_FILE_PAYLOAD).unwrap();
        header.verify(stored).unwrap();
        let mut raw = Vec::new();
        header.unseal(stored, &mut raw, chunk::lz4_decompress).unwrap();
        prop_assert_eq!(rows(&columns::decode(&raw).unwrap()), rows(&batch));
    }

    #[test]
    fn edges_give_the_zones_that_a_plain_stack_finds(
        edges in prop::collection::vec((0..100_u8, 0..1000_i64), 1..600),
        share_of_beginnings in 30..70_u8,
        outer in 0..20_u16,
        pause in prop_oneof![Just(0), Just(1 << 31), (1_i64 << 32) - 300_000..1 << 32, Just(1 << 50)],
    ) {
        let (mut writer, mut payload) = (EdgeWriter::default(), Payload::default());
        let (mut zones, mut open, mut depth, mut time) = (Vec::<Event>::new(), Vec::new(), outer, 7);
        for (at, &(coin, step)) in edges.iter().enumerate() {
            // The pause comes in three steps, each of which may be short enough for 32 bits.
            time += step + if (1..4).contains(&at) { pause / 3 } else { 0 };
            let site = (coin < share_of_beginnings || depth == 0).then_some(coin.into());
            writer.push(time, site, depth);
            if let Some(site) = site {
                open.push(zones.len());
                let zone = Event { start: time, site, depth, thread: 1, ..Event::default() };
                zones.push(Event { flags: Flags::OPEN, ..zone });
            } else if let Some(zone) = open.pop().map(|row| &mut zones[row]) {
                (zone.duration, zone.flags) = (time - zone.start, Flags::default());
            }
            depth = if site.is_some() { depth + 1 } else { depth - 1 };
        }
        writer.finish(1, &mut payload);
        prop_assert_eq!(columns::decode(&payload.take_bytes()).unwrap().events, zones);
    }

    #[test]
    fn rows_can_be_removed(batch in batches(), every in 1_usize..5) {
        let (mut table, mut left, mut wanted) = (Table::default(), Batch::default(), Vec::new());
        table.decode(&encode(&batch), |_| true).unwrap();
        for section in &mut table.sections {
            let (removed, kept): (Vec<_>, Vec<_>) = (0..section.rows()).partition(|row| row % 5 < every);
            wanted.extend(kept.into_iter().map(|row| (section.event(row), section.extra(row))));
            section.remove(&removed);
            section.append_to(&mut left);
        }
        let found = left.iter().map(|(event, extra)| (Event { extra_at: 0, extra_len: 0, ..*event }, extra.to_vec()));
        prop_assert_eq!(found.collect::<Vec<_>>(), wanted);
    }

    #[test]
    fn damaged_columns_give_an_error_or_usable_events(
        batch in batches(),
        is_of_edges in any::<bool>(),
        damage in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..6),
    ) {
        let mut payload = if is_of_edges { edges(batch.events.len()) } else { encode(&batch) };
        payload.push(0);
        for (at, byte) in damage {
            *at.get_mut(&mut payload) = byte;
        }
        payload.pop();
        if let Ok(decoded) = columns::decode(&payload) {
            for (event, extra) in decoded.iter() {
                prop_assert!(event.start <= event.end() && event.end() <= Event::MAX_TIME);
                prop_assert!(extra::entries(extra).count() <= extra.len());
            }
        }
    }

    #[test]
    fn a_cut_message_is_refused(name in ".{0,40}", cut in any::<prop::sample::Index>()) {
        let hello = Hello { challenge: name.clone(), revision: 0, program: Program { name, ..Program::default() } };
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

/// The sites of these zones make one list of blocks. No other column is there.
fn with_sites(sites: impl Iterator<Item = u32>) -> Batch {
    Batch {
        events: sites.map(|site| Event { site, ..Event::default() }).collect(),
        extras: Vec::new(),
    }
}

#[test]
fn blocks_have_the_documented_bytes_at_every_width() {
    for width in 1..=32_usize {
        let site = |row: u32| row.wrapping_mul(0x9e37_79b9) >> (32 - width) | u32::from(row == 127);
        // Row `r` is in lane `r % 4`. The lanes' 32-bit words take turns.
        let mut block = vec![0_u8; 16 * width];
        for (row, bit) in (0..128).flat_map(|row| (0..width).map(move |bit| (row, bit))) {
            let in_lane = row / 4 * width + bit;
            let at = in_lane / 32 * 128 + row % 4 * 32 + in_lane % 32;
            block[at / 8] |= ((site(row as u32) >> bit & 1) as u8) << (at % 8);
        }
        let batch = with_sites((0..128).map(site));
        let payload = encode(&batch);
        assert!(
            payload.ends_with(&[&[0x80, 1, width as u8], &block[..], &[0]].concat()),
            "{width}"
        );
        assert_eq!(columns::decode(&payload).unwrap().events, batch.events);
    }
}

#[test]
fn a_block_has_a_base_and_outliers() {
    let batch = with_sites((0..130).map(|row| if row == 9 { 0x135 } else { 0x100 }));
    let sites = [0x82, 1, 0xc0, 0x80, 2, 1, 9, 0x35, 0x80, 2, 0x80, 2];
    assert_eq!(encode(&batch), [&[20, 0, 0, 0x82, 1, 0, 1, 24], &sites[..], &[0]].concat());
    assert_eq!(columns::decode(&encode(&batch)).unwrap().events, batch.events);
}

#[test]
fn lz4_is_spent_only_on_the_columns_that_it_shrinks() {
    let mut random = 1_u64;
    let mut noise = |_| {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (random >> 56) as u32
    };
    let lengths = |batch: Batch| {
        let sealed = columns::encode(&batch).seal_lz4(Header::default());
        let header = Header::parse(sealed.first_chunk().unwrap(), u32::MAX).unwrap();
        let mut raw = Vec::new();
        header.unseal(&sealed[HEADER_LEN..], &mut raw, chunk::lz4_decompress).unwrap();
        assert_eq!(columns::decode(&raw).unwrap().events, batch.events);
        (header.plain_len, header.stored_len)
    };
    assert_eq!(lengths(with_sites((0..12_800).map(&mut noise))).0, 2 + 100 * 129);
    let (plain, stored) = lengths(with_sites((0..12_800).map(|row| 1 + row % 8 * 31)));
    assert!(plain == 0 && stored < 400, "{plain} {stored}");
}

#[test]
fn what_a_later_version_adds_is_skipped_alone() {
    let section =
        |columns: &[u8]| [&[columns.len() as u8 + 5, 1, 30, 1, 0], columns, &[0]].concat();
    // A kind that is not known, with an unknown column in each area around its sites.
    let payload = [&section(&[90, 4, 7, 7, 1, 4, 1, 5, 91, 7])[..], b"abc"].concat();
    let known = Event { thread: 1, kind: Kind::Unknown(30), site: 5, ..Event::default() };
    assert_eq!(columns::decode(&payload).unwrap().events, [known]);

    let extra = [
        &b"\x10\xff\xff\xff\xff\xff\0\0\0\0"[..],
        b"\x80key\xfftext\xff",
        b"\x0ctext\xff",
        b"\x07kept\xff",
    ];
    assert_eq!(extra::entries(&extra.concat()).collect::<Vec<_>>(), [Entry::Text("kept")]);

    // An unknown variant, a known one with a further field, and a plot of an unknown unit.
    let items = b"\x03\x63ab\x05\x02\x01nxy\x07\x01\x01p\x63\0\0\0";
    let found: Result<Vec<Definition>, _> = meta::decode_items(items).collect();
    assert_eq!(found, Ok(vec![Definition::ProcessName("n".into())]));
    assert_eq!(meta::decode_if_known::<Reply>(b"\x63ab"), Ok(None));
    assert!(meta::decode_items::<Definition>(b"\x09\x02").all(|item| item.is_err()));
}

#[test]
fn causes_are_values_whose_words_read_back() {
    let causes = [
        (Cause::status(101), 0x1_0000_0065, "exit with status 101"),
        (Cause::status(-1), 0x1_ffff_ffff, "exit with status -1"),
        (Cause::ABORT, 0x2_0000_0006, "SIGABRT"),
        (Cause::signal(31), 0x2_0000_001f, "SIGSYS"),
        (Cause::signal(40), 0x2_0000_0028, "signal 40"),
        (Cause::EXIT, 3 << 32, "exit"),
        (Cause::UNLOAD, 4 << 32, "exit or unload"),
        (Cause::STACK_OVERFLOW, 5 << 32, "a stack overflow"),
        (Cause::EXCEPTION, 6 << 32, "an unhandled exception"),
        (Cause::CONSOLE_EVENT, 7 << 32, "Ctrl-C, or a closed console"),
    ];
    for (cause, value, words) in causes {
        assert_eq!(
            (cause.0, &*cause.to_string(), Cause::from_words(words)),
            (value, words, Some(cause))
        );
    }
    assert_eq!(
        Cause(99 << 32).to_string(),
        "a cause that this version does not know (0x6300000000)"
    );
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

    let billion_rows = [9, 1, 0, 0x80, 0x94, 0xeb, 0xdc, 0x03, 0, 0];
    let refused = columns::decode(&billion_rows);
    assert!(matches!(refused, Err(Error::TooLarge { size: 1_000_000_000, .. })));
}

#[test]
fn another_version_is_refused_by_number() {
    assert_eq!(&preamble::bytes(), b"TICKSCOP\x02\0\0\0");
    let error = preamble::check(b"TICKSCOP\x07\0\0\0").unwrap_err();
    assert_eq!(
        error.to_string(),
        "the data has format version 7, but this build reads up to version 2"
    );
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
    let hello = Hello { challenge: "key".into(), revision: 7, program };
    assert_eq!(
        meta::encode(&hello),
        b"\x03key\x07\xfb\x2c\x01\x04game\x01b\x0a\x01\x01\x02\x06\x00"
    );

    let replies = [
        Reply::Welcome { definitions: 1, events: 2, revision: 7 },
        Reply::Written(3),
        Reply::Refused("no".into()),
    ];
    assert_eq!(meta::encode(&replies), b"\x00\x01\x02\x07\x01\x03\x02\x02no");

    let (name, category, file) = ("z".into(), "c".into(), "f".into());
    let style = PlotStyle { unit: meta::Unit::Bytes, step: true, fill: false, color: None };
    let definitions = vec![
        Definition::Site(4, Site { name, category, file, line: 9, color: Some(8) }),
        Definition::Plot("p".into(), style),
        Definition::ProcessName("n".into()),
    ];
    let golden =
        b"\x0b\x00\x04\x01z\x01c\x01f\x09\x01\x08\x07\x01\x01p\x01\x01\x00\x00\x03\x02\x01n";
    assert_eq!(meta::encode_items(definitions), golden);
}

#[test]
fn golden_bytes_of_rows_and_of_edges() {
    let zone = Event { thread: 2, site: 5, depth: 1, ..Event::default() };
    let extra = [Entry::Name("a").to_vec(), Entry::Field("k", Value::Signed(-2)).to_vec()].concat();
    let mut batch = Batch::default();
    batch.push(Event { start: 50, duration: 50, ..zone }, b"");
    batch.push(Event { start: 60, duration: 5, depth: 2, ..zone }, &extra);
    batch.push(Event { start: 110, flags: Flags::OPEN, depth: 0, ..zone }, b"");

    let (head, sites) = ([2, 0, 3, 100], [1, 8, 3, 5, 5, 5]);
    let entries: [&[u8]; 5] = [
        &[8, 6, 2, 2, 0],
        &[9, 6, 2, 0, 1],
        &[10, 6, 2, 1, 3],
        &[11, 8, 6, 0, b'k', 0xff],
        &[12, 2, b'a'],
    ];
    let payload = |times: &[&[u8]]| {
        let section = [&head[..], &sites, &times.concat(), &entries.concat(), &[0]].concat();
        [&[section.len() as u8], &section[..]].concat()
    };
    let as_rows =
        payload(&[&[2, 6, 2, 1, 2], &[3, 8, 3, 0, 0, 1], &[4, 8, 3, 0, 20, 90], &[5, 6, 2, 50, 5]]);
    assert_eq!(encode(&batch), as_rows);

    let (mut edges, mut written) = (EdgeWriter::default(), Payload::default());
    for (time, site) in
        [(50, Some(5)), (60, Some(5)), (65, None), (100, None), (104, None), (110, Some(5))]
    {
        edges.push(time, site, 1);
    }
    edges.entries.push_extra(1, &extra);
    edges.finish(2, &mut written);
    let as_edges = payload(&[&[2, 4, 1, 1], &[7, 14, 6, 1, 21, 10, 70, 8, 13]]);
    assert_eq!(written.take_bytes(), as_edges);
    assert_eq!(rows(&columns::decode(&as_edges).unwrap()), rows(&batch));
}

#[test]
fn a_rows_last_name_moves_in_front_of_its_fields() {
    let (name, text) = (Entry::Name, |text| Entry::Field("k", Value::Text(text)));
    let batch = |rows: [&[Entry<'_>]; 3]| {
        let mut batch = Batch::default();
        for (entries, start) in rows.into_iter().zip(0..) {
            let extra: Vec<_> = entries.iter().flat_map(|entry| entry.to_vec()).collect();
            batch.push(Event { start, ..Event::default() }, &extra);
        }
        batch
    };
    let renamed =
        batch([&[text("a"), name("old"), text("bb"), name("new")], &[text("c")], &[name("d")]]);
    let wanted = batch([&[name("new"), text("a"), text("bb")], &[text("c")], &[name("d")]]);
    assert_eq!(rows(&columns::decode(&encode(&renamed)).unwrap()), rows(&wanted));
}
