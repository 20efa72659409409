//! Checks the rings' memory orderings under every interleaving. `.ci/test` runs it with `--cfg loom`.
#![cfg(loom)]
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::Relaxed;

use loom::thread;
use tickscope_ring::record::{Code, Record};
use tickscope_ring::{
    Arena, Consumer, Cursor, FastPath, Host, Layout, Priority, Producer, Ticks, Word,
};
use tickscope_wire::Kind;

/// A block has room for two of the records below, so three make a thread change blocks.
const LAYOUT: Layout =
    Layout { slots: 2, small: (2, 7), large: (0, 7), reserve: (0, 7), tail: 1, keys: 0 };

struct Still;

impl Host for Still {
    fn now(&self) -> Ticks {
        Ticks(0)
    }
    fn allows_fast_path(&self) -> bool {
        true
    }
    fn took_block(&self, _: u64) {}
    fn wait_for_room(&self) -> bool {
        false
    }
}

fn model(test: impl Fn(&'static Arena<'static>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(move || {
        let words = Vec::from_iter((0..LAYOUT.words()).map(|_| Word::new(0))).leak();
        test(Box::leak(Box::new(Arena::new(words, LAYOUT).unwrap())));
    });
}

/// Writes the values into a ring of their own, and returns those that found room.
fn produce(arena: &'static Arena<'static>, values: &[u64]) -> Vec<u64> {
    let producer = Producer::attach(arena, 1).unwrap();
    // SAFETY: the arena is fresh, and neither is used after `detach`.
    let fast_path = unsafe { FastPath::of(&producer) };
    let write = |value: &u64| {
        let record = Record { code: Code::instant(Kind::Plot, 1), numbers: &[*value], blob: &[] };
        fast_path
            .write(record, || (0, 0))
            .or_else(|| producer.write(record, Priority::Begin, &Still))
            .is_some()
    };
    let written = values.iter().copied().filter(write).collect();
    producer.detach();
    written
}

/// Sweeps once while `work` runs, and once after it. The sweep is the spawned side: loom finds
/// fewer interleavings when the loads come first.
fn read_during(arena: &'static Arena<'static>, work: impl FnOnce()) -> Vec<u64> {
    let reading = thread::spawn(move || {
        let mut reader = Reader::new(arena);
        reader.sweep();
        reader
    });
    work();
    let mut reader = reading.join().unwrap();
    reader.sweep();
    reader.values
}

struct Reader {
    consumer: Consumer<'static>,
    cursors: [Cursor; 3],
    values: Vec<u64>,
}

impl Reader {
    fn new(arena: &'static Arena<'static>) -> Reader {
        Reader { consumer: Consumer::new(*arena), cursors: Default::default(), values: Vec::new() }
    }

    fn sweep(&mut self) {
        for number in 1..self.consumer.slots() {
            let Some(slot_state) = self.consumer.slot_state(number) else { continue };
            let cursor = &mut self.cursors[number];
            while let Some((words, _)) = self.consumer.read(&slot_state, cursor) {
                // A record's first word has its code in the upper half; a stale word would be zero.
                let words = words.iter().map(|word| word.load(Relaxed));
                self.values.extend(words.filter(|word| word >> 32 == 0));
            }
            if slot_state.ended {
                self.consumer.retire(&slot_state, &std::mem::take(cursor));
            }
        }
        self.consumer.release();
    }
}

#[test]
fn a_reader_sees_each_record_once_while_blocks_are_reused() {
    model(|arena| {
        let mut written = Vec::new();
        let read = read_during(arena, || written = produce(arena, &[1, 2, 3, 4, 5]));
        assert!(written.len() >= 3);
        assert_eq!(read, written);
    });
}

#[test]
fn two_threads_never_share_a_slot_or_a_block() {
    model(|arena| {
        let other = thread::spawn(move || produce(arena, &[1]));
        produce(arena, &[2]);
        other.join().unwrap();
        let mut read = read_during(arena, || {});
        read.sort();
        assert_eq!(read, [1, 2]);
    });
}

#[test]
fn a_slot_that_is_freed_can_be_taken_at_once() {
    model(|arena| {
        produce(arena, &[1]);
        assert_eq!(read_during(arena, || drop(produce(arena, &[2]))), [1, 2]);
    });
}
