//! Chooses which signal handlers to install, and when.

use std::panic::PanicHookInfo;

use once_cell::sync::OnceCell;

use super::RECORDING_HOOKS;
use crate::on::state::settings::{Handlers, Settings};
use crate::on::sys;

type PanicHook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

/// Whether the handlers for SIGINT and the other requests to end are left to the worker, for later. Many libraries
/// install their own only over the default action, and must get to do so first.
pub(super) fn are_requests_late(settings: &Settings) -> bool {
    cfg!(unix) && settings.handlers.is_none() && sys::stays_loaded()
}

pub(super) fn install(settings: &Settings) {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        // A library may be unloaded while a later handler still chains to its own.
        let usual = if sys::stays_loaded() { Handlers::On } else { Handlers::Off };
        let handlers = settings.handlers.unwrap_or(usual);
        if handlers != Handlers::Off {
            sys::install_fault_handlers();
        }
        if handlers == Handlers::On && !are_requests_late(settings) {
            sys::install_request_handlers();
        }
        // `set_hook` panics on a thread that is panicking.
        if settings.handlers != Some(Handlers::Off) && !std::thread::panicking() {
            install_panic_hook();
        }
    });
}

fn install_panic_hook() {
    // A hook that captures nothing takes no memory, which a later `set_hook` would free.
    static PREVIOUS: OnceCell<PanicHook> = OnceCell::new();
    let _ = PREVIOUS.set(std::panic::take_hook());
    std::panic::set_hook(Box::new(|panic| {
        if let Some(hooks) = RECORDING_HOOKS.get() {
            (hooks.on_panic)(panic);
        }
        if let Some(previous) = PREVIOUS.get() {
            previous(panic);
        }
        #[cfg(windows)]
        sys::after_panic();
    }));
}
