use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tickscope_trace::query;

use super::summary;
use crate::{terminal, units};

/// Show where the time went, by zone name
#[derive(Args)]
#[command(after_help = "Example:\n  collector report trace.tick")]
pub struct Arguments {
    file: PathBuf,
    /// Print a JSON array, with times in nanoseconds
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let trace = super::open(&self.file)?;
        let mut rows = query::zone_report(&trace)?;
        rows.sort_by_key(|row| std::cmp::Reverse(row.durations.total));
        summary::losses(&trace);
        if self.json {
            let objects = rows.iter().map(|row| {
                let durations = &row.durations;
                json!({
                    "name": row.name,
                    "count": durations.count,
                    "total_ns": durations.total as u64,
                    "self_ns": row.self_time as u64,
                    "min_ns": durations.min(),
                    "max_ns": durations.max,
                    "p50_ns": durations.percentile(0.5),
                    "p90_ns": durations.percentile(0.9),
                    "p99_ns": durations.percentile(0.99),
                    "unfinished": durations.unfinished,
                })
            });
            return terminal::print_json(&objects.collect::<Vec<_>>());
        }
        let cells = rows.iter().map(|row| {
            let durations = &row.durations;
            let spread = [0.5, 0.9, 0.99].map(|share| durations.percentile(share).into());
            let times = [durations.total, row.self_time]
                .into_iter()
                .chain(spread)
                .chain([durations.max.into()]);
            [row.name.clone(), units::count(durations.count)]
                .into_iter()
                .chain(times.map(units::time))
                .collect()
        });
        terminal::print(terminal::table(
            &["zone", ">count", ">total", ">self", ">p50", ">p90", ">p99", ">max"],
            cells,
        ))
    }
}
