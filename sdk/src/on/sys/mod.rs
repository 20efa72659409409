//! System calls. Each system has a module with the same functions.
#![allow(unsafe_code)]

#[cfg(unix)]
mod signal_stack;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

#[cfg(windows)]
pub use windows::*;
#[cfg(unix)]
pub use {signals::*, unix::*};

/// An `Option<&'static T>` that can be swapped atomically.
pub struct LeakedRef<T>(AtomicPtr<T>);

impl<T: Sync> LeakedRef<T> {
    pub const fn new() -> Self {
        LeakedRef(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub fn get(&self) -> Option<&'static T> {
        // SAFETY: `set` stores only null or a `&'static T`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub fn set(&self, value: Option<&'static T>) {
        self.0.store(value.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Release);
    }
}

/// The body of the thread that `spawn` starts.
///
/// # Safety
///
/// `work` is a leaked `Box<Box<dyn FnOnce() + Send>>`, which nothing else uses.
unsafe fn run_as_worker(work: *mut std::ffi::c_void) {
    super::memory::own_this_thread();
    // SAFETY: the caller's promise.
    let work = unsafe { Box::from_raw(work.cast::<Box<dyn FnOnce() + Send>>()) };
    let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
}
