//! Tells whether the program has restricted its own system calls since recording began.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;

const HAS_FILTER: u8 = 1;
/// Without privileges, a thread must set this before it adds a filter. That shows a new filter in a
/// container, where there is one from the start.
const GAINS_NO_PRIVILEGES: u8 = 2;
const UNKNOWN: u8 = u8::MAX;

/// Forked children inherit it.
static AT_START: AtomicU8 = AtomicU8::new(UNKNOWN);

#[cfg(target_os = "linux")]
fn restrictions() -> u8 {
    // SAFETY: only asks.
    let is_set = |option| unsafe { libc::prctl(option, 0_usize, 0_usize, 0_usize, 0_usize) } != 0;
    u8::from(is_set(libc::PR_GET_SECCOMP)) * HAS_FILTER
        + u8::from(is_set(libc::PR_GET_NO_NEW_PRIVS)) * GAINS_NO_PRIVILEGES
}

#[cfg(not(target_os = "linux"))]
fn restrictions() -> u8 {
    0
}

/// Whether the calling thread has got a seccomp filter since the first call of this. If so, opening
/// anything or starting a thread may kill the process.
pub(crate) fn is_newly_sandboxed() -> bool {
    let now = restrictions();
    let at_start = AT_START.compare_exchange(UNKNOWN, now, SeqCst, SeqCst).err().unwrap_or(now);
    now & HAS_FILTER != 0 && now & (HAS_FILTER | GAINS_NO_PRIVILEGES) != at_start
}

/// Has the C library open now what it would open later on the calling thread: glibc reads a file in
/// `/proc` when a thread's heap first shrinks.
pub(crate) fn prepare_for_sandbox() {
    /// Each is too small to get a mapping of its own, and together they are worth giving back.
    const BLOCKS: [usize; 6] = [100 << 10; _];
    // SAFETY: each block is freed once, and never used.
    unsafe {
        let blocks = BLOCKS.map(|bytes| std::hint::black_box(libc::malloc(bytes)));
        blocks.into_iter().rev().for_each(|block| libc::free(block));
    }
}
