//! What a timeline and its panels ask. Every time here counts from the start of the trace, so that
//! a double holds it exactly.

mod activity;
mod address;
mod close_ups;
mod crash;
mod find;
mod inside;
mod inspect;
mod layout;
mod marks;
mod messages;
mod scene;

pub use address::{Address, Call};
pub use close_ups::{CloseUp, close_ups};
pub use crash::{Crash, crash};
pub use find::{Found, Pattern, Step, covered, find, step};
pub use inside::{Inside, inside};
pub use inspect::{Inspection, inspect};
pub use layout::Layout;
pub use marks::Marked;
pub use messages::MessageList;
pub use scene::Scene;

use crate::{Event, Nanos, Trace, Window};

/// A page gets no more bytes of a name or a value. One argument of an imported event may have megabytes.
const LONGEST_TEXT: usize = 4000;

/// The window between two times that count from the start of the trace. Either may be open.
pub fn window(trace: &Trace, from: Option<Nanos>, to: Option<Nanos>) -> Window {
    let on_axis = |time: Nanos| absolute(trace, time);
    Window::new(from.map_or(Nanos::MIN, on_axis), to.map_or(Nanos::MAX, on_axis))
}

/// A time that counts from the start of the trace, on the trace's own axis.
pub fn absolute(trace: &Trace, time: Nanos) -> Nanos {
    time.saturating_add(trace.totals().start).clamp(-Event::MAX_TIME - 1, Event::MAX_TIME + 1)
}
