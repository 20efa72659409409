//! Runtimes and libraries with signal handlers of their own.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use libc::{SIG_DFL, SIGABRT, SIGILL, SIGINT, SIGSEGV, SIGTERM, siginfo_t};

use crate::{await_handler, work};

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

static EARLIER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static GUARD_PAGE: AtomicUsize = AtomicUsize::new(0);

pub fn run(name: &str) -> bool {
    work(1);
    match name {
        "chained-fault" => {
            install(SIGILL, pass_on);
            #[cfg(target_arch = "x86_64")]
            unsafe {
                std::arch::asm!("ud2")
            };
            raise(SIGILL);
        }
        "chained-abort" => {
            install(SIGABRT, pass_on);
            std::process::abort();
        }
        "chained-request" | "chained-request-late" => {
            if name.ends_with("late") {
                await_handler(SIGTERM);
            }
            install(SIGTERM, pass_on);
            raise(SIGTERM);
        }
        "polite-handler" => take_ctrl_c_if_free(),
        "polite-handler-in-a-child" => {
            await_handler(SIGINT);
            crate::processes::in_child(take_ctrl_c_if_free);
        }
        "tokio-shutdown-late" => {
            await_handler(SIGTERM);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let mut requests = tokio::signal::unix::signal(SIGTERM.into()).unwrap();
                raise(SIGTERM);
                println!("{:?}", requests.recv().await);
            });
        }
        "takes-signals-by-waiting" => unsafe {
            let (mut set, mut taken) = (std::mem::zeroed(), 0);
            libc::sigaddset(&mut set, SIGTERM);
            libc::pthread_sigmask(libc::SIG_BLOCK, &set, std::ptr::null_mut());
            libc::kill(libc::getpid(), SIGTERM);
            work(20);
            libc::sigwait(&set, &mut taken);
            println!("{taken}");
        },
        "recovers-from-faults" => unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let page = libc::mmap(std::ptr::null_mut(), 1, libc::PROT_NONE, flags, -1, 0);
            GUARD_PAGE.store(page as usize, SeqCst);
            install(SIGSEGV, open_guard_page);
            for _ in 0..100 {
                libc::mprotect(page, 1, libc::PROT_NONE);
                page.cast::<u8>().write_volatile(1);
            }
            println!("recovered");
            std::ptr::without_provenance_mut::<u8>(16).write_volatile(1);
        },
        _ => return false,
    }
    true
}

pub fn action(signal: c_int) -> libc::sigaction {
    let mut action = unsafe { std::mem::zeroed() };
    unsafe { libc::sigaction(signal, std::ptr::null(), &mut action) };
    action
}

fn raise(signal: c_int) {
    unsafe { libc::raise(signal) };
}

fn install(signal: c_int, handler: Handler) {
    EARLIER.store(action(signal).sa_sigaction, SeqCst);
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO);
    unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
}

/// As a wasm runtime does with a signal that is not its own.
extern "C" fn pass_on(signal: c_int, details: *mut siginfo_t, context: *mut c_void) {
    match EARLIER.load(SeqCst) {
        SIG_DFL => {
            unsafe { libc::signal(signal, SIG_DFL) };
            raise(signal);
        }
        earlier => unsafe {
            std::mem::transmute::<usize, Handler>(earlier)(signal, details, context)
        },
    }
}

/// As a garbage collector's write barrier does.
extern "C" fn open_guard_page(signal: c_int, details: *mut siginfo_t, context: *mut c_void) {
    let page = GUARD_PAGE.load(SeqCst) as *mut c_void;
    if unsafe { (*details).si_addr() } == page {
        unsafe { libc::mprotect(page, 1, libc::PROT_WRITE) };
    } else {
        pass_on(signal, details, context);
    }
}

/// As SDL does.
fn take_ctrl_c_if_free() {
    extern "C" fn quit(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        unsafe { libc::_exit(0) }
    }
    if action(SIGINT).sa_sigaction == SIG_DFL {
        install(SIGINT, quit);
    }
    raise(SIGINT);
}
