//! Every way in and out: the first event, `fork`, exit and signals.

pub(crate) mod delivery;
mod ending;
mod fork;
mod handlers;
pub(crate) mod start;
mod tail;
pub(crate) mod threads;

use std::panic::PanicHookInfo;

pub use ending::{deliver_before_signal, finish_before_exit};

use super::state::{fork_pause, thread};
use super::sys::{self, LeakedRef};

/// What the code that writes events does at these moments.
pub(crate) struct RecordingHooks {
    pub on_panic: fn(&PanicHookInfo<'_>),
    pub before_exit: fn(),
    pub after_fork: fn(),
}

static RECORDING_HOOKS: LeakedRef<RecordingHooks> = LeakedRef::new();

/// Called before anything is recorded. It only stores two pointers, so an allocator may call it.
pub(crate) fn set_hooks(hooks: &'static RecordingHooks) {
    RECORDING_HOOKS.set(Some(hooks));
    sys::HOOKS.set(Some(&sys::Hooks {
        thread_exit: thread::detach,
        exit: ending::on_exit,
        signal: ending::on_signal,
        before_fork: fork_pause::begin,
        after_fork_in_parent: fork_pause::end_in_parent,
        after_fork_in_child: fork::in_child,
    }));
}
