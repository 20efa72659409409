//! Handlers that deliver the tail of the trace, and then let the process end as it would have.

use std::ffi::c_int;

use once_cell::sync::OnceCell;
use tickscope_wire::Cause;
use windows_sys::Win32::Foundation::EXCEPTION_STACK_OVERFLOW;
use windows_sys::Win32::System::Console;
use windows_sys::Win32::System::Diagnostics::Debug;

use super::exits;
use crate::on::sys::call_hook;

fn deliver(cause: Option<Cause>) {
    call_hook(|hooks| (hooks.signal)(cause));
}

/// Handles Ctrl-C, Ctrl-Break and a closed console. Such handlers form a list, so ours is in nobody's way.
pub(crate) fn install_request_handlers() {
    /// Runs on a thread of its own, and passes the event on.
    extern "system" fn on_console_event(_: u32) -> i32 {
        deliver(Some(Cause::CONSOLE_EVENT));
        0
    }
    // SAFETY: the handler stays loaded.
    unsafe { Console::SetConsoleCtrlHandler(Some(on_console_event), 1) };
}

/// Handles the endings that run no exit handler: an exception, C's `abort` and `process::exit`.
pub(crate) fn install_fault_handlers() {
    handle_exceptions();
    handle_c_abort();
    exits::intercept();
}

/// Called after a panic has been reported. If panics abort, they do so by `__fastfail`, which runs no
/// handler, so this is the last chance.
pub(crate) fn after_panic() {
    if cfg!(panic = "abort") {
        deliver(Some(Cause::ABORT));
    }
}

fn handle_exceptions() {
    static PREVIOUS: OnceCell<Debug::LPTOP_LEVEL_EXCEPTION_FILTER> = OnceCell::new();

    extern "system" fn on_exception(exception: *const Debug::EXCEPTION_POINTERS) -> i32 {
        // SAFETY: the system passes a valid description.
        let code = unsafe { (*(*exception).ExceptionRecord).ExceptionCode };
        let mut verdict = Debug::EXCEPTION_CONTINUE_SEARCH;
        if let Some(Some(previous)) = PREVIOUS.get() {
            // The program's own filter may mend the fault, or may never return.
            deliver(None);
            // SAFETY: it gets what the system would have given it.
            verdict = unsafe { previous(exception) };
        }
        if verdict != Debug::EXCEPTION_CONTINUE_EXECUTION {
            let is_overflow = code == EXCEPTION_STACK_OVERFLOW;
            deliver(Some(if is_overflow { Cause::STACK_OVERFLOW } else { Cause::EXCEPTION }));
        }
        verdict
    }
    // SAFETY: the handler stays loaded.
    let _ = PREVIOUS.set(unsafe { Debug::SetUnhandledExceptionFilter(Some(on_exception)) });
}

/// Unlike Rust's, C's `abort` first raises SIGABRT if that has a handler.
fn handle_c_abort() {
    type Handler = extern "C" fn(c_int);
    static PREVIOUS: OnceCell<libc::sighandler_t> = OnceCell::new();

    extern "C" fn on_abort(number: c_int) {
        deliver(Some(Cause::ABORT));
        let previous = PREVIOUS.get().copied().unwrap_or(libc::SIG_DFL);
        // SAFETY: restores what was installed before, and has the C library act on it.
        unsafe {
            libc::signal(number, previous);
            if previous == libc::SIG_DFL {
                libc::abort();
            }
            libc::raise(number);
        }
    }
    // SAFETY: the handler stays loaded.
    let _ = PREVIOUS.set(unsafe { libc::signal(libc::SIGABRT, on_abort as Handler as usize) });
}
