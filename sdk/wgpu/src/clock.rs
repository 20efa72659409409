//! Converts the device's ticks to the host's time.
//!
//! wgpu cannot read both clocks at once. But a pass starts after its submission, and ends before its
//! timestamps are read, and that bounds the distance between the clocks from both sides.

use std::time::Instant;

/// A reading of the device's clock, and a moment of the host that bounds it.
type Bound = (u64, Instant);

pub struct Clock {
    origin: Instant,
    nanos_per_tick: f64,
    /// Ticks, and the nanoseconds since `origin` that they are taken to be.
    anchor: (u64, i64),
}

impl Clock {
    pub fn new(origin: Instant, nanos_per_tick: f64) -> Clock {
        Clock { origin, nanos_per_tick, anchor: (0, 0) }
    }

    /// The nanoseconds since the origin.
    pub fn nanos(&self, ticks: u64) -> u64 {
        self.signed_nanos(ticks).max(0) as u64
    }

    fn signed_nanos(&self, ticks: u64) -> i64 {
        let since = ticks.wrapping_sub(self.anchor.0) as i64 as f64 * self.nanos_per_tick;
        self.anchor.1.saturating_add(since.round() as i64)
    }

    fn host_nanos(&self, moment: Instant) -> i64 {
        (moment - self.origin).as_nanos() as i64
    }

    /// Takes the starts of passes on an idle device, each with its submission. The quickest is taken to have
    /// started at once, so times are early by that pass's true delay.
    pub fn align(&mut self, mut trips: impl Iterator<Item = Bound>) {
        if let Some((ticks, submitted)) = trips.next() {
            self.anchor = (ticks, self.host_nanos(submitted));
            trips.for_each(|trip| self.keep_after(trip));
        }
    }

    /// Moves the clock as little as it takes for some passes to lie between their submission and their
    /// reading. That follows drift, and a device whose clock was reset.
    pub fn keep_within(&mut self, start: Bound, (end, read): Bound) {
        if self.signed_nanos(end) > self.host_nanos(read) {
            self.anchor = (end, self.host_nanos(read));
        }
        self.keep_after(start);
    }

    fn keep_after(&mut self, (start, submitted): Bound) {
        if self.signed_nanos(start) < self.host_nanos(submitted) {
            self.anchor = (start, self.host_nanos(submitted));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn it_follows_the_quickest_trip_drift_and_a_reset() {
        let origin = Instant::now();
        let at = |nanos| origin + Duration::from_nanos(nanos);
        let mut clock = Clock::new(origin, 10.0);
        clock.align([(1005, at(0)), (1101, at(1000)), (1203, at(2000))].into_iter());
        assert_eq!(clock.nanos(1101), 1000);

        clock.keep_within((1400, at(3000)), (1450, at(9000)));
        assert_eq!(clock.nanos(1400), 3990);
        clock.keep_within((2000, at(9500)), (2100, at(10_900)));
        assert_eq!(clock.nanos(2100), 10_900);
        clock.keep_within((7, at(20_000)), (9, at(30_000)));
        assert_eq!([7, 9].map(|ticks| clock.nanos(ticks)), [20_000, 20_020]);
    }
}
