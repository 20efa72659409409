//! The messages that match a search, as a list that can be entered anywhere.

use anyhow::Result;
use regex::Regex;

use crate::{Event, Kind, Nanos, Selection, Trace, Window};

/// One in about this many matches is bookmarked.
const STRIDE: u64 = 1024;

/// The messages that match a selection. The list holds only bookmarks, and reads the messages when
/// they are asked for.
pub struct MessageList {
    selection: Selection,
    /// What a message's text, its fields or the name of its thread must hold.
    search: Option<Regex>,
    /// A time, and the number of matches before it.
    bookmarks: Vec<(Nanos, u64)>,
    /// The number of matches.
    pub len: u64,
}

impl MessageList {
    /// Counts and bookmarks the matches, which reads the chunks that have messages.
    pub fn of(trace: &Trace, selection: Selection, search: Option<Regex>) -> Result<MessageList> {
        let mut list = MessageList { selection, search, bookmarks: Vec::new(), len: 0 };
        let (mut bookmarks, mut len, mut last) = (vec![(Nanos::MIN, 0)], 0, Nanos::MIN);
        list.scan(trace, 0, |_, event, _| {
            if event.start > last
                && bookmarks.last().is_some_and(|&(_, before)| len >= before + STRIDE)
            {
                bookmarks.push((event.start, len));
            }
            (len, last) = (len + 1, event.start);
            true
        })?;
        (list.bookmarks, list.len) = (bookmarks, len);
        Ok(list)
    }

    /// Visits the matches from a bookmark on, with their indexes, until `visit` returns false.
    fn scan(
        &self,
        trace: &Trace,
        bookmark: usize,
        mut visit: impl FnMut(u64, &Event, &[u8]) -> bool,
    ) -> Result<()> {
        let (from, mut index) = self.bookmarks.get(bookmark).copied().unwrap_or((Nanos::MIN, 0));
        let (catalog, mut matcher) = (trace.catalog(), self.selection.matcher(trace));
        let mut events = trace
            .events(Window::new(from, Nanos::MAX))
            .only_kinds(&[Kind::Message])
            .with_progress("searching");
        while let Some((event, extra)) = events.next_event()? {
            let is_found = |search: &Regex| {
                search.is_match(catalog.name(&event, extra))
                    || search.is_match(&catalog.threads[event.thread as usize].name)
                    || search.is_match(&crate::arguments(&event, extra))
            };
            if self.search.as_ref().is_none_or(is_found) && matcher.matches(&event, extra)? {
                if !visit(index, &event, extra) {
                    break;
                }
                index += 1;
            }
        }
        Ok(())
    }

    /// Hands on `count` matches from the one with index `first`.
    pub fn read(
        &self,
        trace: &Trace,
        first: u64,
        count: u64,
        mut take: impl FnMut(&Event, &[u8]),
    ) -> Result<()> {
        let bookmark = self.bookmarks.partition_point(|&(_, before)| before <= first) - 1;
        self.scan(trace, bookmark, |index, event, extra| {
            if index >= first {
                take(event, extra);
            }
            index + 1 < first.saturating_add(count).min(self.len)
        })
    }

    /// The number of matches before `time`.
    pub fn index_at(&self, trace: &Trace, time: Nanos) -> Result<u64> {
        let (bookmark, mut found) =
            (self.bookmarks.partition_point(|&(from, _)| from <= time) - 1, self.len);
        self.scan(trace, bookmark, |index, event, _| {
            found = if event.start < time { found } else { index };
            event.start < time
        })?;
        Ok(found)
    }
}
