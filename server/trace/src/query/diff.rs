//! Compares the zones of two traces, and tells a change from noise.

use std::collections::BTreeMap;

use super::{Durations, ZoneRow};

/// What is compared: the median and the tail.
pub const PERCENTILES: [f64; 3] = [0.5, 0.9, 0.99];
/// A percentile counts only with this many calls above it, in both traces.
const LEAST_CALLS_ABOVE: f64 = 4.0;
/// The standard deviations of a rank that its 95% confidence interval reaches to each side.
const CONFIDENCE: f64 = 1.96;

/// The zones of one name in both traces. A side without them has a count of zero.
#[derive(Default)]
#[allow(missing_docs)]
pub struct Change {
    pub name: String,
    pub before: Durations,
    pub after: Durations,
}

impl Change {
    /// By how many percent this percentile grew, if both traces have it.
    pub fn percent(&self, share: f64) -> Option<f64> {
        let [before, after] =
            [&self.before, &self.after].map(|side| side.percentile(share).max(1) as f64);
        (self.before.finished() > 0 && self.after.finished() > 0)
            .then(|| (after / before - 1.0) * 100.0)
    }

    /// Whether the two confidence intervals of this percentile lie apart. Those come from the ranks
    /// alone, so they hold for any distribution.
    pub fn is_beyond_noise(&self, share: f64) -> bool {
        let interval = |side: &Durations| {
            let calls = side.finished() as f64;
            let reach = CONFIDENCE * (share * (1.0 - share) / calls).sqrt();
            let has_enough = (calls * (1.0 - share)).round() >= LEAST_CALLS_ABOVE;
            has_enough.then(|| {
                (side.percentile(share - reach), side.percentile(share + reach + 1.0 / calls))
            })
        };
        interval(&self.before)
            .zip(interval(&self.after))
            .is_some_and(|(before, after)| after.0 > before.1 || after.1 < before.0)
    }

    /// The greatest growth of any percentile that is beyond noise, in percent, and that percentile.
    pub fn regression(&self) -> Option<(f64, f64)> {
        let real = PERCENTILES.into_iter().filter(|&share| self.is_beyond_noise(share));
        let growths = real.filter_map(|share| {
            Some((self.percent(share).filter(|&percent| percent > 0.0)?, share))
        });
        growths.max_by(|a, b| a.0.total_cmp(&b.0))
    }
}

/// Pairs two reports by name. The greatest change of total time comes first.
pub fn diff(before: Vec<ZoneRow>, after: Vec<ZoneRow>) -> Vec<Change> {
    let mut sides = BTreeMap::<String, [Durations; 2]>::new();
    for (side, rows) in [before, after].into_iter().enumerate() {
        rows.into_iter().for_each(|row| sides.entry(row.name).or_default()[side] = row.durations);
    }
    let mut changes: Vec<_> =
        sides.into_iter().map(|(name, [before, after])| Change { name, before, after }).collect();
    changes
        .sort_by_key(|change| std::cmp::Reverse(change.after.total.abs_diff(change.before.total)));
    changes
}
