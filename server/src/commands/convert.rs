use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tickscope_trace::Compression;
use tickscope_trace::output::Output;

use super::summary;

/// Write a trace in the format that OUT's extension names
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector convert trace.tick trace.json.gz
  collector convert trace.tick small.tick --compression zstd:9")]
pub struct Arguments {
    #[arg(value_name = "IN")]
    input: PathBuf,
    #[arg(value_name = "OUT", value_parser = super::parse_output)]
    output: PathBuf,
    /// Compress OUT so, such as zstd or gzip:9
    #[arg(long, value_name = "ALG[:LEVEL]")]
    compression: Option<Compression>,
    /// Replace OUT if it exists
    #[arg(long)]
    force: bool,
}

impl Arguments {
    pub fn execute(self) -> Result<()> {
        let output = Output::create(&self.output, self.force)?;
        let trace = super::open(&self.input)?;
        tickscope_trace::save(&trace, &output, self.compression)?;
        summary::saved(&trace, &[(&self.output, output.close().publish()?)]);
        Ok(())
    }
}
