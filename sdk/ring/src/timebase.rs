//! Turns raw clock readings into nanoseconds on the monotonic clock.
//!
//! One calibration drifts by tens of microseconds a second, so the line is anchored anew at each
//! sweep, and its slope is measured again each second.

use bincode::{Decode, Encode};
use fearless_simd::{Simd, u32x8};
use tickscope_wire::vector::times_fraction;
use tickscope_wire::{Event, Nanos};

use crate::Ticks;

/// The slope is measured over at least this long, once the process is old enough.
const SLOPE_WINDOW: Nanos = 1_000_000_000;
/// While the process is younger than `SLOPE_WINDOW`, the slope is measured over at least this long.
const FIRST_SLOPE_WINDOW: Nanos = 100_000;
/// Clocks that disagree by this much, and by a hundredth of the time passed, have been stepped.
const STEP: Nanos = 200_000;
/// Threads go on writing during a sweep, but no sweep lags further behind its anchor than this.
const HORIZON: Nanos = 1_000_000;

/// Both clocks at one moment.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Reading {
    /// The raw clock.
    pub ticks: Ticks,
    /// The monotonic clock.
    pub nanos: Nanos,
}

/// The mapping from ticks to nanoseconds.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Timebase {
    anchor: Reading,
    /// Nanoseconds in 2^32 ticks.
    slope: i64,
    slope_start: Reading,
    slope_is_settled: bool,
    /// The anchor from before the raw clock last stepped, for the records still from then.
    before_step: Option<Reading>,
    /// No record can be later than this.
    horizon: Nanos,
}

impl Timebase {
    /// Starts from one reading and an estimate of the nanoseconds in 2^32 ticks.
    pub fn new(reading: Reading, slope: i64) -> Timebase {
        let horizon = Event::MAX_TIME;
        Timebase { anchor: reading, slope, slope_start: reading, horizon, ..Timebase::default() }
    }

    /// Starts from `first`, with the slope from there to `later`.
    pub fn between(first: Reading, later: Reading) -> Timebase {
        Timebase::new(first, slope(first, later).unwrap_or(1 << 32))
    }

    /// The time of the last reading.
    pub fn now(&self) -> Nanos {
        self.anchor.nanos
    }

    /// The raw clock at the last reading.
    pub(crate) fn ticks(&self) -> Ticks {
        self.anchor.ticks
    }

    /// The nanoseconds in 2^32 ticks.
    pub fn slope(&self) -> u64 {
        self.slope as u64
    }

    /// Takes in a new reading.
    pub fn observe(&mut self, reading: Reading) {
        let passed = reading.nanos - self.anchor.nanos;
        let error = self.on_line(self.anchor, reading.ticks).saturating_sub(reading.nanos);
        // The first estimate of the slope may be too rough to tell a step by.
        let is_measured = self.slope_is_settled
            || self.anchor.nanos - self.slope_start.nanos >= FIRST_SLOPE_WINDOW;
        if is_measured && error.saturating_abs() > STEP + passed / 100 {
            self.before_step = Some(self.anchor);
            self.slope_start = reading;
        }
        let window = reading.nanos - self.slope_start.nanos;
        let least = if self.slope_is_settled { SLOPE_WINDOW } else { FIRST_SLOPE_WINDOW };
        if let Some(slope) = slope(self.slope_start, reading).filter(|_| window >= least) {
            self.slope = slope;
            if window >= SLOPE_WINDOW {
                (self.slope_start, self.slope_is_settled) = (reading, true);
            }
        }
        self.anchor = reading;
    }

    /// Declares that every record about to be converted was written before `now`.
    pub(crate) fn bound(&mut self, now: Option<Nanos>) {
        self.horizon = now.map_or(Event::MAX_TIME / 2, |now| now + HORIZON);
    }

    #[inline(always)]
    fn on_line(&self, anchor: Reading, ticks: Ticks) -> Nanos {
        let since = i128::from(ticks.since(anchor.ticks).0 as i64);
        anchor.nanos.wrapping_add(((since * i128::from(self.slope)) >> 32) as i64)
    }

    /// The time of `ticks`, which is always later than `last`. So a thread's times never step
    /// back and never tie, and its nesting can be read from the times alone.
    #[inline(always)]
    pub fn after(&self, last: Nanos, ticks: Ticks) -> Nanos {
        let nanos = self.on_line(self.anchor, ticks);
        if nanos > last && nanos <= self.horizon { nanos } else { self.correct(last, ticks) }
    }

    /// The mapping for the ticks that have this upper half.
    pub(crate) fn epoch(&self, high: u32) -> Epoch<'_> {
        let ticks = Ticks(u64::from(high) << 32);
        Epoch { timebase: self, ticks, nanos: self.on_line(self.anchor, ticks) }
    }

    #[cold]
    fn correct(&self, last: Nanos, ticks: Ticks) -> Nanos {
        let is_off =
            (self.on_line(self.anchor, ticks).saturating_sub(last)).saturating_abs() > STEP;
        let earlier = self.before_step.filter(|_| is_off).map(|anchor| self.on_line(anchor, ticks));
        earlier.filter(|&nanos| nanos > last && nanos <= self.horizon).unwrap_or(last + 1)
    }
}

