//! The times in which the program had switched recording off, so that no frame is measured across one.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use tickscope_wire::Nanos;

/// The switches that the worker has not seen yet. Each is a time, and below it the two bits that follow.
static SWITCHES: [AtomicI64; 64] = [const { AtomicI64::new(0) }; _];
const ON: i64 = 1;
const SKIPPED_MARKS: i64 = 2;

static NEXT: AtomicUsize = AtomicUsize::new(0);
static HAS_SKIPPED_MARK: AtomicBool = AtomicBool::new(false);

/// A time in which nothing was recorded.
pub(crate) struct Pause {
    pub times: [Nanos; 2],
    /// Whether a frame mark fell into it. Otherwise the frame around it is true.
    pub has_marks: bool,
}

pub(super) fn note_switch(time: Nanos, is_on: bool) {
    let marks = if HAS_SKIPPED_MARK.swap(false, SeqCst) { SKIPPED_MARKS } else { 0 };
    let switch = time << 2 | marks | i64::from(is_on);
    SWITCHES[NEXT.fetch_add(1, SeqCst) % SWITCHES.len()].store(switch, SeqCst);
}

#[inline]
pub(crate) fn note_skipped_mark() {
    HAS_SKIPPED_MARK.store(true, Relaxed);
}

/// The worker's side.
#[derive(Default)]
pub(crate) struct Pauses {
    /// From when on the pause that goes on has not been told of, and whether its beginning has.
    current: Option<(Nanos, bool)>,
}

impl Pauses {
    /// The pauses that have ended, of those that began after `started`. One that skips marks also has its
    /// beginning told at once, or it would look like a frame that hangs.
    pub(crate) fn take(&mut self, started: Nanos, now: Nanos) -> Vec<Pause> {
        let taken = SWITCHES.iter().map(|switch| switch.swap(0, SeqCst));
        let mut switches = Vec::from_iter(taken.filter(|switch| switch >> 2 > started));
        switches.sort_unstable();
        let mut pauses = Vec::new();
        for switch in switches {
            if switch & ON == 0 {
                self.current.get_or_insert((switch >> 2, false));
            } else if let Some((start, _)) = self.current.take() {
                let times = [start, start.max(switch >> 2)];
                pauses.push(Pause { times, has_marks: switch & SKIPPED_MARKS != 0 });
            }
        }
        if let Some((start, false)) = self.current
            && HAS_SKIPPED_MARK.load(Relaxed)
        {
            self.current = Some((now.max(start), true));
            pauses.push(Pause { times: [start, now.max(start)], has_marks: true });
        }
        pauses
    }
}
