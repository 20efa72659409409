//! One number that tells a call site whether it may record.
//!
//! A site records if its id is at least the gate. That single comparison covers a site with no
//! id yet, recording being off, and ids inherited through `fork`, whose names the child lacks.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

use super::pauses;
use crate::on::sys::{self, LeakedRef};

/// The gate while recording is off.
pub(crate) const SHUT: u32 = u32::MAX;

#[repr(C)]
pub struct Gate {
    level: AtomicU32,
    /// The lowest id of this process.
    first_id: AtomicU32,
}

static GATE: Gate = Gate { level: AtomicU32::new(1), first_id: AtomicU32::new(1) };
/// The gates of the other copies of the SDK that record through this one.
static GUESTS: [LeakedRef<Gate>; 256] = [const { LeakedRef::new() }; _];
static GUEST_COUNT: AtomicUsize = AtomicUsize::new(0);

/// What the program or its settings chose, and whether the SDK has stopped for good.
static CHOICE: AtomicU8 = AtomicU8::new(0);
const CHOSEN: u8 = 1;
const OFF: u8 = 2;
const STOPPED: u8 = 4;
/// Recording is on demand, and there is no collector.
const IDLE: u8 = 8;

#[inline(always)]
pub(crate) fn level() -> u32 {
    GATE.level.load(Relaxed)
}

pub(crate) fn address() -> *const AtomicU32 {
    &GATE.level
}

pub(crate) fn own() -> &'static Gate {
    &GATE
}

/// Keeps a guest's gate equal to ours from now on. False if there is no room for it.
pub(crate) fn lead(guests: &'static Gate) -> bool {
    let place = GUESTS.get(GUEST_COUNT.fetch_add(1, SeqCst));
    place.inspect(|place| place.set(Some(guests)));
    change(|choice| choice);
    place.is_some()
}

#[inline(always)]
pub(crate) fn first_id() -> u32 {
    GATE.first_id.load(SeqCst)
}

/// Whether this process is the child of one that was recording.
#[cfg(feature = "tracing")]
#[inline]
pub(crate) fn has_forked() -> bool {
    first_id() > 1
}

pub(crate) fn set_enabled(enabled: bool) {
    let was_enabled = CHOICE.load(SeqCst) & OFF == 0;
    // A pause must end before the first event that is recorded again, and begin after the last.
    if enabled && !was_enabled {
        pauses::note_switch(sys::monotonic(), true);
    }
    change(|choice| choice & !OFF | CHOSEN | if enabled { 0 } else { OFF });
    if was_enabled && !enabled {
        pauses::note_switch(sys::monotonic(), false);
    }
}

pub(crate) fn set_idle(is_idle: bool) {
    change(|choice| choice & !IDLE | if is_idle { IDLE } else { 0 });
}

/// Applies the setting `TICKSCOPE`, unless the program has called `set_enabled`. Returns whether
/// recording is on.
pub(crate) fn choose_by_default(enabled: bool) -> bool {
    change(|choice| if choice & CHOSEN == 0 && !enabled { choice | CHOSEN | OFF } else { choice });
    level() != SHUT
}

pub(super) fn stop() {
    change(|choice| choice | STOPPED);
}

/// Makes every id below `first_id` stale, for the child of a `fork`. Its first event must get through,
/// to start a worker of its own.
pub(crate) fn renew(first_id: u32) {
    GATE.first_id.store(first_id, SeqCst);
    set_idle(false);
}

fn change(update: impl Fn(u8) -> u8) {
    let _ = CHOICE.fetch_update(SeqCst, SeqCst, |choice| Some(update(choice)));
    // Another thread may be doing the same, so repeat until the gate matches the last choice.
    loop {
        let choice = CHOICE.load(SeqCst);
        let level = if choice & (OFF | STOPPED | IDLE) == 0 { first_id() } else { SHUT };
        GATE.level.store(level, SeqCst);
        for guests in GUESTS.iter().take(GUEST_COUNT.load(SeqCst)).filter_map(LeakedRef::get) {
            guests.first_id.store(first_id(), SeqCst);
            guests.level.store(level, SeqCst);
        }
        if choice == CHOICE.load(SeqCst) {
            return;
        }
    }
}
