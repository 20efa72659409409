//! Seeded damage to Perfetto's protobuf, with the checks of the fuzz target.

use std::sync::Arc;

use tickscope_trace::json::Budget;
use tickscope_trace::output::scratch_file;
use tickscope_trace::{Compression, Format, Silent, Trace, export, perfetto};

use crate::support::packets::*;

fn read(bytes: &[u8], block: usize) -> Result<Trace, String> {
    let (file, budget) = (scratch_file().unwrap(), Budget { block, ..Budget::default() });
    perfetto::import(|| Ok(bytes), file, Compression::LZ4, budget, Arc::new(Silent))
        .map_err(|error| format!("{error:#}"))
}

fn write(trace: &Trace) -> Vec<u8> {
    let mut written = Vec::new();
    export(trace, Format::Pftrace, "none".parse().unwrap(), &mut written).unwrap();
    written
}

/// What other writers have, and our export does not.
fn foreign_packets() -> Vec<u8> {
    let nested = proto().with(10, "a").with(11, proto().with(10, "b").with(12, proto().int(4, 1)));
    let counter = proto().int(1, 20).int(5, 11).with(8, proto().int(4, 1000).int(5, 1));
    let legacy =
        |phase: u8| proto().int(11, 11).with(6, proto().int(2, phase.into()).int(3, 2).int(6, 1));
    file([
        at(1, begin(50, "late").fixed(47, 1)),
        thread(11, "main").int(13, 1),
        descriptor(counter),
        at(2, begin(11, "zone").with(4, nested).int(31, 20).int(12, 5).fixed(48, 1)),
        at(3, legacy(b'X')),
        at(4, legacy(b's')),
        at(5, legacy(b'f')),
        at(6, legacy(b'S')),
        compressed(&file([at(7, end(11))])),
        at(8, end(50)),
        descriptor(proto().int(1, 50).int(5, 11).with(2, "queue")),
    ])
}

/// `TICKSCOPE_MUTATIONS` sets the number of rounds.
#[test]
fn any_damage_gives_a_trace_or_a_message_with_its_byte() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/v2/captured.tick");
    let own = write(&Trace::open(path.as_ref(), Arc::new(Silent)).unwrap());
    let (seeds, mut state) = ([own, foreign_packets()], 0x9e37_79b9_7f4a_7c15_u64);
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    let rounds = std::env::var("TICKSCOPE_MUTATIONS").map_or(200, |it| it.parse().unwrap());
    let mut imported = 0;
    for round in 0..rounds {
        let mut bytes = seeds[round % 2].clone();
        for _ in 0..=below(3) {
            let place = below(bytes.len());
            match below(8) {
                0 => bytes.truncate(place + 1),
                1 => bytes[place..].iter_mut().take(9).for_each(|byte| *byte = 0xff),
                2..5 => bytes[place] ^= 1 << below(8),
                _ => bytes[place] = below(256) as u8,
            }
        }
        let summary = |read: &Result<Trace, String>| {
            let read = read.as_ref().map_err(String::clone);
            read.map(|trace| (trace.phases(), trace.totals().end, trace.warnings().to_vec()))
        };
        let [whole, cut] = [1 << 16, 1 + below(64)].map(|block| read(&bytes, block));
        assert_eq!(summary(&whole), summary(&cut), "round {round}");
        match whole {
            Ok(trace) => {
                assert_eq!(read(&write(&trace), 1 << 16).err(), None, "round {round}");
                imported += 1;
            }
            Err(message) => assert!(message.contains("at byte"), "round {round}: {message}"),
        }
    }
    assert!(imported > rounds / 2, "{imported}");
}
