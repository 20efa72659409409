//! Compares runs of a program before and after a change, and tells that change from noise.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::durations::FOLDED_ERROR;
use super::pace::paces;
use super::{Durations, PERCENTILES, Report, Subject};
use crate::Nanos;

/// A percentile counts only with this many calls above it, in every run.
const LEAST_CALLS_ABOVE: f64 = 4.0;
/// The standard deviations of a rank that its 95% confidence interval reaches to each side.
const CONFIDENCE: f64 = 1.96;
/// Noise only ever slows a run down. If the fastest run of one side takes this many times the middle
/// run of the other, one slow run there cannot hide that. Nor can a machine that has two speeds, if
/// the fastest runs lie this far apart and the slowest do too.
const CLEAR_FACTOR: f64 = 1.3;
/// A pace is an estimate, so paces and what is divided by them differ only beyond this factor.
const PACE_MARGIN: f64 = 1.15;
/// The share of a run's calls that count as its fastest, which noise has touched least.
const FASTEST_SHARE: f64 = 0.05;
/// Between two sets of runs of one program, the fastest calls seldom differ by this factor.
const FASTEST_MARGIN: f64 = 1.15;

/// What a growth must pass to count.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The least growth in percent.
    pub percent: f64,
    /// The least growth in the time of one call.
    pub time: Nanos,
}

/// A percentile that has grown beyond noise.
#[allow(missing_docs)]
pub struct Regression {
    pub share: f64,
    pub percent: f64,
    pub between: Between,
}

/// The runs, one of each side, between which a percentile has grown.
#[derive(Clone, Copy)]
pub enum Between {
    /// The middle runs, whose figures a comparison shows.
    MiddleRuns,
    /// The runs in which the machine's speed was most alike.
    RunsOfEqualPace,
    /// The slowest runs. That counts only if the fastest calls have grown too.
    SlowestRuns,
}

/// The calls of one name on both sides.
#[allow(missing_docs)]
pub struct Change {
    pub subject: Subject,
    pub name: String,
    pub group: Option<String>,
    /// For the side before and the side after: the calls' durations in each run that has any.
    pub runs: [Vec<Durations>; 2],
    /// The pace of each run, if that is known and every run has enough of these calls.
    paces: Option<Arc<[Vec<f64>; 2]>>,
}

/// One percentile in each run of a side, in rising order.
struct Figures(Vec<f64>);

impl Figures {
    fn least(&self) -> f64 {
        self.0[0]
    }

    fn most(&self) -> f64 {
        self.0[self.0.len() - 1]
    }

    /// The median. Of two in the middle it is the faster, since noise only slows down.
    fn middle(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2]
    }
}

impl Change {
    /// All calls of one side together.
    pub fn pooled(&self, side: usize) -> Durations {
        let mut all = Durations::default();
        self.runs[side].iter().for_each(|run| all.merge(run));
        all
    }

    fn finished_runs(&self, side: usize) -> impl Iterator<Item = &Durations> {
        self.runs[side].iter().filter(|run| run.finished() > 0)
    }

    fn figures(&self, side: usize, share: f64) -> Option<Figures> {
        let mut all: Vec<_> =
            self.finished_runs(side).map(|run| run.percentile(share) as f64).collect();
        all.sort_by(f64::total_cmp);
        (!all.is_empty()).then_some(Figures(all))
    }

    /// A percentile in the middle run of a side.
    pub fn percentile(&self, side: usize, share: f64) -> Option<Nanos> {
        self.figures(side, share).map(|figures| figures.middle() as Nanos)
    }

    /// By how many percent this percentile grew, if both sides have it.
    pub fn percent(&self, share: f64) -> Option<f64> {
        Some(percent_between(self.percentile(0, share)?, self.percentile(1, share)?))
    }

    /// Whether both sides have enough calls or runs to judge this percentile by.
    pub fn can_judge(&self, share: f64) -> bool {
        (0..2).all(|side| {
            let runs = self.finished_runs(side).count();
            // Several runs tell the spread of a median, however few calls each has.
            runs > 1 && share <= 0.5
                || runs > 0 && self.finished_runs(side).all(|run| has_enough(run, share))
        })
    }

