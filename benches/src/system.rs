//! CPU time and memory, from the kernel.
#![allow(unsafe_code)]

use std::process::Child;
use std::time::Duration;

/// What a process used.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// User and system time, of all its threads.
    pub cpu: Duration,
    /// Its largest resident size, in megabytes.
    pub peak_mb: f64,
}

/// The CPU time of the calling thread.
pub fn thread_cpu() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The CPU time of all threads of this process.
pub fn process_cpu() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Waits for a child, which must succeed.
pub fn wait(child: Child) -> anyhow::Result<Usage> {
    // SAFETY: all zeros is a valid `rusage`.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both places are valid for the call, and the process is our own child.
    let waited = unsafe { libc::wait4(child.id() as i32, &mut status, 0, &mut usage) };
    anyhow::ensure!(waited > 0 && status == 0, "a child failed, with wait status {status}");
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    let peak_mb = usage.ru_maxrss as f64 * 1024.0 / 1e6;
    Ok(Usage { cpu: time(usage.ru_utime) + time(usage.ru_stime), peak_mb })
}

/// Ends the process without its exit handlers. Tracy's waits for a viewer's goodbye.
pub fn exit_at_once() -> ! {
    // SAFETY: always safe.
    unsafe { libc::_exit(0) }
}
