//! One module for each command: its arguments, its help, and how it shows its result.

mod arguments;
pub mod convert;
pub mod diff;
pub mod dump;
pub mod filter;
pub mod info;
pub mod list;
pub mod listen;
pub mod merge;
pub mod recover;
pub mod report;
pub mod run;
pub mod split;
pub mod view;

use std::path::Path;

use anyhow::Result;
use tickscope_trace::{Source, Trace};

use crate::terminal;

fn source(path: &Path) -> Result<Source> {
    Source::open(path, terminal::observer(path))
}

fn open(path: &Path) -> Result<Trace> {
    source(path)?.into_trace()
}
