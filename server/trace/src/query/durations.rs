use sketches_ddsketch::{Config, DDSketch};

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
    /// Most names of a large trace are rare, and a sketch takes kilobytes.
    few: Vec<Nanos>,
    sketch: Option<Box<DDSketch>>,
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
        match &mut self.sketch {
            Some(sketch) => sketch.add(duration as f64),
            None if self.few.len() < FEW => self.few.push(duration),
            None => {
                // Enough bins for every duration from 1 ns up, so that none are ever merged.
                let sketch =
                    self.sketch.insert(Box::new(DDSketch::new(Config::new(0.005, 8192, 0.5))));
                std::mem::take(&mut self.few)
                    .into_iter()
                    .chain([duration])
                    .for_each(|each| sketch.add(each as f64));
            }
        }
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
        let Some(sketch) = &self.sketch else {
            let mut sorted = self.few.clone();
            sorted.sort_unstable();
            return sorted.get(rank as usize).copied().unwrap_or(self.max);
        };
        // The sketch rounds its rank down, so it is asked for the middle of the wanted one.
        let share = ((rank as f64 + 0.5) / (finished - 1) as f64).min(1.0);
        let estimate = sketch.quantile(share).ok().flatten().unwrap_or_default();
        (estimate.round() as Nanos).clamp(self.min(), self.max)
    }
}
