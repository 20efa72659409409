//! Finds the earliest head among many sorted runs, with a tree of losers. The next head plays one
//! match on each level, and no branch depends on who wins, which shuffled input makes a coin toss.

use std::hint::select_unpredictable;

use crate::Nanos;

/// The start of a run's next event, and the run's number.
type Head = (Nanos, usize);

pub(super) struct Tournament {
    /// The winner, and then the loser of each match. The winners of matches `2n` and `2n + 1` meet in
    /// match `n`, and the runs themselves are numbered on from the last match.
    heads: Vec<Head>,
    /// No other run has a head before this. Most traces are nearly sorted, and one run wins for long.
    lead: Nanos,
}

impl Tournament {
    /// `starts` has the start of each run's first event, and must not be empty. `wins_tie` says
    /// whether one run goes before another whose head has the same start.
    pub(super) fn new(starts: &[Nanos], wins_tie: impl Fn(usize, usize) -> bool) -> Tournament {
        let mut heads: Vec<Head> = starts.iter().copied().zip(0..).collect();
        let mut winners = heads.repeat(2);
        for node in (1..heads.len()).rev() {
            (winners[node], heads[node]) =
                play(winners[2 * node], winners[2 * node + 1], &wins_tie);
        }
        heads[0] = winners[1];
        Tournament { heads, lead: Nanos::MIN }
    }

    /// The run whose head comes first.
    #[inline]
    pub(super) fn winner(&self) -> usize {
        self.heads[0].1
    }

    /// Gives the winner a new head.
    #[inline]
    pub(super) fn replay(&mut self, start: Nanos, wins_tie: impl Fn(usize, usize) -> bool) {
        if start < self.lead {
            return;
        }
        let (mut winner, last) = ((start, self.winner()), self.winner());
        let first = (self.heads.len() + last) / 2;
        let matches = || (0..usize::BITS - first.leading_zeros()).map(|level| first >> level);
        for node in matches() {
            (winner, self.heads[node]) = play(winner, self.heads[node], &wins_tie);
        }
        self.heads[0] = winner;
        self.lead = match winner.1 == last {
            true => matches().map(|node| self.heads[node].0).fold(Nanos::MAX, Nanos::min),
            false => Nanos::MIN,
        };
    }
}

/// The winner and the loser.
#[inline(always)]
fn play(a: Head, b: Head, wins_tie: impl Fn(usize, usize) -> bool) -> (Head, Head) {
    if a.0 == b.0 {
        std::hint::cold_path();
        return if wins_tie(a.1, b.1) { (a, b) } else { (b, a) };
    }
    let pick = |a: Head, b: Head, is_a| {
        (select_unpredictable(is_a, a.0, b.0), select_unpredictable(is_a, a.1, b.1))
    };
    (pick(a, b, a.0 < b.0), pick(b, a, a.0 < b.0))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_number_of_runs_merge_as_a_stable_sort_would(
            mut runs in prop::collection::vec(prop::collection::vec(-9..9 as Nanos, 0..9), 1..20)
        ) {
            runs.iter_mut().for_each(|run| run.sort_by(|a, b| b.cmp(a)));
            let mut expected: Vec<Head> = (runs.iter().zip(0..))
                .flat_map(|(run, number)| run.iter().map(move |&start| (start, number)))
                .collect();
            expected.sort();

            let head = |run: &Vec<Nanos>| run.last().copied().unwrap_or(Nanos::MAX);
            let starts: Vec<_> = runs.iter().map(head).collect();
            let mut heads = Tournament::new(&starts, |a, b| a < b);
            let mut merged = Vec::new();
            while let Some(start) = runs[heads.winner()].pop() {
                merged.push((start, heads.winner()));
                heads.replay(head(&runs[heads.winner()]), |a, b| a < b);
            }
            prop_assert_eq!(merged, expected);
        }
    }
}
