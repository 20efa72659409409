use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;
use tickscope_trace::query::{
    self, Change, Figure, FunctionRow, Limits, Report, StackQuestion, Stacks,
};
use tickscope_trace::{Nanos, Selection, Trace};

use super::arguments::Printing;
use super::diff_samples;
use crate::explanation::Needs;
use crate::question::{Grouping, Selecting};
use crate::sheet::{Cell, Column, Sheet};
use crate::{closing_lines, terminal, units};

/// The most rows that are named in the line about those that came or went.
const MAX_NAMED: usize = 20;

/// Show how the median, the tail and the mean of each zone, span and frame changed
#[derive(Args)]
#[command(after_help = "\
A change marked ~ is within noise, and never fails. Only several runs on each side show how much
runs differ anyway.

Examples:
  collector diff main.tick branch.tick
  collector diff --before main-*.tick --after branch-*.tick --fail-over 10")]
pub(crate) struct Arguments {
    /// The trace to compare with
    #[arg(value_name = "BEFORE", required_unless_present = "before", requires = "second")]
    first: Option<PathBuf>,
    /// The new trace
    #[arg(value_name = "AFTER")]
    second: Option<PathBuf>,
    /// Several runs to compare with
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after", conflicts_with = "first")]
    before: Vec<PathBuf>,
    /// Several new runs
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before")]
    after: Vec<PathBuf>,
    /// Exit with 1 if a p50, p90, p99 or mean grew by more than this, beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_over: Option<f64>,
    /// A call that grew by less than this is no regression
    #[arg(long, value_name = "TIME", default_value = "1us", value_parser = units::parse_time)]
    min_change: Nanos,
    /// Compare the sampled functions instead
    #[arg(long, conflicts_with_all = ["fail_over", "group_by", "frame_zone"])]
    samples: bool,
    /// With --samples: count the functions of libraries for the program's own that called them
    #[arg(long, requires = "samples")]
    own: bool,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    selecting: Selecting,
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let percent = text.trim().trim_end_matches('%').parse().ok();
    percent
        .filter(|percent| (0.0..f64::INFINITY).contains(percent))
        .ok_or("expected a percentage, such as 10")
}

const COLUMNS: &[Column] = &[
    ("name", "name"),
    ("group", "group"),
    ("count_before", ">calls"),
    ("count_after", ">calls now"),
    ("p50_before_ns", ">p50"),
    ("p50_after_ns", ">p50 now"),
    ("p50_change_percent", ">p50 change"),
    ("p90_before_ns", ""),
    ("p90_after_ns", ""),
    ("p90_change_percent", ">p90 change"),
    ("p99_before_ns", ">p99"),
    ("p99_after_ns", ">p99 now"),
    ("p99_change_percent", ">p99 change"),
    ("mean_before_ns", ""),
    ("mean_after_ns", ""),
    ("mean_change_percent", ">mean change"),
    ("is_regression", ""),
    ("kind", "kind"),
];