    /// Whether the two sides of this percentile lie apart: by the spread between runs, and also by
    /// the confidence intervals within the middle runs. The intervals come from ranks, and hold for
    /// any distribution.
    pub fn is_beyond_noise(&self, share: f64) -> bool {
        let (Some(before), Some(after), true) =
            (self.figures(0, share), self.figures(1, share), self.can_judge(share))
        else {
            return false;
        };
        let (fast_side, [fast, slow]) = if before.middle() < after.middle() {
            (0, [before, after])
        } else {
            (1, [after, before])
        };
        let reach = |side: usize, direction: f64, figures: &Figures| {
            let run = self
                .finished_runs(side)
                .find(|run| run.percentile(share) as f64 == figures.middle());
            run.filter(|run| has_enough(run, share))
                .map_or(figures.middle(), |run| confidence_bound(run, share, direction))
        };
        let spread = (fast.most() - fast.least()).max(slow.most() - slow.least());
        let gap = slow.least() - fast.most();
        let is_clear = |slow: f64, fast: f64| slow > CLEAR_FACTOR * fast;
        // A tail is mostly other programs' doing, and needs more evidence than a median.
        let are_runs_apart = match share <= 0.5 {
            true => {
                gap > spread
                    || is_clear(slow.least(), fast.middle())
                    || is_clear(slow.least(), fast.least()) && is_clear(slow.most(), fast.most())
            }
            false => gap > 3.0 * spread,
        };
        are_runs_apart && reach(1 - fast_side, -1.0, &slow) > reach(fast_side, 1.0, &fast)
    }

    /// The medians of two runs of equal pace, if the machine's speed cannot explain why
    /// the second is the greater.
    fn growth_at_equal_pace(&self) -> Option<[Nanos; 2]> {
        let paces = self.paces.as_ref()?;
        let runs = |side: usize| self.runs[side].iter().zip(&paces[side]);
        let medians = |side| runs(side).map(|(run, pace)| run.percentile(0.5) as f64 / pace);
        let (most_before, least_after) =
            (medians(0).reduce(f64::max)?, medians(1).reduce(f64::min)?);
        let pairs = runs(0).flat_map(|(before, pace)| {
            runs(1).map(move |(after, other)| ((pace / other).ln().abs(), before, after))
        });
        let (distance, before, after) = pairs.min_by(|a, b| a.0.total_cmp(&b.0))?;
        // Most other zones getting faster looks like a faster machine, but makes no run of this one slower.
        let [old, new] = [self.figures(0, 0.5)?, self.figures(1, 0.5)?];
        let growth = (new.least() / old.least()).max(new.most() / old.most());
        (distance < PACE_MARGIN.ln()
            && growth > PACE_MARGIN
            && least_after > PACE_MARGIN * most_before
            && confidence_bound(after, 0.5, -1.0) > confidence_bound(before, 0.5, 1.0))
        .then(|| [before, after].map(|run| run.percentile(0.5)))
    }

    /// Whether the fastest calls of every run after are clearly slower than those of some run before.
    /// A machine that changes its speed within a run moves the median, and leaves these alone.
    fn have_fastest_calls_grown(&self, least_growth: Nanos) -> bool {
        let can_judge = self.runs.iter().all(|runs| {
            runs.len() > 1 && runs.iter().all(|run| has_enough(run, 1.0 - FASTEST_SHARE))
        });
        let fastest = |side| self.figures(side, FASTEST_SHARE).map(|figures| figures.least());
        let (Some(before), Some(after), true) = (fastest(0), fastest(1), can_judge) else {
            return false;
        };
        let reach = |side: usize, direction: f64| {
            let bound = |run| confidence_bound(run, FASTEST_SHARE, direction);
            self.runs[side].iter().map(bound).fold(f64::INFINITY, f64::min)
        };
        after > FASTEST_MARGIN * before
            && after - before >= least_growth as f64
            && reach(1, -1.0) > reach(0, 1.0)
    }

