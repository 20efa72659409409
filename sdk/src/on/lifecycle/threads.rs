//! Starts and ends our two threads.
//!
//! The worker has descriptors of its own. The helper shares the program's, and does for the worker
//! what needs those. It also outlives the worker: the C library has a process's last thread run the
//! exit handlers, which must find the program's descriptors.

use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;

use tickscope_wire::{Cause, Nanos};

use super::tail;
use crate::on::state::control::wait_until;
use crate::on::state::fork_pause::between_forks;
use crate::on::state::process::{self, Phase, START_PATIENCE, give_up};
use crate::on::state::runtime::Runtime;
use crate::on::state::thread;
use crate::on::sys;
use crate::on::worker::Worker;

/// A child of a `fork` that is younger than this may be about to `exec`.
const YOUNG_CHILD: Nanos = 100_000_000;

pub(super) const SANDBOXED: &str = "the program has restricted its system calls";

struct Helper {
    runtime: &'static Runtime,
    worker: Box<Worker>,
}

/// What a process in [`Phase::Forked`] starts later.
static DEFERRED: Mutex<Option<Box<Helper>>> = Mutex::new(None);

fn is_young_child() -> bool {
    sys::forked_at().is_some_and(|forked| sys::monotonic() - forked < YOUNG_CHILD)
}

/// Starts both threads, or leaves that for later in a young child of a `fork`. Returns the next phase.
pub(super) fn start_or_defer(runtime: &'static Runtime, worker: Box<Worker>) -> io::Result<Phase> {
    let helper = Box::new(Helper { runtime, worker });
    if is_young_child()
        && let Ok(mut deferred) = DEFERRED.try_lock()
    {
        helper.worker.hand_over_rings();
        *deferred = Some(helper);
        return Ok(Phase::Forked);
    }
    spawn(helper).map(|()| Phase::Recording)
}

fn spawn(helper: Box<Helper>) -> io::Result<()> {
    let runtime = helper.runtime;
    let thread = sys::spawn(helper)?;
    if let Ok(mut slot) = runtime.helper.lock() {
        *slot = Some(thread);
    }
    Ok(())
}

/// A forked child that lives on, or records much, gets its threads after all.
pub(crate) fn start_if_due(runtime: &Runtime) {
    if process::phase() == Phase::Forked
        && (runtime.arena.pressure() >= runtime.sweep_pressure || !is_young_child())
    {
        start_deferred(runtime);
    }
}

/// Starts the threads of a forked child, if it has none yet. This allocates only if it fails.
pub(super) fn start_deferred(runtime: &Runtime) {
    if !runtime.is_of_this_process() || !process::advance(Phase::Forked, Phase::Recording) {
        return;
    }
    let start = || {
        let helper = DEFERRED.try_lock().ok().and_then(|mut deferred| deferred.take());
        let started = match helper {
            Some(helper) if !sys::is_newly_sandboxed() => spawn(helper),
            _ => Err(io::Error::other(SANDBOXED)),
        };
        started.inspect_err(|error| give_up(error)).is_ok()
    };
    // This may be a signal handler, on a stack of a few kilobytes.
    if !sys::on_large_stack(|| thread::ignoring(start)).unwrap_or(false) {
        process::end();
        runtime.control.has_stopped.store(true, SeqCst);
    }
    wait_until_ready(runtime);
}

/// Waits until the worker has opened all that it needs, since the program may forbid that next.
pub(super) fn wait_until_ready(runtime: &Runtime) {
    // On Windows no thread starts while a library is being loaded, and there is no such ban.
    if cfg!(unix) {
        let is_ready = || runtime.control.is_ready.load(SeqCst);
        wait_until(START_PATIENCE, || process::phase() != Phase::Recording || is_ready());
    }
    if process::phase() != Phase::Forked
        && let Ok(mut rings_file) = runtime.rings_file.try_lock()
    {
        *rings_file = None;
    }
}

/// Waits for both threads to end, once they have been told to.
pub(super) fn join(runtime: &Runtime) {
    let helper = runtime.helper.lock().ok().and_then(|mut helper| helper.take());
    if let Some(helper) = helper {
        helper.join();
    }
}

impl sys::Task for Helper {
    fn run(self: Box<Self>) {
        thread::ignore_for_good();
        let Helper { runtime, worker } = *self;
        let Runtime { control, helper_jobs, .. } = runtime;
        helper_jobs.register_helper();
        let worker = match sys::spawn(worker) {
            Ok(worker) => worker,
            Err(error) => {
                give_up(&error);
                return control.has_stopped.store(true, SeqCst);
            }
        };
        while !control.has_stopped.load(SeqCst) {
            between_forks(|| helper_jobs.run(|| !control.has_stopped.load(SeqCst)));
            if control.is_abandoned.swap(false, SeqCst) {
                tail::finish(runtime, Cause::status(0));
            } else {
                std::thread::park();
            }
        }
        worker.join();
        helper_jobs.print_warnings();
    }
}
