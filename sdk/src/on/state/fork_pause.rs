//! Keeps the worker out of the program's allocator while the program forks.
//!
//! A program that has one thread of its own may fork with no care for locks. One that the worker
//! held at that moment would stay locked in the child.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::time::Duration;

use super::control::wait_until;

/// The worker may be waiting for a disk, or for a lock that the forking thread holds.
const PATIENCE: Duration = Duration::from_millis(100);

static FORKS: AtomicU32 = AtomicU32::new(0);
static IS_WORKING: AtomicBool = AtomicBool::new(false);

/// Runs a turn of the worker.
pub fn between_forks<T>(work: impl FnOnce() -> T) -> T {
    IS_WORKING.store(true, SeqCst);
    while FORKS.load(SeqCst) > 0 {
        IS_WORKING.store(false, SeqCst);
        let has_forked = wait_until(PATIENCE * 10, || FORKS.load(SeqCst) == 0);
        IS_WORKING.store(true, SeqCst);
        if !has_forked {
            break;
        }
    }
    let result = work();
    IS_WORKING.store(false, SeqCst);
    result
}

pub fn begin() {
    FORKS.fetch_add(1, SeqCst);
    wait_until(PATIENCE, || !IS_WORKING.load(SeqCst));
}

pub fn end_in_parent() {
    // Recording may have started during this fork, which then was not counted.
    let _ = FORKS.fetch_update(SeqCst, SeqCst, |forks| forks.checked_sub(1));
}

pub fn end_in_child() {
    FORKS.store(0, SeqCst);
    IS_WORKING.store(false, SeqCst);
}
