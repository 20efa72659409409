//! The raw clock, and its comparison with the monotonic one.

use std::path::Path;

use once_cell::sync::OnceCell;
use tickscope_ring::{Reading, Ticks, Timebase};

use crate::on::sys;

#[derive(Clone, Copy, PartialEq)]
enum Source {
    /// The processor's counter.
    Counter,
    /// The system's clock, and unless the user asked for that, the reason.
    System(Option<&'static str>),
}

static SOURCE: OnceCell<Source> = OnceCell::new();
static FIRST_READING: OnceCell<Reading> = OnceCell::new();

/// Picks the clock, and takes the first reading.
pub(crate) fn start(use_counter: bool, sysfs: &Path) -> Reading {
    SOURCE.get_or_init(|| match use_counter.then(|| counter::flaw(sysfs)) {
        Some(None) => Source::Counter,
        flaw => Source::System(flaw.flatten()),
    });
    FIRST_READING.get_or_init(reading);
    reading()
}

/// A first estimate of the raw clock's rate, from the time since `first`. The worker refines it, so
/// no thread waits for a calibration.
pub(crate) fn timebase_since(first: Reading) -> Timebase {
    Timebase::between(first, reading())
}

/// Why the processor's counter is not used, though it was wanted.
pub(crate) fn counter_flaw() -> Option<&'static str> {
    let Source::System(flaw) = *SOURCE.get()? else { return None };
    flaw
}

/// Has a guest read the clock that its keeper does.
pub(crate) fn follow(is_counter: bool) {
    SOURCE.get_or_init(|| if is_counter { Source::Counter } else { Source::System(None) });
}

#[inline]
pub(crate) fn is_counter() -> bool {
    SOURCE.get() == Some(&Source::Counter)
}

#[inline]
pub(crate) fn now() -> Ticks {
    Ticks(if is_counter() { counter::read() } else { sys::monotonic() as u64 })
}

/// Whether [`halves`] reads the same clock as [`now`].
pub(crate) fn is_fast() -> bool {
    is_counter() || cfg!(not(target_arch = "x86_64"))
}

/// Both clocks at one moment: the tightest of a few tries, since any one may be interrupted.
pub(crate) fn reading() -> Reading {
    let tries = [(); 3].map(|()| (now(), sys::monotonic(), now()));
    let tightest = tries.into_iter().min_by_key(|&(before, _, after)| after.since(before));
    let (before, nanos, after) = tightest.unwrap_or_default();
    Reading { ticks: Ticks(before.0.midpoint(after.0)), nanos }
}

#[cfg(target_arch = "x86_64")]
pub(crate) use counter::halves;

/// The lower and the upper half of the raw clock.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn halves() -> (u32, u64) {
    let Ticks(now) = now();
    (now as u32, now >> 32)
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod counter {
    use std::arch::x86_64::__cpuid;

    /// The lower and the upper half of the counter.
    #[inline(always)]
    pub(crate) fn halves() -> (u32, u64) {
        let (low, high): (u64, u64);
        // SAFETY: `rdtsc` only writes these two registers, and clears their upper halves.
        unsafe {
            std::arch::asm!("rdtsc", out("rax") low, out("rdx") high, options(nostack, preserves_flags));
            std::hint::assert_unchecked(low >> 32 == 0);
        }
        (low as u32, high)
    }

    #[inline]
    pub(super) fn read() -> u64 {
        let (low, high) = halves();
        high << 32 | u64::from(low)
    }

    /// Why the counter cannot be trusted, if it cannot. A processor may claim a steady counter that
    /// differs between its cores. Linux tests that, and then takes `tsc` off its list of clocks.
    pub(super) fn flaw(sysfs: &std::path::Path) -> Option<&'static str> {
        const POWER_LEAF: u32 = 0x8000_0007;
        const IS_INVARIANT: u32 = 1 << 8;
        #[allow(unused_unsafe, reason = "the oldest Rust that the SDK supports needs it")]
        // SAFETY: every x86-64 processor has the instruction.
        let cpuid = |leaf| unsafe { __cpuid(leaf) };
        if cpuid(0x8000_0000).eax < POWER_LEAF || cpuid(POWER_LEAF).edx & IS_INVARIANT == 0 {
            return Some("its rate is not constant");
        }
        let list = sysfs.join("devices/system/clocksource/clocksource0/available_clocksource");
        let clocks = std::fs::read_to_string(list).ok()?;
        let is_listed = clocks.split_whitespace().any(|clock| clock.starts_with("tsc"));
        (!is_listed).then_some("the kernel has rejected it")
    }
}

#[cfg(not(target_arch = "x86_64"))]
#[allow(unsafe_code)]
mod counter {
    const EXISTS: bool = cfg!(all(target_arch = "aarch64", not(target_os = "ios")));

    #[inline(always)]
    pub fn read() -> u64 {
        #[cfg(target_arch = "aarch64")]
        {
            let ticks;
            // SAFETY: only reads the counter, which these systems let every program do.
            unsafe {
                std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags))
            };
            ticks
        }
        #[cfg(not(target_arch = "aarch64"))]
        0
    }

    pub fn flaw(_: &std::path::Path) -> Option<&'static str> {
        (!EXISTS).then_some("it cannot be read on this processor")
    }
}
