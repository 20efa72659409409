//! Delivers the tail of the trace when the process exits, crashes or is told to end.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tickscope_wire::Cause;

use super::{RECORDING_HOOKS, threads};
use crate::on::state::control::wait_until;
use crate::on::state::process::Phase;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::{DEFAULT_EXIT_WAIT, Destination};
use crate::on::state::{late_events, process, thread, warn};
use crate::on::sys;

/// How long a worker gets to put its files in order once it is told to stop.
const STOP_PATIENCE: Duration = Duration::from_millis(100);

fn own_runtime() -> Option<&'static Runtime> {
    process::runtime().filter(|runtime| runtime.is_of_this_process())
}

fn deliver(runtime: &Runtime, cause: Option<Cause>, patience: Option<Duration>) -> bool {
    if let Some(cause) = cause {
        runtime.control.set_cause(cause);
    }
    // The setting is about collectors. A local file gets its tail whatever it says.
    let is_file = !matches!(runtime.settings.destination, Some(Destination::Collector(_)));
    let patience = patience.map(|wait| if is_file { wait.max(DEFAULT_EXIT_WAIT) } else { wait });
    let control = &runtime.control;
    let is_delivered = control.deliver(patience, runtime.settings.exit_wait.is_some());
    wait_until(DEFAULT_EXIT_WAIT, || {
        control.unsaved.load(SeqCst) == 0 || control.has_stopped.load(SeqCst)
    });
    is_delivered
}

/// Runs in a signal handler. Recording goes on afterwards, in case the program survives.
pub(super) fn on_signal(cause: Option<Cause>) {
    // Starting a thread allocates, and the signal may have come from within the allocator.
    let can_deliver = || {
        process::phase() != Phase::Forked || sys::is_newly_sandboxed() || sys::is_allocator_free()
    };
    if let Some(runtime) = own_runtime().filter(|_| can_deliver()) {
        threads::start_deferred(runtime);
        if let thread::State::Attached(_, producer) = thread::state()
            && cause.is_some_and(Cause::is_crash)
        {
            runtime.control.crashed_thread.store(producer.serial(), SeqCst);
        }
        let patience = runtime.settings.exit_wait.unwrap_or(DEFAULT_EXIT_WAIT);
        deliver(runtime, cause, Some(patience));
    }
}

/// Runs after the program's own exit handlers, or when this library is unloaded.
pub(super) fn on_exit(status: Option<i32>) {
    if let Some(hooks) = RECORDING_HOOKS.get() {
        (hooks.before_exit)();
    }
    if let Some(runtime) = own_runtime() {
        let cause = match status {
            _ if !sys::stays_loaded() => Cause::UNLOAD,
            Some(status) => Cause::status(status),
            None => Cause::EXIT,
        };
        threads::start_deferred(runtime);
        thread::ignoring(|| finish(runtime, cause));
    }
    if !sys::stays_loaded() {
        // Our code is about to be unmapped.
        if let Some(runtime) = own_runtime() {
            threads::join(runtime);
        }
        sys::remove_thread_hook();
    }
}

/// For a program that may be about to end by a signal that no handler of ours sees.
pub fn deliver_before_signal() {
    late_events::fetch(true);
    on_signal(None);
}

/// For a program that is about to call `_exit`. The child of a `vfork` may call this too.
pub fn finish_before_exit(status: i32) {
    if own_runtime().is_some() {
        late_events::fetch(true);
        on_exit(Some(status));
    }
}

/// Delivers the rest, stops the worker, and says so if the trace is not whole.
pub(super) fn finish(runtime: &Runtime, cause: Cause) {
    process::end();
    let is_delivered = deliver(runtime, Some(cause), runtime.settings.exit_wait);
    runtime.control.stop(STOP_PATIENCE);
    runtime.helper_jobs.print_warnings();
    if let Ok(mut trouble) = runtime.trouble.try_lock()
        && let trouble = std::mem::take(&mut *trouble)
        && !(is_delivered || runtime.settings.quiet || trouble.is_empty())
    {
        warn(format_args!("{trouble} (TICKSCOPE_QUIET=1 hides this)"));
    }
}
