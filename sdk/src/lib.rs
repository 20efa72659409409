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
//! Recording never allocates, locks or blocks. When memory runs short, short zones keep their counts
//! and times and lose their places on the timeline, unless you choose [`OnFull::Wait`].
//!
//! Without its default feature `std`, the crate is `no_std`. It keeps the macros, and can
//! record only where it is built with `std` after all.
#![cfg_attr(not(feature = "std"), no_std)]

mod allocator;
#[cfg(feature = "std")]
mod builder;
mod device;
#[cfg(feature = "std")]
mod device_clock;
#[cfg(feature = "tracing")]
mod layer;
#[cfg(feature = "log")]
mod logger;
mod macros;
#[cfg(feature = "std")]
mod snapshot;
#[cfg(feature = "std")]
pub mod sync;
mod types;

#[cfg(not(feature = "tracing-enabled"))]
mod off;
#[cfg(feature = "tracing-enabled")]
mod on;
use core::time::Duration;

pub use allocator::{Allocator, Pool};
#[cfg(feature = "std")]
pub use builder::{Builder, OnFull};
pub use device::{Flow, Track, TrackZone};
#[cfg(feature = "tracing")]
pub use layer::TracingLayer;
#[cfg(feature = "log")]
pub use logger::Logger;
#[cfg(not(feature = "tracing-enabled"))]
use off as backend;
#[cfg(feature = "tracing-enabled")]
use on as backend;
#[cfg(feature = "std")]
pub use snapshot::{Snapshot, snapshot, snapshot_last};
pub use tickscope_macros::instrument_zone;
#[cfg(feature = "std")]
pub use types::AlreadyStarted;

pub use crate::backend::{InZone, Site, Zone};

/// What the macros expand to. Not a part of the API.
#[doc(hidden)]
pub mod __private {
    #[cfg(feature = "tracing-enabled")]
    pub use crate::backend::foreign;
    pub use crate::backend::{
        Key, configure_plot, frame, in_own_task, in_zone, message, plot, trigger,
    };
    #[cfg(feature = "std")]
    pub use crate::device_clock::DeviceClock;
    pub use crate::types::COMPILED_IN;
    pub use crate::types::style::{PlotStyle, Unit};
    pub use crate::types::value::{Given, Number, Shown};

    /// Counts a zone that could not be recorded.
    #[inline]
    pub fn lose_zone() {
        #[cfg(feature = "tracing-enabled")]
        foreign::lose(foreign::Loss::Zone);
    }

    /// Makes a closure one that is called once, so that it may return what it has captured.
    #[inline(always)]
    pub fn call_once<T>(body: impl FnOnce() -> T) -> T {
        body()
    }

    /// Ends a branch that is never taken, without telling the compiler that it does not return.
    #[inline(always)]
    pub fn never<T>() -> T {
        unreachable!()
    }

    /// Boxes a future that was boxed already, once it is in a zone.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub fn pin<F>(future: F) -> core::pin::Pin<Box<F>> {
        Box::pin(future)
    }
}

/// Settings in code, for use before the first event. See [`Builder`].
#[cfg(feature = "std")]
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

/// A future that never completes, and shows when its executor stalls. It asks to be polled every 10 ms, and each
/// poll marks a frame of the series that `site` names. So `--keep-when 'executor>50ms'` keeps a stall that delays
/// work before any of its spans has begun. The future has a thread as its timer.
///
/// ```
/// # fn spawn(_: impl Future + Send + 'static) {}
/// spawn(tickscope::heartbeat(tickscope::zone_site!("executor")));
/// ```
#[inline]
pub fn heartbeat(site: &'static Site) -> impl Future<Output = ()> + Send {
    backend::heartbeat(site)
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

    /// Records what [`in_zone`](Self::in_zone) does, and also for how long the future was woken and
    /// not yet polled. The task's parent is the span that is being polled during this call, so the
    /// link holds across a `spawn`.
    ///
    /// The future is polled with a waker that stands before the executor's, which takes one allocation.
    /// An executor that takes no waker but its own, such as Embassy's, needs `in_zone` instead.
    ///
    /// ```
    /// use tickscope::{FutureExt, zone_site};
    ///
    /// # tickscope::set_enabled(false);
    /// let task = async { 42 }.in_task(zone_site!("answer"));
    /// ```
    #[inline]
    fn in_task(self, site: &'static Site) -> InZone<Self> {
        backend::in_task(self, site)
    }
}

impl<F: Future> FutureExt for F {}
