use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use tickscope_trace::Nanos;
use tickscope_trace::index::Parking;
use tickscope_trace::transform::{self, Input};

use super::arguments::Writing;
use crate::question::wrong_usage;
use crate::{closing_lines, units};

/// Put several traces on one time axis, aligned by their wall clocks
#[derive(Args)]
#[command(after_help = "\
Examples:
  collector merge client.tick server.tick -o both.json.gz
  collector merge rank0.json.gz rank1.json.gz -o job.tick --offset rank1.json.gz=-2.5ms
  collector merge ours.tick pytorch.json -o both.tick --same-process")]
pub(crate) struct Arguments {
    /// The traces
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,
    /// The trace to write
    #[arg(short, long, value_name = "OUT", value_parser = units::parse_output)]
    output: PathBuf,
    /// Move the input FILE by TIME, which may be negative; without FILE, all inputs but the first
    #[arg(long, value_name = "[FILE=]TIME", value_parser = parse_offset, allow_hyphen_values = true)]
    offset: Vec<(Option<PathBuf>, Nanos)>,
    /// Join processes that have the same id, as when two tools traced one run
    #[arg(long)]
    same_process: bool,
    #[command(flatten)]
    writing: Writing,
}

fn parse_offset(text: &str) -> Result<(Option<PathBuf>, Nanos), String> {
    let (file, time) =
        text.rsplit_once('=').map_or((None, text), |(file, time)| (Some(file.into()), time));
    Ok((file, units::parse_shift(time)?))
}

fn is_same(a: &Path, b: &Path) -> bool {
    std::path::absolute(a).ok() == std::path::absolute(b).ok()
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let mut named = self.offset.iter().filter_map(|(file, _)| file.as_ref());
        if let Some(file) = named.find(|file| !self.inputs.iter().any(|input| is_same(input, file)))
        {
            return Err(wrong_usage(format_args!(
                "--offset names {}, which is not an input",
                file.display()
            )));
        }
        let output = self.writing.create(&self.output)?;
        let mut parking = Parking::default();
        let inputs = self.inputs.iter().enumerate().map(|(number, path)| {
            let applies = |file: &Option<PathBuf>| {
                file.as_ref().map_or(number > 0, |file| is_same(file, path))
            };
            let offset = self.offset.iter().rfind(|(file, _)| applies(file)).map(|&(_, time)| time);
            let source = super::source(path)?;
            let own_path = (source.is_tick_file() && path.is_file()).then(|| path.clone());
            let trace = crate::functions::with_late_names(source.into_trace()?);
            Ok(Input { trace: parking.park(trace, own_path)?, offset })
        });
        let merge = if self.same_process { transform::merge_same_pids } else { transform::merge };
        let merged =
            merge(&inputs.collect::<Result<Vec<_>>>()?, &output, self.writing.compression)?;
        closing_lines::publish(&merged, output).map(drop)
    }
}
