//! System calls. Each system has a module with the same functions.
#![allow(unsafe_code)]

#[cfg_attr(not(target_os = "linux"), path = "no_handover.rs")]
mod handover;
#[cfg_attr(not(target_os = "linux"), path = "no_other_copies.rs")]
mod other_copies;
mod process_mark;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "plain_resolver.rs"
)]
mod resolver;
#[cfg_attr(not(target_os = "linux"), path = "no_socket_owners.rs")]
mod socket_owners;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_stacks.rs"
)]
mod stacks;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

pub(crate) use handover::*;
pub(crate) use other_copies::*;
pub(crate) use process_mark::*;
pub(crate) use resolver::resolve;
pub(crate) use socket_owners::{SocketOwners, is_stranger};
pub(crate) use stacks::*;
use tickscope_wire::Cause;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// What to call when the system tells of an event in the life of the process.
pub(crate) struct Hooks {
    /// A thread that asked for it with `call_at_thread_exit` ends. Unix gives back the number.
    pub thread_exit: fn(Option<usize>),
    /// The process exits, with this status if that is known, or this library is unloaded.
    pub exit: fn(Option<i32>),
    /// A signal has come. Without a cause, it is not known to be fatal.
    pub signal: fn(Option<Cause>),
    pub before_fork: fn(),
    pub after_fork_in_parent: fn(),
    pub after_fork_in_child: fn(),
}

pub(crate) static HOOKS: LeakedRef<Hooks> = LeakedRef::new();

fn call_hook(call: impl FnOnce(&Hooks)) {
    if let Some(hooks) = HOOKS.get() {
        call(hooks);
    }
}

/// A descriptor whose closing tells a collector that the process has ended.
#[derive(Clone, Copy)]
pub(crate) enum SignOfLife {
    Socket,
    Rings,
}

/// An `Option<&'static T>` that can be swapped atomically.
pub(crate) struct LeakedRef<T>(AtomicPtr<T>);

impl<T: Sync> LeakedRef<T> {
    pub(crate) const fn new() -> Self {
        LeakedRef(AtomicPtr::new(std::ptr::null_mut()))
    }

    pub(crate) fn get(&self) -> Option<&'static T> {
        // SAFETY: `set` stores only null or a `&'static T`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub(crate) fn set(&self, value: Option<&'static T>) {
        self.0.store(value.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Release);
    }
}

/// What a thread of the SDK does. It comes in a box, so that `spawn` need not allocate.
pub(crate) trait Task: Send + 'static {
    fn run(self: Box<Self>);
}

/// The body of the thread that `spawn` starts.
///
/// # Safety
///
/// `task` is a leaked `Box<T>`, which nothing else uses.
unsafe fn run_task<T: Task>(task: *mut c_void) {
    // SAFETY: the caller's promise.
    let task = unsafe { Box::from_raw(task.cast::<T>()) };
    let _ = catch_unwind(AssertUnwindSafe(|| task.run()));
}
