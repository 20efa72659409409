//! Fibers, whose stacks move from thread to thread.
//!
//! Each has a ring of its own, which the thread that runs it writes into. So its zones nest as a thread's do, at no
//! further cost. Its life is a span, and each of its turns is a poll of that on the thread.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt::Write;
use std::hash::BuildHasher;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use rustc_hash::FxBuildHasher;
use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Priority, Producer, Ticks};
use tickscope_wire::{Kind, extra};

use super::{Loss, OpenZone, Place, as_own, is_enabled, lock, valid_prefix, warn};
use crate::on::record::blob::{Blob, Entries};
use crate::on::record::own_entries::OwnEntries;
use crate::on::record::site::Site;
use crate::on::record::span::Span;
use crate::on::record::zone::Zone;
use crate::on::record::{ring, thread_name};
use crate::on::state::keeper::{self, Lent};
use crate::on::state::runtime::Runtime;
use crate::on::state::{MAX_LABEL, clock, gate, prefix, thread};

const MAX_FIBERS: usize = 4096;

/// All zeros is a free place. But for `key` and `running_in`, only the thread that runs the fiber touches it.
struct Fiber {
    key: AtomicU64,
    /// Zero, or while a thread runs the fiber, the generation of the process. Each `fork` begins another.
    running_in: AtomicU32,
    /// The generation that the rest belongs to.
    generation: AtomicU32,
    slot: AtomicUsize,
    is_named: AtomicBool,
    /// The id of the fiber's span, once that has begun.
    span: AtomicU64,
    held_locks: AtomicU64,
}

/// A fiber's time on one thread.
#[derive(Clone, Copy)]
struct Turn {
    fiber: &'static Fiber,
    poll: OpenZone,
    began: Ticks,
    /// What the thread itself held before.
    held_locks: u64,
}

thread_local! {
    static TURN: Cell<Option<Turn>> = const { Cell::new(None) };
}

impl Fiber {
    /// As in Tracy, a fiber is known by the address of its name.
    fn find(name: &[u8]) -> Option<&'static Fiber> {
        // SAFETY: zeros are valid for all atomics.
        static TABLE: [Fiber; 2 * MAX_FIBERS] = unsafe { std::mem::zeroed() };
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let key = FxBuildHasher.hash_one((name.as_ptr(), name)) | 1;
        let (before, from) = TABLE.split_at((key >> 1) as usize % TABLE.len());
        for fiber in from.iter().chain(before) {
            let known = match fiber.key.load(Relaxed) {
                0 if COUNT.load(Relaxed) >= MAX_FIBERS => return None,
                0 => fiber.key.compare_exchange(0, key, Relaxed, Relaxed).err().unwrap_or_else(
                    || {
                        COUNT.fetch_add(1, Relaxed);
                        key
                    },
                ),
                known => known,
            };
            if known == key {
                return Some(fiber);
            }
        }
        None
    }

    /// Makes the fiber the calling thread's, and returns its ring.
    fn claim(&self, runtime: &'static Runtime) -> Option<Producer<'static>> {
        let generation = gate::first_id();
        if self.running_in.swap(generation, Acquire) == generation {
            return None;
        }
        if self.generation.load(Relaxed) != generation {
            let Some(ring) = Producer::attach(&runtime.arena, 0) else {
                self.running_in.store(0, Release);
                return None;
            };
            self.slot.store(ring.slot(), Relaxed);
            self.is_named.store(false, Relaxed);
            self.span.store(0, Relaxed);
            self.generation.store(generation, Relaxed);
        }
        Some(Producer::at(&runtime.arena, self.slot.load(Relaxed)))
    }

    fn begin_poll(&self, name: &[u8]) -> Option<OpenZone> {
        let site = Place { name, ..Place::default() }.find(Loss::Zone)?;
        if self.span.load(Relaxed) == 0 {
            let span = Span::new(site, 0)?;
            span.record_beginning(&OwnEntries::new());
            self.span.store(span.id, Relaxed);
        }
        Some(OpenZone(Zone::open_poll(site, self.span.load(Relaxed), None).into_number()))
    }
}

/// Says that the calling thread now runs the fiber with this name, in place of any other.
pub fn enter_fiber(name: &[u8]) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    if let Some(keeper) = keeper::find() {
        return (keeper.switch_fiber)(Some(&Lent::new(name)));
    }
    leave_fiber();
    // While recording is off, a zone that the fiber has open must still get its end.
    let may_record = is_enabled() || Runtime::current().is_some();
    let Some(runtime) = may_record.then(ring::attach).flatten() else { return };
    let Some((fiber, ring)) = Fiber::find(name).and_then(|it| Some((it, it.claim(runtime)?)))
    else {
        if !HAS_WARNED.swap(true, Relaxed) {
            let why = "there are too many fibers, or another thread has not left it";
            as_own(|| {
                warn(format_args!(
                    "the zones of the fiber `{}` count for its thread: {why}",
                    valid_prefix(name)
                ))
            });
        }
        return;
    };
    let poll = fiber.begin_poll(name).unwrap_or_default();
    // SAFETY: the ring is of this runtime, and `claim` keeps other threads out until `leave_fiber`.
    unsafe { thread::switch_ring(Some(ring)) };
    if !fiber.is_named.load(Relaxed) {
        let mut blob = Blob::new();
        blob.text(extra::TAG_NAME, |text| text.write_str(prefix(valid_prefix(name), MAX_LABEL)));
        fiber.is_named.store(blob.finish(Code::THREAD_NAME, 0), Relaxed);
    }
    let held_locks = lock::exchange_held(fiber.held_locks.load(Relaxed));
    TURN.set(Some(Turn { fiber, poll, began: clock::now(), held_locks }));
}

/// Says that the calling thread runs no fiber any more.
pub fn leave_fiber() {
    static RUN: Site = Site::__new("a thread", "", 0, None, None);
    if let Some(keeper) = keeper::find() {
        return (keeper.switch_fiber)(None);
    }
    // The child of a `fork` has left its parent's rings already.
    let Some(turn) = TURN.take().filter(|_| thread::own_ring_in_fiber().is_some()) else { return };
    if let Some(site) = RUN.__event_id() {
        let record = Record {
            code: Code::interval(Kind::Running, site.0),
            numbers: &[0, turn.began.0],
            blob: &[],
        };
        if ring::write(record, Priority::Begin).is_none() {
            ring::lose(Loss::Other);
        }
    }
    // SAFETY: the thread's own ring needs no promise.
    unsafe { thread::switch_ring(None) };
    turn.fiber.held_locks.store(lock::exchange_held(turn.held_locks), Relaxed);
    turn.fiber.running_in.store(0, Release);
    turn.poll.end();
    thread_name::write_if_owed();
}
