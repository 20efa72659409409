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
    pub(crate) fn of(event: &Event) -> Call {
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
    /// The least of the calls lies apart, so that a row which keeps only one allocates nothing.
    least: Option<Call>,
    others: BinaryHeap<Reverse<Call>>,
    keep: usize,
    /// No call that is shorter than this can get in.
    pub floor: Nanos,
}

impl Slowest {
    pub(super) fn new(keep: usize) -> Slowest {
        Slowest { keep, floor: if keep == 0 { Nanos::MAX } else { 0 }, ..Slowest::default() }
    }

    pub(super) fn offer(&mut self, mut call: Call) {
        let is_full = |slowest: &Slowest| slowest.others.len() + 1 >= slowest.keep;
        match self.least {
            None if self.keep > 0 => {}
            Some(least) if !is_full(self) => {
                self.others.push(Reverse(call.max(least)));
                call = call.min(least);
            }
            Some(least) if least < call => {
                if let Some(mut next) = self.others.peek_mut().filter(|next| next.0 < call) {
                    std::mem::swap(&mut next.0, &mut call);
                }
            }
            _ => return,
        }
        self.least = Some(call);
        if is_full(self) {
            self.floor = call.duration;
        }
    }

    pub(super) fn calls(&self) -> impl Iterator<Item = Call> {
        self.others.iter().map(|call| call.0).chain(self.least)
    }
}
