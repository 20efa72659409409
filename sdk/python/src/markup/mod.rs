//! What a program writes.

mod block;
mod decorator;
mod events;
mod steps;
mod values;

pub use block::{Zone, zone};
pub use decorator::instrument_zone;
pub use events::{flush, frame, log, message, plot, set_enabled, set_process_name, trigger};
