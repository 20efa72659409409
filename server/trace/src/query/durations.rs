use bincode::{Decode, Encode};

use super::buckets::{Buckets, bucket_of, middle_of};
use crate::Nanos;

/// The percentiles that are shown: the median and the tail.
pub const PERCENTILES: [f64; 3] = [0.5, 0.9, 0.99];
/// Most names of a large trace are rare, and a histogram takes kilobytes.
const FEW: u64 = 256;

/// The spread of some durations: count, sum and extremes exactly, percentiles within half a
/// percent.
#[derive(Clone, Default, Encode, Decode)]
pub struct Durations {
    /// How many there are, unfinished ones included.
    pub count: u64,
    /// Their sum.
    pub sum: i128,
    /// The longest.
    pub max: Nanos,
    /// How many are only lower bounds. These count in neither the minimum nor the percentiles.
    pub unfinished: u64,
    /// The sum of those.
    pub unfinished_sum: i128,
    min: Option<Nanos>,
    /// Up to [`FEW`] finished ones are all here, and more are all in the histogram.
    few: Vec<Nanos>,
    histogram: Buckets<u64>,
}

impl Durations {
    /// Counts one more.
    #[inline(always)]
    pub fn add(&mut self, duration: Nanos, is_unfinished: bool) {
        self.count += 1;
        self.sum += i128::from(duration);
        self.max = self.max.max(duration);
        if is_unfinished {
            self.unfinished += 1;
            self.unfinished_sum += i128::from(duration);
            return;
        }
        self.min = Some(self.min.map_or(duration, |min| min.min(duration)));
        if self.finished() > FEW + 1 {
            *self.histogram.at(bucket_of(duration)) += 1;
        } else {
            self.few.push(duration);
            self.spill();
        }
    }

    fn spill(&mut self) {
        if self.finished() > FEW {
            for duration in std::mem::take(&mut self.few) {
                *self.histogram.at(bucket_of(duration)) += 1;
            }
        }
    }

    /// Counts all of `other` too.
    pub fn merge(&mut self, other: &Durations) {
        (self.count, self.sum) = (self.count + other.count, self.sum + other.sum);
        self.unfinished += other.unfinished;
        self.unfinished_sum += other.unfinished_sum;
        (self.min, self.max) =
            (self.min.into_iter().chain(other.min).min(), self.max.max(other.max));
        self.histogram.merge(&other.histogram, |own, other| *own += other);
        self.few.extend(&other.few);
        self.spill();
    }

    /// How many are exact.
    pub fn finished(&self) -> u64 {
        self.count - self.unfinished
    }

    /// The shortest.
    pub fn min(&self) -> Nanos {
        self.min.unwrap_or(self.max)
    }

    /// The finished ones, as buckets with counts. A bucket may come several times.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (usize, u64)> {
        let many = self.histogram.iter().map(|(bucket, &count)| (bucket, count));
        self.few.iter().map(|&duration| (bucket_of(duration), 1)).chain(many)
    }

    /// The least duration that this share of them does not exceed.
    pub fn percentile(&self, share: f64) -> Nanos {
        let finished = self.finished();
        let rank = ((share * finished as f64).ceil() as u64).clamp(1, finished.max(1)) - 1;
        if finished > FEW {
            let mut passed = 0;
            let bucket = self.histogram.iter().find(|&(_, count)| {
                passed += count;
                passed > rank
            });
            return bucket.map_or(self.max, |(it, _)| middle_of(it).max(self.min()).min(self.max));
        }
        let mut sorted = self.few.clone();
        sorted.sort_unstable();
        sorted.get(rank as usize).copied().unwrap_or(self.max)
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
