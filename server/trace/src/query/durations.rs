use crate::Nanos;

/// The spread of some durations: count, sum and extremes exactly, percentiles within half a
/// percent.
#[derive(Clone, Default)]
pub struct Durations {
    /// How many there are, unfinished ones included.
    pub count: u64,
    /// Their sum.
    pub total: i128,
    /// The longest.
    pub max: Nanos,
    /// How many are only lower bounds. These count in neither the minimum nor the percentiles.
    pub unfinished: u64,
    /// The sum of those.
    pub unfinished_total: i128,
    min: Option<Nanos>,
    /// Most names of a large trace are rare, and a histogram takes kilobytes.
    few: Vec<Nanos>,
    histogram: Histogram,
}

const FEW: usize = 256;

impl Durations {
    /// Counts one more.
    #[inline]
    pub fn add(&mut self, duration: Nanos, is_unfinished: bool) {
        self.count += 1;
        self.total += i128::from(duration);
        self.max = self.max.max(duration);
        if is_unfinished {
            self.unfinished += 1;
            self.unfinished_total += i128::from(duration);
            return;
        }
        self.min = Some(self.min.map_or(duration, |min| min.min(duration)));
        if self.finished() <= FEW as u64 {
            return self.few.push(duration);
        }
        if !self.few.is_empty() {
            std::mem::take(&mut self.few).into_iter().for_each(|each| self.histogram.add(each));
        }
        self.histogram.add(duration);
    }

    /// How many are exact.
    pub fn finished(&self) -> u64 {
        self.count - self.unfinished
    }

    /// The shortest.
    pub fn min(&self) -> Nanos {
        self.min.unwrap_or(self.max)
    }

    /// The least duration that this share of them does not exceed.
    pub fn percentile(&self, share: f64) -> Nanos {
        let finished = self.finished();
        let rank = ((share * finished as f64).ceil() as u64).clamp(1, finished.max(1)) - 1;
        if finished > FEW as u64 {
            return self.histogram.at_rank(rank).clamp(self.min(), self.max);
        }
        let mut sorted = self.few.clone();
        sorted.sort_unstable();
        sorted.get(rank as usize).copied().unwrap_or(self.max)
    }
}

/// A bucket holds the durations that have the same length in bits, and the same so many bits after
/// the first. Its middle is within 0.4% of each.
const BUCKET_BITS: u32 = 7;

/// Counts for the buckets from `first` on.
#[derive(Clone, Default)]
struct Histogram {
    first: usize,
    counts: Vec<u64>,
}

impl Histogram {
    #[inline]
    fn add(&mut self, duration: Nanos) {
        let shift = (duration as u64 | 1 << BUCKET_BITS).ilog2() - BUCKET_BITS;
        let bucket = ((shift as usize) << BUCKET_BITS) + (duration as u64 >> shift) as usize;
        if bucket.wrapping_sub(self.first) >= self.counts.len() {
            self.widen_to(bucket);
        }
        self.counts[bucket - self.first] += 1;
    }

    #[cold]
    fn widen_to(&mut self, bucket: usize) {
        let first = if self.counts.is_empty() { bucket } else { self.first };
        self.counts.splice(..0, std::iter::repeat_n(0, first.saturating_sub(bucket)));
        self.first = first.min(bucket);
        self.counts.resize(self.counts.len().max(bucket - self.first + 1), 0);
    }

    /// The middle of the bucket of the duration that has `rank` shorter ones.
    fn at_rank(&self, rank: u64) -> Nanos {
        let mut passed = 0;
        let below = self.counts.iter().take_while(|&count| {
            passed += count;
            passed <= rank
        });
        let bucket = self.first + below.count();
        let shift = (bucket >> BUCKET_BITS).saturating_sub(1);
        ((bucket - (shift << BUCKET_BITS)) as Nanos) << shift | (1 << shift) >> 1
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
