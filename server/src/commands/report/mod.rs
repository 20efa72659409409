pub(crate) mod allocation_stacks;
mod gpu;
mod resources;
mod samples;
mod zones;

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use tickscope_trace::query::StackQuestion;
use tickscope_trace::{Kind, Selection, Trace, group_order, query};

use self::samples::Shape;
use self::zones::Order;
use super::arguments::Printing;
use crate::explanation::Needs;
use crate::question::{Grouping, Selecting, wrong_usage};
use crate::{closing_lines, terminal};

/// Show where the time went
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector report trace.tick --sort self --top 10
  collector report trace.tick --tree --from 61.2s --to 61.3s
  collector report trace.tick --where 'status>=500' --group-by route
  collector report trace.tick --name decode --sum bytes
  collector report trace.tick --slowest 10 --frames --frame-zone update
  collector report trace.tick --samples --own --lines
  collector report trace.tick --waits --zone request
  collector report pytorch.json.gz --gpu
  collector report trace.tick --csv > zones.csv")]
#[command(group = ArgGroup::new("stacked").args(["samples", "waits"]))]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    file: PathBuf,
    /// The order of the zones or functions [default: total; with --samples, self]
    #[arg(long, value_name = "KEY")]
    sort: Option<Order>,
    /// Add up this numeric field of the zones or spans, and show the time for one unit of it
    #[arg(long, value_name = "KEY", conflicts_with_all = ["tree", "slowest", "frames", "plots", "memory", "locks", "stacked", "parallelism"])]
    sum: Option<String>,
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
    /// How busy the devices were, their kernels, and the zones that launched those
    #[arg(long, conflicts_with_all = ["tree", "slowest", "sum", "group_by", "csv"])]
    gpu: bool,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        self.selecting.check()?;
        let is_tree = self.tree || self.callers.is_some();
        let group_by = self.grouping.group_by.as_deref();
        if group_by.is_some()
            && (is_tree || self.stacks || self.instead.plots || self.instead.parallelism)
        {
            return Err(wrong_usage(
                "--group-by is not for --tree, --callers, --stacks, --plots or --parallelism; pick one value with --where",
            ));
        }
        let trace = super::open(&self.file)?;
        query::check_keys(&[&trace], self.sum.as_deref().as_slice())?;
        self.print(&trace, self.selecting.of(&trace, group_by)?)?;
        if self.printing.had_rows.get() {
            Ok(())
        } else {
            self.selecting.fields.tell_of_keys(&trace)
        }
    }

    fn print(&self, trace: &Trace, selection: Selection) -> Result<()> {
        let InsteadOfZones { plots, memory, locks, samples, waits, parallelism, .. } = self.instead;
        let is_by_place = memory || locks || samples || waits || parallelism;
        let (printing, group_by) = (&self.printing, self.grouping.group_by.as_deref());
        closing_lines::losses(trace);
        if !(plots || self.instead.frames) {
            let needs_place = self.tree
                || group_by.or(self.sum.as_deref()).is_some()
                || is_by_place
                || self.slowest.is_some();
            closing_lines::folded(
                trace,
                &selection,
                if needs_place { Needs::Place } else { Needs::Name },
            )?;
        }
        if samples || waits {
            let kind = if waits { Kind::Wait } else { Kind::Sample };
            let question =
                StackQuestion { kind, zone: self.zone.as_deref(), is_own: self.own, group_by };
            let shape = match &self.callers {
                Some(function) => Shape::CallersOf(function),
                None if self.tree => Shape::Tree,
                None if self.lines => Shape::Lines,
                None => Shape::Rows,
            };
            return samples::print(trace, (selection, question), (shape, self.sort), printing);
        }
        if self.instead.gpu {
            return gpu::print(trace, &selection, self.sort, printing);
        }
        if parallelism {
            return printing.print(zones::parallelism(query::parallelism(trace, &selection)?));
        }
        if self.tree && self.instead.spans {
            return printing.print(zones::tree(&query::span_tree(trace, &selection)?, "async"));
        }
        if self.tree {
            return printing.print(zones::tree(&query::call_tree(trace, &selection)?, "zone"));
        }
        if self.stacks {
            return allocation_stacks::print(trace, selection, printing);
        }
        if self.instead.memory {
            return resources::memory(trace, &selection, group_by, printing);
        }
        if self.instead.locks {
            return resources::locks(trace, &selection, group_by, printing);
        }
        let question =
            query::Question { sum: self.sum.clone(), ..self.grouping.question(selection) };
        if let Some(count) = self.slowest {
            let subject = match self.instead {
                InsteadOfZones { spans: true, .. } => query::Subject::Spans,
                InsteadOfZones { frames: true, .. } => query::Subject::Frames,
                _ => query::Subject::Zones,
            };
            let calls = query::slowest(trace, &question, subject, count)?;
            return printing.print(zones::calls(trace, &calls));
        }
        self.print_by_name(trace, question)
    }

    /// Prints the sheet of spans, frames or plots that was asked for. With none, it prints the zones,
    /// and in a table, each of those sheets that has rows.
    fn print_by_name(&self, trace: &Trace, question: query::Question) -> Result<()> {
        let (printing, is_grouped) = (&self.printing, self.grouping.group_by.is_some());
        let (mut report, is_summed) = (query::report(trace, &question)?, self.sum.is_some());
        if let Some(key) = self
            .sum
            .as_ref()
            .filter(|_| report.zones.iter().chain(&report.spans).all(|row| row.sum.is_none()))
        {
            terminal::note(format_args!(
                "no selected call has a number to add up; {}",
                query::where_key_occurs(trace, key)?
            ));
        }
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
        report.frames.sort_by(|a, b| {
            (a.process, &a.name, group_order(&a.group)).cmp(&(
                b.process,
                &b.name,
                group_order(&b.group),
            ))
        });
        // Freeing the rows of a large report takes a tenth of its time, and the process is about to end.
        let report = std::mem::ManuallyDrop::new(report);
        let order = self.sort.unwrap_or(Order::Total);
        let others = [
            (
                self.instead.spans,
                report.spans.len(),
                zones::summed(zones::spans(order.apply(&report.spans)), is_summed)
                    .grouped(is_grouped),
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
            printing.print(
                zones::summed(zones::by_name(trace, order.apply(&report.zones)), is_summed)
                    .grouped(is_grouped),
            )?;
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
