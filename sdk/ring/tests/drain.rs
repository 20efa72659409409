//! Whatever a thread does and whenever it is drained, each zone comes out once or is counted.
#![cfg(not(loom))]

use std::cell::Cell;
use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Arena, Drain, Host, Layout, Priority, Producer, Reading, Timebase, Word};
use tickscope_wire::chunk::{HEADER_LEN, lz4_decompress};
use tickscope_wire::{Batch, Flags, Header, Kind, columns};

/// One tick a nanosecond.
struct Clock(Cell<u64>);

impl Host for Clock {
    fn now(&self) -> u64 {
        self.0.get()
    }
    fn has_fast_clock(&self) -> bool {
        false
    }
    fn took_block(&self, _: u64) {}
    fn wait_for_room(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
enum Step {
    Begin,
    End,
    /// Long enough for the clock's lower half to wrap.
    Sleep,
    Sweep,
}

/// Zones by their starts, with depth and duration; and the number dropped.
#[derive(Debug, Default, PartialEq)]
struct Zones(BTreeMap<i64, (u16, i64)>, u64);

fn sweep(drain: &mut Drain<'_>, clock: &Clock, found: &mut Zones) {
    drain.observe(Reading { ticks: clock.now(), nanos: clock.now() as i64 });
    drain.begin_sweep(false, false);
    while let Some(sealed) = drain.next_chunk(|| None) {
        let header = Header::parse(sealed.bytes.first_chunk().unwrap(), u32::MAX).unwrap();
        let (mut raw, mut batch) = (vec![0; header.raw_len as usize], Batch::default());
        lz4_decompress(&sealed.bytes[HEADER_LEN..], &mut raw).unwrap();
        columns::decode(&raw, &mut batch).unwrap();
        for event in batch.events.iter().filter(|event| !event.flags.any(Flags::OPEN)) {
            match event.kind {
                Kind::ZONE => {
                    assert!(found.0.insert(event.start, (event.depth, event.duration)).is_none())
                }
                Kind::GAP => found.1 += event.value,
                _ => {}
            }
        }
        drain.release();
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        30 => Just(Step::Begin), 30 => Just(Step::End), 1 => Just(Step::Sleep), 1 => Just(Step::Sweep)
    ];
    prop::collection::vec(step, 0..600)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn zones_are_exact_or_counted(steps in steps(), blocks in 2_u32..12, chunk_events in 1_usize..50) {
        let layout = Layout { slots: 1, small: (blocks, 16), large: (0, 16), reserve: (30, 16), tail: 2 };
        let words: Vec<_> = (0..layout.words()).map(|_| Word::new(0)).collect();
        let (arena, clock) = (Arena::new(&words, layout).unwrap(), Clock(Cell::new(1)));
        let mut drain = Drain::new(arena, 1, Timebase::new(Reading::default(), 1 << 32), chunk_events);
        let producer = Producer::attach(&arena, 1).unwrap();
        let (mut wanted, mut found, mut open) = (Zones::default(), Zones::default(), Vec::new());

        for step in steps.into_iter().chain(std::iter::repeat_n(Step::End, 600)) {
            clock.0.set(clock.now() + 7);
            let now = clock.now() as i64;
            match step {
                Step::Begin => match producer.write(Record::bare(Code::begin(1)), Priority::Begin, &clock) {
                    Some(token) => open.push((token, now)),
                    None => {
                        producer.lose(true, clock.now());
                        wanted.1 += 1;
                    }
                },
                Step::End => {
                    let Some((token, start)) = open.pop() else { continue };
                    prop_assert!(producer.write(Record::bare(Code::end(token)), Priority::End, &clock).is_some());
                    wanted.0.insert(start, (open.len() as u16, now - start));
                }
                Step::Sleep => clock.0.set(clock.now() + (5 << 31)),
                Step::Sweep => sweep(&mut drain, &clock, &mut found),
            }
        }
        sweep(&mut drain, &clock, &mut found);
        prop_assert_eq!(drain.position().zones, wanted.0.len() as u64 + wanted.1);
        prop_assert_eq!(found, wanted);
    }
}
