//! Settings, the clock, and what the threads of a process share.

pub mod clock;
pub mod control;
pub mod fork_pause;
pub mod gate;
pub mod helper_jobs;
pub mod labels;
pub mod name_budget;
pub mod process;
pub mod runtime;
pub mod settings;
pub mod thread;

use super::sys;

/// The longest name of a thread or a process.
pub const MAX_LABEL: usize = 128;

/// `text`, cut to at most `bytes`.
pub fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Prints one line on stderr, without std's lock, which another thread may never release. The
/// worker has no stderr, and uses `helper_jobs` instead.
pub fn warn(message: std::fmt::Arguments<'_>) {
    let line = format!("tickscope: {message}").replace(char::is_control, "\u{fffd}");
    sys::write_stderr(&(line + "\n"));
}
