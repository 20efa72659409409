use std::collections::HashSet;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgGroup, Args};
use tickscope_trace::output::Folder;
use tickscope_trace::transform::{self, Cut, Part};
use tickscope_trace::{Format, Nanos};

use super::arguments::Writing;
use crate::{terminal, units};

/// Cut a trace into parts that each open alone, in the input's format
#[derive(Args)]
#[command(group = ArgGroup::new("cut").required(true))]
#[command(after_help = "\
Examples:
  collector split big.json.gz -o parts --size 100MB
  collector split train.tick -o steps --zone train_step")]
pub(crate) struct Arguments {
    /// A trace, a folder of them, or - for stdin
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The folder for the parts
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Cut this often
    #[arg(long, group = "cut", value_name = "TIME", value_parser = units::parse_period)]
    every: Option<Nanos>,
    /// Cut so that no part is larger
    #[arg(long, group = "cut", value_name = "BYTES", value_parser = units::parse_size)]
    size: Option<u64>,
    /// Cut where each zone or frame of this name starts
    #[arg(long, group = "cut", value_name = "NAME")]
    zone: Option<String>,
    #[command(flatten)]
    writing: Writing,
}

impl Arguments {
    pub(crate) fn execute(self) -> Result<()> {
        let cut = (self.every.map(Cut::Every).or(self.size.map(Cut::Size)))
            .unwrap_or_else(|| Cut::Zone(self.zone.clone().unwrap_or_default()));
        let source = super::source(&self.input)?;
        self.writing.check(source.format)?;
        let _folder = Folder::create(&self.output)?;
        let (stem, extension, trace) =
            (self.stem(), source.format.extension(), source.into_trace()?);
        // Names of one width sort in the order of time.
        let path = |number: usize, of: Option<usize>| {
            let width = of.map_or(5, |of| of.to_string().len().max(3));
            self.output.join(format!("{stem}-{number:0width$}{extension}"))
        };
        let parts =
            transform::split(&trace, &cut, &path, self.writing.force, self.writing.compression)?;

        let own: HashSet<_> = parts.iter().map(|part| part.file.path().to_owned()).collect();
        let is_stale = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let number = name
                .strip_prefix(&format!("{stem}-"))
                .and_then(|rest| rest.strip_suffix(extension));
            number.is_some_and(|number| number.parse::<u32>().is_ok()) && !own.contains(path)
        };
        let mut stale =
            std::fs::read_dir(&self.output)?.flatten().map(|entry| entry.path()).filter(is_stale);
        if let Some(first) = stale.next() {
            terminal::note(format_args!(
                "warning: {} and {} more are left from an earlier split",
                first.display(),
                stale.count()
            ));
        }

        let mut lines = Vec::new();
        for Part { window, file, .. } in parts {
            let (path, from) = (
                file.path().display().to_string(),
                window.from.max(trace.totals().start) - trace.totals().start,
            );
            let size = units::size(file.publish()?);
            lines.push(format!("{}  from {}  {size}", terminal::plain(&path), units::moment(from)));
        }
        let mut out = terminal::results();
        terminal::note(format_args!(
            "saved {} in {}",
            units::counted(lines.len() as u64, "part"),
            self.output.display()
        ));
        lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        Ok(out.flush()?)
    }

    fn stem(&self) -> String {
        let name = self
            .input
            .file_name()
            .filter(|name| *name != "-")
            .map_or("part".into(), |name| name.to_string_lossy());
        let extension = Format::of_name(&self.input).map_or(0, |format| format.extension().len());
        name[..name.len() - extension].trim_end_matches(".zip").to_owned()
    }
}
