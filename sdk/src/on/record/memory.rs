//! Allocations and frees.
//!
//! The heap's first events wait in a log. Starting the runtime for them would do so before `main`,
//! ahead of the program's builder and of Rust's own signal handlers, and in a forked child that is
//! only preparing to `exec`.

use std::panic::catch_unwind;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use tickscope_ring::Priority;
use tickscope_ring::record::{Code, Record};
use tickscope_wire::{Event, Kind};

use super::registration::SiteId;
use super::ring::{self, Loss};
use super::site::Site;
use super::{HOOKS, events};
use crate::on::lifecycle;
use crate::on::lifecycle::start::START_PATIENCE;
use crate::on::state::control::wait_until;
use crate::on::state::{gate, process, thread};

static HEAP: Site = Site::__new("heap", "", 0, None, None);

/// In place of a size: the event is a free.
const FREED: usize = usize::MAX;
/// Each is an address, which is stored last, and a size.
static EARLY: [[AtomicUsize; 2]; 4096] = [const { [AtomicUsize::new(0), AtomicUsize::new(0)] }; _];
static EARLY_LEN: AtomicUsize = AtomicUsize::new(0);
const CLOSED: usize = usize::MAX / 2;
static IS_REPLAYED: AtomicBool = AtomicBool::new(false);
static STATE: AtomicU8 = AtomicU8::new(0);
const HAS_RECORDED: u8 = 1;
/// Events went unrecorded, so the trace has frees of what it never saw, or lacks some.
const HAS_HOLE: u8 = 2;

#[inline]
pub fn heap_alloc(address: usize, bytes: usize) {
    on_heap(address, bytes);
}

#[inline]
pub fn heap_free(address: usize) {
    on_heap(address, FREED);
}

#[inline]
fn on_heap(address: usize, bytes: usize) {
    let keep_or_record = || {
        if IS_REPLAYED.load(Relaxed) || !keep_for_later(address, bytes) {
            record(HEAP.__event_id(), address as u64, (bytes != FREED).then_some(bytes));
        }
    };
    // An allocator must not unwind, whatever has gone wrong.
    if !thread::is_memory_own() && catch_unwind(keep_or_record).map_err(std::mem::forget).is_err() {
        process::end();
    }
}

#[cold]
fn keep_for_later(address: usize, bytes: usize) -> bool {
    let has_room =
        |len: usize| (len < EARLY.len() && gate::level() != gate::SHUT).then_some(len + 1);
    let Ok(index) = EARLY_LEN.fetch_update(SeqCst, SeqCst, has_room) else { return false };
    lifecycle::set_hooks(&HOOKS);
    EARLY[index][1].store(bytes, Relaxed);
    EARLY[index][0].store(address, Release);
    true
}

/// Called by each thread that has just got its ring. The first records the log, and the others
/// wait for that, so that no free comes before its allocation.
pub fn replay_early_events() {
    if IS_REPLAYED.load(Acquire) {
        return;
    }
    match EARLY.get(..EARLY_LEN.swap(CLOSED, SeqCst)) {
        Some(log) => {
            for [address, bytes] in log {
                wait_until(START_PATIENCE, || address.load(Acquire) != 0);
                let address = address.swap(0, Acquire) as u64;
                let bytes = Some(bytes.load(Relaxed)).filter(|&bytes| bytes != FREED);
                record(HEAP.__event_id(), address, bytes);
            }
        }
        None => _ = wait_until(START_PATIENCE, || IS_REPLAYED.load(Acquire)),
    }
    IS_REPLAYED.store(true, Release);
}

/// The child's trace lacks what its parent allocated, and its own first events wait again.
pub fn after_fork() {
    note_hole();
    if IS_REPLAYED.swap(false, SeqCst) {
        EARLY_LEN.store(0, SeqCst);
    } else {
        // The thread that was replaying the log is not here.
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
        events::instant(Kind::FREE, SiteId(0), 0);
    }
}

pub fn before_exit() {
    if (1..CLOSED).contains(&EARLY_LEN.load(SeqCst)) {
        ring::attach();
    }
    // A pause that lasts until the exit has no later event to tell of it.
    if process::runtime().is_some() && STATE.load(Relaxed) == HAS_RECORDED | HAS_HOLE {
        tell_of_hole();
    }
}

/// An allocation of `bytes`, or without them a free.
#[inline]
fn record(pool: Option<SiteId>, address: u64, bytes: Option<usize>) {
    let Some(pool) = pool else { return note_hole() };
    if STATE.load(Relaxed) != HAS_RECORDED {
        tell_of_hole();
    }
    let Some(bytes) = bytes else {
        events::instant(Kind::FREE, pool, address);
        return;
    };
    let record = Record { code: Code::alloc(pool.0), numbers: &[address, bytes as u64], blob: &[] };
    if ring::write(record, Priority::Begin).is_none() {
        ring::lose(Loss::Other);
    }
}

/// The same, unless the memory is our own. Without an address, it is about the whole pool.
#[inline]
pub fn in_pool(
    pool: impl FnOnce() -> Option<SiteId>,
    address: Option<usize>,
    bytes: Option<usize>,
) {
    if !thread::is_memory_own() {
        record(pool(), address.map_or(Event::WHOLE_POOL, |address| address as u64), bytes);
    }
}
