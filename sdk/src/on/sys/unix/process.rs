//! Hears of `fork`, and of the ends of threads and of the process.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64, AtomicU64};
#[cfg(target_os = "linux")]
use std::{ffi::c_int, ptr::null_mut};

use tickscope_wire::Nanos;

use super::{descriptors, monotonic};
use crate::on::sys::call_hook;

static STAYS_LOADED: AtomicBool = AtomicBool::new(false);

/// Whether this code is a part of the program itself, or of a shared library that cannot be unloaded.
pub(crate) fn stays_loaded() -> bool {
    STAYS_LOADED.load(Relaxed)
}

#[cfg(target_os = "linux")]
fn find_if_stays_loaded() -> bool {
    const DT_FLAGS_1: usize = 0x6fff_fffb;
    const DF_1_NODELETE: usize = 8;
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        is_first: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer from below. The program's own comes first.
        let (object, is_first) = unsafe { (&*object, is_first.cast::<bool>().replace(false)) };
        // SAFETY: as above.
        let segments =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let bias = object.dlpi_addr as usize;
        let offset = (&raw const STAYS_LOADED as usize).wrapping_sub(bias);
        let holds_us = segments.iter().any(|segment| {
            segment.p_type == libc::PT_LOAD
                && offset.wrapping_sub(segment.p_vaddr as usize) < segment.p_memsz as usize
        });
        if !holds_us {
            return 0;
        }
        let dynamic = segments.iter().find(|segment| segment.p_type == libc::PT_DYNAMIC);
        let entries = dynamic.map_or(&[][..], |segment| {
            let start = bias.wrapping_add(segment.p_vaddr as usize) as *const [usize; 2];
            // SAFETY: the dynamic section is loaded, and is pairs of a tag and a value.
            unsafe {
                std::slice::from_raw_parts(
                    start,
                    segment.p_memsz as usize / size_of::<[usize; 2]>(),
                )
            }
        });
        let is_pinned =
            entries.iter().any(|&[tag, flags]| tag == DT_FLAGS_1 && flags & DF_1_NODELETE != 0);
        1 + c_int::from(is_first || is_pinned)
    }
    let mut is_first = true;
    // SAFETY: `visit` gets `is_first` only during the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut is_first).cast()) == 2 }
}

/// macOS never unloads a library that has thread-locals.
#[cfg(not(target_os = "linux"))]
fn find_if_stays_loaded() -> bool {
    true
}

const NO_KEY: u64 = u64::MAX;
static THREAD_KEY: AtomicU64 = AtomicU64::new(NO_KEY);
static EXIT_STATUS: AtomicI32 = AtomicI32::new(-1);
static FORKED_AT: AtomicI64 = AtomicI64::new(0);

/// When `fork` made this process, if it did.
pub(crate) fn forked_at() -> Option<Nanos> {
    Some(FORKED_AT.load(SeqCst)).filter(|&time| time != 0)
}

/// Sees to what the program may do before its first event: replace stderr, and fork.
extern "C" fn at_load() {
    extern "C" fn before_fork() {
        call_hook(|hooks| (hooks.before_fork)());
    }
    extern "C" fn in_parent() {
        call_hook(|hooks| (hooks.after_fork_in_parent)());
    }
    extern "C" fn in_child() {
        FORKED_AT.store(monotonic(), SeqCst);
        super::keeping_errno(descriptors::close_parents_signs_of_life);
        call_hook(|hooks| (hooks.after_fork_in_child)());
    }
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if !HAS_RUN.swap(true, SeqCst) {
        descriptors::remember_stderr();
        // SAFETY: the handlers only make async-signal-safe calls. The C library forgets them on unload.
        unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) };
    }
}

#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_exit() {
    call_hook(|hooks| (hooks.exit)(Some(EXIT_STATUS.load(SeqCst)).filter(|&status| status >= 0)));
}

/// Runs after every `atexit` handler, so that their zones are recorded too, and on `dlclose`.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

