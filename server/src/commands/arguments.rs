//! Arguments that several commands take.

use std::cell::Cell;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use clap::Args;
use tickscope_trace::output::Output;
use tickscope_trace::{Compression, Format};

use crate::question::wrong_usage;
use crate::sheet::Sheet;
use crate::{terminal, units};

#[derive(Args)]
pub(super) struct Writing {
    /// Compress the output so, such as zstd or gzip:9 [default: as the input]
    #[arg(long, value_name = "ALG[:LEVEL]")]
    pub compression: Option<Compression>,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
}

impl Writing {
    pub(super) fn check(&self, format: Format) -> Result<()> {
        format.compression(self.compression, Compression::LZ4).map(drop).map_err(wrong_usage)
    }

    /// Begins the output file, and so fails now if it could not be written later.
    pub(super) fn create(&self, path: &Path) -> Result<Output> {
        match units::is_page(path) {
            true if self.compression.is_some() => {
                return Err(wrong_usage("an .html file takes no --compression"));
            }
            true => {}
            false => self.check(Format::of_name(path)?)?,
        }
        Output::create(path, self.force)
    }
}

#[derive(Args)]
pub(crate) struct Printing {
    /// Print a JSON array, with times in nanoseconds
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV, with times in nanoseconds
    #[arg(long)]
    csv: bool,
    /// Print only the first N rows
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Whether any sheet so far had a row.
    #[arg(skip)]
    pub had_rows: Cell<bool>,
}

impl Printing {
    pub(crate) fn is_table(&self) -> bool {
        !self.json && !self.csv
    }

    pub(crate) fn print(&self, mut sheet: Sheet<'_>) -> Result<()> {
        self.had_rows.set(self.had_rows.get() || !sheet.is_empty());
        let (sheet, mut out) = (sheet.top(self.top.unwrap_or(usize::MAX)), terminal::results());
        match (self.json, self.csv) {
            (true, _) => sheet.write_json(&mut out)?,
            (_, true) => sheet.write_csv(&mut out)?,
            _ => sheet.write_table(&mut out)?,
        }
        Ok(out.flush()?)
    }
}
