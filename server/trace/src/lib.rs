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
//!
//! Each folder uses only those after it: `view` and `transform`, `formats`, `import`, `query`,
//! `index`, `store`, `model`, `io`.

mod formats;
mod import;
pub mod index;
mod io;
mod model;
pub mod query;
pub mod store;
pub mod transform;
pub mod view;

pub use formats::folded::write_folded;
pub use formats::source::Source;
pub use formats::{Format, export, json, perfetto, save};
pub use index::Trace;
pub use io::codec::{self, Compression};
pub use io::observer::{Observer, Silent};
pub use io::output;
pub use model::catalog::{self, Catalog};
pub use model::condition::Condition;
pub use model::field::group_order;
pub use model::gpu::short_kernel_name;
pub use model::json::arguments;
pub use model::selection::Selection;
pub use model::window::Window;
pub use tickscope_wire::{Batch, Cause, Event, Flags, Kind, Nanos, extra};
