//! The build with `tracing-enabled`.
//!
//! A thread's event goes from `zone` or `events` through `local` into its ring. The first one
//! brings up the `runtime`, whose `worker` drains the rings. `ending` sees to the last moment.

mod blob;
mod clock;
mod control;
mod ending;
mod events;
mod future;
mod gate;
mod labels;
mod local;
mod method_name;
mod runtime;
mod settings;
mod site;
mod sys;
mod worker;
mod zone;

pub use events::{frame, message, plot};
pub use future::{InZone, in_zone};
pub use gate::set_enabled;
pub use labels::{configure_plot, set_process_name};
pub use local::set_thread_name;
pub use runtime::{flush, snapshot};
pub use settings::Options;
pub use site::Site;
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
