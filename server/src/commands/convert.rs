use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tickscope_trace::query::code::SourceFolder;

use super::arguments::Writing;
use crate::{summary, units};

/// Write a trace in the format that OUT's extension names
#[derive(Args)]
#[command(after_help = "\
Formats: .tick, .json, .json.gz, .json.zst, .folded (for flame graphs) and .parquet.

Examples:
  collector convert trace.tick trace.json.gz
  collector convert trace.tick small.tick --compression zstd:9
  ssh host cat chrome.json.gz | collector convert - chrome.tick")]
pub struct Arguments {
    /// A trace, or - for stdin
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write
    #[arg(value_name = "OUT", value_parser = units::parse_output)]
    output: PathBuf,
    /// Keep the source files from this folder in the trace, for the viewer to show
    #[arg(long, value_name = "DIR", value_parser = units::parse_source_folder)]
    source: Option<SourceFolder>,
    #[command(flatten)]
    writing: Writing,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let output = self.writing.create(&self.output)?;
        let trace = super::source(&self.input)?.convert(
            &output,
            self.writing.compression,
            self.source.as_ref(),
        )?;
        summary::publish(&trace, output).map(drop)
    }
}
