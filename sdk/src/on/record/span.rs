//! Spans, which begin on one thread and may be polled and end on others.

use std::cell::Cell;

#[cfg(feature = "tracing")]
use tickscope_ring::record::Amendment;
use tickscope_ring::record::{Code, Record};
use tickscope_ring::{Priority, Ticks};

use super::own_entries::OwnEntries;
use super::registration::SiteId;
use super::ring::{self, Loss};
use super::zone::Zone;
use crate::on::state::{clock, gate, keeper};

thread_local! {
    /// The id of the innermost span that this thread is polling, or zero.
    pub static POLLED: Cell<u64> = const { Cell::new(0) };
    /// The id of the span that a future on this thread last took for its parent.
    pub static LAST_PARENT: Cell<u64> = const { Cell::new(0) };
}

/// A new id for a span or a flow, unique in the process. Its upper half is the calling thread's
/// number.
#[inline]
pub(crate) fn new_id() -> Option<u64> {
    thread_local!(static MADE: Cell<u32> = const { Cell::new(0) });
    if let Some(keeper) = keeper::find() {
        return Some((keeper.new_id)()).filter(|&id| id != 0);
    }
    Some(u64::from(ring::serial()?) << 32 | u64::from(MADE.replace(MADE.get().wrapping_add(1))))
}

/// A span that has started. It must start while its parent is open: readers rely on that, and
/// remember only open spans.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub site: SiteId,
    pub id: u64,
    /// The parent's id, or zero if there is none.
    pub parent: u64,
    pub started: Ticks,
}

impl Span {
    /// A span that starts now. Nothing is recorded yet.
    #[inline]
    pub(crate) fn new(site: SiteId, parent: u64) -> Option<Span> {
        Some(Span { site, id: new_id()?, parent, started: clock::now() })
    }

    /// False if the span began before a fork.
    #[inline]
    pub(crate) fn is_of_this_process(&self) -> bool {
        self.site.0 >= gate::first_id()
    }

    /// Records the span's beginning, with these entries.
    #[inline]
    pub(crate) fn record_beginning(&self, entries: &OwnEntries) {
        self.write(Code::span_begun(self.site.0), entries, Priority::Begin);
    }

    /// Replaces the span's entries, once its beginning is recorded.
    #[cfg(feature = "tracing")]
    pub(crate) fn repeat_beginning(&self, entries: &OwnEntries) {
        Span { started: Ticks(tickscope_ring::record::REPEATED), ..*self }
            .record_beginning(entries);
    }

    /// Records the span's end, which repeats the beginning and so stands alone.
    #[inline]
    pub(crate) fn record_end(&self, entries: &OwnEntries) {
        self.write(Code::span_ended(self.site.0), entries, Priority::End);
    }

    #[inline(always)]
    fn write(&self, code: Code, entries: &OwnEntries, priority: Priority) {
        if self.is_of_this_process() {
            entries.record(code, self.id, Some([self.started.0, self.parent]), priority);
        }
    }

    /// Marks a zone that has just begun as a poll of this span.
    #[cfg(feature = "tracing")]
    #[inline(always)]
    pub(crate) fn claim(&self, poll: &Zone) {
        link(poll, Code::POLL_OF, self.id);
    }
}

/// Ties a poll that has just begun to a span.
#[inline(always)]
pub(super) fn link(poll: &Zone, code: Code, span: u64) {
    let record = Record { code, numbers: &[poll.number().into(), span], blob: &[] };
    if poll.__is_recorded() && ring::write(record, Priority::Begin).is_none() {
        ring::lose(Loss::Other);
    }
}

/// Says something about an event that is recorded already.
#[cfg(feature = "tracing")]
#[inline(always)]
pub(crate) fn amend(amendment: Amendment, numbers: [u64; 2]) {
    let record = Record { code: Code::amend(amendment), numbers: &numbers, blob: &[] };
    if ring::write(record, Priority::End).is_none() {
        ring::lose(Loss::Other);
    }
}
