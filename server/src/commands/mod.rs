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
pub mod sample;
pub mod split;
pub mod view;
pub mod why;

use std::path::Path;

use anyhow::Result;
use tickscope_trace::{Format, Trace};

use crate::cache::{self, source};

fn open(path: &Path) -> Result<Trace> {
    let source = source(path)?;
    match source.format {
        Format::Tick => cache::with_summaries(source.into_trace()?, path),
        _ => source.into_trace(),
    }
}
