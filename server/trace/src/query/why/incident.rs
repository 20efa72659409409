//! Chooses what to explain in a trace that was kept for a trigger.

use anyhow::Result;

use super::{Explanation, explain, explain_call};
use crate::catalog::{Trigger, TriggerKind};
use crate::query::Question;
use crate::{Event, Kind, Nanos, Trace, Window};

/// A program that calls `trigger!` may be speaking of a call that ended this long ago.
const JUST_BEFORE: Nanos = 1_000_000;
/// The most names that are tried.
const MAX_CANDIDATES: usize = 8;

/// The trigger about the longest call or, of equal ones, the first. It comes with its process.
pub fn main_trigger(trace: &Trace) -> Option<(u32, Trigger)> {
    let within = trace.catalog().triggers().filter(|(_, it)| {
        // A part that was cut from an incident may lack the call.
        it.duration == 0 || trace.totals().start <= it.start && it.start < trace.totals().end
    });
    within.min_by_key(|(_, it)| (-it.duration, it.start))
}

/// Explains the call that a trigger is about. For `trigger!` and a crash that is the first that is
/// unusually slow of the frame at that time, the calls around it, and the slowest frame.
pub fn explain_trigger(
    trace: &Trace,
    question: &Question,
    (process, trigger): &(u32, Trigger),
) -> Result<Explanation> {
    let calls = calls_at(trace, *process, trigger)?;
    if let TriggerKind::Slow | TriggerKind::Hang = trigger.kind {
        let name = calls.first().map_or(&trigger.text, |(name, _)| name);
        let ended =
            explain(trace, question, Some(name), Some(trigger.start + trigger.duration / 2));
        return match ended {
            Err(error) if calls.is_empty() => {
                explain_last_frame(trace, question, trigger)?.ok_or(error)
            }
            _ => ended,
        };
    }
    let frame = (None, Some(trigger.start - JUST_BEFORE));
    let calls = calls.iter().map(|(name, time)| (Some(&**name), Some(*time)));
    let mut usual = Vec::new();
    for (name, at) in [frame].into_iter().chain(calls).chain([(None, None)]) {
        match explain(trace, question, name, at) {
            Ok(it) if it.subject.duration_ns / 3 > it.subject.typical_ns / 2 => return Ok(it),
            other => usual.push(other),
        }
    }
    usual.swap_remove(usual.iter().position(Result::is_ok).unwrap_or(0))
}

/// Explains the frame that a trigger is about, if there is one, up to the moment of the trigger.
fn explain_last_frame(
    trace: &Trace,
    question: &Question,
    trigger: &Trigger,
) -> Result<Option<Explanation>> {
    let window = Window::new(trigger.start, trigger.start + 1);
    let mut marks = trace.events(window).only_kinds(&[Kind::Frame]);
    while let Some((mark, extra)) = marks.next_event()? {
        if trace.catalog().name(&mark, extra) == trigger.text {
            let frame = Event { duration: trigger.duration, ..mark };
            let mut explanation = explain_call(trace, question, &trigger.text, frame)?;
            explanation.subject.unfinished = true;
            return Ok(Some(explanation));
        }
    }
    Ok(None)
}

/// The names of the zones and spans that a trigger may be about, each with a time within it. The
/// longest comes first.
fn calls_at(trace: &Trace, process: u32, trigger: &Trigger) -> Result<Vec<(String, Nanos)>> {
    let (catalog, mut calls) = (trace.catalog(), Vec::new());
    let window = Window::new(trigger.start - JUST_BEFORE, trigger.start + 1);
    let mut events = trace.events(window).only_kinds(&[Kind::Zone, Kind::Span]);
    while let Some((event, extra)) = events.next_event()? {
        let name = catalog.name(&event, extra);
        // A function that shares its name with another is shown with its module.
        let is_meant =
            trigger.duration == 0 || event.start == trigger.start && name.ends_with(&trigger.text);
        if is_meant && catalog.process_number(event.thread) == process {
            calls.push((-event.duration, name.to_owned(), event.start + event.duration / 2));
            calls.sort();
            calls.truncate(MAX_CANDIDATES);
        }
    }
    Ok(calls.into_iter().map(|(_, name, time)| (name, time)).collect())
}
