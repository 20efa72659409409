//! Windows.

mod absent;
mod exits;
mod files;
mod handlers;
mod imports;
mod memory;
mod sockets;
mod threads;

use tickscope_wire::Nanos;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::{Performance, Threading};

pub(crate) use self::absent::*;
pub(crate) use self::exits::*;
pub(crate) use self::files::*;
pub(crate) use self::handlers::*;
pub(crate) use self::memory::*;
pub(crate) use self::sockets::*;
pub(crate) use self::threads::*;

pub(crate) fn monotonic() -> Nanos {
    let (mut ticks, mut frequency) = (0, 1);
    // SAFETY: both places are valid for the calls.
    unsafe {
        Performance::QueryPerformanceCounter(&mut ticks);
        Performance::QueryPerformanceFrequency(&mut frequency);
    }
    (i128::from(ticks) * 1_000_000_000 / i128::from(frequency.max(1))) as Nanos
}

/// The time that all threads of the process have spent on a processor.
pub(crate) fn process_cpu() -> Option<Nanos> {
    let mut times = [FILETIME::default(); 4];
    let [created, exited, kernel, user] = &mut times;
    // SAFETY: all four places are valid for the call.
    let is_read = unsafe {
        Threading::GetProcessTimes(Threading::GetCurrentProcess(), created, exited, kernel, user)
    } != 0;
    let nanos = |time: &FILETIME| {
        (Nanos::from(time.dwHighDateTime) << 32 | Nanos::from(time.dwLowDateTime)) * 100
    };
    is_read.then(|| nanos(kernel) + nanos(user))
}

pub(crate) fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}
