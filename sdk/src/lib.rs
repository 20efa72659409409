//! A profiler whose zones cost little more than reading the clock.
//!
//! ```
//! use tickscope::{frame, instrument_zone, message, plot, zone};
//!
//! #[instrument_zone]
//! fn step(bodies: usize) {
//!     zone!("solve", bodies = bodies);
//!     plot!("contacts", 3);
//!     message!("{bodies} bodies");
//!     frame!();
//! }
//! # tickscope::set_enabled(false);
//! # step(12);
//! ```
//!
//! Build with the feature `tracing-enabled`, and start the program with
//! `collector run -- ./program`. No `init` call is needed: the first event starts a worker thread,
//! and the end of the program delivers what is left.
//!
//! Without the feature everything here still exists. The macros type-check their arguments but
//! evaluate none, and leave no code, string or run-time dependency behind.
//!
//! Recording never allocates, locks or blocks. When memory is full, whole zones are dropped and
//! counted, unless you choose [`OnFull::Wait`].

mod allocator;
mod builder;
mod device;
#[cfg(feature = "log")]
mod logger;
mod macros;
#[allow(missing_docs)] // These two are reached only through `__private`.
mod style;
pub mod sync;
#[allow(missing_docs)]
mod value;

#[cfg(not(feature = "tracing-enabled"))]
mod off;
#[cfg(feature = "tracing-enabled")]
mod on;
use std::path::Path;
use std::time::Duration;

pub use allocator::{Allocator, Pool};
pub use builder::{AlreadyStarted, Builder, OnFull};
pub use device::{Flow, Track, TrackZone};
#[cfg(feature = "log")]
pub use logger::Logger;
#[cfg(not(feature = "tracing-enabled"))]
use off as backend;
#[cfg(feature = "tracing-enabled")]
use on as backend;
pub use tickscope_macros::instrument_zone;

pub use crate::backend::{InZone, Site, Zone};

/// What the macros expand to. Not a part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "tracing-enabled")]
    pub use crate::backend::foreign;
    pub use crate::backend::{Key, configure_plot, frame, message, plot};
    pub use crate::style::{PlotStyle, Unit};
    pub use crate::value::{Field, Number};

    pub const COMPILED_IN: bool = cfg!(feature = "tracing-enabled");
}

/// Settings in code, for use before the first event. See [`Builder`].
#[inline]
pub fn builder() -> Builder {
    Builder::default()
}

/// Switches recording on or off. Zones that are open still get their ends.
#[inline]
pub fn set_enabled(enabled: bool) {
    backend::set_enabled(enabled);
}

/// Waits up to `timeout` for all that was recorded so far to be written by the collector, and
/// returns whether it was. Where nothing was recorded, that is true at once.
#[inline]
pub fn flush(timeout: Duration) -> bool {
    backend::flush(timeout)
}

/// Saves the newest history, which the program keeps in memory with or without a collector, as a
/// `.tick` file at `path`. Recording goes on.
///
/// Does nothing without `tracing-enabled`. Fails if recording has never started.
#[inline]
pub fn snapshot(path: impl AsRef<Path>) -> std::io::Result<()> {
    backend::snapshot(path.as_ref())
}

/// Names the calling thread in the trace, in place of the name that it was spawned with.
/// The first 128 bytes are kept.
#[inline]
pub fn set_thread_name(name: &str) {
    backend::set_thread_name(name);
}

/// Names this process in the trace, in place of its executable. The first 128 bytes are kept.
#[inline]
pub fn set_process_name(name: &str) {
    backend::set_process_name(name);
}

/// Records any future as [`instrument_zone`] records an `async fn`.
pub trait FutureExt: Future + Sized {
    /// Records a zone for each poll, and one span from the first poll until the future completes
    /// or is dropped.
    ///
    /// ```
    /// use tickscope::{FutureExt, zone_site};
    ///
    /// let answer = async { 42 }.in_zone(zone_site!("answer"));
    /// ```
    #[inline]
    fn in_zone(self, site: &'static Site) -> InZone<Self> {
        backend::in_zone(self, site)
    }
}

impl<F: Future> FutureExt for F {}

/// A layer for `tracing_subscriber`, which needs the feature `tracing`.
///
/// A span is a zone each time it is entered, so each poll of a future is one, on the thread that
/// ran it. A span that is entered more than once also gets an async span, with all its fields.
/// Events are messages. Unlike the macros, the layer allocates for each span.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(tickscope::TracingLayer::new()).init();
/// ```
#[cfg(feature = "tracing")]
#[derive(Debug, Default)]
pub struct TracingLayer(());

#[cfg(feature = "tracing")]
impl TracingLayer {
    /// A layer that records all that reaches it. `with_filter` narrows that.
    pub fn new() -> TracingLayer {
        TracingLayer(())
    }
}
