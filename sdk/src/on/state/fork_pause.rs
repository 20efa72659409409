//! Keeps our threads out of the program's allocator while the program forks.
//!
//! A program that has one thread of its own may fork with no care for locks. One that a thread
//! of ours held at that moment would stay locked in the child.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::control::wait_until;

/// How long a `fork` waits for our threads. They may be waiting for a disk or a name server, or for
/// a lock that the forking thread holds.
const PATIENCE: Duration = Duration::from_millis(100);

static FORKS: AtomicU32 = AtomicU32::new(0);
static WORKING: AtomicU32 = AtomicU32::new(0);

/// Runs one turn of the worker or the helper, at a time when the program is not forking.
pub(crate) fn between_forks<T>(work: impl FnOnce() -> T) -> T {
    WORKING.fetch_add(1, SeqCst);
    while FORKS.load(SeqCst) > 0 {
        WORKING.fetch_sub(1, SeqCst);
        let has_forked = wait_until(PATIENCE * 10, || FORKS.load(SeqCst) == 0);
        WORKING.fetch_add(1, SeqCst);
        if !has_forked {
            break;
        }
    }
    let result = work();
    WORKING.fetch_sub(1, SeqCst);
    result
}

pub(crate) fn begin() {
    FORKS.fetch_add(1, SeqCst);
    wait_until(PATIENCE, || WORKING.load(SeqCst) == 0);
}

pub(crate) fn end_in_parent() {
    // Recording may have started during this fork, which then was not counted.
    let _ = FORKS.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
}

pub(crate) fn end_in_child() {
    FORKS.store(0, SeqCst);
    WORKING.store(0, SeqCst);
}
