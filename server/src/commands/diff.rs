use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tickscope_trace::query::{self, Change};

use super::arguments::{Printing, Selecting};
use crate::sheet::{Cell, Column, Sheet};
use crate::{summary, terminal};

/// Show how the median and the tail of each zone changed
#[derive(Args)]
#[command(after_help = "\
A change marked ~ is within noise, and never fails.

Example:
  collector diff main.tick branch.tick --fail-over 10")]
pub struct Arguments {
    /// The trace to compare with
    before: PathBuf,
    /// The new trace
    after: PathBuf,
    /// Exit with 1 if a zone's p50, p90 or p99 grew by more than this, beyond noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_over: Option<f64>,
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
    ("name", "zone"),
    ("count_before", ">calls"),
    ("count_after", ">now"),
    ("p50_before_ns", ">p50"),
    ("p50_after_ns", ">now"),
    ("p50_change_percent", ">change"),
    ("p90_before_ns", ""),
    ("p90_after_ns", ""),
    ("p90_change_percent", ">p90"),
    ("p99_before_ns", ">p99"),
    ("p99_after_ns", ">now"),
    ("p99_change_percent", ">change"),
    ("is_regression", ""),
];

impl Arguments {
    pub fn execute(self) -> Result<ExitCode> {
        self.selecting.check()?;
        let zones = |path: &Path| {
            let trace = super::open(path)?;
            summary::losses(&trace);
            query::report(&trace, &self.selecting.of(&trace)).map(|report| report.zones)
        };
        let changes = query::diff(zones(&self.before)?, zones(&self.after)?);
        let printed = self.printing.print(Sheet::new(COLUMNS, changes.iter().map(row)));

        let mut status = ExitCode::SUCCESS;
        for change in &changes {
            if let Some(((percent, share), limit)) = change.regression().zip(self.fail_over)
                && percent > limit
            {
                let (name, percentile) = (&change.name, share * 100.0);
                terminal::note(format_args!(
                    "regression: p{percentile:.0} of {name} grew by {percent:.1}%, over the limit of {limit}%"
                ));
                status = ExitCode::FAILURE;
            }
        }
        // A closed pipe must not turn a regression into a success.
        if status == ExitCode::SUCCESS { printed.map(|()| status) } else { Ok(status) }
    }
}

fn row(change: &Change) -> Vec<Cell> {
    let (sides, nothing) = ([&change.before, &change.after], Cell::nothing);
    let mut cells = vec![Cell::text(&change.name)];
    cells.extend(sides.map(|side| Cell::Count(side.count)));
    for share in query::PERCENTILES {
        cells.extend(sides.map(|side| {
            if side.finished() > 0 { Cell::time(side.percentile(share)) } else { nothing() }
        }));
        let mark = if change.is_beyond_noise(share) { "" } else { "~" };
        cells.push(change.percent(share).map_or_else(nothing, |percent| {
            Cell::Shown(json!(percent), format!("{mark}{percent:+.1}%"))
        }));
    }
    cells.push(Cell::Shown(change.regression().is_some().into(), String::new()));
    cells
}
