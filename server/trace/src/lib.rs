//! Stores, converts and queries traces that are larger than memory. No sockets, no printing.
//!
//! Every input becomes a [`Trace`]: an indexed `.tick` file, whose events are read a chunk at a
//! time and name their threads and sites through one [`Catalog`].

pub mod catalog;
pub mod codec;
mod format;
mod json;
mod observer;
pub mod output;
mod parallel;
pub mod query;
pub mod recover;
pub mod store;

pub use catalog::Catalog;
pub use codec::Compression;
pub use format::{Format, save};
pub use observer::{Observer, Silent};
pub use store::Trace;
pub use tickscope_wire::{Batch, Event, Flags, Kind, Nanos, extra};
