//! Ways to end, and handlers that a program may have for them.

use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

static WAS_HANDLED: AtomicBool = AtomicBool::new(false);
static CHAINED_TO: AtomicUsize = AtomicUsize::new(0);

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut libc::c_void);

pub fn step(name: &str) -> bool {
    match name {
        "await-handlers" => unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            // That for SIGINT is installed before it.
            while libc::sigaction(libc::SIGTERM, std::ptr::null(), &mut action) == 0
                && action.sa_sigaction == libc::SIG_DFL
            {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        },
        "exit" => std::process::exit(3),
        "panic" => panic!("the reactor is on fire"),
        "caught-panic" => {
            let caught = std::panic::catch_unwind(|| {
                tickscope::zone!("unwound");
                panic!("only a drill");
            });
            assert!(caught.is_err());
        }
        "abort" => std::process::abort(),
        "segv" => unsafe { std::ptr::without_provenance_mut::<u8>(16).write_volatile(1) },
        "overflow" => _ = overflow(0),
        "_exit" => unsafe { libc::_exit(4) },
        "sigint" => die_of(libc::SIGINT),
        "sigterm" => die_of(libc::SIGTERM),
        "sigkill" => die_of(libc::SIGKILL),
        "term-then-hangup" => {
            let main = unsafe { libc::pthread_self() };
            std::thread::spawn(move || {
                std::thread::sleep(std::time::Duration::from_millis(200));
                unsafe { libc::pthread_kill(main, libc::SIGHUP) };
            });
            unsafe { libc::raise(libc::SIGTERM) };
        }
        "abort-on-segv" => handle(libc::SIGSEGV, aborting),
        "handle-term" => handle(libc::SIGTERM, chaining),
        "handle-segv" => handle(libc::SIGSEGV, exiting),
        "handle-abort" => handle(libc::SIGABRT, chaining),
        "survive-abort" => _ = unsafe { libc::raise(libc::SIGABRT) },
        "segv-on-worker" => {
            let worker = std::thread::Builder::new().name("loader".into()).spawn(|| {
                tickscope::zone!("load");
                tickscope::zone!("parse");
                step("segv");
            });
            let _ = worker.unwrap().join();
        }
        "survive-term" => {
            unsafe { libc::raise(libc::SIGTERM) };
            assert!(WAS_HANDLED.load(SeqCst));
        }
        _ => return false,
    }
    true
}

fn overflow(depth: u64) -> u64 {
    let frame = std::hint::black_box([depth; 64]);
    if depth == u64::MAX { 0 } else { overflow(depth + 1) + frame[7] }
}

fn die_of(signal: c_int) {
    unsafe { libc::kill(libc::getpid(), signal) };
    std::thread::sleep(std::time::Duration::from_secs(30));
}

fn handle(signal: c_int, handler: Handler) {
    let [mut action, mut previous] = [unsafe { std::mem::zeroed::<libc::sigaction>() }; 2];
    (action.sa_sigaction, action.sa_flags) =
        (handler as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
    unsafe { libc::sigaction(signal, &action, &mut previous) };
    CHAINED_TO.store(previous.sa_sigaction, SeqCst);
}

/// Calls the handler that was there before it, as tokio's does.
extern "C" fn chaining(signal: c_int, details: *mut libc::siginfo_t, context: *mut libc::c_void) {
    WAS_HANDLED.store(true, SeqCst);
    let previous = CHAINED_TO.load(SeqCst);
    if previous > libc::SIG_IGN {
        unsafe { std::mem::transmute::<usize, Handler>(previous)(signal, details, context) };
    }
}

/// Never returns, as a crash reporter's does not.
extern "C" fn exiting(_: c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    unsafe { libc::_exit(42) }
}

extern "C" fn aborting(_: c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
    std::process::abort()
}