struct Run<'a> {
    path: &'a PathBuf,
    trace: Trace,
    selection: Selection,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<ExitCode> {
        self.selecting.check()?;
        let runs = self.open()?;
        let before = self.first.iter().chain(&self.before).count();
        if self.samples {
            let functions =
                runs.iter().map(|run| self.functions(run)).collect::<Result<Vec<_>>>()?;
            let sheet = diff_samples::sheet(functions.split_at(before).into());
            return self.printing.print(sheet).map(|()| ExitCode::SUCCESS);
        }
        let mut reports = runs.iter().map(|run| self.report(run)).collect::<Result<Vec<_>>>()?;
        let after = reports.split_off(before);
        let changes = query::diff([reports, after]);
        let limits = Limits { percent: self.fail_over.unwrap_or(0.0), time: self.min_change };
        let sheet = Sheet::new(COLUMNS, changes.iter().map(|change| row(change, limits)));
        let printed = self.printing.print(sheet.grouped(self.grouping.group_by.is_some()));
        list_missing("new", &changes, 0);
        list_missing("gone", &changes, 1);
        ensure!(
            changes.iter().any(|change| change.percent(Figure::Mean).is_some()),
            "nothing can be compared: no name has a call on both sides"
        );
        let Some(limit) = self.fail_over else { return printed.map(|()| ExitCode::SUCCESS) };
        ensure!(
            changes.iter().any(|change| change.can_judge(Figure::Mean)),
            "nothing can be compared: no name has enough calls; record longer, or give several runs a side"
        );

        let mut status = ExitCode::SUCCESS;
        for (change, (figure, percent)) in
            changes.iter().filter_map(|it| Some((it, it.regression(limits)?)))
        {
            let figure = match figure {
                Figure::Percentile(share) => format!("p{:.0}", share * 100.0),
                Figure::Mean => "the mean".into(),
            };
            let [before, after] = [0, 1].map(|side| change.pooled(side).unfinished);
            terminal::note(format_args!(
                "regression: {figure} of {} grew by {percent:.1}%, over the limit of {limit}%{}",
                label(change),
                if after > before { "; it has calls that never ended" } else { "" }
            ));
            status = ExitCode::FAILURE;
        }
        // A closed pipe must not turn a regression into a success.
        if status == ExitCode::SUCCESS { printed.map(|()| status) } else { Ok(status) }
    }

    /// The runs before, and then those after.
    fn open(&self) -> Result<Vec<Run<'_>>> {
        let paths = Vec::from_iter(
            self.first.iter().chain(&self.before).chain(&self.second).chain(&self.after),
        );
        let traces: Vec<Trace> =
            paths.iter().map(|path| super::open(path)).collect::<Result<_>>()?;
        let conditions = self
            .selecting
            .fields
            .check(&Vec::from_iter(&traces), self.grouping.group_by.as_deref())?;
        let run = |(path, trace)| {
            closing_lines::losses(&trace);
            Run {
                path,
                selection: self.selecting.with_conditions(&trace, conditions.clone()),
                trace,
            }
        };
        Ok(paths.into_iter().zip(traces).map(run).collect())
    }

    fn report(&self, Run { path, trace, selection }: &Run<'_>) -> Result<Report> {
        let question = self.grouping.question(selection.clone());
        let needs = if question.group_by.is_some() { Needs::Place } else { Needs::Name };
        closing_lines::folded(trace, selection, needs)?;
        let report = query::report(trace, &question)?;
        ensure!(
            report.zones.len() + report.spans.len() + report.frames.len() > 0,
            "{} is empty: it has no {}zone, async span or frame",
            path.display(),
            if trace.totals().events() == 0 { "" } else { "selected " }
        );
        Ok(report)
    }

    fn functions<'a>(
        &self,
        Run { path, trace, selection }: &'a Run<'_>,
    ) -> Result<Vec<FunctionRow<'a>>> {
        let question = StackQuestion { is_own: self.own, ..StackQuestion::SAMPLES };
        let mut rows = Stacks::of(trace, &Selection { name: None, ..selection.clone() }, question)?
            .functions();
        ensure!(
            !rows.is_empty(),
            "{} has no selected samples; `collector run --sample` takes them",
            path.display()
        );
        rows.retain(|row| selection.name.as_ref().is_none_or(|pattern| pattern.is_match(row.name)));
        Ok(rows)
    }
}

fn label(change: &Change) -> String {
    let group = change.group.as_ref().map_or(String::new(), |group| format!(" [{group}]"));
    match change.subject {
        query::Subject::Zones => format!("{}{group}", change.name),
        other => format!("{}{group} ({})", change.name, other.noun()),
    }
}

/// Names the rows that one side lacks.
fn list_missing(heading: &str, changes: &[Change], side: usize) {
    let mut missing = changes.iter().filter(|change| change.runs[side].is_empty());
    let names: Vec<_> = missing.by_ref().take(MAX_NAMED).map(label).collect();
    let more =
        Some(missing.count()).filter(|&more| more > 0).map(|more| format!(", and {more} more"));
    if !names.is_empty() {
        terminal::note(format_args!("{heading}: {}{}", names.join(", "), more.unwrap_or_default()));
    }
}

fn row(change: &Change, limits: Limits) -> Vec<Cell> {
    let mut cells = vec![Cell::text(&change.name), Cell::group(&change.group)];
    let calls_in_a_run = |runs: &Vec<query::Durations>| {
        runs.iter().map(|run| run.count).sum::<u64>() / runs.len().max(1) as u64
    };
    cells.extend(change.runs.iter().map(calls_in_a_run).map(Cell::Count));
    for figure in Figure::ALL {
        cells.extend(
            [0, 1].map(|side| change.value(side, figure).map_or_else(Cell::nothing, Cell::time)),
        );
        let mark = if change.is_beyond_noise(figure) { "" } else { "~" };
        cells.push(change.percent(figure).map_or_else(Cell::nothing, |percent| {
            Cell::Shown(json!(percent), format!("{mark}{percent:+.1}%"))
        }));
    }
    cells.push(Cell::Shown(change.regression(limits).is_some().into(), String::new()));
    cells.push(Cell::text(change.subject.noun()));
    cells
}
