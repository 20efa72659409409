//! Receives programs' chunks over TCP, appends all of them or only incidents to `.tick` files, and
//! saves those.

mod arrival;
mod black_boxes;
mod connection;
mod files;
#[cfg_attr(not(target_os = "linux"), path = "no_handovers.rs")]
mod handovers;
mod incidents;
mod outputs;
mod quota;
mod receivers;
mod recorder;
mod rotation;
mod saver;
mod server;
mod session;
mod tls;

use std::path::PathBuf;

use clap::Args;
pub(crate) use incidents::KeepOptions;
pub(crate) use recorder::Recorder;
pub(crate) use server::{Server, Until, linger};
use tickscope_trace::query::code::SourceFolder;
use tickscope_trace::{Compression, Nanos};
pub(crate) use tls::TlsOptions;

use crate::{units, viewer};

/// The options that `--listen`, `run` and `sample` share.
#[derive(Args, Clone)]
#[group(skip)]
pub(crate) struct Options {
    /// Where to save: NAME.tick, or NAME.json.gz beside it. A taken name gets a number
    #[arg(short, long, value_name = "FILE", default_value = "trace.json.gz")]
    #[arg(value_parser = units::parse_output)]
    pub output: PathBuf,
    /// Replace the output if it exists
    #[arg(long)]
    pub force: bool,
    /// Compress the .tick file so, such as zstd or zstd:9 [default: lz4]
    #[arg(long, value_name = "ALG[:LEVEL]")]
    pub compression: Option<Compression>,
    /// Begin a new file whenever the .tick file has reached this size
    #[arg(long, value_name = "BYTES", value_parser = units::parse_size)]
    pub rotate_size: Option<u64>,
    /// Begin a new file this often
    #[arg(long, value_name = "TIME", value_parser = units::parse_period)]
    pub rotate_every: Option<Nanos>,
    /// Delete the oldest files of the output's name to stay within this total, exports included
    #[arg(long, value_name = "BYTES", value_parser = units::parse_size)]
    pub max_total: Option<u64>,
    /// Keep the source files from this folder in the trace, for the viewer to show
    #[arg(long, value_name = "DIR", value_parser = units::parse_source_folder)]
    pub source: Option<SourceFolder>,
    /// Show the capture in the browser as it arrives, and afterwards until Ctrl-C
    #[arg(long)]
    pub view: bool,
    #[command(flatten)]
    pub viewer: viewer::Options,
}

/// The shared secret, if one is set.
pub(crate) fn token() -> Option<String> {
    let token = std::env::var_os("TICKSCOPE_TOKEN").filter(|token| !token.is_empty());
    token.map(|token| token.to_string_lossy().into_owned())
}
