//! Has the worker deliver the tail of the trace.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tickscope_wire::Cause;

use crate::on::state::control::wait_until;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::{DEFAULT_EXIT_WAIT, Destination};
use crate::on::state::{process, warn};

/// How long a worker gets to put its files in order once it is told to stop.
const STOP_PATIENCE: Duration = Duration::from_millis(100);

pub(super) fn deliver(runtime: &Runtime, cause: Option<Cause>, patience: Option<Duration>) -> bool {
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
