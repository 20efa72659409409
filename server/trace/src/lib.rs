//! Stores, converts and queries traces that are larger than memory. No sockets, no printing.
//!
//! Every input becomes a [`Trace`]: an indexed `.tick` file, whose events are read a chunk at a
//! time and name their threads and sites through one [`Catalog`].
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use tickscope_trace::store::Window;
//! use tickscope_trace::{Silent, Trace};
//!
//! let trace = Trace::open("trace.json.gz".as_ref(), Arc::new(Silent))?;
//! let start = trace.totals().start;
//! let mut first_second = trace.events(Window::new(start, start + 1_000_000_000));
//! while let Some((event, extra)) = first_second.next_event()? {
//!     println!("{} took {} ns", trace.catalog().name(&event, extra), event.duration);
//! }
//! # anyhow::Ok(())
//! ```
//!
//! [`query`] sums a trace up, [`transform`] makes new ones from it, and [`save`] writes it in any
//! [`Format`]. This crate is a part of the collector: its files are stable, its Rust API is not.

pub mod catalog;
pub mod code;
pub mod codec;
mod folded;
mod format;
pub mod json;
mod ledger;
mod nesting;
mod observer;
pub mod output;
mod parallel;
mod parquet;
pub mod query;
pub mod recover;
mod selection;
mod sorter;
mod source;
pub mod store;
pub mod transform;
pub mod upgrade;
pub mod view;

pub use catalog::Catalog;
pub use codec::Compression;
pub use format::{Format, export, save};
pub use observer::{Observer, Silent};
pub use selection::Selection;
pub use source::Source;
pub use store::Trace;
pub use tickscope_wire::{Batch, Cause, Event, Flags, Kind, Nanos, extra};
