//! What the usual zones of one row leave, in one cache line, until the row gets it.

use std::hint::{cold_path, select_unpredictable};

use super::buckets::{BIN_SHIFT, SHORT_BUCKETS};
use super::durations::BATCH;
use super::rows::Row;
use crate::Nanos;

/// Counts the time of a row's zones once, where they lie within each other.
#[repr(Rust, packed(4))]
pub(super) struct Total {
    /// A thread, and the latest end of that thread's zones in `sum`.
    thread: u32,
    covered: Nanos,
    sum: u64,
}

impl Total {
    /// Says that the row has a zone which lasts until `end`. Returns its `time`, or zero if it lies within an
    /// earlier one. One that only overlaps another is no recursion, and counts whole.
    #[inline(always)]
    pub(super) fn cover(&mut self, thread: u32, end: Nanos, time: Nanos) -> Nanos {
        if self.thread != thread {
            cold_path();
            (self.thread, self.covered) = (thread, Nanos::MIN);
        }
        // The compiler would turn these into branches, which recursion makes a coin toss.
        let is_within = end <= self.covered;
        self.covered = select_unpredictable(is_within, self.covered, end);
        select_unpredictable(is_within, 0, time)
    }

    /// Forgets the zones so far, since those that reach into the next window come again.
    pub(super) fn forget(&mut self) {
        self.covered = Nanos::MIN;
    }

    #[inline(always)]
    pub(super) fn add(&mut self, thread: u32, start: Nanos, end: Nanos) {
        self.sum += self.cover(thread, end, end - start) as u64;
    }
}

#[repr(align(64))]
pub(super) struct Tally {
    /// The durations that the row has not got yet.
    pub durations: Vec<u32>,
    /// For each bin, how long a zone must take before the row may keep it. A limit may be too low. A
    /// row without bins has one limit, `floor`.
    limits: Option<Box<[u32; SHORT_BUCKETS >> BIN_SHIFT]>>,
    floor: u32,
    pub total: Total,
    /// The time that is to come off the row's self time.
    pub children: u64,
}

impl Tally {
    pub(super) fn of(row: &Row) -> Tally {
        Tally {
            durations: Vec::new(),
            limits: row.has_bins().then(|| Box::new([0; _])),
            floor: 0,
            total: Total { thread: u32::MAX, covered: Nanos::MIN, sum: 0 },
            children: 0,
        }
    }

    /// The least duration in this bucket that the row may keep.
    #[inline(always)]
    pub(super) fn limit(&mut self, bucket: u16) -> &mut u32 {
        match &mut self.limits {
            Some(limits) => &mut limits[usize::from(bucket >> BIN_SHIFT)],
            None => &mut self.floor,
        }
    }

    /// Makes room for a duration. A whole batch of them goes to the row.
    #[cold]
    pub(super) fn make_room(&mut self, row: &mut Row) {
        match self.durations.len() {
            BATCH.. => self.hand_over_durations(row),
            len => self.durations.reserve_exact(len.max(22)),
        }
    }

    fn hand_over_durations(&mut self, row: &mut Row) {
        row.self_time += i128::from(row.durations.add_list(&mut self.durations));
    }

    /// Hands all to the row, which must have been offered the zones that reached their limits.
    pub(super) fn settle(mut self, row: &mut Row) {
        self.hand_over_durations(row);
        row.total += i128::from(self.total.sum);
        row.self_time -= i128::from(self.children);
    }
}
