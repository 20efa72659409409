//! Linux and macOS.
// The C library's types differ between the two.
#![allow(clippy::unnecessary_cast)]

mod descriptors;
mod files;
mod memory;
mod process;
mod sandbox;
mod signal_stack;
mod signals;
mod sockets;
mod threads;

use tickscope_wire::Nanos;

pub(crate) use self::descriptors::*;
pub(crate) use self::files::*;
pub(crate) use self::memory::*;
pub(crate) use self::process::*;
pub(crate) use self::sandbox::*;
pub(crate) use self::signals::*;
pub(crate) use self::sockets::*;
pub(crate) use self::threads::*;

fn read_clock(clock: libc::clockid_t) -> Option<Nanos> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call.
    let is_read = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    is_read.then_some(time.tv_sec as Nanos * 1_000_000_000 + time.tv_nsec as Nanos)
}

/// The clock that a stream's times count on. The collector's `system::monotonic_now` reads the same one.
pub(crate) fn monotonic() -> Nanos {
    // Apple's `CLOCK_MONOTONIC` counts only whole microseconds.
    #[cfg(target_vendor = "apple")]
    const CLOCK: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
    #[cfg(not(target_vendor = "apple"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;
    read_clock(CLOCK).unwrap_or_default()
}

/// The time that all threads of the process have spent on a processor.
pub(crate) fn process_cpu() -> Option<Nanos> {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub(crate) fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: `name` is valid for that length, and its last byte stays zero.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    std::ffi::CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned()
}

/// The soft limit on a resource, unless there is none.
macro_rules! limit_of {
    ($resource:ident) => {{
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: `limit` is valid for the call.
        unsafe { libc::getrlimit(libc::$resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur as u64)
    }};
}
use limit_of;
