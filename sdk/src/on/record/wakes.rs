//! Notes when a task is woken, by standing between its future and the executor's waker.
//!
//! An `Arc` would not do. The future would hold its own task's waker, and an executor that drops a task
//! with its last waker would then never drop it. Here the executor's waker is held only while one of
//! ours exists, and the allocation lasts from poll to poll.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::task::{RawWaker, RawWakerVTable, Waker};

use tickscope_ring::Ticks;

use super::span::POLLED;
use crate::on::state::clock;
use crate::on::state::own_memory::as_own;

/// What [`Wakes`] adds to [`Relay::holders`], and what each waker adds.
const FUTURE: usize = 1;
const WAKER: usize = 2;

struct Relay {
    /// The relay is freed when this comes to zero.
    holders: AtomicUsize,
    /// The clock at the first wake since the last poll began, or zero.
    woken: AtomicU64,
    /// The span that was being polled at that wake, or zero.
    waker: AtomicU64,
    /// The executor's waker. It is set while there is any waker of this relay. Only [`Wakes`] writes it,
    /// after it has made the first one.
    target: UnsafeCell<MaybeUninit<Waker>>,
}

/// A future's hold on its relay, from its first poll on.
pub(super) struct Wakes(Option<NonNull<Relay>>);

// SAFETY: a relay is atomics and a `Waker`, and is written only as its comments say.
unsafe impl Send for Wakes {}
// SAFETY: a shared reference reaches only the atomics.
unsafe impl Sync for Wakes {}
impl UnwindSafe for Wakes {}
impl RefUnwindSafe for Wakes {}

impl Wakes {
    #[inline]
    pub(super) const fn new() -> Wakes {
        Wakes(None)
    }

    #[inline]
    fn woken(&self) -> Option<&AtomicU64> {
        // SAFETY: `self` is one of the relay's holders.
        self.0.map(|relay| unsafe { &(*relay.as_ptr()).woken })
    }

    /// Since when the task has been ready, if it was woken.
    #[inline]
    pub(super) fn take(&self) -> Option<Ticks> {
        let (woken, ticks) = self.woken().map(|woken| (woken, woken.load(Relaxed)))?;
        woken.store(0, Relaxed);
        (ticks != 0).then_some(Ticks(ticks))
    }

    /// The span that has caused the wake that [`Wakes::take`] has found, or zero.
    #[inline]
    pub(super) fn waker(&self) -> u64 {
        // SAFETY: `self` is one of the relay's holders.
        self.0.map_or(0, |relay| unsafe { &(*relay.as_ptr()).waker }.load(Relaxed))
    }

    /// Notes the end of a poll. A task that was woken during its poll is ready only from now on.
    #[inline]
    pub(super) fn poll_has_ended(&self) {
        if let Some(woken) = self.woken().filter(|woken| woken.load(Relaxed) != 0) {
            woken.store(clock::now().0, Relaxed);
        }
    }

    /// A waker that notes the time and then wakes `target`.
    #[inline]
    pub(super) fn relay_to(&mut self, target: &Waker) -> Waker {
        // If cloning the target panics, the relay is leaked and never used again.
        let pointer = self.0.take().unwrap_or_else(allocate);
        // SAFETY: `self` is one of the relay's holders.
        let relay = unsafe { pointer.as_ref() };
        // With no waker, nobody else can change the count, so it needs no locked instruction.
        let is_first = if relay.holders.load(Acquire) == FUTURE {
            relay.holders.store(FUTURE + WAKER, Relaxed);
            true
        } else {
            relay.holders.fetch_add(WAKER, Acquire) == FUTURE
        };
        if is_first {
            // SAFETY: there is no other waker, and the last one has read the target for good.
            unsafe { (*relay.target.get()).write(target.clone()) };
        }
        self.0 = Some(pointer);
        // SAFETY: the waker has been counted, and the target is set.
        let waker = unsafe { Waker::new(pointer.as_ptr().cast(), &TABLE) };
        // SAFETY: the target stays set while `waker` lives.
        if is_first || unsafe { target_of(pointer.as_ptr()) }.will_wake(target) {
            return waker;
        }
        self.relay_anew(target)
    }

