//! The build without `tracing-enabled`: the same surface as `on`, doing nothing.
// Without `std`, the items that only the `std` part of the API calls are unused.
#![cfg_attr(not(feature = "std"), allow(dead_code))]

use core::fmt::Arguments;
use core::marker::PhantomData;
use core::time::Duration;

use crate::types::style::PlotStyle;
use crate::types::value::Value;

/// A name and a place in the source. Made by [`zone_site!`](crate::zone_site).
#[derive(Debug)]
pub struct Site(());

/// The id of a site. No value of it is ever made in this build.
pub struct SiteId(());

#[doc(hidden)]
impl Site {
    pub const fn __new(
        _: &str,
        _: &str,
        _: u32,
        _: Option<u32>,
        _: Option<fn() -> &'static str>,
    ) -> Site {
        Site(())
    }

    pub fn __zone_id(&self) -> Option<SiteId> {
        None
    }

    pub fn __event_id(&self) -> Option<SiteId> {
        None
    }

    pub fn __trigger_id(&self) -> Option<SiteId> {
        None
    }
}

/// The key of a field.
pub struct Key(());

#[doc(hidden)]
impl Key {
    pub const fn new(_: &str) -> Key {
        Key(())
    }
}

/// An open zone, which ends when this is dropped.
#[derive(Debug)]
#[must_use = "the zone ends when this is dropped"]
pub struct Zone(PhantomData<*const ()>);

/// Keeps the zone alive to the end of its block, so that the same programs compile with and
/// without the feature.
impl Drop for Zone {
    #[inline(always)]
    fn drop(&mut self) {}
}

#[doc(hidden)]
impl Zone {
    pub const __NONE: Zone = Zone(PhantomData);

    pub fn __open(_: SiteId, _: &[(&Key, Value<'_>)]) -> Zone {
        Zone::__NONE
    }

    pub fn __open_named(_: SiteId, _: Arguments<'_>) -> Zone {
        Zone::__NONE
    }

    pub fn __next(&mut self, _: SiteId, _: &[(&Key, Value<'_>)]) {}

    pub fn __is_recorded(&self) -> bool {
        false
    }

    pub fn __add(&self, _: &[(&Key, Value<'_>)]) {}
}

/// A future that records its polls and its span; without `tracing-enabled`, the future itself.
pub type InZone<F> = F;

#[doc(hidden)]
#[inline(always)]
pub fn in_zone<F>(future: F, _: &'static Site) -> F {
    future
}

#[doc(hidden)]
pub use in_zone as in_own_task;
pub(crate) use in_zone as in_task;

#[doc(hidden)]
pub fn plot(_: SiteId, _: f64) {}

#[doc(hidden)]
pub fn configure_plot(_: &str, _: PlotStyle) {}

#[doc(hidden)]
pub fn message(_: SiteId, _: Arguments<'_>) {}

#[doc(hidden)]
pub fn trigger(_: SiteId, _: Arguments<'_>) {}

#[doc(hidden)]
pub fn frame(_: Option<SiteId>) {}

#[inline(always)]
pub(crate) fn heartbeat(_: &'static Site) -> core::future::Pending<()> {
    core::future::pending()
}

#[inline(always)]
pub(crate) fn set_enabled(_: bool) {}

#[inline(always)]
pub(crate) fn flush(_: Duration) -> bool {
    true
}

pub(crate) struct Snapshot;

#[cfg(feature = "std")]
impl Snapshot {
    #[inline(always)]
    pub(crate) fn request(_: &std::path::Path, _: Option<Duration>) -> Snapshot {
        Snapshot
    }

    #[inline(always)]
    pub(crate) fn is_done(&self) -> bool {
        true
    }

    #[inline(always)]
    pub(crate) fn wait(self) -> std::io::Result<()> {
        Ok(())
    }
}

#[inline(always)]
pub(crate) fn set_thread_name(_: &str) {}

#[inline(always)]
pub(crate) fn set_process_name(_: &str) {}

#[inline(always)]
pub(crate) fn heap_alloc(_: usize, _: usize) {}

#[inline(always)]
pub(crate) fn heap_free(_: usize) {}

#[inline(always)]
pub(crate) fn in_pool(_: impl FnOnce() -> Option<SiteId>, _: Option<usize>, _: Option<usize>) {}

pub(crate) struct LockName;

pub(crate) struct LockSpan;

impl LockName {
    #[inline(always)]
    pub(crate) const fn new(_: &'static str) -> LockName {
        LockName
    }

    #[inline(always)]
    pub(crate) fn begin(&self, _: bool, _: bool) -> LockSpan {
        LockSpan
    }
}

pub(crate) struct Flow;

impl Flow {
    #[inline(always)]
    pub(crate) fn start(_: &Site) -> Flow {
        Flow
    }

    #[inline(always)]
    pub(crate) fn arrive(self) {}
}

pub(crate) struct Track;

impl Track {
    #[inline(always)]
    pub(crate) fn new(_: &str, _: f64) -> Track {
        Track
    }

    #[cfg(feature = "std")]
    #[inline(always)]
    pub(crate) fn calibrate(&mut self, _: u64, _: std::time::Instant) {}

    #[inline(always)]
    pub(crate) fn record<Z>(
        &mut self,
        _: &mut [Z],
        _: impl Fn(&Z) -> (u64, u64),
        _: impl Fn(&Z) -> Option<SiteId>,
    ) {
    }

    #[inline(always)]
    pub(crate) fn arrive(&self, _: Flow, _: u64) {}
}

#[cfg(feature = "log")]
#[inline(always)]
pub(crate) fn log(_: &log::Record<'_>) {}

#[cfg(feature = "tracing")]
pub(crate) struct Recorder;

#[cfg(feature = "tracing")]
impl Recorder {
    pub(crate) fn new() -> Recorder {
        Recorder
    }

    pub(crate) fn name_by(&mut self, _: &str) {}
}

#[derive(Debug, Default)]
pub(crate) struct Options;

#[cfg(feature = "std")]
impl Options {
    pub(crate) fn set(&mut self, _: &'static str, _: &std::ffi::OsStr) {}

    #[inline(always)]
    pub(crate) fn apply(self) -> Result<(), crate::types::AlreadyStarted> {
        Ok(())
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __function_zone {
    ($site:expr) => {
        if false {
            let _ = $site;
        }
    };
}
