//! Checks the rings' memory orderings under every interleaving. `.ci/run` runs it with `--cfg loom`.
#![cfg(loom)]
#![allow(unsafe_code)]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;
use tickscope_ring::record::{Code, Record};
use tickscope_ring::{
    Arena, Consumer, Cursor, FastPath, Folders, Host, Layout, Priority, Producer, Ticks, Word,
};
use tickscope_wire::Kind;

/// A block has room for two of the records below, so three make a thread change blocks.
const LAYOUT: Layout =
    Layout { slots: 2, small: (2, 7), large: (0, 7), reserve: (0, 7), tail: 1, keys: 0 };

/// A thread takes two of these blocks, and folds the second when it is full.
const FOLDING: Layout =
    Layout { slots: 1, small: (0, 7), large: (4, 32), reserve: (0, 7), tail: 1, keys: 0 };

struct Still(Option<Folders>);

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
    fn folders(&self) -> Option<&Folders> {
        self.0.as_ref()
    }
}

fn model(layout: Layout, test: impl Fn(&'static Arena<'static>) + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.max_branches = 10_000;
    builder.check(move || {
        let words = Vec::from_iter((0..layout.words()).map(|_| Word::new(0))).leak();
        test(Box::leak(Box::new(Arena::new(words, layout).unwrap())));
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
            .or_else(|| producer.write(record, Priority::Begin, &Still(None)))
            .is_some()
    };
    let written = values.iter().copied().filter(write).collect();
    producer.detach();
    written
}

/// Sweeps once while `work` runs, and once after it. The sweep is the spawned side: loom finds
/// fewer interleavings when the loads come first.
fn read_during(arena: &'static Arena<'static>, work: impl FnOnce()) -> Reader {
    let reading = thread::spawn(move || {
        let mut reader = Reader::new(arena);
        reader.sweep();
        reader
    });
    work();
    let mut reader = reading.join().unwrap();
    reader.sweep();
    reader
}

const FOLDED: u64 = 0x19;
const TABLE: u64 = 0x1a;

struct Reader {
    consumer: Consumer<'static>,
    cursors: [Cursor; 3],
    values: Vec<u64>,
    /// The zones that were read, and those that were read of as folded.
    zones: [u64; 2],
}

impl Reader {
    fn new(arena: &'static Arena<'static>) -> Reader {
        Reader {
            consumer: Consumer::new(*arena),
            cursors: Default::default(),
            values: Vec::new(),
            zones: [0; 2],
        }
    }

    fn sweep(&mut self) {
        for number in 1..self.consumer.slots() {
            let Some(mut slot_state) = self.consumer.slot_state(number) else { continue };
            if !self.consumer.reserve(&mut slot_state) {
                continue;
            }
            let cursor = &mut self.cursors[number];
            while let Some((words, _)) = self.consumer.read(&slot_state, cursor) {
                // A record's first word has its code in the upper half; a stale word would be zero.
                let mut words = words.iter().map(|word| word.load(Relaxed));
                while let Some(word) = words.next() {
                    match (word >> 32, word >> 56) {
                        (0, _) => self.values.push(word),
                        (1, _) => self.zones[0] += 1,
                        (_, FOLDED) => self.zones[1] += words.nth(3).unwrap(),
                        (_, TABLE) => drop(words.nth(word as u32 as usize - 1)),
                        _ => {}
                    }
                }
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
    model(LAYOUT, |arena| {
        let mut written = Vec::new();
        let read = read_during(arena, || written = produce(arena, &[1, 2, 3, 4, 5]));
        assert!(written.len() >= 3);
        assert_eq!(read.values, written);
    });
}

#[test]
fn two_threads_never_share_a_slot_or_a_block() {
    model(LAYOUT, |arena| {
        let other = thread::spawn(move || produce(arena, &[1]));
        produce(arena, &[2]);
        other.join().unwrap();
        let mut read = read_during(arena, || {}).values;
        read.sort();
        assert_eq!(read, [1, 2]);
    });
}

#[test]
fn a_slot_that_is_freed_can_be_taken_at_once() {
    model(LAYOUT, |arena| {
        produce(arena, &[1]);
        assert_eq!(read_during(arena, || drop(produce(arena, &[2]))).values, [1, 2]);
    });
}

#[test]
fn a_reader_sees_a_block_either_folded_or_as_it_was() {
    static WAYS: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
    model(FOLDING, |arena| {
        let (producer, host) =
            (Producer::attach(arena, 1).unwrap(), Still(Folders::new(1, 1 << 32)));
        let zone = |_| {
            let token =
                producer.write(Record::bare(Code::begin(1)), Priority::Begin, &host).unwrap();
            producer.write(Record::bare(Code::end(token)), Priority::End, &host).unwrap();
        };
        (0..28).for_each(zone);
        let Reader { zones: [kept, folded], values, .. } =
            read_during(arena, || (0..1).for_each(zone));
        assert_eq!((kept + folded, values), (29, vec![]));
        WAYS[usize::from(folded > 0)].store(true, Relaxed);
    });
    assert!(
        WAYS.iter().all(|way| way.load(Relaxed)),
        "the fold wins in some runs, and the reader in others"
    );
}
