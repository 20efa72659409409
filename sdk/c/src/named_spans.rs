//! Spans that are ended by their name or by a number, as Tracy's `FrameMarkEnd` and its sections need.

use std::cell::UnsafeCell;
use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use tickscope::__private::foreign::{self, Loss, Place, Span};

use crate::site::named;
use crate::text::{SharedText, SizedText, Text};

const FREE: u64 = 0;
/// One thread is writing or reading the slot's span.
const BUSY: u64 = 1;
const SECTION: u64 = 1 << 63;

struct Slot {
    /// `FREE`, `BUSY`, the hash of the open span's name, or `SECTION` and its number.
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
    (hasher.finish() & !SECTION).max(BUSY + 1)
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
    if let Some(span) = swap(hash(name), FREE, || None).flatten() {
        span.end();
    }
}

/// The names of the first categories of sections.
static CATEGORIES: [SharedText; 256] = [const { SharedText::empty() }; _];

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_section_setup(category: u16, name: SizedText) {
    if let Some(place) = CATEGORIES.get(usize::from(category)) {
        place.set(name.bytes());
    }
}

/// Returns the number that ends the section, which is never zero.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_section_enter(category: u16, name: SizedText) -> u32 {
    static ENTERED: AtomicU32 = AtomicU32::new(0);
    static UNNAMED: SharedText = SharedText::empty();
    let number = ENTERED.fetch_add(1, Relaxed).wrapping_add(1).max(1);
    let site = CATEGORIES.get(usize::from(category)).unwrap_or(&UNNAMED).lend(|category| {
        let category = if category.is_empty() { b"section" } else { category };
        Place { name: name.bytes(), category, ..Place::default() }.find(Loss::Other)
    });
    if site.is_some()
        && swap(FREE, SECTION | u64::from(number), || Some(Span::begin(site))).is_none()
    {
        foreign::lose(Loss::Other);
    }
    number
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_section_leave(number: u32) {
    if let Some(span) = swap(SECTION | u64::from(number), FREE, || None).flatten() {
        span.end();
    }
}
