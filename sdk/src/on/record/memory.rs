//! Allocations and frees.
//!
//! The heap's first events wait in a log. Starting the runtime for them would do so before `main`,
//! ahead of the program's builder and of Rust's own signal handlers, and in a forked child that is
//! only preparing to `exec`.

use std::panic::{AssertUnwindSafe, UnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use tickscope_ring::Priority;
use tickscope_ring::record::{Code, Record};
use tickscope_wire::{Event, Kind};

use super::allocation_stack::{self, MAX_STACK_FRAMES};
use super::registration::SiteId;
use super::ring::{self, Loss};
use super::site::Site;
use super::{HOOKS, events};
use crate::on::lifecycle;
use crate::on::state::control::wait_until;
use crate::on::state::own_memory::is_memory_own;
use crate::on::state::process::START_PATIENCE;
use crate::on::state::runtime::Runtime;
use crate::on::state::{gate, keeper, process, settings};

static HEAP: Site = Site::__new("heap", "", 0, None, None);

/// In place of a size: the event is a free.
const FREED: usize = usize::MAX;
/// The log of the heap's first events. Each has an address, which is stored last, a size, and where
/// its stack begins and ends in [`EARLY_STACK_FRAMES`].
static EARLY: [[AtomicUsize; 4]; 4096] = [const { [const { AtomicUsize::new(0) }; _] }; _];
static EARLY_STACK_FRAMES: [AtomicUsize; 1 << 16] = [const { AtomicUsize::new(0) }; _];
static EARLY_STACK_FRAMES_LEN: AtomicUsize = AtomicUsize::new(0);
static EARLY_LEN: AtomicUsize = AtomicUsize::new(0);
const CLOSED: usize = usize::MAX / 2;
static IS_REPLAYED: AtomicBool = AtomicBool::new(false);
static STATE: AtomicU8 = AtomicU8::new(0);
const HAS_RECORDED: u8 = 1;
/// Events went unrecorded, so the trace has frees of what it never saw, or lacks some.
const HAS_HOLE: u8 = 2;

#[inline]
pub fn heap_alloc(address: usize, bytes: usize) {
    on_heap(|| match allocation_stack::is_picked(bytes) {
        true => allocation_stack::with_stack(MAX_STACK_FRAMES, |stack| {
            keep_or_record(address, bytes, stack)
        }),
        false => keep_or_record(address, bytes, &[]),
    });
}

/// Records an allocation in a pool, or with none on the heap, that asks for its call stack. Where the heap's stacks are
/// sampled, it takes its chance like any other, or the estimates would be wrong.
pub fn alloc_with_stack(pool: Option<&dyn Fn() -> Option<SiteId>>, address: usize, bytes: usize) {
    if pool.is_none() && (settings::stack_interval().is_some() || gate::level() == gate::SHUT) {
        return heap_alloc(address, bytes);
    }
    settings::ask_for_stacks();
    on_heap(AssertUnwindSafe(|| {
        allocation_stack::with_stack(MAX_STACK_FRAMES, |stack| match pool {
            Some(pool) => record(pool(), address as u64, Some(bytes), stack),
            None => keep_or_record(address, bytes, stack),
        })
    }));
}

#[inline]
pub fn heap_free(address: usize) {
    on_heap(|| keep_or_record(address, FREED, &[]));
}

#[inline(always)]
fn on_heap(work: impl FnOnce() + UnwindSafe) {
    // An allocator must not unwind, whatever has gone wrong.
    if !is_memory_own() && catch_unwind(work).map_err(std::mem::forget).is_err() {
        process::end();
    }
}

#[inline]
fn keep_or_record(address: usize, bytes: usize, stack: &[usize]) {
    if IS_REPLAYED.load(Relaxed) || !keep_for_later(address, bytes, stack) {
        record(HEAP.__event_id(), address as u64, (bytes != FREED).then_some(bytes), stack);
    }
}

#[cold]
fn keep_for_later(address: usize, bytes: usize, stack: &[usize]) -> bool {
    // A guest has nothing to start, and so nothing to wait for.
    if keeper::find().is_some() {
        return false;
    }
    let reserve = |used: &AtomicUsize, more: usize, room: usize| {
        let has_room = |len: usize| len + more <= room && gate::level() != gate::SHUT;
        used.fetch_update(SeqCst, SeqCst, |len| has_room(len).then_some(len + more)).ok()
    };
    let Some(first) = reserve(&EARLY_STACK_FRAMES_LEN, stack.len(), EARLY_STACK_FRAMES.len())
    else {
        return false;
    };
    let Some(index) = reserve(&EARLY_LEN, 1, EARLY.len()) else { return false };
    lifecycle::set_hooks(&HOOKS);
    EARLY_STACK_FRAMES[first..]
        .iter()
        .zip(stack)
        .for_each(|(slot, &frame)| slot.store(frame, Relaxed));
    let [kept_address, rest @ ..] = &EARLY[index];
    let numbers = [bytes, first, first + stack.len()];
    rest.iter().zip(numbers).for_each(|(slot, number)| slot.store(number, Relaxed));
    kept_address.store(address, Release);
    true
}

#[inline(never)]
fn replay([address, bytes, first, end]: &[AtomicUsize; 4]) {
    wait_until(START_PATIENCE, || address.load(Acquire) != 0);
    let address = address.swap(0, Acquire) as u64;
    let bytes = Some(bytes.load(Relaxed)).filter(|&bytes| bytes != FREED);
    let frames = EARLY_STACK_FRAMES.get(first.load(Relaxed)..end.load(Relaxed)).unwrap_or_default();
    let mut stack = [0; MAX_STACK_FRAMES];
    stack.iter_mut().zip(frames).for_each(|(slot, frame)| *slot = frame.load(Relaxed));
    record(HEAP.__event_id(), address, bytes, &stack[..frames.len().min(MAX_STACK_FRAMES)]);
}

/// Records the log of early events. Each thread calls this when it has just got its ring. The first
/// does the work, and the others wait for that, so that no free comes before its allocation.
pub(crate) fn replay_early_events() {
    if IS_REPLAYED.load(Acquire) {
        return;
    }
    match EARLY.get(..EARLY_LEN.swap(CLOSED, SeqCst)) {
        Some(log) => log.iter().for_each(replay),
        None => _ = wait_until(START_PATIENCE, || IS_REPLAYED.load(Acquire)),
    }
    IS_REPLAYED.store(true, Release);
}

/// Runs in the child of a `fork`, whose trace lacks what its parent allocated. The child's own
/// first events wait in the log again.
pub(crate) fn after_fork() {
    note_hole();
    if IS_REPLAYED.swap(false, SeqCst) {
        EARLY_LEN.store(0, SeqCst);
        EARLY_STACK_FRAMES_LEN.store(0, SeqCst);
    } else {
        // The thread that was replaying the log does not exist in the child.
        IS_REPLAYED.store(true, SeqCst);
    }
}

fn note_hole() {
    if STATE.load(Relaxed) & HAS_HOLE == 0 {
        STATE.fetch_or(HAS_HOLE, Relaxed);
    }
}

#[cold]
fn tell_of_hole() {
    if STATE.swap(HAS_RECORDED, Relaxed) & HAS_HOLE != 0 {
        events::instant(Kind::Free, SiteId(0), 0);
    }
}

pub(crate) fn before_exit() {
    if (1..CLOSED).contains(&EARLY_LEN.load(SeqCst)) {
        ring::attach();
    }
    // A pause that lasts until the exit has no later event to tell of it.
    if Runtime::current().is_some() && STATE.load(Relaxed) == HAS_RECORDED | HAS_HOLE {
        tell_of_hole();
    }
}

/// Records an allocation of `bytes`, or without them a free.
#[inline]
fn record(pool: Option<SiteId>, address: u64, bytes: Option<usize>, stack: &[usize]) {
    let Some(pool) = pool else { return note_hole() };
    if STATE.load(Relaxed) != HAS_RECORDED {
        tell_of_hole();
    }
    let Some(bytes) = bytes else {
        events::instant(Kind::Free, pool, address);
        return;
    };
    let record = Record { code: Code::alloc(pool.0), numbers: &[address, bytes as u64], blob: &[] };
    let is_written = match stack {
        [] => ring::write(record, Priority::Begin).is_some(),
        _ => {
            let is_of_heap = HEAP.__event_id().is_some_and(|heap| heap.0 == pool.0);
            let interval = settings::stack_interval().filter(|_| is_of_heap).unwrap_or(1);
            allocation_stack::write(pool, address, bytes, stack, interval)
        }
    };
    if !is_written {
        ring::lose(Loss::Other);
    }
}

/// Records an allocation or a free in a pool, unless the memory is the SDK's own. A free without an
/// address frees the whole pool.
#[inline]
pub fn in_pool(
    pool: impl FnOnce() -> Option<SiteId>,
    address: Option<usize>,
    bytes: Option<usize>,
) {
    if !is_memory_own() {
        record(pool(), address.map_or(Event::WHOLE_POOL, |address| address as u64), bytes, &[]);
    }
}
