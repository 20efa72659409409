//! What each thread knows of its ring, and whether it is running the SDK's own code.
#![allow(unsafe_code)]

use std::cell::Cell;

use tickscope_ring::{FastPath, Producer};

use super::own_memory::{IS_MEMORY_OWN, as_own};
use super::runtime::Runtime;
use crate::on::sys;

#[derive(Clone, Copy)]
pub(crate) enum State {
    Detached,
    Attached(&'static Runtime, Producer<'static>),
    /// Running the SDK's own code, which may call an instrumented allocator. That is not a part
    /// of the program, so it is neither recorded nor counted.
    Ignored,
}

// None of these has a destructor, so they work at any point in a thread's life.
thread_local! {
    static FAST_PATH: Cell<FastPath<'static>> = const { Cell::new(FastPath::CLOSED) };
    static STATE: Cell<State> = const { Cell::new(State::Detached) };
    /// The thread's own ring, while it writes into that of a fiber.
    static OWN_RING: Cell<Option<Producer<'static>>> = const { Cell::new(None) };
    /// The fast paths of other copies of the SDK that record through this one. Further ones take the slow path.
    static GUESTS: [Cell<*const Cell<FastPath<'static>>>; 16] = const { [const { Cell::new(std::ptr::null()) }; _] };
    static HAS_ENDED: Cell<bool> = const { Cell::new(false) };
}

/// The calling thread's fast path. It must be used at once and not kept: the thread may give its
/// ring up later.
#[inline(always)]
pub(crate) fn fast_path() -> FastPath<'static> {
    if !sys::is_process_marked() {
        tickscope_ring::cold_path();
        return FastPath::CLOSED;
    }
    FAST_PATH.get()
}

pub(crate) fn fast_path_address() -> *const Cell<FastPath<'static>> {
    FAST_PATH.with(std::ptr::from_ref)
}

/// Sets the fast path, and gives the one before.
fn set_fast_path(path: FastPath<'static>) -> FastPath<'static> {
    // SAFETY: the promise that was made to `lead`.
    let cell = |guest: &Cell<*const Cell<_>>| unsafe { guest.get().as_ref() };
    GUESTS.with(|guests| guests.iter().map_while(cell).for_each(|guests| guests.set(path)));
    FAST_PATH.replace(path)
}

/// Keeps a guest's fast path equal to ours from now on.
///
/// # Safety
///
/// The cell is the calling thread's, and lasts as long.
pub(crate) unsafe fn lead(guests: *const Cell<FastPath<'static>>) {
    GUESTS.with(|all| {
        let place = all.iter().find(|place| place.get().is_null() || place.get() == guests);
        place.inspect(|place| place.set(guests));
    });
    set_fast_path(FAST_PATH.get());
}

/// A copy of the process that has run no fork handlers is ignored, since it has only its parent's rings.
#[inline]
pub(crate) fn state() -> State {
    if !sys::is_process_marked() && Runtime::current().is_some() {
        State::Ignored
    } else {
        STATE.get()
    }
}

/// Whether the thread has a ring.
pub(crate) fn is_attached() -> bool {
    matches!(STATE.get(), State::Attached(..))
}

/// Whether the thread has given up a ring because it is ending.
pub(crate) fn has_ended() -> bool {
    HAS_ENDED.get()
}

/// Gives the calling thread a ring. Returns false if no slot is free.
pub(crate) fn take_slot(runtime: &'static Runtime) -> bool {
    sys::without_signals(|| {
        // A signal handler may have attached the thread since the caller looked.
        if let State::Detached = STATE.get() {
            let Some(producer) = Producer::attach(&runtime.arena, sys::thread_id()) else {
                return false;
            };
            STATE.set(State::Attached(runtime, producer));
            // SAFETY: the arena is a fresh mapping of our own, which only the worker's drain reads.
            // The two copies stay in these cells, and `detach` and a fork clear both.
            set_fast_path(unsafe { FastPath::of(&producer) });
            sys::keeping_errno(|| sys::call_at_thread_exit(producer.slot()));
        }
        true
    })
}

/// The thread's own ring, if it is running a fiber.
#[inline]
pub(crate) fn own_ring_in_fiber() -> Option<Producer<'static>> {
    OWN_RING.get()
}

/// Has an attached thread write into the ring of a fiber or, with none, into its own again.
///
/// # Safety
///
/// The ring is of the thread's runtime, and no other thread writes into it until this one has switched again.
pub(crate) unsafe fn switch_ring(fiber: Option<Producer<'static>>) {
    let State::Attached(runtime, current) = STATE.get() else { return };
    let own = OWN_RING.get().unwrap_or(current);
    let next = fiber.unwrap_or(own);
    OWN_RING.set(fiber.map(|_| own));
    STATE.set(State::Attached(runtime, next));
    // SAFETY: as in `take_slot`, and by the caller's promise.
    set_fast_path(unsafe { FastPath::of(&next) });
}

/// Gives the thread's ring up. This runs when the thread ends, after its `thread_local!`
/// destructors. A thread that records again even so gets a new ring.
///
/// `slot` is the ring's, where the system has kept that: macOS has freed the thread-locals by now.
pub(crate) fn detach(slot: Option<usize>) {
    HAS_ENDED.set(true);
    sys::without_signals(|| {
        let producer = match (state(), slot.zip(Runtime::current())) {
            (State::Ignored, _) | (State::Detached, None) => return,
            (_, Some((slot, runtime))) => Producer::at(&runtime.arena, slot),
            (State::Attached(_, producer), None) => producer,
        };
        forget_ring();
        producer.detach();
    });
}

/// Leaves the ring without touching it.
pub(crate) fn forget_ring() {
    set_fast_path(FastPath::CLOSED);
    STATE.set(State::Detached);
    OWN_RING.set(None);
}

/// Runs the SDK's own code on a thread of the program, recording nothing of it.
pub(crate) fn ignoring<T>(work: impl FnOnce() -> T) -> T {
    let (state, fast_path) =
        sys::without_signals(|| (STATE.replace(State::Ignored), set_fast_path(FastPath::CLOSED)));
    let result = sys::keeping_errno(|| as_own(work));
    sys::without_signals(|| (STATE.set(state), set_fast_path(fast_path)));
    result
}

/// Makes all that the calling thread does from now on the SDK's own.
pub(crate) fn ignore_for_good() {
    STATE.set(State::Ignored);
    IS_MEMORY_OWN.set(true);
}
