//! The GIL and `os._exit`, as the interpreter's calls into the C library show them.
//!
//! Python has no event for either. But it signals one condition variable whenever it drops the GIL, and another whenever
//! it takes it, and it waits on the first while the GIL is taken. So we stand in for those calls, in its table of imports.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use libc::{pthread_cond_t, pthread_mutex_t, timespec};
use pyo3::prelude::*;
use tickscope::__private::foreign::{self, LockState, Place, Ticks};
use tickscope_imports::Module;

static GIL: LockState = LockState::unused();
/// The addresses of the two condition variables.
static DROPPED: AtomicUsize = AtomicUsize::new(0);
static TAKEN: AtomicUsize = AtomicUsize::new(0);
static WAITERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static IS_LEARNING: Cell<bool> = const { Cell::new(false) };
    static IS_WAITING: Cell<bool> = const { Cell::new(false) };
    static HELD_SINCE: Cell<Option<Ticks>> = const { Cell::new(None) };
}

fn gil() -> Place<'static> {
    Place { name: b"GIL", ..Place::default() }
}

/// Installs the hooks, unless that is done.
pub fn install(py: Python<'_>) {
    static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
    if IS_INSTALLED.swap(true, Relaxed) {
        return;
    }
    let replacements = [
        ("pthread_cond_timedwait", timed_wait as _),
        ("pthread_cond_signal", signal as _),
        ("_exit", exit as _),
    ];
    if let Some(interpreter) = Module::all().find(|it| it.holds(pyo3::ffi::PyEval_SaveThread as _))
    {
        // SAFETY: they have the types of the C library's, and this module is never unloaded.
        unsafe { interpreter.replace_imports(&replacements) };
    }
    // To drop the GIL and take it again shows which variables are its own.
    IS_LEARNING.set(true);
    py.detach(|| ());
    IS_LEARNING.set(false);
    extern "C" fn forget_waiters() {
        WAITERS.store(0, Relaxed);
    }
    // SAFETY: the handler only stores a number.
    unsafe { libc::pthread_atfork(None, None, Some(forget_waiters)) };
}

/// Python reads `errno` after it has taken the GIL again, and recording may call the kernel.
fn keeping_errno(record: impl FnOnce()) {
    // SAFETY: it is the calling thread's own.
    let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    record();
    // SAFETY: as above.
    unsafe { *errno = before };
}

unsafe extern "C" fn timed_wait(
    variable: *mut pthread_cond_t,
    mutex: *mut pthread_mutex_t,
    until: *const timespec,
) -> c_int {
    if variable.addr() == DROPPED.load(Relaxed) && !IS_WAITING.replace(true) {
        WAITERS.fetch_add(1, Relaxed);
        keeping_errno(|| GIL.begin_wait(false, gil));
    }
    // SAFETY: these are the interpreter's own arguments.
    unsafe { libc::pthread_cond_timedwait(variable, mutex, until) }
}

unsafe extern "C" fn signal(variable: *mut pthread_cond_t) -> c_int {
    let address = variable.addr();
    if address == DROPPED.load(Relaxed) {
        // A hold that nobody waited for tells nothing, and there is one around each system call.
        if let Some(since) = HELD_SINCE.take().filter(|_| WAITERS.load(Relaxed) > 0) {
            keeping_errno(|| GIL.record_hold(since, gil));
        }
    } else if address == TAKEN.load(Relaxed) {
        if IS_WAITING.replace(false) {
            WAITERS.fetch_sub(1, Relaxed);
            keeping_errno(LockState::end_wait);
        }
        HELD_SINCE.set(foreign::now());
    } else if IS_LEARNING.get() {
        let unknown = if DROPPED.load(Relaxed) == 0 { &DROPPED } else { &TAKEN };
        unknown.store(address, Relaxed);
        HELD_SINCE.set(foreign::now());
    }
    // SAFETY: this is the interpreter's own argument.
    unsafe { libc::pthread_cond_signal(variable) }
}

/// The workers of `multiprocessing` leave this way, past all exit handlers.
extern "C" fn exit(status: c_int) -> ! {
    foreign::finish_before_exit(status);
    // SAFETY: it has no conditions.
    unsafe { libc::_exit(status) }
}
