//! One module for each command: its arguments, its help, and how it shows its result.

mod arguments;
pub(crate) mod convert;
pub(crate) mod diff;
mod diff_samples;
pub(crate) mod dump;
pub(crate) mod filter;
pub(crate) mod info;
pub(crate) mod list;
pub(crate) mod listen;
pub(crate) mod merge;
pub(crate) mod recover;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod sample;
pub(crate) mod split;
pub(crate) mod view;
pub(crate) mod why;

use std::path::Path;

use anyhow::Result;
use tickscope_trace::{Format, Trace};

use crate::cache::{self, source};
use crate::functions::with_late_names;

fn open(path: &Path) -> Result<Trace> {
    let source = source(path)?;
    match source.format {
        Format::Tick => cache::with_summaries(source.into_trace()?, path).map(with_late_names),
        _ => source.into_trace(),
    }
}
