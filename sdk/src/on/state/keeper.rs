//! One recording for a process that has several copies of the SDK.
//!
//! The Python package *keeps* the recording. The copy in an extension is its *guest*: it starts nothing, and writes into the
//! keeper's rings, so its zones nest within Python's. The two may come from different compilers, so they meet in C's ABI.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use tickscope_ring::FastPath;

use super::gate::{self, Gate};
use super::own_memory::as_own;
use super::{clock, late_events, thread};
use crate::on::sys::{self, LeakedRef};
use crate::types::style::Unit;

/// Only copies of one release share the layout of records, and of all that follows this.
pub(crate) const RELEASE: [u8; 32] = {
    let (mut padded, release) = ([0; 32], env!("CARGO_PKG_VERSION").as_bytes());
    padded.split_at_mut(release.len()).0.copy_from_slice(release);
    padded
};

/// A slice, in a layout that is the same for all compilers.
#[repr(C)]
pub struct Lent<'a, T>(*const T, usize, std::marker::PhantomData<&'a [T]>);

impl<'a, T> Lent<'a, T> {
    pub(crate) fn new(slice: &'a [T]) -> Self {
        Lent(slice.as_ptr(), slice.len(), std::marker::PhantomData)
    }

    pub(crate) fn get(&self) -> &'a [T] {
        // SAFETY: `new` has made these of a slice with this lifetime.
        unsafe { std::slice::from_raw_parts(self.0, self.1) }
    }
}

impl<'a> Lent<'a, u8> {
    pub(crate) fn text(&self) -> &'a str {
        str::from_utf8(self.get()).unwrap_or_default()
    }
}

/// What a guest asks of the keeper. `bool` parameters say that a record is an end, or that a loss is a zone.
#[repr(C)]
pub struct Keeper {
    pub(crate) release: [u8; 32],
    /// Has the keeper set a guest's gate along with its own. False if it has too many guests.
    pub(crate) admit: extern "C" fn(&'static Gate) -> bool,
    /// Gives the thread a ring, and has the keeper set the guest's fast path along with its own. False if there is no ring.
    pub(crate) attach: unsafe extern "C" fn(*const Cell<FastPath<'static>>) -> bool,
    pub(crate) reads_counter: extern "C" fn() -> bool,
    /// Writes a record of this code, numbers and blob, and gives its token or zero.
    pub(crate) write: extern "C" fn(u32, Lent<'_, u64>, Lent<'_, [u8; 8]>, bool) -> u32,
    pub(crate) lose: extern "C" fn(bool),
    /// Defines a site by its name, owner, category, file and path, and its line and colour. Gives its id, or zero.
    pub(crate) define: extern "C" fn(&AtomicU32, &[Lent<'_, u8>; 5], u64, bool, bool) -> u32,
    /// Gives a key's place, or a negative number.
    pub(crate) add_key: extern "C" fn(Lent<'_, u8>) -> i64,
    /// Gives an id for a span or a flow, or zero.
    pub(crate) new_id: extern "C" fn() -> u64,
    /// Enters the fiber with this name or, with none, leaves it.
    pub(crate) switch_fiber: extern "C" fn(Option<&Lent<'_, u8>>),
    pub(crate) configure_plot: extern "C" fn(Lent<'_, u8>, Unit, bool, bool, Option<&u32>),
    pub(crate) set_late_source: extern "C" fn(late_events::Source),
    pub(crate) set_enabled: extern "C" fn(bool),
    /// Flushes within so many microseconds.
    pub(crate) flush: extern "C" fn(u64) -> bool,
}

static KEEPER: LeakedRef<Keeper> = LeakedRef::new();
static HAS_LOOKED: AtomicBool = AtomicBool::new(false);

/// The keeper, if this copy is a guest. The first call decides that for good.
#[inline]
pub(crate) fn find() -> Option<&'static Keeper> {
    if !HAS_LOOKED.load(Acquire) {
        // The loader may allocate, and the program may record that.
        as_own(look);
    }
    KEEPER.get()
}

#[cold]
fn look() {
    // SAFETY: only the Python package exports this name, as a `&'static Keeper` that begins with its release.
    let found =
        sys::find_keeper().map(|symbol| unsafe { *symbol.cast::<&'static Keeper>().as_ref() });
    let is_ours = |keeper: &&Keeper| keeper.release == RELEASE && sys::pin_library();
    if let Some(keeper) = found.filter(is_ours).filter(|keeper| (keeper.admit)(gate::own())) {
        KEEPER.set(Some(keeper));
    }
    HAS_LOOKED.store(true, Release);
}

/// Whether the thread has a ring. A guest leaves that question to its keeper.
pub(crate) fn is_thread_attached() -> bool {
    thread::is_attached() || find().is_some()
}

/// Says that this copy is nobody's guest.
pub fn become_keeper() {
    HAS_LOOKED.store(true, Release);
}

impl Keeper {
    /// Opens the guest's fast path for the calling thread. False if the thread gets no ring.
    pub(crate) fn attach_thread(&self, fast_path: *const Cell<FastPath<'static>>) -> bool {
        // SAFETY: the pointer is to a thread-local of a library that is pinned, so it lasts as long as the thread.
        let is_attached = unsafe { (self.attach)(fast_path) };
        if is_attached && !sys::is_process_marked() {
            clock::follow((self.reads_counter)());
            sys::mark_process();
        }
        is_attached
    }
}

/// Switches the whole recording, whichever copy keeps it.
pub(crate) fn set_enabled(enabled: bool) {
    match find() {
        Some(keeper) => (keeper.set_enabled)(enabled),
        None => {
            late_events::fetch(false);
            gate::set_enabled(enabled);
        }
    }
}

/// Names the one source of events that come late, such as those of a GPU, whichever copy keeps the recording.
pub extern "C" fn set_late_source(source: late_events::Source) {
    match find() {
        Some(keeper) => (keeper.set_late_source)(source),
        None => late_events::set_source(source),
    }
}
