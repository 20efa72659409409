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

    /// The window's part of an amount that is spread evenly over an event. The parts of windows that
    /// follow each other add up exactly.
    pub(crate) fn share(&self, event: &Event, amount: u64) -> u64 {
        let before = |time: Nanos| match time.saturating_sub(event.start) {
            ..=0 => 0,
            passed if passed >= event.duration => amount,
            passed => (u128::from(amount) * passed as u128 / event.duration as u128) as u64,
        };
        before(self.to).saturating_sub(before(self.from))
    }

    /// The part of an event that lies in the window, which must hold it.
    #[inline]
    pub(crate) fn clip(&self, event: Event) -> Event {
        let start = event.start.max(self.from);
        Event { start, duration: event.end().min(self.to) - start, ..event }
    }
}
