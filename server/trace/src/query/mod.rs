//! Questions about a trace, answered in one pass and in bounded memory.

mod durations;
mod interner;
mod nesting;
mod zones;

pub use durations::Durations;
pub use zones::{ZoneRow, zone_report};
