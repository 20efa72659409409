//! One module for each command: its arguments, its help, and how it shows its result.

pub mod convert;
pub mod info;
pub mod listen;
pub mod recover;
pub mod report;
pub mod run;
pub mod summary;

use std::path::{Path, PathBuf};

use anyhow::Result;
use tickscope_trace::{Format, Trace};

use crate::terminal;

fn open(path: &Path) -> Result<Trace> {
    Trace::open(path, terminal::observer(path))
}

/// An output's name, which must say what format to write.
pub fn parse_output(text: &str) -> Result<PathBuf> {
    Format::of_name(text.as_ref()).map(|_| text.into())
}
