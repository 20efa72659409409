mod resources;
mod samples;
mod zones;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tickscope_trace::query;

use self::zones::Order;
use super::arguments::{Printing, Selecting};
use crate::{summary, terminal};

/// Show where the time went
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector report trace.tick --sort self --top 10
  collector report trace.tick --tree --from 61.2s --to 61.3s
  collector report trace.tick --csv > zones.csv")]
pub struct Arguments {
    /// A trace, or - for stdin
    file: PathBuf,
    /// The order of the zones or functions [default: total; with --samples, self]
    #[arg(long, value_name = "KEY")]
    sort: Option<Order>,
    /// With --samples: only those within zones of this name
    #[arg(long, value_name = "NAME", requires = "samples")]
    zone: Option<String>,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    selecting: Selecting,
}

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Instead of zones")]
struct Subject {
    /// Zones by their path from the top, over all threads
    #[arg(long)]
    tree: bool,
    /// The lifetimes of async functions
    #[arg(long = "async")]
    spans: bool,
    /// The times of frames
    #[arg(long)]
    frames: bool,
    /// The ranges of plots
    #[arg(long)]
    plots: bool,
    /// Bytes allocated and leaked, by zone, and wrong frees
    #[arg(long)]
    memory: bool,
    /// Waits for locks, holds, and who blocked whom
    #[arg(long)]
    locks: bool,
    /// Sampled functions
    #[arg(long)]
    samples: bool,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        self.selecting.check()?;
        let trace = super::open(&self.file)?;
        let (selection, printing) = (self.selecting.of(&trace), &self.printing);
        summary::losses(&trace);
        if self.subject.tree {
            return printing.print(zones::tree(&query::call_tree(&trace, &selection)?));
        }
        if self.subject.samples {
            return samples::functions(
                &trace,
                selection,
                self.zone.as_deref(),
                self.sort,
                printing,
            );
        }
        if self.subject.memory {
            return resources::memory(&trace, &selection, printing);
        }
        if self.subject.locks {
            return resources::locks(&trace, &selection, printing);
        }
        let mut report = query::report(&trace, &selection)?;
        [&mut report.zones, &mut report.spans]
            .into_iter()
            .for_each(|rows| self.sort.unwrap_or(Order::Total).apply(rows));
        let others = [
            (self.subject.spans, report.spans.len(), zones::spans(&report.spans)),
            (self.subject.frames, report.frames.len(), zones::frames(&trace, &report)),
            (self.subject.plots, report.plots.len(), zones::plots(&trace, &report)),
        ];
        let has_subject = others.iter().any(|&(is_asked, ..)| is_asked);
        if !has_subject {
            printing.print(zones::by_name(&trace, &report.zones))?;
        }
        for (is_asked, rows, sheet) in others {
            let is_appended = !has_subject && printing.is_table() && rows > 0;
            if is_appended {
                terminal::print("")?;
            }
            if is_asked || is_appended {
                printing.print(sheet)?;
            }
        }
        Ok(())
    }
}
