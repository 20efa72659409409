//! What a timeline and its panels ask. Every time here counts from the start of the trace, so that
//! a double holds it exactly.

mod activity;
mod find;
mod inspect;
mod layout;
mod messages;
mod scene;

pub use find::{Call, Found, Pattern, Step, find, step};
pub use inspect::{Address, Inside, Inspection, inside, inspect};
pub use layout::Layout;
pub use messages::MessageList;
pub use scene::{Marked, Scene};

use crate::{Event, Nanos, Trace, Window};

/// The window between two times that count from the start of the trace. Either may be open.
pub fn window(trace: &Trace, from: Option<Nanos>, to: Option<Nanos>) -> Window {
    let on_axis = |time: Nanos| absolute(trace, time);
    Window::new(from.map_or(Nanos::MIN, on_axis), to.map_or(Nanos::MAX, on_axis))
}

/// A time that counts from the start of the trace, on the trace's own axis.
pub fn absolute(trace: &Trace, time: Nanos) -> Nanos {
    time.saturating_add(trace.totals().start).clamp(-Event::MAX_TIME - 1, Event::MAX_TIME + 1)
}
