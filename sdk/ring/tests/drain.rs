//! The ends of zones, when the rings are full.
#![cfg(not(loom))]

use std::cell::Cell;
use std::collections::BTreeMap;

use tickscope_ring::record::{Code, Record};
use tickscope_ring::{
    Arena, Drain, Folders, Host, Layout, Priority, Producer, Reading, Ticks, Timebase, Word,
};
use tickscope_wire::chunk::{HEADER_LEN, lz4_decompress};
use tickscope_wire::{Flags, Header, Kind, columns};

/// One tick a nanosecond.
struct Clock(Cell<u64>);

impl Host for Clock {
    fn now(&self) -> Ticks {
        Ticks(self.0.get())
    }
    fn allows_fast_path(&self) -> bool {
        false
    }
    fn took_block(&self, _: u64) {}
    fn wait_for_room(&self) -> bool {
        false
    }
    fn folders(&self) -> Option<&Folders> {
        None
    }
}

/// Zones by their starts, with depth and duration; and the number dropped.
#[derive(Debug, Default, PartialEq)]
struct Zones(BTreeMap<i64, (u16, i64)>, u64);

fn sweep(drain: &mut Drain<'_>, clock: &Clock, found: &mut Zones) {
    drain.observe(Reading { ticks: clock.now(), nanos: clock.now().0 as i64 });
    drain.begin_sweep(false, false);
    let mut packer = drain.packer(1000);
    while let Some(sealed) = drain.next_chunk(&mut packer) {
        let header = Header::parse(sealed.bytes.first_chunk().unwrap(), u32::MAX).unwrap();
        let mut raw = Vec::new();
        header.unseal(&sealed.bytes[HEADER_LEN..], &mut raw, lz4_decompress).unwrap();
        let batch = columns::decode(&raw).unwrap();
        for event in batch.events.iter().filter(|event| !event.flags.any(Flags::OPEN)) {
            match event.kind {
                Kind::Zone => {
                    assert!(found.0.insert(event.start, (event.depth, event.duration)).is_none())
                }
                Kind::Gap => found.1 += event.value,
                _ => {}
            }
        }
        drain.release(&mut packer);
    }
}

/// Opens `depth` zones, fills the ring with leaves inside them, and ends the zones. Returns how many
/// ends found room.
fn overflow_at(depth: usize, producer: &Producer<'_>, clock: &Clock) -> usize {
    let write = |code, priority| {
        clock.0.set(clock.now().0 + 7);
        producer.write(Record::bare(code), priority, clock)
    };
    let begin = || write(Code::begin(1), Priority::Begin);
    let end = |token| write(Code::end(token), Priority::End);
    let open: Vec<_> = (0..depth).map(|_| begin().unwrap()).collect();
    while let Some(leaf) = begin() {
        end(leaf).unwrap();
    }
    open.into_iter().rev().filter_map(end).count()
}

fn with_reserve(blocks: u32, test: impl FnOnce(&Producer<'_>, &Clock, &mut Drain<'_>)) {
    let layout = Layout {
        slots: 1,
        small: (8, 128),
        large: (0, 128),
        reserve: (blocks, 128),
        tail: 16,
        keys: 0,
    };
    let words: Vec<_> = (0..layout.words()).map(|_| Word::new(0)).collect();
    let (arena, clock) = (Arena::new(&words, layout).unwrap(), Clock(Cell::new(1)));
    let mut drain = Drain::new(arena, 1, Timebase::new(Reading::default(), 1 << 32));
    test(&Producer::attach(&arena, 1).unwrap(), &clock, &mut drain);
}

#[test]
fn a_deep_stack_needs_the_reserve_only_once() {
    with_reserve(1, |producer, clock, drain| {
        for _ in 0..4 {
            assert_eq!(overflow_at(40, producer, clock), 40);
            sweep(drain, clock, &mut Zones::default());
        }
    });
}

#[test]
fn ends_that_found_no_room_spoil_no_later_zone() {
    with_reserve(0, |producer, clock, drain| {
        let (mut found, began) = (Zones::default(), clock.now().0 as i64 + 7);
        assert!(overflow_at(40, producer, clock) < 40);
        let ended = clock.now().0 as i64;
        sweep(drain, clock, &mut found);
        clock.0.set(clock.now().0 + (5 << 31));
        let later = clock.now().0 as i64 + 7;
        assert_eq!(overflow_at(1, producer, clock), 1);
        sweep(drain, clock, &mut found);
        assert_eq!((found.0[&began], found.0[&later].0), ((0, ended - began), 0));
        assert!(found.0.range(..ended).all(|(start, (_, duration))| start + duration <= ended));
    });
}
