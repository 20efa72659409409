//! The raw clock, and its comparison with the monotonic one.

use once_cell::sync::OnceCell;
use tickscope_ring::{Reading, Ticks, Timebase};

use super::sys;

struct Source {
    /// `None` where the user asked for the system's clock.
    counter: Option<quanta::Clock>,
    is_fast: bool,
}

static SOURCE: OnceCell<Source> = OnceCell::new();

/// Picks the clock, which takes quanta 1 to 200 ms, and takes the first reading.
pub fn start(use_counter: bool) -> Timebase {
    let source = SOURCE.get_or_init(|| {
        let counter = use_counter.then(quanta::Clock::new);
        Source { is_fast: fast::reads(counter.as_ref()), counter }
    });
    let span = 1 << 32;
    let slope = source.counter.as_ref().map_or(span, |counter| counter.delta_as_nanos(0, span));
    Timebase::new(reading(), slope as i64)
}

#[inline]
pub fn now() -> Ticks {
    match SOURCE.get() {
        Some(Source { counter: Some(counter), .. }) => counter.raw(),
        _ => sys::monotonic() as Ticks,
    }
}

/// Whether [`halves`] reads the same clock as [`now`].
pub fn is_fast() -> bool {
    SOURCE.get().is_some_and(|source| source.is_fast)
}

/// Both clocks at one moment: the tightest of a few tries, since any one may be interrupted.
pub fn reading() -> Reading {
    let tries = [(); 3].map(|()| (now(), sys::monotonic(), now()));
    let tightest = tries.into_iter().min_by_key(|&(before, _, after)| after.wrapping_sub(before));
    let (before, nanos, after) = tightest.unwrap_or_default();
    Reading { ticks: before.midpoint(after), nanos }
}

pub use fast::halves;

/// `quanta::Clock::raw` is a call that joins the two halves of `rdtsc`. The ring wants them apart.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod fast {
    /// The lower and the upper half of the raw clock.
    #[inline(always)]
    pub fn halves() -> (u32, u64) {
        let (low, high): (u64, u64);
        // SAFETY: `rdtsc` only writes these two registers, and clears their upper halves.
        unsafe {
            std::arch::asm!("rdtsc", out("rax") low, out("rdx") high, options(nostack, preserves_flags));
            std::hint::assert_unchecked(low >> 32 == 0);
        }
        (low as u32, high)
    }

    /// quanta reads the system's clock instead where the counter is not invariant.
    pub fn reads(counter: Option<&quanta::Clock>) -> bool {
        let whole = |(low, high): (u32, u64)| high << 32 | u64::from(low);
        counter.is_some_and(|counter| {
            (0..3).any(|_| {
                let (before, raw, after) = (whole(halves()), counter.raw(), whole(halves()));
                (before..=after).contains(&raw)
            })
        })
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod fast {
    /// The lower and the upper half of the raw clock.
    #[inline(always)]
    pub fn halves() -> (u32, u64) {
        let now = super::now();
        (now as u32, now >> 32)
    }

    pub fn reads(_: Option<&quanta::Clock>) -> bool {
        true
    }
}
