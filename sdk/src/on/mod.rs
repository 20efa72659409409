//! The build with `tracing-enabled`.
//!
//! A thread's event goes from `zone` or `events` through `local` into its ring. The first one
//! brings up the `runtime`, whose `worker` drains the rings. `ending` sees to the last moment.

// Windows has no `fork`.
#![cfg_attr(windows, allow(dead_code))]

mod blob;
mod clock;
mod control;
mod crossing;
mod ending;
mod events;
mod field;
#[allow(missing_docs)]
pub mod foreign;
mod future;
mod gate;
mod labels;
mod local;
mod locks;
#[cfg(feature = "log")]
mod log;
mod memory;
mod method_name;
mod registration;
mod runtime;
mod settings;
mod site;
mod sys;
#[cfg(feature = "tracing")]
mod tracing;
mod track;
mod worker;
mod zone;

#[cfg(feature = "log")]
pub use self::log::log;
pub use crossing::Flow;
pub use events::{frame, message, plot};
pub use field::Key;
pub use future::{InZone, in_zone};
pub use gate::set_enabled;
pub use labels::{configure_plot, set_process_name};
pub use local::set_thread_name;
pub use locks::{LockName, LockSpan};
pub use memory::{heap_alloc, heap_free, in_pool};
pub use runtime::{flush, snapshot};
pub use settings::Options;
pub use site::Site;
pub use track::Track;
pub use zone::Zone;

/// The longest name of a thread or a process.
const MAX_LABEL: usize = 128;

/// `text`, cut to at most `bytes`.
fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Prints one line on stderr, without std's lock, which another thread may never release.
fn warn(message: std::fmt::Arguments<'_>) {
    let line = format!("tickscope: {message}").replace(char::is_control, "\u{fffd}");
    sys::write_stderr(&(line + "\n"));
}
