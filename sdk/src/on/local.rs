//! The calling thread's ring: the way in, and its life from the first event to the thread's end.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::fmt::Write;

use tickscope_ring::record::{Code, Record, Token};
use tickscope_ring::{FastLane, Host, Priority, Producer};
use tickscope_wire::extra;

use super::blob::{Blob, Entries};
use super::runtime::{self, Runtime};
use super::{MAX_LABEL, clock, gate, memory, prefix, sys};

#[derive(Clone, Copy)]
enum State {
    Detached,
    Attached(&'static Runtime, Producer<'static>),
    /// Running the SDK's own code, which may call an instrumented allocator. That is not a part
    /// of the program, so it is neither recorded nor counted.
    Ignored,
}

// None of these has a destructor, so they work at any point in a thread's life.
thread_local! {
    static LANE: Cell<FastLane<'static>> = const { Cell::new(FastLane::CLOSED) };
    static STATE: Cell<State> = const { Cell::new(State::Detached) };
    static NAME: Cell<([u8; MAX_LABEL], usize)> = const { Cell::new(([0; MAX_LABEL], 0)) };
    static HAS_ENDED: Cell<bool> = const { Cell::new(false) };
    static NEEDS_NAME: Cell<bool> = const { Cell::new(false) };
}

/// What could not be recorded.
#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    Zone,
    Other,
}

/// Tries the hot path.
#[inline(always)]
pub fn write_fast(record: Record<'_>) -> Option<Token> {
    LANE.get().write(record, clock::halves)
}

/// The same for a record that needs no time.
#[inline(always)]
pub fn write_untimed(record: Record<'_>) -> Option<Token> {
    LANE.get().write_untimed(record)
}

/// Writes a record by the hot path or, failing that, the cold one.
#[inline(always)]
pub fn write(record: Record<'_>, priority: Priority) -> Option<Token> {
    let written = if record.code.is_timed() { write_fast(record) } else { write_untimed(record) };
    written.or_else(|| write_slow(record, priority))
}

#[cold]
#[inline(never)]
pub fn write_slow(record: Record<'_>, priority: Priority) -> Option<Token> {
    attach()?;
    let State::Attached(runtime, producer) = STATE.get() else { return None };
    if NEEDS_NAME.replace(false) {
        NEEDS_NAME.set(!write_name());
    }
    producer.write(record, priority, runtime)
}

#[cold]
#[inline(never)]
pub fn lose(loss: Loss) {
    match STATE.get() {
        State::Attached(_, producer) => producer.lose(loss == Loss::Zone, clock::now()),
        State::Detached => runtime::lose_without_slot(loss == Loss::Zone),
        State::Ignored => {}
    }
}

pub fn lane_address() -> *const FastLane<'static> {
    LANE.with(Cell::as_ptr)
}

pub fn is_attached() -> bool {
    matches!(STATE.get(), State::Attached(..))
}

/// The thread's number in the trace, if it has a ring.
pub fn serial() -> Option<u32> {
    attach()?;
    let State::Attached(_, producer) = STATE.get() else { return None };
    Some(producer.serial())
}

/// Gives this thread a ring if it has none, starting the runtime if need be.
pub fn attach() -> Option<&'static Runtime> {
    match STATE.get() {
        State::Attached(runtime, _) => return Some(runtime),
        State::Ignored => return None,
        State::Detached if gate::is_stopped() => return None,
        State::Detached => {}
    }
    let runtime = runtime::current().or_else(|| ignoring(runtime::start))?;
    while !(runtime.arena.has_free_slot() && take_slot(runtime)) {
        if !(runtime.arena.has_ended_threads() && runtime.wait_for_room()) {
            return None;
        }
    }
    NEEDS_NAME.set(!write_name());
    memory::replay_early_events();
    Some(runtime)
}

fn take_slot(runtime: &'static Runtime) -> bool {
    sys::without_signals(|| {
        // A signal handler may have attached the thread since the caller looked.
        if let State::Detached = STATE.get() {
            let Some(producer) = Producer::attach(&runtime.arena, sys::thread_id()) else {
                return false;
            };
            STATE.set(State::Attached(runtime, producer));
            // SAFETY: the arena is a fresh mapping of our own, and `detach` forgets both copies.
            LANE.set(unsafe { FastLane::of(&producer) });
            sys::call_at_thread_exit();
        }
        true
    })
}

/// Runs when the thread ends, after its `thread_local!` destructors. If it records again even so,
/// it gets a new ring.
pub fn detach() {
    HAS_ENDED.set(true);
    sys::without_signals(|| {
        if let State::Attached(_, producer) = STATE.get() {
            forget_ring();
            producer.detach();
        }
    });
}

/// Leaves the ring without touching it.
pub fn forget_ring() {
    LANE.set(FastLane::CLOSED);
    STATE.set(State::Detached);
}

/// Runs the SDK's own code, recording nothing of it.
pub fn ignoring<T>(work: impl FnOnce() -> T) -> T {
    let (state, lane) =
        sys::without_signals(|| (STATE.replace(State::Ignored), LANE.replace(FastLane::CLOSED)));
    let result = memory::as_own(work);
    sys::without_signals(|| (STATE.set(state), LANE.set(lane)));
    result
}

pub fn set_thread_name(name: &str) {
    let name = prefix(name, MAX_LABEL);
    let mut bytes = [0; MAX_LABEL];
    bytes[..name.len()].copy_from_slice(name.as_bytes());
    NAME.set((bytes, name.len()));
    if is_attached() {
        NEEDS_NAME.set(!write_name());
    }
}

fn write_name() -> bool {
    let (bytes, len) = NAME.get();
    let mut blob = Blob::new();
    blob.text(extra::TAG_NAME, |text| match str::from_utf8(&bytes[..len]) {
        Ok(name) if len > 0 => text.write_str(name),
        _ => sys::with_thread_name(HAS_ENDED.get(), |name| text.write_str(prefix(name, MAX_LABEL))),
    });
    blob.finish(Code::THREAD_NAME, 0)
}
