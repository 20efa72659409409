//! Sets of moments.

use crate::Nanos;

/// A set of moments, as intervals from one time up to another. They may be added in any order, and
/// overlap.
#[derive(Clone, Default)]
pub(super) struct Intervals {
    intervals: Vec<(Nanos, Nanos)>,
    /// Whether the intervals are in order, and apart.
    is_tidy: bool,
}

impl Intervals {
    pub(super) fn add(&mut self, from: Nanos, to: Nanos) {
        if from < to {
            self.intervals.push((from, to));
            self.is_tidy = false;
        }
    }

    pub(super) fn add_all(&mut self, other: &Intervals) {
        other.intervals.iter().for_each(|&(from, to)| self.add(from, to));
    }

    fn tidy(&mut self) -> &[(Nanos, Nanos)] {
        if !std::mem::replace(&mut self.is_tidy, true) {
            self.intervals.sort_unstable();
            self.intervals.dedup_by(|next, kept| {
                let touches = next.0 <= kept.1;
                kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
                touches
            });
        }
        &self.intervals
    }

    pub(super) fn remove(&mut self, other: &mut Intervals) {
        let (holes, mut left) = (other.tidy(), Vec::new());
        for &(mut from, to) in self.tidy() {
            let later = &holes[holes.partition_point(|hole| hole.1 <= from)..];
            for &(hole_from, hole_to) in later.iter().take_while(|hole| hole.0 < to) {
                left.extend((from < hole_from).then_some((from, hole_from)));
                from = hole_to;
            }
            left.extend((from < to).then_some((from, to)));
        }
        self.intervals = left;
    }

    pub(super) fn longest(&mut self) -> Option<(Nanos, Nanos)> {
        self.tidy().iter().copied().max_by_key(|(from, to)| to - from)
    }

    /// The total length of the set.
    pub(super) fn length(&mut self) -> Nanos {
        self.tidy().iter().map(|(from, to)| to - from).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlaps_count_once_and_holes_not_at_all() {
        let [mut set, mut holes] =
            [&[(20, 30), (0, 10), (5, 12)][..], &[(8, 22), (25, 26), (29, 40)]].map(|all| {
                let mut set = Intervals::default();
                all.iter().for_each(|&(from, to)| set.add(from, to));
                set
            });
        assert_eq!(set.length(), 22);
        set.remove(&mut holes);
        assert_eq!(set.intervals, [(0, 8), (22, 25), (26, 29)]);
    }
}
