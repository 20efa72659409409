//! The names of threads, and fibers.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};

use tickscope::__private::foreign;

use crate::text::{SharedText, Text};

/// The threads that were named last, for Tracy's `GetThreadName`.
static NAMES: [(AtomicU32, SharedText); 1024] =
    [const { (AtomicU32::new(0), SharedText::empty()) }; _];

fn name_of(thread: u32) -> Option<&'static SharedText> {
    NAMES.iter().find(|(id, _)| thread != 0 && id.load(Relaxed) == thread).map(|(_, name)| name)
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_thread_name(name: Text) {
    static NAMED: AtomicUsize = AtomicUsize::new(0);
    tickscope::set_thread_name(name.name());
    let thread = foreign::thread_id();
    let place = name_of(thread).unwrap_or_else(|| {
        let (id, place) = &NAMES[NAMED.fetch_add(1, Relaxed) % NAMES.len()];
        id.store(thread, Relaxed);
        place
    });
    place.set(name.bytes());
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_thread_id() -> u32 {
    foreign::thread_id()
}

/// The name that a thread has given itself, or null.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_name_of_thread(thread: u32) -> *const c_char {
    name_of(thread).map_or(std::ptr::null(), SharedText::as_ptr)
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_fiber_enter(name: Text) {
    foreign::enter_fiber(name.bytes());
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_fiber_leave() {
    foreign::leave_fiber();
}
