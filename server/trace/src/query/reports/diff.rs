//! Compares runs of a program before and after a change, and tells that change from noise.
//!
//! Each figure of each name is judged in one way. A change is real if the runs of the two sides differ
//! by Student's test on their logarithms, and the calls of the two middle runs differ by their
//! confidence intervals.

use std::collections::BTreeMap;

use super::buckets::middle_of;
use super::durations::FOLDED_ERROR;
use crate::Nanos;
use crate::query::{Durations, PERCENTILES, Report, Subject};

/// A figure of one run counts only with this many calls above it.
const LEAST_CALLS_ABOVE: f64 = 4.0;
/// The standard errors that a 95% confidence interval reaches to each side.
const CONFIDENCE: f64 = 1.96;
/// What Student's t passes by chance once in 200 times, from so many degrees of freedom on.
const T_LIMITS: [(usize, f64); 9] = [
    (1, 63.66),
    (2, 9.92),
    (3, 5.84),
    (4, 4.60),
    (5, 4.03),
    (6, 3.71),
    (8, 3.36),
    (12, 3.05),
    (24, 2.80),
];

/// One number that stands for the calls of a name in one run.
#[derive(Clone, Copy)]
pub enum Figure {
    /// The length that this share of the finished calls stays within.
    Percentile(f64),
    /// The time in all calls over their number. It sees rare stalls, and calls that never ended.
    Mean,
}

impl Figure {
    /// The figures that are judged.
    pub const ALL: [Figure; 4] = {
        let [p50, p90, p99] = PERCENTILES;
        [Figure::Percentile(p50), Figure::Percentile(p90), Figure::Percentile(p99), Figure::Mean]
    };

    fn of(self, run: &Durations) -> Option<f64> {
        match self {
            Figure::Percentile(share) => (run.finished() > 0).then(|| run.percentile(share) as f64),
            Figure::Mean => (run.count > 0).then(|| run.sum as f64 / run.count as f64),
        }
    }

    /// The share of the calls that lie above it, about.
    fn share_above(self) -> f64 {
        if let Figure::Percentile(share) = self { 1.0 - share } else { 0.5 }
    }

    fn has_enough(self, run: &Durations) -> bool {
        let calls = if let Figure::Mean = self { run.count } else { run.finished() };
        (calls as f64 * self.share_above()).round() >= LEAST_CALLS_ABOVE
    }

    /// The lower end of its confidence interval if `direction` is minus one, and else the upper.
    fn bound(self, run: &Durations, direction: f64) -> f64 {
        let calls = run.finished() as f64;
        let Figure::Percentile(share) = self else {
            // That a call never ended is no matter of chance, so only the finished ones widen it.
            let mean = (run.sum - run.unfinished_sum) as f64 / calls.max(1.0);
            let square = |(bucket, count)| (middle_of(bucket) as f64 - mean).powi(2) * count as f64;
            let error = run.buckets().map(square).sum::<f64>().sqrt();
            return (run.sum as f64 + direction * CONFIDENCE * error) / run.count as f64;
        };
        // The interval comes from ranks, and holds for any distribution.
        let ranks =
            CONFIDENCE * (share * (1.0 - share) / calls).sqrt() + direction.max(0.0) / calls;
        let error = if run.folded > 0 { FOLDED_ERROR } else { 0.0 };
        run.percentile(share + direction * ranks) as f64 * (1.0 + direction * error)
    }
}

/// What a growth must pass to count.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The least growth in percent.
    pub percent: f64,
    /// The least growth in the time of one call.
    pub time: Nanos,
}

/// The calls of one name on both sides.
#[allow(missing_docs)]
pub struct Change {
    pub subject: Subject,
    pub name: String,
    pub group: Option<String>,
    /// For the side before and the side after: the calls' durations in each run that has any.
    pub runs: [Vec<Durations>; 2],
}

/// The runs of a side that have a figure, with that figure, in rising order.
type Side<'a> = Vec<(f64, &'a Durations)>;

/// Of two runs in the middle it is the faster, since noise only slows down.
fn middle<'a>(side: &Side<'a>) -> Option<(f64, &'a Durations)> {
    side.get(side.len().saturating_sub(1) / 2).copied()
}

