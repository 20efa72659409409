use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use tickscope_trace::{Kind, Trace};

use crate::{terminal, units};

/// Show what a trace holds, and what it lacks
#[derive(Args)]
#[command(after_help = "Example:\n  collector info trace.tick --json")]
pub struct Arguments {
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let trace = super::open(&self.file)?;
        if self.json {
            terminal::print_json(&as_json(&trace))
        } else {
            terminal::print(as_text(&trace))
        }
    }
}

fn as_json(trace: &Trace) -> serde_json::Value {
    let (totals, catalog) = (trace.totals(), trace.catalog());
    let processes = catalog
        .processes
        .iter()
        .map(|process| json!({"pid": process.pid, "name": process.name, "ending": process.ending}));
    json!({
        "zones": totals.count(Kind::ZONE),
        "dropped_zones": totals.dropped_zones,
        "dropped_others": totals.dropped_others,
        "unfinished_zones": totals.unfinished_zones,
        "async_spans": totals.count(Kind::LIFETIME),
        "plot_samples": totals.count(Kind::PLOT),
        "messages": totals.count(Kind::MESSAGE),
        "frames": totals.count(Kind::FRAME),
        "gaps": totals.count(Kind::GAP),
        "threads": trace.active_threads(),
        "processes": catalog.processes.len(),
        "duration_ns": totals.end - totals.start,
        "compression": trace.compression().name(),
        "process_list": processes.collect::<Vec<_>>(),
        "warnings": trace.warnings(),
    })
}

fn as_text(trace: &Trace) -> String {
    let (totals, catalog) = (trace.totals(), trace.catalog());
    let counts = [
        ("zones", totals.count(Kind::ZONE)),
        ("unfinished zones", totals.unfinished_zones),
        ("dropped zones", totals.dropped_zones),
        ("dropped others", totals.dropped_others),
        ("gaps", totals.count(Kind::GAP)),
        ("async spans", totals.count(Kind::LIFETIME)),
        ("plot samples", totals.count(Kind::PLOT)),
        ("messages", totals.count(Kind::MESSAGE)),
        ("frames", totals.count(Kind::FRAME)),
    ];
    let facts = [("duration", units::time(totals.end - totals.start))]
        .into_iter()
        .chain(counts.map(|(label, count)| (label, units::count(count))));
    let facts: String = facts.map(|(label, value)| format!("{label:<18}{value}\n")).collect();
    let processes = catalog.processes.iter().map(|process| {
        vec![
            process.name.clone(),
            process.pid.to_string(),
            process.ending.clone().unwrap_or_default(),
        ]
    });
    format!("{facts}\n{}", terminal::table(&["process", ">pid", "ending"], processes))
}
