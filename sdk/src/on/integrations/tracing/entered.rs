//! The `tracing` spans that each thread has entered and not left.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tickscope_ring::Ticks;

use super::table::lock;
use crate::on::record::span::POLLED;
use crate::on::state::clock;
use crate::on::state::own_memory::as_own;

/// When a thread has this many spans entered, the outer half is taken to be forgotten.
const MAX_DEPTH: usize = 8192;
/// The most stray exits that wait for the thread that entered their span. That thread may have
/// ended.
const MAX_STRAY_EXITS: usize = 4096;

/// The address of a layer's table, and `tracing`'s id for a span.
pub(super) type Key = (usize, u64);

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub key: Key,
    /// The span's id in the trace.
    pub span: u64,
    /// The number of the entry's open zone, or zero.
    pub zone: u32,
    /// What [`POLLED`] was before the span was entered.
    pub outer_span: u64,
}

pub(super) struct Entered {
    /// The open entries, the outermost first. A thread may use the list while it ends, so it has no
    /// destructor.
    pub entries: ManuallyDrop<Vec<Entry>>,
    stray_exits_seen: u32,
    /// Whether [`ThreadExitGuard`] has run, so that `entries` is freed whenever it is empty.
    is_ending: bool,
}

/// Frees the thread's entries when it ends.
struct ThreadExitGuard;

impl Drop for ThreadExitGuard {
    fn drop(&mut self) {
        with(|entered| {
            entered.is_ending = true;
            entered.free_if_empty();
        });
    }
}

thread_local! {
    static ENTERED: RefCell<Entered> = const {
        let entries = ManuallyDrop::new(Vec::new());
        RefCell::new(Entered { entries, stray_exits_seen: 0, is_ending: false })
    };
    static THREAD_EXIT_GUARD: ThreadExitGuard = const { ThreadExitGuard };
}

/// The stray exits: for each span that was left on another thread than it was entered on, its id in
/// the trace and the clock then.
static STRAY_EXITS: Mutex<BTreeMap<u64, Ticks>> = Mutex::new(BTreeMap::new());
static STRAY_EXIT_COUNT: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
pub(super) fn with<T>(lend: impl FnOnce(&mut Entered) -> T) -> Option<T> {
    ENTERED.with(|entered| Some(lend(&mut *entered.try_borrow_mut().ok()?)))
}

/// Tells the thread that entered a span that the calling thread has left it. Only the entering
/// thread can end the zone.
pub(super) fn report_stray_exit(span: u64) {
    if let Some(mut exits) = lock(&STRAY_EXITS) {
        as_own(|| {
            exits.insert(span, clock::now());
            if exits.len() > MAX_STRAY_EXITS {
                exits.pop_first();
            }
        });
        STRAY_EXIT_COUNT.fetch_add(1, Relaxed);
    }
}

impl Entered {
    /// The place of the innermost entry of a span.
    #[inline(always)]
    pub(super) fn find(&self, key: Key) -> Option<usize> {
        self.entries.iter().rposition(|entry| entry.key == key)
    }

    #[inline(always)]
    pub(super) fn push(&mut self, entry: Entry) {
        if self.entries.len() == self.entries.capacity() {
            self.make_room();
        }
        self.entries.push(entry);
        POLLED.set(entry.span);
    }

    #[cold]
    fn make_room(&mut self) {
        if self.entries.len() >= MAX_DEPTH {
            self.entries.drain(..MAX_DEPTH / 2);
        }
        as_own(|| self.entries.reserve(16));
        self.is_ending = THREAD_EXIT_GUARD.try_with(|_| ()).is_err();
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, place: usize) -> Entry {
        let is_last = place + 1 == self.entries.len();
        let entry =
            if is_last { self.entries.swap_remove(place) } else { self.entries.remove(place) };
        if let Some(inner) = self.entries.get_mut(place).filter(|it| it.outer_span == entry.span) {
            inner.outer_span = entry.outer_span;
        } else if POLLED.get() == entry.span {
            POLLED.set(entry.outer_span);
        }
        if self.is_ending {
            self.free_if_empty();
        }
        entry
    }

    #[cold]
    fn free_if_empty(&mut self) {
        if self.entries.is_empty() {
            as_own(|| *self.entries = Vec::new());
        }
    }

    #[inline(always)]
    pub(super) fn may_have_stray_exits(&self) -> bool {
        STRAY_EXIT_COUNT.load(Relaxed) != self.stray_exits_seen
    }

    /// The place of an entry that another thread has left, and when it did.
    pub(super) fn next_stray_exit(&mut self) -> Option<(usize, Ticks)> {
        let count = STRAY_EXIT_COUNT.load(Relaxed);
        let mut exits = lock(&STRAY_EXITS)?;
        let mut entries = self.entries.iter().enumerate().rev();
        let found =
            as_own(|| entries.find_map(|(at, entry)| Some((at, exits.remove(&entry.span)?))));
        if found.is_none() {
            self.stray_exits_seen = count;
        }
        found
    }
}
