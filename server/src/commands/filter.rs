use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use tickscope_trace::Trace;
use tickscope_trace::transform::{self, Thinning};

use super::arguments::Writing;
use crate::functions::with_late_names;
use crate::question::Selecting;
use crate::viewer::Finding;
use crate::{closing_lines, terminal, units};

/// Keep some of the events, as a trace that opens alone
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector filter big.tick -o slow-frame.json.gz --from 61.2s --to 61.3s
  collector filter big.tick -o render.tick --thread render --min-duration 1ms
  collector filter service.tick -o shared.tick --drop-field user --drop-field host
  collector filter chrome.json.gz -o small.json.gz --keep-memory-dumps 2")]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The trace to write, or an .html file
    #[arg(short, long, value_name = "OUT", value_parser = units::parse_output_or_page)]
    output: PathBuf,
    #[command(flatten)]
    writing: Writing,
    /// Of Chrome's memory dumps, keep the last N detailed ones, filled up from the latest others
    #[arg(long, value_name = "N")]
    keep_memory_dumps: Option<usize>,
    /// Remove the fields with this key. `host` also removes the names of machines, and `command` the command lines
    #[arg(long, value_name = "KEY")]
    drop_field: Vec<String>,
    #[command(flatten)]
    selecting: Selecting,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        self.selecting.check()?;
        let output = self.writing.create(&self.output)?;
        let source = super::source(&self.input)?;
        let (len_before, trace) = (source.len, source.into_trace()?);
        let selection = self.selecting.of(&trace, None)?;
        transform::check_dropped(&trace, &self.drop_field)?;
        let thinning = Thinning {
            keep_memory_dumps: self.keep_memory_dumps,
            dropped_fields: self.drop_field,
            closes_frames: false,
        };
        if units::is_page(&self.output) {
            let kept = transform::filtered(&with_late_names(trace), &selection, &thinning)?;
            ensure!(kept.totals().events() > 0, "no event was selected");
            let finding = Finding::of_default_subject(&self.input, kept);
            return Finding { dropped_fields: &thinning.dropped_fields, ..finding }.save(output);
        }
        let kept =
            transform::filter(&trace, &selection, &thinning, &output, self.writing.compression)?;
        let len_after = closing_lines::publish(&kept, output)?;
        if let Some(offset) = closing_lines::offset_in_parent(&kept) {
            terminal::note(format_args!(
                "  its time zero is at {offset} of the trace that it was cut from"
            ));
        }
        if kept.totals().events() == 0 && trace.totals().events() > 0 {
            let duration = units::time(trace.totals().end - trace.totals().start);
            terminal::note(format_args!(
                "warning: no event was selected, of a trace of {duration}"
            ));
            self.selecting.fields.tell_of_keys(&trace)?;
        }
        if self.keep_memory_dumps.is_some() {
            terminal::print(comparison([&trace, &kept], [len_before, Some(len_after)]))?;
        }
        Ok(())
    }
}

fn comparison(traces: [&Trace; 2], sizes: [Option<u64>; 2]) -> String {
    let counts = traces.map(Trace::phases);
    let phases: BTreeSet<_> = counts.iter().flat_map(|counts| counts.keys()).collect();
    let row = |label: String, cells: [String; 2]| [label].into_iter().chain(cells).collect();
    let rows = phases.into_iter().map(|phase| {
        row(
            units::phase(*phase),
            counts.each_ref().map(|counts| counts.get(phase).unwrap_or(&0).to_string()),
        )
    });
    let sizes = row("size".into(), sizes.map(|size| size.map(units::size).unwrap_or_default()));
    terminal::table(&["phase", ">before", ">after"], rows.chain([sizes]))
}
