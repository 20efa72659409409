//! Makes frames of the marks that begin them.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use super::calls::Call;
use crate::{Event, Nanos};

/// The beginning of a frame.
#[derive(Clone, Encode, Decode)]
pub(super) struct Mark {
    /// The event that marks the frame's beginning.
    pub event: Call,
    /// The marking event's value of the field that the report is grouped by.
    pub group: Option<String>,
    /// Whether the frame is selected. A mark that is not still ends the frame before it.
    pub is_selected: bool,
}

impl Mark {
    /// The frame from this mark to `end`.
    pub(super) fn frame(&self, end: Nanos) -> Event {
        let (Call { thread, depth, site, .. }, start) = (self.event, self.event.start());
        Event { start, duration: end - start, thread, depth, site, ..Event::default() }
    }
}

/// A series of frames: its process and its name.
pub(super) type Series = (u32, String);

#[derive(Default)]
pub(super) struct Frames {
    /// The time of the first mark of each series, and its last mark.
    pub ends: BTreeMap<Series, (Nanos, Mark)>,
    /// The marks that are not part of a frame yet. They come from several threads, in no order.
    pub waiting: Vec<(Series, Mark)>,
}

impl Frames {
    /// Continues a series with a run of marks from the time `first` to the mark `last`, and shows
    /// `take` the frame that ends at `first`.
    pub(super) fn append(
        &mut self,
        series: Series,
        first: Nanos,
        last: Mark,
        take: impl FnOnce(&Series, &Mark, Nanos),
    ) {
        match self.ends.get_mut(&series) {
            Some((_, open)) => take(&series, &std::mem::replace(open, last), first),
            None => drop(self.ends.insert(series, (first, last))),
        }
    }

    /// Shows `take` each frame that ends before `time`, with that end.
    pub(super) fn reach(&mut self, time: Nanos, mut take: impl FnMut(&Series, &Mark, Nanos)) {
        self.waiting.sort_by_key(|(_, mark)| (mark.event.start(), mark.event.thread));
        let later = self
            .waiting
            .split_off(self.waiting.partition_point(|(_, mark)| mark.event.start() < time));
        for (series, mark) in std::mem::replace(&mut self.waiting, later) {
            self.append(series, mark.event.start(), mark, &mut take);
        }
    }
}
