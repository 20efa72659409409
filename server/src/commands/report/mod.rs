pub(crate) mod allocation_stacks;
mod resources;
mod samples;
mod zones;

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use tickscope_trace::query::StackQuestion;
use tickscope_trace::{Kind, Trace, query};

use self::samples::Shape;
use self::zones::Order;
use super::arguments::{Grouping, Printing, Selecting, wrong_usage};
use crate::explanation::Needs;
use crate::{closing_lines, terminal};

/// Show where the time went
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector report trace.tick --sort self --top 10
  collector report trace.tick --tree --from 61.2s --to 61.3s
  collector report trace.tick --where 'status>=500' --group-by route
  collector report trace.tick --slowest 10 --frames --frame-zone update
  collector report trace.tick --samples --own --lines
  collector report trace.tick --waits --zone request
  collector report trace.tick --csv > zones.csv")]
#[command(group = ArgGroup::new("stacked").args(["samples", "waits"]))]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    /// The order of the zones or functions [default: total; with --samples, self]
    #[arg(long, value_name = "KEY")]
    sort: Option<Order>,
    /// With --samples or --waits: only those within zones of this name
    #[arg(long, value_name = "NAME", requires = "stacked")]
    zone: Option<String>,
    /// With --samples or --waits: count the functions of libraries for the program's own that called them
    #[arg(long, requires = "stacked")]
    own: bool,
    /// With --samples or --waits: who called this function
    #[arg(long, value_name = "FUNCTION", requires = "stacked", conflicts_with_all = ["tree", "lines"])]
    callers: Option<String>,
    /// With --samples: by line of the source
    #[arg(long, requires = "samples", conflicts_with = "tree")]
    lines: bool,
    /// With --memory: by call stack, as TICKSCOPE_ALLOC_STACKS samples them
    #[arg(long, requires = "memory")]
    stacks: bool,
    /// The N slowest single calls, with their fields. With --async or --frames, those
    #[arg(long, value_name = "N", conflicts_with_all = ["tree", "plots", "memory", "locks", "stacked", "parallelism", "group_by", "sort"])]
    slowest: Option<usize>,
    /// Zones by their path from the top, over all threads. With --async, each span below its parent. With --samples or --waits, functions below zones
    #[arg(long, conflicts_with_all = ["frames", "plots", "memory", "locks", "parallelism"])]
    tree: bool,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    printing: Printing,
    #[command(flatten)]
    instead: InsteadOfZones,
    #[command(flatten)]
    selecting: Selecting,
}

#[derive(Args)]
#[group(multiple = false)]
#[command(next_help_heading = "Instead of zones")]
struct InsteadOfZones {
    /// Spans, with their polls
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
    /// Where threads were off the processor, and why
    #[arg(long)]
    waits: bool,
    /// How many threads were busy during each zone, and how much of it was serial
    #[arg(long)]
    parallelism: bool,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        self.selecting.check()?;
        let InsteadOfZones { plots, memory, locks, samples, waits, parallelism, .. } = self.instead;
        let is_by_place = memory || locks || samples || waits || parallelism;
        let is_grouped = self.grouping.group_by.is_some();
        if is_grouped && (self.tree || plots || is_by_place) {
            return Err(wrong_usage("--group-by is for zones by name, --async and --frames"));
        }
        let trace = super::open(&self.file)?;
        let (selection, printing) =
            (self.selecting.of(&trace, self.grouping.group_by.as_deref())?, &self.printing);
        closing_lines::losses(&trace);
        if !(plots || self.instead.frames) {
            let needs_place = self.tree || is_grouped || is_by_place || self.slowest.is_some();
            closing_lines::folded(
                &trace,
                &selection,
                if needs_place { Needs::Place } else { Needs::Name },
            )?;
        }
        if samples || waits {
            let kind = if waits { Kind::Wait } else { Kind::Sample };
            let question = StackQuestion { kind, zone: self.zone.as_deref(), is_own: self.own };
            let shape = match &self.callers {
                Some(function) => Shape::CallersOf(function),
                None if self.tree => Shape::Tree,
                None if self.lines => Shape::Lines,
                None => Shape::Rows,
            };
            return samples::print(&trace, (selection, question), (shape, self.sort), printing);
        }
        if parallelism {
            return printing.print(zones::parallelism(query::parallelism(&trace, &selection)?));
        }
        if self.tree && self.instead.spans {
            return printing.print(zones::tree(&query::span_tree(&trace, &selection)?, "async"));
        }
        if self.tree {
            return printing.print(zones::tree(&query::call_tree(&trace, &selection)?, "zone"));
        }
        if self.stacks {
            return allocation_stacks::print(&trace, selection, printing);
        }
        if self.instead.memory {
            return resources::memory(&trace, &selection, printing);
        }
        if self.instead.locks {
            return resources::locks(&trace, &selection, printing);
        }
        let question = self.grouping.question(selection);
        if let Some(count) = self.slowest {
            let subject = match self.instead {
                InsteadOfZones { spans: true, .. } => query::Subject::Spans,
                InsteadOfZones { frames: true, .. } => query::Subject::Frames,
                _ => query::Subject::Zones,
            };
            let calls = query::slowest(&trace, &question, subject, count)?;
            return printing.print(zones::calls(&trace, &calls));
        }
        self.print_by_name(&trace, question)
    }

    /// Prints the sheet of spans, frames or plots that was asked for. With none, it prints the zones,
    /// and in a table, each of those sheets that has rows.
    fn print_by_name(&self, trace: &Trace, question: query::Question) -> Result<()> {
        let (printing, is_grouped) = (&self.printing, self.grouping.group_by.is_some());
        let mut report = query::report(trace, &question)?;
        let has_frames = !report.frames.is_empty() || trace.totals().count(Kind::Frame) > 0;
        if let Some(name) = question.frame_zone.filter(|_| report.frames.is_empty()) {
            terminal::note(format_args!(
                "warning: there are no frames: no selected zone `{name}` starts twice"
            ));
        } else if self.instead.frames && printing.is_table() && !has_frames {
            terminal::note(
                "the trace has no frames; mark them with `frame!()`, or give --frame-zone",
            );
        }
        report
            .frames
            .sort_by(|a, b| (a.process, &a.name, &a.group).cmp(&(b.process, &b.name, &b.group)));
        // Freeing the rows of a large report takes a tenth of its time, and the process is about to end.
        let report = std::mem::ManuallyDrop::new(report);
        let order = self.sort.unwrap_or(Order::Total);
        let others = [
            (
                self.instead.spans,
                report.spans.len(),
                zones::spans(order.apply(&report.spans)).grouped(is_grouped),
            ),
            (
                self.instead.frames,
                report.frames.len(),
                zones::frames(trace, &report).grouped(is_grouped),
            ),
            (self.instead.plots, report.plots.len(), zones::plots(trace, &report)),
        ];
        let is_instead = others.iter().any(|&(is_asked, ..)| is_asked);
        if !is_instead {
            if trace.totals().zones() == 0 && trace.totals().count(Kind::Sample) > 0 {
                terminal::note("the trace has no zones, but it has samples, which --samples shows");
            }
            printing
                .print(zones::by_name(trace, order.apply(&report.zones)).grouped(is_grouped))?;
        }
        for (is_asked, rows, sheet) in others {
            let is_appended = !is_instead && printing.is_table() && rows > 0;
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
