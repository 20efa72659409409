use bincode::{Decode, Encode};
use tickscope_wire::folded::FoldedCalls;
use tickscope_wire::vector::widest;

use super::buckets::{Buckets, bucket_of, bucket_of_short, middle_of};
use crate::Nanos;

/// The percentiles that are shown: the median and the tail.
pub const PERCENTILES: [f64; 3] = [0.5, 0.9, 0.99];
/// Durations are counted into the histogram this many at a time, which keeps it in the processor's
/// cache. Most names of a large trace have fewer, and never need a histogram's kilobytes.
pub(super) const BATCH: usize = 1024;

/// The most by which a percentile is off, as a share of it, where calls are folded.
pub(super) const FOLDED_ERROR: f64 = 0.07;

/// The spread of some durations: count, sum and extremes exactly, percentiles within half a
/// percent, or within 7% if some are folded.
#[derive(Clone, Default, Encode, Decode)]
pub struct Durations {
    /// The number of durations, unfinished ones included.
    pub count: u64,
    /// The sum of all durations.
    pub sum: i128,
    /// The longest duration.
    pub max: Nanos,
    /// The number of unfinished durations, which are only lower bounds. They count in neither the
    /// minimum nor the percentiles.
    pub unfinished: u64,
    /// The sum of the unfinished durations.
    pub unfinished_sum: i128,
    /// The number of durations that came from tables of folded calls.
    pub folded: u64,
    /// The shortest of the durations in the histogram.
    min: Option<Nanos>,
    /// The finished durations that are not in the histogram yet. Those of 2^32 ns and more are in
    /// `recent_long`.
    recent: Vec<u32>,
    recent_long: Vec<Nanos>,
    histogram: Buckets<u64>,
}

impl Durations {
    /// Counts one more duration.
    #[inline(always)]
    pub fn add(&mut self, duration: Nanos, is_unfinished: bool) {
        self.count += 1;
        self.sum += i128::from(duration);
        self.max = self.max.max(duration);
        match u32::try_from(duration) {
            Ok(short) if !is_unfinished && self.recent.len() < BATCH => self.recent.push(short),
            _ => self.add_unusual(duration, is_unfinished),
        }
    }

    /// Takes finished durations out of a list, and returns their sum.
    pub(super) fn add_list(&mut self, durations: &mut Vec<u32>) -> u64 {
        let (sum, max) = widest(
            &mut (),
            #[inline(always)]
            |()| {
                durations.iter().fold((0, 0), |(sum, max), &it| (sum + u64::from(it), it.max(max)))
            },
        );
        self.max = self.max.max(max.into());
        (self.count, self.sum) = (self.count + durations.len() as u64, self.sum + i128::from(sum));
        match self.finished() <= BATCH as u64 {
            true if self.recent.is_empty() => std::mem::swap(&mut self.recent, durations),
            true => self.recent.append(durations),
            false => self.count_in_histogram(durations),
        }
        durations.clear();
        self.fill_histogram();
        sum
    }

    /// Counts the part of some folded calls that `share` makes of each amount, and returns their
    /// number.
    pub(super) fn add_folded(&mut self, calls: &FoldedCalls, share: impl Fn(u64) -> u64) -> u64 {
        let mut count = 0;
        for (duration, in_bin) in calls.bins() {
            if let part @ 1.. = share(in_bin.into()) {
                *self.histogram.at(bucket_of(duration)) += part;
                count += part;
            }
        }
        if count > 0 {
            self.min = self.min.into_iter().chain([calls.min.into()]).min();
            self.max = self.max.max(calls.max.into());
        }
        (self.count, self.folded) = (self.count + count, self.folded + count);
        self.sum += i128::from(share(calls.sum));
        count
    }

