//! What the usual zones of one row add up to, in one cache line.

use std::hint::{cold_path, select_unpredictable};

use tickscope_wire::vector::fetch;

use super::buckets::{BIN_SHIFT, SHORT_BUCKETS};
use super::durations::BATCH;
use super::rows::Row;
use crate::Nanos;

/// A row's list of durations has room for at least this many.
const LEAST_ROOM: usize = 22;

/// A row may keep a zone only if that takes as long as the limit for its bin. The limits may be too low.
type Limits = [u32; SHORT_BUCKETS >> BIN_SHIFT];

pub(super) struct Histogram {
    /// These are small so that those of all rows stay in the cache. One that wraps is carried to the row.
    pub counts: [u8; SHORT_BUCKETS],
    pub limits: Limits,
}

pub(super) enum Counted {
    /// The row's first durations are kept exactly, as the first `len` of `list`. A row without bins has
    /// one limit, `floor`.
    Few { list: Box<[u32]>, len: u16, limits: Option<Box<Limits>>, floor: u32 },
    /// The row has got more than [`BATCH`] durations, and these are the rest.
    Many { histogram: Box<Histogram>, sum: u64, least: u32 },
}

/// Counts the time of a row's zones once, where they lie within each other.
pub(super) struct Total {
    /// A thread, and the time up to which `sum` includes that thread's zones.
    thread: u32,
    covered: Nanos,
    sum: u64,
}

impl Total {
    /// Says that the row has a zone from `from` to `to`, and returns how much of it is not within an
    /// earlier one.
    #[inline(always)]
    pub(super) fn cover(&mut self, thread: u32, from: Nanos, to: Nanos) -> Nanos {
        if self.thread != thread {
            cold_path();
            (self.thread, self.covered) = (thread, from);
        }
        // The compiler would turn `max` into branches, which recursion makes a coin toss.
        let known = self.covered;
        let [from, to] = [from, to].map(|time| select_unpredictable(time < known, 0, time - known));
        self.covered += to;
        to - from
    }

    #[inline(always)]
    pub(super) fn add(&mut self, thread: u32, from: Nanos, to: Nanos) {
        self.sum += self.cover(thread, from, to) as u64;
    }
}

#[repr(align(64))]
pub(super) struct Tally {
    pub counted: Counted,
    pub total: Total,
    /// The time that is to come off the row's self time.
    pub children: u64,
}

impl Tally {
    pub(super) fn of(row: &Row) -> Tally {
        let limits = row.has_bins().then(|| Box::new([0; _]));
        Tally {
            counted: Counted::Few { list: Box::default(), len: 0, limits, floor: 0 },
            total: Total { thread: u32::MAX, covered: Nanos::MIN, sum: 0 },
            children: 0,
        }
    }

    /// The least duration in this bucket that the row may keep.
    #[inline(always)]
    pub(super) fn limit(&mut self, bucket: u16) -> &mut u32 {
        let bin = usize::from(bucket >> BIN_SHIFT);
        match &mut self.counted {
            Counted::Few { limits: None, floor, .. } => floor,
            Counted::Few { limits: Some(limits), .. } => &mut limits[bin],
            Counted::Many { histogram, .. } => &mut histogram.limits[bin],
        }
    }

    /// Fetches the place of the next duration in the list.
    #[inline(always)]
    pub(super) fn fetch_list(&self) {
        if let Counted::Few { list, len, .. } = &self.counted {
            list.get(usize::from(*len)).map(fetch);
        }
    }

    /// Lists a duration of a row that has few. Returns whether it now has too many for a list.
    #[inline(always)]
    pub(super) fn list(&mut self, duration: u32) -> bool {
        let Counted::Few { list, len, .. } = &mut self.counted else { return false };
        if list.len() == usize::from(*len) {
            cold_path();
            let mut longer = std::mem::take(list).into_vec();
            // A list outgrows a batch only until the end of a block, so most need no room for that.
            let most = if longer.len() <= BATCH { BATCH + 1 } else { usize::MAX };
            let room = (2 * longer.len()).clamp(LEAST_ROOM, most);
            longer.reserve_exact(room - longer.len());
            longer.resize(room, 0);
            *list = longer.into();
        }
        list[usize::from(*len)] = duration;
        *len += 1;
        usize::from(*len) == BATCH + 1
    }

    /// Hands the list to the row, and goes on with a histogram.
    pub(super) fn begin_histogram(&mut self, row: &mut Row) {
        let Counted::Few { limits, floor, .. } = &self.counted else { return };
        let limits = limits.as_deref().copied().unwrap_or([*floor; _]);
        let histogram = Box::new(Histogram { counts: [0; _], limits });
        let many = Counted::Many { histogram, sum: 0, least: u32::MAX };
        std::mem::replace(&mut self.counted, many).settle(row);
    }

    /// Hands all to the row, which must have been offered the zones that reached their limits.
    pub(super) fn settle(self, row: &mut Row) {
        self.counted.settle(row);
        row.total += i128::from(self.total.sum);
        row.self_time -= i128::from(self.children);
    }
}

impl Counted {
    fn settle(self, row: &mut Row) {
        row.self_time += i128::from(match self {
            Counted::Few { list, len, .. } => {
                let mut list = list.into_vec();
                list.truncate(len.into());
                row.durations.add_list(list)
            }
            Counted::Many { histogram, sum, least } => {
                let range = row.durations.min().min(least.into())..=row.longest().duration;
                row.durations.add_counts(&histogram.counts, sum, range);
                sum
            }
        });
    }
}
