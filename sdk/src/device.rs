//! Device tracks, whose work runs by another clock, and flows between zones.

use core::fmt;

use crate::{Site, backend};

/// A track of the timeline for a device's queue, whose times are known only afterwards.
///
/// ```
/// use std::time::Instant;
///
/// use tickscope::{Track, TrackZone, zone_site};
/// # tickscope::set_enabled(false);
/// # let (device_now, begin, end) = (1000, 1200, 1900);
///
/// let mut queue = Track::new("graphics queue", 1.0);
/// queue.calibrate(device_now, Instant::now());
/// // Later, once the device's timestamps have been read back:
/// queue.record(&mut [TrackZone::new(zone_site!("shadows"), begin, end)]);
/// ```
pub struct Track(backend::Track);

impl Track {
    /// A track whose clock advances by one tick in about `nanos_per_tick`.
    #[inline(always)]
    pub fn new(name: &str, nanos_per_tick: f64) -> Track {
        Track(backend::Track::new(name, nanos_per_tick))
    }

    /// Tells that the device's clock read `ticks` at `host`. One pair aligns the clocks. Further
    /// ones, at least 50 ms apart, take out their drift; the last 64 are used.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub fn calibrate(&mut self, ticks: u64, host: std::time::Instant) {
        self.0.calibrate(ticks, host);
    }

    /// Records zones that have ended. They are sorted here, and nest by their times. Before the
    /// first calibration they count as dropped, and one line on stderr says so.
    #[inline(always)]
    pub fn record(&mut self, zones: &mut [TrackZone]) {
        self.0.record(zones, |zone| (zone.start, zone.end), |zone| zone.site.__zone_id());
    }

    /// Ends a flow on this track, where the device's clock read `ticks`. That is usually the start
    /// of the zone that took the work up.
    #[inline(always)]
    pub fn arrive(&self, flow: Flow, ticks: u64) {
        self.0.arrive(flow.0, ticks);
    }
}

impl fmt::Debug for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Track").finish_non_exhaustive()
    }
}

/// A zone on a [`Track`].
#[derive(Clone, Copy, Debug)]
pub struct TrackZone {
    site: &'static Site,
    start: u64,
    end: u64,
}

impl TrackZone {
    /// A zone between two readings of the device's clock.
    #[inline(always)]
    pub fn new(site: &'static Site, start: u64, end: u64) -> TrackZone {
        TrackZone { site, start, end }
    }
}

/// An arrow that has started in one zone, and travels with the work to another. Made by
/// [`flow!`](crate::flow). If it is dropped, there is no arrow.
#[must_use = "an arrow is drawn once it arrives"]
pub struct Flow(backend::Flow);

impl Flow {
    #[doc(hidden)]
    #[inline(always)]
    pub fn __start(site: &'static Site) -> Flow {
        Flow(backend::Flow::start(site))
    }

    /// Ends the flow in the calling thread's open zone.
    #[inline(always)]
    pub fn arrive(self) {
        self.0.arrive();
    }
}

impl fmt::Debug for Flow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Flow").finish_non_exhaustive()
    }
}
