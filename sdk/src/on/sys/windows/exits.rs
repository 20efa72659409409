//! Hears of the process's exit, and of its status, while the worker is still there.
//!
//! A return from `main` goes through the C library's `exit`, which runs exit handlers but does not tell
//! them the status. Rust's `process::exit` calls `ExitProcess`, which ends the worker before it tells
//! anyone. So the imports of both functions are pointed at ours, which then call them.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use once_cell::sync::OnceCell;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader;

use super::imports;
use crate::on::sys::call_hook;

static STATUS: OnceCell<i32> = OnceCell::new();

/// A library with the SDK in it is pinned, and so is as good as the executable.
pub(crate) fn stays_loaded() -> bool {
    true
}

/// The executable or the library that holds an address. It is never unloaded afterwards.
fn pin_module_at(address: *const c_void) -> Option<HMODULE> {
    const FLAGS: u32 = LibraryLoader::GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS
        | LibraryLoader::GET_MODULE_HANDLE_EX_FLAG_PIN;
    let mut module = null_mut();
    // SAFETY: with these flags the address is not read, and `module` is valid for the call.
    let is_found =
        unsafe { LibraryLoader::GetModuleHandleExW(FLAGS, address.cast(), &mut module) } != 0;
    is_found.then_some(module)
}

fn pin_own_module() -> Option<HMODULE> {
    pin_module_at((&raw const STATUS).cast())
}

/// Calls the exit hook, unless it has been called: the C library's `exit` ends in `ExitProcess`.
extern "C" fn at_exit() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if !HAS_RUN.swap(true, SeqCst) {
        call_hook(|hooks| (hooks.exit)(STATUS.get().copied()));
    }
}

/// Arranges to hear of the return from `main`, and of the C library's `exit`.
pub(crate) fn install_process_hooks() {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    if INSTALLED.swap(true, SeqCst) {
        return;
    }
    // SAFETY: null asks for the executable.
    let executable = unsafe { LibraryLoader::GetModuleHandleW(null()) };
    // A library's exit handlers run when the worker is already gone.
    if pin_own_module() == Some(executable) {
        // SAFETY: the handler is in the executable, which is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
}

/// Redirects `exit` and `ExitProcess`.
pub(super) fn intercept() {
    static EXIT: OnceCell<extern "C" fn(c_int) -> !> = OnceCell::new();
    static EXIT_PROCESS: OnceCell<extern "system" fn(u32) -> !> = OnceCell::new();

    extern "C" fn on_exit(status: c_int) -> ! {
        let _ = STATUS.set(status);
        EXIT.wait()(status)
    }
    extern "system" fn on_exit_process(status: u32) -> ! {
        let _ = STATUS.set(status as i32);
        at_exit();
        EXIT_PROCESS.wait()(status)
    }
    if let Some(module) = pin_own_module() {
        // SAFETY: the module is pinned, and `EXIT` has the type of `exit`.
        unsafe { imports::redirect(module, c"exit", on_exit as _, &EXIT) };
    }
    // Rust's standard library may be a module of its own.
    if let Some(module) = pin_module_at(std::process::exit as *const c_void) {
        // SAFETY: both modules are pinned, and `EXIT_PROCESS` has the type of `ExitProcess`.
        unsafe { imports::redirect(module, c"ExitProcess", on_exit_process as _, &EXIT_PROCESS) };
    }
}