    /// Starts a new relay, because the future may have moved to another task. The future's earlier
    /// wakers go on waking the earlier task.
    #[cold]
    fn relay_anew(&mut self, target: &Waker) -> Waker {
        *self = Wakes::new();
        self.relay_to(target)
    }
}

impl Drop for Wakes {
    #[inline]
    fn drop(&mut self) {
        if let Some(relay) = self.0 {
            // SAFETY: `self` is one of the relay's holders, and is not used again.
            unsafe { release(relay.as_ptr(), FUTURE) };
        }
    }
}

#[cold]
fn allocate() -> NonNull<Relay> {
    let target = UnsafeCell::new(MaybeUninit::uninit());
    let (woken, waker) = (AtomicU64::new(0), AtomicU64::new(0));
    let relay = Relay { holders: AtomicUsize::new(FUTURE), woken, waker, target };
    NonNull::from(Box::leak(as_own(|| Box::new(relay))))
}

/// Gives up a hold, and returns the holders before that.
///
/// # Safety
///
/// The caller must have that hold.
#[inline]
unsafe fn release(relay: *mut Relay, hold: usize) -> usize {
    // SAFETY: the hold keeps the relay alive up to here.
    let holders = unsafe { &(*relay).holders }.fetch_sub(hold, AcqRel);
    if holders == hold {
        // SAFETY: that was the last hold.
        unsafe { free(relay) };
    }
    holders
}

/// # Safety
///
/// The relay must have no holder.
#[cold]
unsafe fn free(relay: *mut Relay) {
    // SAFETY: it came from a `Box`.
    as_own(|| drop(unsafe { Box::from_raw(relay) }));
}

/// # Safety
///
/// A waker of the relay must exist for as long as the result is used.
#[inline]
unsafe fn target_of<'a>(relay: *const Relay) -> &'a Waker {
    // SAFETY: while a waker exists the target is set, and is not written.
    unsafe { (*(*relay).target.get()).assume_init_ref() }
}

/// The functions of our wakers. Each is given the relay of a waker that exists.
static TABLE: RawWakerVTable = RawWakerVTable::new(clone, wake, wake_by_ref, drop_waker);

unsafe fn clone(relay: *const ()) -> RawWaker {
    // SAFETY: the waker keeps the relay alive.
    let holders = unsafe { &(*relay.cast::<Relay>()).holders }.fetch_add(WAKER, Relaxed);
    // As for an `Arc`, only forgotten clones get here, and a wrap would free memory that is in use.
    if holders > isize::MAX as usize {
        std::process::abort();
    }
    RawWaker::new(relay, &TABLE)
}

unsafe fn wake(relay: *const ()) {
    // SAFETY: the caller hands its waker over. As a `Waker` it is dropped even if the executor panics.
    unsafe { Waker::new(relay, &TABLE) }.wake_by_ref();
}

unsafe fn wake_by_ref(relay: *const ()) {
    // SAFETY: the waker exists throughout this call, and keeps the relay alive.
    let Relay { woken, waker, .. } = unsafe { &*relay.cast() };
    if woken.load(Relaxed) == 0 {
        waker.store(POLLED.get(), Relaxed);
        woken.store(clock::now().0, Relaxed);
    }
    // SAFETY: as above.
    unsafe { target_of(relay.cast()) }.wake_by_ref();
}

#[inline]
unsafe fn drop_waker(relay: *const ()) {
    // The future may set a new target as soon as the count falls, so the old one is copied first.
    // SAFETY: the waker still exists, and only the last one drops its copy.
    let target = ManuallyDrop::new(unsafe { std::ptr::read(target_of(relay.cast())) });
    // SAFETY: the caller hands its waker's hold over.
    if unsafe { release(relay.cast_mut().cast(), WAKER) } / WAKER == 1 {
        drop(ManuallyDrop::into_inner(target));
    }
}
