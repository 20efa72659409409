//! What runs when the process exits, crashes or is told to end.

use std::sync::atomic::Ordering::SeqCst;

use tickscope_wire::Cause;

use super::tail::{deliver, finish};
use super::{RECORDING_HOOKS, threads};
use crate::on::state::process::Phase;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::DEFAULT_EXIT_WAIT;
use crate::on::state::{late_events, process, thread};
use crate::on::sys;

fn own_runtime() -> Option<&'static Runtime> {
    Runtime::current().filter(|runtime| runtime.is_of_this_process())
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