/// The nanoseconds in 2^32 ticks, unless the raw clock has not advanced.
fn slope(from: Reading, to: Reading) -> Option<i64> {
    let ticks = to.ticks.0.checked_sub(from.ticks.0)?;
    Some((i128::from(to.nanos - from.nanos) << 32).checked_div(ticks.into())? as i64)
}

/// [`Timebase::after`] with most of the arithmetic done beforehand.
#[derive(Clone, Copy)]
pub(crate) struct Epoch<'a> {
    timebase: &'a Timebase,
    ticks: Ticks,
    nanos: Nanos,
}

impl Epoch<'_> {
    /// The time of a reading without any correction, so it may be too early or past the horizon.
    #[inline(always)]
    pub(crate) fn on_line(&self, low: u32) -> Nanos {
        let since =
            (u128::from(u64::from(low) << 32) * u128::from(self.timebase.slope as u64)) >> 64;
        self.nanos.wrapping_add(since as Nanos)
    }

    /// The mapping of [`Epoch::on_line`], for the lower halves of times.
    #[inline(always)]
    pub(crate) fn low_line(&self) -> LowLine {
        let slope = self.timebase.slope as u64;
        LowLine { nanos: self.nanos as u32, whole: (slope >> 32) as u32, fraction: slope as u32 }
    }

    #[inline(always)]
    pub(crate) fn horizon(&self) -> Nanos {
        self.timebase.horizon
    }

    #[inline(always)]
    pub(crate) fn after(&self, last: Nanos, low: u32) -> Nanos {
        let nanos = self.on_line(low);
        if nanos > last && nanos <= self.horizon() {
            return nanos;
        }
        self.timebase.correct(last, Ticks(self.ticks.0 | u64::from(low)))
    }
}

/// [`Epoch::on_line`] in 32 bits, of which a vector holds twice as many.
#[derive(Clone, Copy)]
pub(crate) struct LowLine {
    nanos: u32,
    whole: u32,
    fraction: u32,
}

impl LowLine {
    #[inline(always)]
    pub(crate) fn at<S: Simd>(self, lows: u32x8<S>) -> u32x8<S> {
        lows * self.whole + times_fraction(lows, self.fraction) + self.nanos
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const SECOND: Nanos = 1_000_000_000;

    /// Two ticks a nanosecond, first estimated 50 ppm off.
    fn timebase() -> Timebase {
        Timebase::new(Reading { ticks: Ticks(10 * SECOND as u64), nanos: 0 }, (1 << 31) + 107_374)
    }

    fn observe(timebase: &mut Timebase, ticks: Nanos, nanos: Nanos) {
        timebase.observe(Reading { ticks: Ticks(ticks as u64), nanos });
        timebase.bound(Some(nanos));
    }

    #[test]
    fn a_wrong_calibration_does_not_accumulate() {
        let mut timebase = timebase();
        observe(&mut timebase, 7210 * SECOND, 3600 * SECOND);
        assert_eq!(timebase.after(0, Ticks(3610 * SECOND as u64)), 1800 * SECOND);
    }

    #[test]
    fn a_rough_first_estimate_is_not_taken_for_a_step() {
        let first = Reading { ticks: Ticks(0), nanos: 0 };
        let mut timebase = Timebase::between(first, Reading { ticks: Ticks(100), nanos: 100 });
        observe(&mut timebase, SECOND / 5, SECOND / 10);
        assert_eq!(timebase.after(0, Ticks(SECOND as u64 / 10)), SECOND / 20);
    }

    #[test]
    fn equal_and_falling_readings_still_advance() {
        let mut timebase = timebase();
        observe(&mut timebase, 12 * SECOND, SECOND);
        let first = timebase.after(0, Ticks(11 * SECOND as u64));
        assert_eq!(timebase.after(first, Ticks(11 * SECOND as u64)), first + 1);
        assert_eq!(timebase.after(first + 1, Ticks(11 * SECOND as u64 - 500)), first + 2);
    }

    #[test]
    fn records_on_both_sides_of_a_step_keep_their_times() {
        for step in [-8 * SECOND, 8 * SECOND] {
            let mut timebase = timebase();
            observe(&mut timebase, 12 * SECOND, SECOND);
            observe(&mut timebase, 14 * SECOND + step, 2 * SECOND);
            let before = timebase.after(SECOND, Ticks((12 * SECOND + 200) as u64));
            let after = timebase.after(before, Ticks((14 * SECOND + step - 200) as u64));
            assert_eq!((before, after), (SECOND + 100, 2 * SECOND - 100), "step {step}");
        }
    }
}
