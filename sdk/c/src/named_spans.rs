//! Spans that are ended by their name and have no handle, as Tracy's `FrameMarkStart` and
//! `FrameMarkEnd` need.

use std::cell::UnsafeCell;
use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use tickscope::__private::foreign::{self, Loss, Span};

use crate::site::named;
use crate::text::Text;

const FREE: u64 = 0;
/// One thread is writing or reading the slot's span.
const BUSY: u64 = 1;

struct Slot {
    /// `FREE`, `BUSY`, or the hash of the open span's name.
    state: AtomicU64,
    span: UnsafeCell<Option<Span>>,
}

// SAFETY: only the thread that has made `state` busy touches `span`.
unsafe impl Sync for Slot {}

static OPEN: [Slot; 256] =
    [const { Slot { state: AtomicU64::new(FREE), span: UnsafeCell::new(None) } }; _];

/// Swaps the span of a slot that is in the state `from`, and leaves it in the state `to`. No thread
/// ever waits for another. `None` if there is no such slot.
fn swap(from: u64, to: u64, new: impl FnOnce() -> Option<Span>) -> Option<Option<Span>> {
    let slot = OPEN.iter().find(|Slot { state, .. }| {
        state.load(Relaxed) == from && state.compare_exchange(from, BUSY, Acquire, Relaxed).is_ok()
    })?;
    // SAFETY: this thread has made the slot busy.
    let old = unsafe { slot.span.get().replace(new()) };
    slot.state.store(to, Release);
    Some(old)
}

fn hash(name: Text) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(name.bytes());
    hasher.finish().max(BUSY + 1)
}

/// Begins a span with this name. An earlier span of the name that is still open stays unfinished.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_named_span_begin(name: Text) {
    let Some(site) = named(name, Loss::Other) else { return };
    let (key, begin) = (hash(name), || Some(Span::begin(Some(site))));
    if swap(key, key, begin).or_else(|| swap(FREE, key, begin)).is_none() {
        foreign::lose(Loss::Other);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_named_span_end(name: Text) {
    swap(hash(name), FREE, || None).flatten().into_iter().for_each(Span::end);
}