    /// The greatest growth of any percentile that is beyond noise and past the limits, or else one
    /// that the machine's changing speed has hidden.
    pub fn regression(&self, limits: Limits) -> Option<Regression> {
        let judge = |share: f64, [before, after]: [Nanos; 2], between: Between| {
            let percent = percent_between(before, after);
            (percent > limits.percent && after - before >= limits.time).then_some(Regression {
                share,
                percent,
                between,
            })
        };
        let in_middle_runs = |share| {
            let figures = [self.percentile(0, share)?, self.percentile(1, share)?];
            judge(share, figures, Between::MiddleRuns)
        };
        let in_slowest_runs = |share| {
            let figures = [self.figures(0, share)?, self.figures(1, share)?];
            judge(share, figures.map(|it| it.most() as Nanos), Between::SlowestRuns)
        };
        let shares = PERCENTILES.into_iter().filter(|&share| self.is_beyond_noise(share));
        (shares.filter_map(in_middle_runs).max_by(|a, b| a.percent.total_cmp(&b.percent)))
            .or_else(|| judge(0.5, self.growth_at_equal_pace()?, Between::RunsOfEqualPace))
            .or_else(|| {
                let growth = in_slowest_runs(0.5).or_else(|| in_slowest_runs(0.9));
                growth.filter(|_| self.have_fastest_calls_grown(limits.time))
            })
    }
}

fn percent_between(before: Nanos, after: Nanos) -> f64 {
    (after.max(1) as f64 / before.max(1) as f64 - 1.0) * 100.0
}

/// The lower end of a percentile's confidence interval if `direction` is minus one, and else the upper.
fn confidence_bound(run: &Durations, share: f64, direction: f64) -> f64 {
    let calls = run.finished() as f64;
    let ranks = CONFIDENCE * (share * (1.0 - share) / calls).sqrt() + direction.max(0.0) / calls;
    let error = if run.folded > 0 { FOLDED_ERROR } else { 0.0 };
    run.percentile(share + direction * ranks) as f64 * (1.0 + direction * error)
}

fn has_enough(run: &Durations, share: f64) -> bool {
    (run.finished() as f64 * (1.0 - share)).round() >= LEAST_CALLS_ABOVE
}

/// Gives the paces to the changes that have enough calls in all `runs`, if each side has several.
fn set_paces(changes: &mut [Change], runs: [usize; 2]) {
    if runs.iter().any(|&runs| runs < 2) {
        return;
    }
    let is_everywhere = |change: &Change| {
        change.runs.each_ref().map(Vec::len) == runs
            && change.runs.iter().flatten().all(|run| has_enough(run, 0.5))
    };
    let zones = changes.iter().filter(|it| it.subject == Subject::Zones && is_everywhere(it));
    let zones: Vec<_> = zones.map(|zone| zone.runs.iter().flatten().collect()).collect();
    let Some(mut before) = paces(&zones) else {
        return;
    };
    let after = before.split_off(runs[0]);
    let paces = Arc::new([before, after]);
    for change in changes.iter_mut().filter(|change| is_everywhere(change)) {
        change.paces = Some(paces.clone());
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
            rows.into_iter().for_each(|row| {
                of_run.entry((subject, row.name, row.group)).or_default().merge(&row.durations)
            });
        }
        of_run
            .into_iter()
            .for_each(|(key, durations)| all.entry(key).or_default()[side].push(durations));
    }
    let mut changes: Vec<_> = all
        .into_iter()
        .map(|((subject, name, group), runs)| Change { subject, name, group, runs, paces: None })
        .collect();
    set_paces(&mut changes, runs);
    changes.sort_by_cached_key(|change| {
        let time = |side: usize| {
            change.runs[side].iter().map(|run| run.sum).sum::<i128>() / runs[side].max(1) as i128
        };
        std::cmp::Reverse(time(0).abs_diff(time(1)))
    });
    changes
}
