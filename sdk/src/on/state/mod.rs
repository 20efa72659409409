//! Settings, the clock, and what the threads of a process share.

pub(super) mod clock;
pub(super) mod control;
pub(super) mod fork_pause;
pub(super) mod gate;
pub(super) mod helper_jobs;
pub(super) mod keeper;
pub(super) mod labels;
pub(super) mod late_events;
pub(super) mod name_budget;
pub(super) mod own_memory;
pub(super) mod pauses;
pub(super) mod process;
pub(super) mod runtime;
pub(super) mod settings;
pub(super) mod thread;

use super::sys;

/// The longest name of a thread or a process.
pub(super) const MAX_LABEL: usize = 128;

/// `text`, cut to at most `bytes`.
pub(super) fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Prints one line on stderr, without std's lock, which another thread may never release. The
/// worker has no stderr, and uses `helper_jobs` instead.
pub fn warn(message: std::fmt::Arguments<'_>) {
    let line = format!("tickscope: {message}").replace(char::is_control, "\u{fffd}");
    sys::write_stderr(&(line + "\n"));
}
