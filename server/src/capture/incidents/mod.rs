//! Saves only the time around triggers.
//!
//! Every chunk goes into the `history`, and past a watcher. The `writer` decides which `file` a trigger
//! belongs to, and each file takes its chunks from the history.

mod file;
mod history;
mod writer;

use clap::Args;
use tickscope_trace::index::Limit;
use tickscope_trace::{Event, Nanos};
use tickscope_wire::incident::INCIDENTS_AN_HOUR;
pub(crate) use writer::IncidentWriter;

use crate::units;

#[derive(Args, Default)]
#[group(skip)]
#[command(next_help_heading = "Keeping only incidents")]
#[command(group = clap::ArgGroup::new("keep").multiple(true).conflicts_with_all(["rotate_size", "rotate_every"]))]
pub(crate) struct KeepOptions {
    /// Save only the time around a zone, span or frame called NAME that lasts longer than TIME, a trigger!, or a crash
    #[arg(long, value_name = "NAME>TIME", group = "keep", value_parser = parse_limit)]
    keep_when: Vec<Limit>,
    /// The time to save before a trigger [default: 2s]
    #[arg(long, value_name = "TIME", group = "keep", value_parser = parse_margin)]
    keep_before: Option<Nanos>,
    /// The time to save after it [default: 1s]
    #[arg(long, value_name = "TIME", group = "keep", value_parser = parse_margin)]
    keep_after: Option<Nanos>,
    /// The most memory for the events that wait for a trigger
    #[arg(long, value_name = "BYTES", default_value = "128MB", requires = "keep", value_parser = units::parse_size)]
    keep_memory: u64,
    /// The most incidents in an hour. Further triggers are counted
    #[arg(long, value_name = "N", default_value_t = INCIDENTS_AN_HOUR, requires = "keep", value_parser = clap::value_parser!(u32).range(1..))]
    max_incidents: u32,
}

impl KeepOptions {
    pub(crate) fn is_on(&self) -> bool {
        !self.keep_when.is_empty() || self.keep_before.or(self.keep_after).is_some()
    }
}

/// Sums of a few such times cannot overflow.
fn parse_margin(text: &str) -> Result<Nanos, String> {
    units::parse_time(text).map(|nanos| nanos.min(Event::MAX_TIME / 8))
}

fn parse_limit(text: &str) -> Result<Limit, String> {
    let parts = text.rsplit_once('>').filter(|(name, _)| !name.trim().is_empty());
    let (name, time) = parts.ok_or("expected NAME>TIME in quotes, such as 'frame>50ms'")?;
    Ok(Limit { name: name.trim().to_owned(), duration: parse_margin(time.trim())? })
}