/// Arranges to hear of the ends of threads and of the process.
pub(crate) fn install_process_hooks() {
    extern "C" fn at_thread_exit(number: *mut c_void) {
        call_hook(|hooks| (hooks.thread_exit)(Some(number.addr())));
    }
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if INSTALLED.swap(true, SeqCst) {
        return;
    }
    // The first event may be in an earlier constructor than ours.
    std::hint::black_box(&AT_LOAD)();
    STAYS_LOADED.store(find_if_stays_loaded(), Relaxed);

    // Unlike a `thread_local!` destructor, a key's runs after all of those, and is set without
    // allocating.
    let mut key = 0;
    // SAFETY: `key` is valid for the call, and is deleted before this code is unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0 {
        THREAD_KEY.store(key as u64, SeqCst);
    }

    // The reference makes a linker take the entry along from a static library.
    #[cfg(target_os = "linux")]
    std::hint::black_box(&AT_EXIT);
    #[cfg(not(target_os = "linux"))]
    // SAFETY: the handler stays loaded.
    unsafe {
        libc::atexit(at_exit);
    }
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if stays_loaded() {
        unsafe extern "C" {
            fn on_exit(handler: extern "C" fn(c_int, *mut c_void), data: *mut c_void) -> c_int;
        }
        extern "C" fn note_status(status: c_int, _: *mut c_void) {
            EXIT_STATUS.store(status & 0xff, SeqCst);
        }
        // SAFETY: the handler is never unloaded.
        unsafe { on_exit(note_status, null_mut()) };
    }
}

/// Has the hook `thread_exit` called with `number` when this thread ends, unless that is zero.
pub(crate) fn call_at_thread_exit(number: usize) {
    let key = THREAD_KEY.load(SeqCst);
    if key != NO_KEY {
        // SAFETY: the key is ours, and the value is never followed.
        unsafe {
            libc::pthread_setspecific(
                key as libc::pthread_key_t,
                std::ptr::without_provenance(number),
            )
        };
    }
}

pub(crate) fn remove_thread_hook() {
    let key = THREAD_KEY.swap(NO_KEY, SeqCst);
    if key != NO_KEY {
        // SAFETY: the key is ours, and is deleted once.
        unsafe { libc::pthread_key_delete(key as libc::pthread_key_t) };
    }
}

/// Whether the C library's allocator would serve the calling thread, which may be in a signal handler. A
/// copy of the process tries that, since there is no way back from a lock that the thread holds itself.
#[cfg(target_os = "linux")]
pub(crate) fn is_allocator_free() -> bool {
    const PATIENCE: libc::suseconds_t = 50_000;
    // SAFETY: the copy runs no handler of the program, and only makes system calls and one allocation.
    // With no signal at its end, only a wait for its own id finds it.
    let try_in_copy = || unsafe {
        let copy = libc::syscall(libc::SYS_clone, 0_usize, 0_usize, 0_usize, 0_usize, 0_usize)
            as libc::pid_t;
        if copy == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0_usize);
            libc::close(libc::STDERR_FILENO);
            let (mut timer, mut fatal) = std::mem::zeroed::<(libc::itimerval, libc::sigset_t)>();
            for signal in [libc::SIGALRM, libc::SIGABRT] {
                libc::signal(signal, libc::SIG_DFL);
                libc::sigaddset(&mut fatal, signal);
            }
            libc::sigprocmask(libc::SIG_UNBLOCK, &fatal, std::ptr::null_mut());
            timer.it_value.tv_usec = PATIENCE;
            libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &raw const timer, 0_usize);
            // It is too large for a thread's cache, which needs no lock.
            libc::_exit(std::hint::black_box(libc::calloc(1, 4096)).is_null().into());
        }
        let mut status = -1;
        copy > 0 && libc::waitpid(copy, &mut status, libc::__WALL) == copy && status == 0
    };
    super::keeping_errno(|| super::without_signals(try_in_copy))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_allocator_free() -> bool {
    true
}
