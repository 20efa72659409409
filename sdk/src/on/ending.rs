//! Delivers the tail of the trace when the process exits, crashes or is told to end.

use std::panic::PanicHookInfo;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use once_cell::sync::OnceCell;
use tickscope_wire::{Cause, Level};

use super::runtime::{self, Runtime};
use super::settings::{DEFAULT_EXIT_WAIT, Destination, Settings};
use super::{events, gate, local, memory, sys, warn};

/// How long a worker gets to put its files in order once it is told to stop.
const STOP_PATIENCE: Duration = Duration::from_millis(100);

type PanicHook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

pub fn install_handlers(settings: &Settings) {
    static INSTALLED: std::sync::Once = std::sync::Once::new();
    INSTALLED.call_once(|| {
        // A library may be unloaded while a later handler still chains to its own.
        if settings.handlers.unwrap_or_else(sys::is_in_executable) {
            sys::install_signal_handlers();
        }
        // `set_hook` panics on a thread that is panicking.
        if settings.handlers != Some(false) && !std::thread::panicking() {
            // A hook that captures nothing takes no memory, which a later `set_hook` would free.
            static PREVIOUS: OnceCell<PanicHook> = OnceCell::new();
            let _ = PREVIOUS.set(std::panic::take_hook());
            std::panic::set_hook(Box::new(|panic| {
                if let Some(site) = crate::zone_site!("").__event_id() {
                    let text = panic.payload_as_str().unwrap_or("a value that is not text");
                    let (file, line) =
                        panic.location().map_or(("", 0), |at| (at.file(), at.line()));
                    events::message_at(
                        Level::Panic,
                        site,
                        format_args!("panicked at {file}:{line}: {text}"),
                    );
                }
                PREVIOUS.get().into_iter().for_each(|previous| previous(panic));
            }));
        }
    });
}

/// The runtime, unless it is a copy that came through a raw `clone`, which has no worker.
fn own_runtime() -> Option<&'static Runtime> {
    runtime::current().filter(|runtime| runtime.pid == std::process::id())
}

fn deliver(runtime: &Runtime, cause: Option<Cause>, patience: Option<Duration>) -> bool {
    if let Some(cause) = cause {
        runtime.control.set_cause(cause);
    }
    // The setting is about collectors. A local file gets its tail whatever it says.
    let is_file = matches!(runtime.settings.destination, Some(Destination::File(_)));
    let patience = patience.map(|wait| if is_file { wait.max(DEFAULT_EXIT_WAIT) } else { wait });
    runtime.control.deliver(patience, runtime.settings.exit_wait.is_some())
}

/// Async-signal-safe. Recording goes on afterwards, in case the program survives. Without a
/// `cause`, the signal is not known to be fatal.
pub fn on_signal(cause: Option<Cause>) {
    if let Some(runtime) = own_runtime() {
        let patience = runtime.settings.exit_wait.unwrap_or(DEFAULT_EXIT_WAIT);
        deliver(runtime, cause, Some(patience));
    }
}

/// Runs after the program's own exit handlers, or when this library is unloaded.
pub fn on_exit(status: Option<u8>) {
    if memory::has_early_events() {
        local::attach();
    }
    let Some(runtime) = own_runtime() else { return };
    memory::before_exit();
    gate::stop();
    local::ignoring(|| {
        let is_executable = sys::is_in_executable();
        let cause = match status {
            _ if !is_executable => Cause::UNLOAD,
            Some(status) => Cause::status(status.into()),
            None => Cause::EXIT,
        };
        let is_delivered = deliver(runtime, Some(cause), runtime.settings.exit_wait);

        let control = &runtime.control;
        control.should_stop.store(true, SeqCst);
        control.deliver(Some(STOP_PATIENCE), false);
        if !is_executable {
            // The worker's code is about to be unmapped.
            runtime.worker.get().into_iter().for_each(sys::JoinHandle::join);
            sys::remove_thread_hook();
        }
        if !is_delivered
            && !runtime.settings.quiet
            && let Ok(trouble) = runtime.trouble.try_lock()
            && !trouble.is_empty()
        {
            warn(format_args!("{trouble} (TICKSCOPE_QUIET=1 hides this)"));
        }
    });
}
