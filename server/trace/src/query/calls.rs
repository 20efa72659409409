//! Single calls, which are zones, spans or frames, and the slowest among them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bincode::{Decode, Encode};

use crate::{Event, Nanos};

/// What a row of a report is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Subject {
    Zones,
    Spans,
    Frames,
}

impl Subject {
    /// The word for one such call in the collector's output.
    pub fn noun(self) -> &'static str {
        ["zone", "async", "frame"][self as usize]
    }
}

/// Each row of a report keeps this many of its slowest calls, so that the summaries answer most
/// questions.
pub(super) const KEPT_IN_A_ROW: usize = 20;

/// One zone, span or frame. The greater of two is the longer, or else the earlier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[allow(missing_docs)]
pub struct Call {
    pub duration: Nanos,
    minus_start: Nanos,
    pub thread: u32,
    pub depth: u16,
    pub site: u32,
}

impl Call {
    #[inline(always)]
    pub(super) fn of(event: &Event) -> Call {
        let Event { start, duration, thread, depth, site, .. } = *event;
        Call { duration, minus_start: -start, thread, depth, site }
    }

    /// When the call began.
    pub fn start(&self) -> Nanos {
        -self.minus_start
    }
}

/// Keeps the slowest of the calls that it is offered.
#[derive(Clone, Default, Encode, Decode)]
pub(super) struct Slowest {
    calls: BinaryHeap<Reverse<Call>>,
    keep: usize,
    /// No call that is shorter than this can get in.
    pub floor: Nanos,
}

impl Slowest {
    pub(super) fn new(keep: usize) -> Slowest {
        Slowest { calls: BinaryHeap::with_capacity(keep.min(1)), keep, floor: 0 }
    }

    pub(super) fn offer(&mut self, call: Call) {
        if self.calls.len() < self.keep {
            self.calls.push(Reverse(call));
        } else if let Some(mut least) = self.calls.peek_mut().filter(|least| least.0 < call) {
            least.0 = call;
        }
        if self.calls.len() == self.keep {
            self.floor = self.calls.peek().map_or(Nanos::MAX, |least| least.0.duration);
        }
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = Call> {
        self.calls.iter().map(|call| call.0)
    }
}
