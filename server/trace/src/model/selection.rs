use regex::Regex;

use super::condition::Condition;
use crate::{Nanos, Window};

/// Which events a command is about. An event must pass every test that is set.
#[derive(Clone)]
pub struct Selection {
    /// An event must lie at least partly within this window.
    pub window: Window,
    /// A pattern that an event's name, or a message's text, must hold.
    pub name: Option<Regex>,
    /// A pattern that the name of an event's thread must hold, or that must match the thread's
    /// whole id.
    pub thread: Option<Regex>,
    /// The number of the one thread that an event must be on.
    pub only_thread: Option<u32>,
    /// A pattern that an event's category must hold.
    pub category: Option<Regex>,
    /// The least duration of a zone or a span. Other events are not tested.
    pub min_duration: Nanos,
    /// The tests that an event's fields must all pass. It also has those of the zones and spans around it.
    pub conditions: Vec<Condition>,
}

impl Selection {
    /// Every event.
    pub const ALL: Selection = Selection::within(Window::ALL);

    /// Every event of a window.
    pub const fn within(window: Window) -> Selection {
        Selection {
            window,
            name: None,
            thread: None,
            only_thread: None,
            category: None,
            min_duration: 0,
            conditions: Vec::new(),
        }
    }

    /// Whether the selection tests nothing but the window and the name.
    pub(crate) fn is_by_name_at_most(&self) -> bool {
        self.thread.is_none()
            && self.only_thread.is_none()
            && self.category.is_none()
            && self.min_duration == 0
            && self.conditions.is_empty()
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.name.as_ref().is_none_or(|pattern| pattern.is_match(name))
    }
}
