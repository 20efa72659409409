//! Device tracks. One thread at a time uses a track.

use std::time::{Duration, Instant};

use tickscope::__private::foreign::{Flow, Loss, Track, as_own};

use crate::site::named;
use crate::text::Text;

#[repr(C)]
pub struct TrackZone {
    name: Text,
    start: u64,
    end: u64,
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_track_new(name: Text, nanos_per_tick: f64) -> Box<Track> {
    as_own(|| Box::new(Track::new(name.name(), nanos_per_tick)))
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_track_delete(track: Option<Box<Track>>) {
    as_own(|| drop(track));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_track_calibrate(track: Option<&mut Track>, ticks: u64, nanos_ago: u64) {
    if let Some((track, host)) =
        track.zip(Instant::now().checked_sub(Duration::from_nanos(nanos_ago)))
    {
        track.calibrate(ticks, host);
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn tickscope_track_record(
    track: Option<&mut Track>,
    zones: *mut TrackZone,
    count: usize,
) {
    if let Some(track) = track.filter(|_| !zones.is_null()) {
        // SAFETY: the caller lends this many zones.
        let zones = unsafe { std::slice::from_raw_parts_mut(zones, count) };
        track.record(zones, |zone| (zone.start, zone.end), |zone| named(zone.name, Loss::Zone));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_track_arrive(track: Option<&Track>, flow: &mut Flow, ticks: u64) {
    track.inspect(|track| track.arrive(std::mem::take(flow), ticks));
}
