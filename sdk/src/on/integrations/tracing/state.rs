//! The state of one `tracing` span, and whether its history makes it async: a span of the trace as
//! well as zones.
//!
//! `tracing` does not tell a future's span from another. A span is taken to be async if it is entered
//! more than once, is left and stays open, or has an async child. That is, unless it is entered again in
//! most frames, as the spans of a game's systems are.

use std::sync::atomic::Ordering::Relaxed;

use tickscope_ring::record::Amendment;
use tracing_core::Metadata;

use super::naming;
use crate::on::record::events::FRAMES;
use crate::on::record::own_entries::OwnEntries;
use crate::on::record::span::{self, Span};

/// A span counts as recurring only if it is entered in at least this many frames.
const LEAST_FRAMES: u32 = 3;

pub(super) struct State {
    pub metadata: &'static Metadata<'static>,
    /// The span's name, if a field gives it one, and its fields.
    pub entries: OwnEntries,
    /// The span in the trace. It is `None` if recording has been off since `tracing` made it.
    pub span: Option<Span>,
    /// `tracing`'s id for the span's parent.
    pub parent: Option<u64>,
    /// Whether the span is async, however seldom it is entered.
    pub is_async: bool,
    /// How often the span has been entered and not left.
    pub open_entries: u32,
    times_entered: u32,
    /// The frame of the span's first entry, the frame of its last, and the number of frames in
    /// which it was entered.
    frames: [u32; 3],
    is_announced: bool,
    is_of_an_engine: bool,
}

impl State {
    #[inline(always)]
    pub(super) fn new(
        metadata: &'static Metadata<'static>,
        entries: OwnEntries,
        span: Option<Span>,
        parent: Option<u64>,
    ) -> State {
        State {
            metadata,
            entries,
            span,
            parent,
            is_async: Default::default(),
            open_entries: Default::default(),
            times_entered: Default::default(),
            frames: Default::default(),
            is_announced: Default::default(),
            is_of_an_engine: naming::is_of_an_engine(metadata),
        }
    }

    #[inline(always)]
    pub(super) fn enter(&mut self) {
        let (frame, [first, last, count]) = (FRAMES.load(Relaxed), self.frames);
        self.open_entries += 1;
        self.times_entered = self.times_entered.saturating_add(1);
        self.frames = match self.times_entered {
            1 => [frame, frame, 1],
            _ => [first, frame, count.saturating_add((frame != last).into())],
        };
    }

    #[inline(always)]
    pub(super) fn leave(&mut self) {
        self.open_entries = self.open_entries.saturating_sub(1);
        self.is_async |= self.span.is_some_and(|span| span.id == span::LAST_PARENT.get());
        match self.recurs() {
            true => self.withdraw(),
            false => self.announce(),
        }
    }

    #[inline(always)]
    fn recurs(&self) -> bool {
        let [first, last, count] = self.frames;
        count >= LEAST_FRAMES && count > last.wrapping_sub(first) / 2 || self.is_of_an_engine
    }

    /// Records the beginning of the span, so that it is in the trace even if it never ends.
    #[inline(always)]
    pub(super) fn announce(&mut self) {
        if let Some(span) = self.span.filter(|_| !self.is_announced) {
            span.record_beginning(&self.entries);
            self.is_announced = true;
        }
    }

    #[inline(always)]
    fn withdraw(&mut self) {
        if let Some(span) = self.span.filter(|_| std::mem::take(&mut self.is_announced))
            && span.is_of_this_process()
        {
            span::amend(Amendment::WithdrawSpan, [span.id, 0]);
        }
    }

    /// Replaces the span's name and fields, after some have been recorded late.
    pub(super) fn replace_entries(&mut self, entries: OwnEntries) {
        self.entries = entries;
        // A span that has been left may get no further zone to show the late fields, so it becomes
        // async.
        self.is_async |= self.times_entered > 0 && self.open_entries == 0;
        if let Some(span) = self.span.filter(|_| self.is_announced) {
            span.repeat_beginning(&self.entries);
        }
    }

    /// Records the span's end if it was async, or else takes its beginning back. Returns whether it
    /// was async.
    #[inline(always)]
    pub(super) fn close(&mut self) -> bool {
        let is_async = (self.is_async || self.times_entered > 1) && !self.recurs();
        match self.span.filter(|_| is_async) {
            Some(span) => span.record_end(&self.entries),
            None => self.withdraw(),
        }
        is_async
    }
}
