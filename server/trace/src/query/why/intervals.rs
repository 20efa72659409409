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

    /// The intervals, in order and apart.
    pub(super) fn tidy(&mut self) -> &[(Nanos, Nanos)] {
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

    /// The parts of the set that lie between two times.
    pub(super) fn within(
        &mut self,
        from: Nanos,
        to: Nanos,
    ) -> impl Iterator<Item = (Nanos, Nanos)> {
        let all = self.tidy();
        let later = all[all.partition_point(|it| it.1 <= from)..].iter();
        later.take_while(move |it| it.0 < to).map(move |it| (it.0.max(from), it.1.min(to)))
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
        assert_eq!(Vec::from_iter(set.within(3, 21)), [(3, 12), (20, 21)]);
        set.remove(&mut holes);
        assert_eq!(set.intervals, [(0, 8), (22, 25), (26, 29)]);
    }
}
