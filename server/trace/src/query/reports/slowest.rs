//! The single calls that took longest.

use std::cmp::Reverse;

use anyhow::Result;

use super::calls::{Call, KEPT_IN_A_ROW, Subject};
use super::report::{Question, report};
use super::rows::{ROWS_WITH_SLOWEST, Row};
use crate::index::Decoder;
use crate::{Batch, Event, Kind, Trace, Window};

/// The `count` slowest of the selected calls, the slowest first. A frame is the event that began it,
/// with the frame's duration.
pub fn slowest(
    trace: &Trace,
    question: &Question,
    subject: Subject,
    count: usize,
) -> Result<Batch> {
    let question = &Question { group_by: None, sum: None, ..question.clone() };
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
pub(crate) fn events_of(
    trace: &Trace,
    question: &Question,
    subject: Subject,
    calls: &[Call],
) -> Result<Batch> {
    let kind = match subject {
        Subject::Spans => Kind::Span,
        Subject::Frames if question.frame_zone.is_none() => Kind::Frame,
        _ => Kind::Zone,
    };
    let mut matcher = question.selection.matcher(trace);
    let (mut found, mut decoder) = (Batch::default(), Decoder::default());
    for twins in calls.chunk_by(|a, b| a == b) {
        let (call, mut wanted) = (twins[0], twins.len());
        let chunks = trace.chunks_in(Window::new(call.start(), call.start() + 1));
        for chunk in chunks.filter(|chunk| chunk.last_start >= call.start()) {
            let sections = if wanted > 0 { trace.sections(chunk, &mut decoder)? } else { break };
            for section in sections.iter().filter(|it| (it.kind, it.thread) == (kind, call.thread))
            {
                let may_have_twin =
                    |row: usize| section.starts[row] == section.ends[row] || kind != Kind::Zone;
                for row in (0..section.rows()).filter(|&row| section.starts[row] == call.start()) {
                    let (stored, extra) = (section.event(row), section.extra(row));
                    let duration =
                        if subject == Subject::Frames { call.duration } else { stored.duration };
                    let event = Event { duration, ..stored };
                    // A zone that lasts is the only one in its place, so its fields need not be looked up.
                    if wanted > 0
                        && Call::of(&event) == call
                        && (!may_have_twin(row) || matcher.matches(&stored, &extra)?)
                    {
                        found.push(event, &extra);
                        wanted -= 1;
                    }
                }
            }
        }
    }
    Ok(found)
}
