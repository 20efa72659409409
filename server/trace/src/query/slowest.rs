//! The single calls that took longest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;
use bincode::{Decode, Encode};

use super::diff::Subject;
use super::report::{Question, report};
use super::rows::{ROWS_WITH_SLOWEST, Row};
use crate::index::Decoder;
use crate::{Batch, Event, Kind, Nanos, Trace, Window};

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
    pub fn new(keep: usize) -> Slowest {
        Slowest { calls: BinaryHeap::with_capacity(keep.min(1)), keep, floor: 0 }
    }

    pub fn offer(&mut self, call: Call) {
        if self.calls.len() < self.keep {
            self.calls.push(Reverse(call));
        } else if let Some(mut least) = self.calls.peek_mut().filter(|least| least.0 < call) {
            least.0 = call;
        }
        if self.calls.len() == self.keep {
            self.floor = self.calls.peek().map_or(Nanos::MAX, |least| least.0.duration);
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = Call> {
        self.calls.iter().map(|call| call.0)
    }
}

/// The `count` slowest of the selected calls, the slowest first. A frame is the event that began it,
/// with the frame's duration.
pub fn slowest(
    trace: &Trace,
    question: &Question,
    subject: Subject,
    count: usize,
) -> Result<Batch> {
    let from_rows = || {
        let report = report(trace, question)?;
        let rows = Some(report.rows(subject)).filter(|rows| rows.len() <= ROWS_WITH_SLOWEST);
        anyhow::Ok(rows.map(|rows| rows.iter().flat_map(Row::slowest_calls).collect()))
    };
    let known: Option<Vec<_>> = if count <= KEPT_IN_A_ROW { from_rows()? } else { None };
    let mut calls = match known {
        Some(calls) => calls,
        None => {
            report(trace, &Question { slowest: Some((subject, count)), ..question.clone() })?
                .slowest
        }
    };
    calls.sort_unstable_by_key(|&call| Reverse(call));
    calls.truncate(count);
    events_of(trace, question, subject, &calls)
}

/// The events of some selected calls. Equal calls must be neighbours.
pub(super) fn events_of(
    trace: &Trace,
    question: &Question,
    subject: Subject,
    calls: &[Call],
) -> Result<Batch> {
    let kind = match subject {
        Subject::Spans => Kind::SPAN,
        Subject::Frames if question.frame_zone.is_none() => Kind::FRAME,
        _ => Kind::ZONE,
    };
    let matcher = question.selection.matcher(trace.catalog());
    let (mut found, mut decoder) = (Batch::default(), Decoder::default());
    for twins in calls.chunk_by(|a, b| a == b) {
        let (call, mut wanted) = (twins[0], twins.len());
        let chunks = trace.chunks_in(Window::new(call.start(), call.start() + 1));
        for chunk in chunks.filter(|chunk| chunk.last_start >= call.start()) {
            let sections = if wanted > 0 { trace.sections(chunk, &mut decoder)? } else { break };
            for section in sections.iter().filter(|it| (it.kind, it.thread) == (kind, call.thread))
            {
                for row in (0..section.rows()).filter(|&row| section.starts[row] == call.start()) {
                    let (stored, extra) = (section.event(row), section.extra(row));
                    let duration =
                        if subject == Subject::Frames { call.duration } else { stored.duration };
                    let event = Event { duration, ..stored };
                    if wanted > 0 && Call::of(&event) == call && matcher.matches(&stored, &extra) {
                        found.push(event, &extra);
                        wanted -= 1;
                    }
                }
            }
        }
    }
    Ok(found)
}
