//! Converts a device's ticks to the host's time, for `tickscope-wgpu` and for Tracy's GPU zones.
//!
//! Few APIs can read both clocks at once. But work starts after its submission, and ends before its
//! timestamps are read, and that bounds the distance between the clocks from both sides.

use std::time::Instant;

/// A reading of the device's clock, and a moment of the host that bounds it.
type Bound = (u64, Instant);

/// Vulkan's counters have at least 36 bits, so any wrap is a multiple of this.
const SHORTEST_WRAP: u64 = 1 << 36;

/// The line from a device's ticks to nanoseconds since an origin.
#[derive(Debug)]
pub struct DeviceClock {
    origin: Instant,
    nanos_per_tick: f64,
    /// Ticks, and the nanoseconds since `origin` that they are taken to be.
    anchor: Option<(u64, i64)>,
}

impl DeviceClock {
    /// A clock that is not aligned yet.
    pub fn new(origin: Instant, nanos_per_tick: f64) -> DeviceClock {
        DeviceClock { origin, nanos_per_tick, anchor: None }
    }

    /// The nanoseconds since the origin.
    pub fn nanos(&self, ticks: u64) -> u64 {
        self.signed_nanos(ticks).unwrap_or(0).max(0) as u64
    }

    fn signed_nanos(&self, ticks: u64) -> Option<i64> {
        let (anchor, nanos) = self.anchor?;
        let since = ticks.wrapping_sub(anchor) as i64 as f64 * self.nanos_per_tick;
        Some(nanos.saturating_add(since.round() as i64))
    }

    fn host_nanos(&self, moment: Instant) -> i64 {
        (moment - self.origin).as_nanos() as i64
    }

    /// Takes the wraps of the counter out of a reading that was made between two moments.
    pub fn unwrapped(&self, ticks: u64, [earliest, latest]: [Instant; 2]) -> u64 {
        let Some(nanos) = self.signed_nanos(ticks) else { return ticks };
        let nearest = nanos.min(self.host_nanos(latest)).max(self.host_nanos(earliest));
        let wraps = (nearest as f64 - nanos as f64) / self.nanos_per_tick / SHORTEST_WRAP as f64;
        ticks.wrapping_add((wraps.round() as i64 as u64).wrapping_mul(SHORTEST_WRAP))
    }

    /// Takes a reading of both clocks at one moment.
    pub fn set(&mut self, (ticks, moment): Bound) {
        self.anchor = Some((ticks, self.host_nanos(moment)));
    }

    /// Moves the clock as little as it takes for some ticks to lie at or after a moment, such as their submission. With
    /// [`keep_before`](Self::keep_before), that follows drift, and a device whose clock was reset.
    pub fn keep_after(&mut self, (ticks, moment): Bound) {
        if self.signed_nanos(ticks).is_none_or(|nanos| nanos < self.host_nanos(moment)) {
            self.set((ticks, moment));
        }
    }

    /// The same for ticks that lie at or before a moment, such as their reading.
    pub fn keep_before(&mut self, (ticks, moment): Bound) {
        if self.signed_nanos(ticks).is_none_or(|nanos| nanos > self.host_nanos(moment)) {
            self.set((ticks, moment));
        }
    }

    /// Puts some work in its place, and turns its ticks into nanoseconds. Each piece is a start and an end, and was
    /// submitted no sooner than `submitted` says. All had ended by `read`.
    pub fn convert<Piece>(
        &mut self,
        pieces: &mut [Piece],
        times: impl Fn(&mut Piece) -> &mut [u64; 2],
        submitted: impl Fn(&Piece) -> Instant,
        read: Instant,
    ) {
        for piece in &mut *pieces {
            let (submitted, [start, end]) = (submitted(piece), times(piece));
            *start = self.unwrapped(*start, [submitted, read]);
            self.keep_after((*start, submitted));
            *end = self.unwrapped(*end, [submitted, read]);
        }
        for piece in &mut *pieces {
            self.keep_before((times(piece)[1], read));
        }
        for piece in pieces {
            let times = times(piece);
            *times = times.map(|ticks| self.nanos(ticks));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn converted<const N: usize>(
        clock: &mut DeviceClock,
        mut pieces: [[u64; 2]; N],
        bounds: [u64; 2],
    ) -> [[u64; 2]; N] {
        let [submitted, read] = bounds.map(|nanos| clock.origin + Duration::from_nanos(nanos));
        clock.convert(&mut pieces, |piece| piece, |_| submitted, read);
        pieces
    }

    #[test]
    fn it_follows_the_quickest_trip_drift_and_a_reset() {
        let mut clock = DeviceClock::new(Instant::now(), 10.0);
        for (ticks, submitted) in [(1005, 0), (1101, 1000), (1203, 2000)] {
            converted(&mut clock, [[ticks; 2]], [submitted, submitted + 900]);
        }
        assert_eq!(clock.nanos(1101), 1000);
        assert_eq!(converted(&mut clock, [[1400, 1450]], [3000, 9000]), [[3990, 4490]]);
        assert_eq!(converted(&mut clock, [[2000, 2100]], [9500, 10_900]), [[9900, 10_900]]);
        assert_eq!(converted(&mut clock, [[7, 9]], [20_000, 30_000]), [[20_000, 20_020]]);
    }

    #[test]
    fn a_counter_of_36_bits_may_wrap_between_passes_and_within_one() {
        let (mut clock, top) = (DeviceClock::new(Instant::now(), 50.0), SHORTEST_WRAP);
        converted(&mut clock, [[top - 1000; 2]], [0, 100]);
        let passes = [[top - 100, top - 50], [top - 10, 10], [20, 40]];
        let expected = [[45_000, 47_500], [49_500, 50_500], [51_000, 52_000]];
        assert_eq!(converted(&mut clock, passes, [40_000, 60_000]), expected);
        assert_eq!(converted(&mut clock, [[1000, 1100]], [90_000, 200_000]), [[100_000, 105_000]]);
    }
}