/// Whether the runs of `slow` lie further above those of `fast` than runs differ anyway. With one run on
/// each side nothing speaks against that.
fn runs_differ([fast, slow]: &[Side<'_>; 2]) -> bool {
    let [(fast_mean, fast_squares), (slow_mean, slow_squares)] = [fast, slow].map(|side| {
        let logarithms = side.iter().map(|(figure, _)| figure.max(1.0).ln());
        let mean = logarithms.clone().sum::<f64>() / side.len() as f64;
        (mean, logarithms.map(|it| (it - mean).powi(2)).sum::<f64>())
    });
    let freedom = fast.len() + slow.len() - 2;
    T_LIMITS.iter().rfind(|(from, _)| *from <= freedom).is_none_or(|(_, limit)| {
        let variance = (fast_squares + slow_squares) / freedom as f64;
        let error = (variance / fast.len() as f64 + variance / slow.len() as f64).sqrt();
        slow_mean - fast_mean > limit * error
    })
}

impl Change {
    /// All calls of one side together.
    pub fn pooled(&self, side: usize) -> Durations {
        let mut all = Durations::default();
        self.runs[side].iter().for_each(|run| all.merge(run));
        all
    }

    fn side(&self, side: usize, figure: Figure) -> Side<'_> {
        let mut runs =
            Vec::from_iter(self.runs[side].iter().filter_map(|run| Some((figure.of(run)?, run))));
        runs.sort_by(|a, b| a.0.total_cmp(&b.0));
        runs
    }

    /// A figure of the middle run of a side.
    pub fn value(&self, side: usize, figure: Figure) -> Option<Nanos> {
        middle(&self.side(side, figure)).map(|(value, _)| value as Nanos)
    }

    /// By how many percent this figure grew, if both sides have it.
    pub fn percent(&self, figure: Figure) -> Option<f64> {
        let [before, after] = [self.value(0, figure)?, self.value(1, figure)?];
        Some((after.max(1) as f64 / before.max(1) as f64 - 1.0) * 100.0)
    }

    /// Whether both sides have enough calls or runs to judge this figure by.
    pub fn can_judge(&self, figure: Figure) -> bool {
        [0, 1].map(|side| self.side(side, figure)).iter().all(|runs| {
            // Several runs tell the spread of a median or a mean, however few calls each has.
            runs.len() > 1 && figure.share_above() >= 0.5
                || !runs.is_empty() && runs.iter().all(|(_, run)| figure.has_enough(run))
        })
    }

    /// Whether the change of this figure is real.
    pub fn is_beyond_noise(&self, figure: Figure) -> bool {
        let mut sides = [0, 1].map(|side| self.side(side, figure));
        if self.percent(figure) < Some(0.0) {
            sides.reverse();
        }
        let bound = |side: &Side<'_>, direction: f64| {
            let (value, run) = middle(side)?;
            Some(if figure.has_enough(run) { figure.bound(run, direction) } else { value })
        };
        self.can_judge(figure)
            && runs_differ(&sides)
            && bound(&sides[1], -1.0) > bound(&sides[0], 1.0)
    }

    /// The figure that has grown most, of those whose growth is real and past the limits, with that
    /// growth in percent.
    pub fn regression(&self, limits: Limits) -> Option<(Figure, f64)> {
        let judge = |figure: Figure| {
            let (percent, growth) =
                (self.percent(figure)?, self.value(1, figure)? - self.value(0, figure)?);
            (percent > limits.percent && growth >= limits.time && self.is_beyond_noise(figure))
                .then_some((figure, percent))
        };
        Figure::ALL.into_iter().rev().filter_map(judge).max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// Pairs the reports of the runs before and after. The greatest change of time in a run comes first.
pub fn diff(sides: [Vec<Report>; 2]) -> Vec<Change> {
    let (mut all, runs) =
        (BTreeMap::<_, [Vec<Durations>; 2]>::new(), sides.each_ref().map(Vec::len));
    for (side, report) in
        (0..).zip(sides).flat_map(|(side, reports)| reports.into_iter().map(move |it| (side, it)))
    {
        // The frames of one name in several processes are one row here.
        let mut of_run = BTreeMap::<_, Durations>::new();
        for (subject, rows) in [
            (Subject::Zones, report.zones),
            (Subject::Spans, report.spans),
            (Subject::Frames, report.frames),
        ] {
            for row in rows {
                let is_on_device = subject == Subject::Zones && row.device() != 0;
                let name = if is_on_device { row.name + " (on a device)" } else { row.name };
                of_run.entry((subject, name, row.group)).or_default().merge(&row.durations);
            }
        }
        of_run
            .into_iter()
            .for_each(|(key, durations)| all.entry(key).or_default()[side].push(durations));
    }
    let mut changes: Vec<_> = all
        .into_iter()
        .map(|((subject, name, group), runs)| Change { subject, name, group, runs })
        .collect();
    changes.sort_by_cached_key(|change| {
        let time = |side: usize| {
            change.runs[side].iter().map(|run| run.sum).sum::<i128>() / runs[side].max(1) as i128
        };
        std::cmp::Reverse(time(0).abs_diff(time(1)))
    });
    changes
}
