//! The child of a `fork`, where only the forking thread is left. Its first event starts anew.

use super::{RECORDING_HOOKS, handlers};
use crate::on::state::process::{self, Phase};
use crate::on::state::runtime::Runtime;
use crate::on::state::{fork_pause, gate, name_budget, thread};
use crate::on::sys;

pub(super) fn in_child() {
    fork_pause::end_in_child();
    thread::forget_ring();
    sys::call_at_thread_exit(0);
    if let Some(parents) = Runtime::current() {
        Runtime::set_current(None);
        parents.memory.leave_to_parent();
        if let Some(hooks) = RECORDING_HOOKS.get() {
            (hooks.after_fork)();
        }
        if handlers::are_requests_late(parents.settings) {
            sys::remove_request_handlers();
        }
    }
    match (process::phase(), name_budget::next_site()) {
        // Whatever a starting thread held is never released here.
        (Phase::Starting | Phase::Ending, _) | (_, None) => process::end(),
        (phase, Some(first_id)) => {
            process::advance(phase, Phase::NotStarted);
            gate::renew(first_id);
        }
    }
}
