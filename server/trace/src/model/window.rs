use crate::{Event, Nanos};

/// A range of time: from `from` up to, and not including, `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Window {
    pub from: Nanos,
    pub to: Nanos,
}

impl Window {
    /// All of time.
    pub const ALL: Window = Window::new(Nanos::MIN, Nanos::MAX);

    /// The window between two times.
    pub const fn new(from: Nanos, to: Nanos) -> Window {
        Window { from, to }
    }

    /// Whether the event starts in the window, or starts before it and lasts into it.
    #[inline]
    pub fn holds(&self, event: &Event) -> bool {
        event.start < self.to && (event.start >= self.from || event.end() > self.from)
    }

    /// The part of an event that lies in the window, which must hold it.
    #[inline]
    pub(crate) fn clip(&self, event: Event) -> Event {
        let start = event.start.max(self.from);
        Event { start, duration: event.end().min(self.to) - start, ..event }
    }
}
