use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use tickscope_trace::output::Output;
use tickscope_trace::query::code::SourceFolder;
use tickscope_trace::{Format, Selection};

use super::arguments::Writing;
use super::report::allocation_stacks;
use crate::question::wrong_usage;
use crate::viewer::Finding;
use crate::{cache, closing_lines, terminal, units};

/// Write a trace in the format that OUT's extension names
#[derive(Args)]
#[command(after_help = "\
Formats: .tick, .json, .json.gz, .json.zst, .pftrace and .perfetto-trace (each also with .gz),
.folded and .svg (for flame graphs), .parquet, and .html (which opens with nothing installed).

Examples:
  collector convert trace.tick trace.json.gz
  collector convert trace.tick trace.html
  collector convert trace.tick small.tick --compression zstd:9
  collector convert trace.tick leaks.folded --memory leaked
  ssh host cat chrome.json.gz | collector convert - chrome.tick")]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write
    #[arg(value_name = "OUT", value_parser = units::parse_output_or_page)]
    output: PathBuf,
    /// Keep the source files from this folder in the trace, for the viewer to show
    #[arg(long, value_name = "DIR", value_parser = units::parse_source_folder)]
    source: Option<SourceFolder>,
    /// For a .folded file: the call stacks of allocations, weighed by these bytes
    #[arg(long, value_name = "BYTES", conflicts_with = "source")]
    memory: Option<Bytes>,
    #[command(flatten)]
    writing: Writing,
}

#[derive(Clone, Copy, ValueEnum)]
enum Bytes {
    Leaked,
    Allocated,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let output = self.writing.create(&self.output)?;
        if let Some(bytes) = self.memory {
            return self.fold_allocations(bytes, output);
        }
        if units::is_page(&self.output) {
            let finding = Finding::of_default_subject(&self.input, cache::open(&self.input)?);
            return Finding { code: self.source, ..finding }.save(output);
        }
        let trace = super::source(&self.input)?.convert(
            &output,
            self.writing.compression,
            self.source.as_ref(),
        )?;
        closing_lines::publish(&trace, output).map(drop)
    }

    fn fold_allocations(&self, bytes: Bytes, output: Output) -> Result<()> {
        if Format::of_name(&self.output).ok() != Some(Format::Folded) {
            return Err(wrong_usage("--memory is for an output that ends in .folded"));
        }
        let trace = super::open(&self.input)?;
        let rows = allocation_stacks::rows(&trace, Selection::ALL)?;
        let weighed = rows.iter().map(|row| match bytes {
            Bytes::Leaked => (&row.stack[..], row.leaked_bytes.round() as u64),
            Bytes::Allocated => (&row.stack[..], row.allocated_bytes.round() as u64),
        });
        let weighed: Vec<_> = weighed.filter(|&(_, bytes)| bytes > 0).collect();
        tickscope_trace::write_folded(weighed.iter().copied(), output.file())?;
        let size = units::size(output.close().publish()?);
        let stacks = units::counted(weighed.len() as u64, "call stack");
        terminal::note(format_args!("saved {} ({size}): {stacks}", self.output.display()));
        closing_lines::losses(&trace);
        Ok(())
    }
}