    fn count_in_histogram(&mut self, durations: &[u32]) {
        for durations in durations.chunks(BATCH) {
            let mut buckets = [0_u16; BATCH];
            let (min, max) = widest(
                &mut buckets,
                #[inline(always)]
                |buckets| {
                    let (mut min, mut max) = (u32::MAX, 0);
                    for (bucket, &duration) in buckets.iter_mut().zip(durations) {
                        *bucket = bucket_of_short(duration) as u16;
                        (min, max) = (min.min(duration), max.max(duration));
                    }
                    (min, max)
                },
            );
            self.min = self.min.into_iter().chain([min.into()]).min();
            let [lowest, highest] = [min, max].map(|it| bucket_of(it.into()));
            let counts = self.histogram.range(lowest..=highest);
            for &bucket in &buckets[..durations.len()] {
                counts[usize::from(bucket) - lowest] += 1;
            }
        }
    }

    #[cold]
    fn add_unusual(&mut self, duration: Nanos, is_unfinished: bool) {
        if is_unfinished {
            self.unfinished += 1;
            self.unfinished_sum += i128::from(duration);
        } else {
            self.recent_long.push(duration);
            self.fill_histogram();
        }
    }

    fn unsorted(&self) -> impl Iterator<Item = Nanos> {
        self.recent.iter().map(|&short| short.into()).chain(self.recent_long.iter().copied())
    }

    /// Moves the recent durations into the histogram, unless they are few enough to be kept
    /// exactly.
    pub(super) fn fill_histogram(&mut self) {
        if self.finished() <= BATCH as u64 {
            return;
        }
        let recent = std::mem::take(&mut self.recent);
        self.count_in_histogram(&recent);
        self.min = self.unsorted().chain(self.min).min();
        self.recent_long.drain(..).for_each(|long| *self.histogram.at(bucket_of(long)) += 1);
    }

    /// Counts all of `other` too.
    pub fn merge(&mut self, other: &Durations) {
        (self.count, self.sum) = (self.count + other.count, self.sum + other.sum);
        self.unfinished += other.unfinished;
        self.folded += other.folded;
        self.unfinished_sum += other.unfinished_sum;
        (self.min, self.max) =
            (self.min.into_iter().chain(other.min).min(), self.max.max(other.max));
        self.histogram.merge(&other.histogram, |own, other| *own += other);
        self.recent.extend(&other.recent);
        self.recent_long.extend(&other.recent_long);
        self.fill_histogram();
    }

    /// The number of finished durations, which are exact.
    pub fn finished(&self) -> u64 {
        self.count - self.unfinished
    }

    /// The shortest finished duration.
    pub fn min(&self) -> Nanos {
        self.unsorted().chain(self.min).min().unwrap_or(self.max)
    }

    /// The finished durations, as buckets with counts. A bucket may come several times.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (usize, u64)> {
        let many = self.histogram.iter().map(|(bucket, &count)| (bucket, count));
        self.unsorted().map(|duration| (bucket_of(duration), 1)).chain(many)
    }

    /// The least duration that this share of the finished ones does not exceed.
    pub fn percentile(&self, share: f64) -> Nanos {
        let finished = self.finished();
        let rank = ((share * finished as f64).ceil() as u64).clamp(1, finished.max(1)) - 1;
        if finished <= BATCH as u64 && self.folded == 0 {
            let mut all: Vec<_> = self.unsorted().collect();
            let is_there = (rank as usize) < all.len();
            return if is_there { *all.select_nth_unstable(rank as usize).1 } else { self.max };
        }
        let (mut histogram, mut passed) = (self.histogram.clone(), 0);
        self.unsorted().for_each(|duration| *histogram.at(bucket_of(duration)) += 1);
        let bucket = histogram.iter().find(|&(_, count)| {
            passed += count;
            passed > rank
        });
        bucket.map_or(self.max, |(it, _)| middle_of(it).max(self.min()).min(self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_half_a_percent_at_every_magnitude() {
        let all: Vec<Nanos> = (0..4000).map(|step| 1.01_f64.powi(step) as Nanos - 1).collect();
        let mut durations = Durations::default();
        (0..all.len()).for_each(|at| durations.add(all[(at * 7 + 2000) % all.len()], false));
        for (rank, &exact) in all.iter().enumerate() {
            let found = durations.percentile((rank as f64 + 0.5) / all.len() as f64);
            assert!((found - exact).abs() <= exact / 250, "{found} for {exact}");
        }
    }
}
