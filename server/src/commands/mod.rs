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
    // Once it has freed so large a block, glibc keeps smaller ones for reuse. Otherwise each slice of a
    // question faults its memory in anew, which takes a fifth of the time.
    drop(std::hint::black_box(Vec::<u8>::with_capacity(8 << 20)));
    let source = source(path)?;
    match source.format {
        Format::Tick => cache::with_summaries(source.into_trace()?, path).map(with_late_names),
        _ => source.into_trace(),
    }
}
