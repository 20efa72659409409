//! Tells a process from a copy of it. `_Fork` and a raw `clone` run no fork handlers, so such a copy still
//! has its parent's rings, which are shared memory if there is a black box.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// On Linux it has pages to itself, which the kernel clears in every copy of the process.
#[cfg_attr(all(target_os = "linux", target_arch = "x86_64"), repr(align(4096)))]
#[cfg_attr(all(target_os = "linux", not(target_arch = "x86_64")), repr(align(65536)))]
struct Mark(AtomicU32);

static MARK: Mark = Mark(AtomicU32::new(0));

pub(crate) fn mark_process() {
    MARK.0.store(1, Relaxed);
    #[cfg(target_os = "linux")]
    // SAFETY: the pages hold only the mark, for which zero is valid.
    unsafe {
        libc::madvise(MARK.0.as_ptr().cast(), size_of::<Mark>(), libc::MADV_WIPEONFORK);
    }
}

/// Whether this very process has called [`mark_process`].
#[inline(always)]
pub(crate) fn is_process_marked() -> bool {
    cfg!(not(target_os = "linux")) || MARK.0.load(Relaxed) != 0
}

pub(crate) fn process_mark_address() -> *const AtomicU32 {
    &MARK.0
}
