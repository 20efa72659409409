//! The lists of any length: events, and messages.

use std::sync::Arc;

use anyhow::Result;
use axum::response::Response;
use serde::Deserialize;
use serde_json::json;
use tickscope_trace::query::Description;
use tickscope_trace::view::{self, MessageList, Pattern};
use tickscope_trace::{Event, Nanos, Trace};

use super::lock;
use super::question::{Common, Question, as_json};

/// The most rows in one answer.
const MAX_PAGE: u64 = 500;

/// A part of a list, from an index or from a time.
#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    first: u64,
    at: Option<Nanos>,
    count: u64,
}

/// An event as a list shows it, with its texts cut short: one may have megabytes of arguments.
fn list_row(trace: &Trace, event: &Event, extra: &[u8]) -> serde_json::Value {
    let cut = |text: &str| text[..text.floor_char_boundary(400)].to_owned();
    let Description {
        kind,
        ph,
        name,
        start_ns,
        duration_ns,
        thread,
        tid,
        depth,
        args,
        unfinished,
        ..
    } = Description::of(trace, event, extra);
    json!({
        "kind": kind, "phase": ph, "name": cut(name), "start": start_ns, "duration": duration_ns, "thread": event.thread, "depth": depth,
        "threadName": if thread.is_empty() { tid.to_string() } else { cut(thread) },
        "unfinished": unfinished, "args": args.map(|args| cut(args.get())),
    })
}

pub(super) fn events(question: &Question) -> Result<Response> {
    let (trace, Page { first, at, count }) = (&question.trace, question.parameters()?);
    let first = at.map_or(Ok(first), |time| trace.index_at(view::absolute(trace, time)))?;
    let (mut events, mut rows) = (trace.events_from(first)?, Vec::new());
    while (rows.len() as u64) < count.min(MAX_PAGE)
        && let Some((event, extra)) = events.next_event()?
    {
        rows.push(list_row(trace, &event, extra));
    }
    as_json(&json!({"first": first, "length": trace.totals().events(), "rows": rows}))
}

pub(super) fn messages(question: &Question) -> Result<Response> {
    let (trace, Page { first, at, count }) = (&question.trace, question.parameters()?);
    let (pattern, last_search): (Pattern, _) =
        (question.parameters()?, &question.snapshot.messages);
    let search = format!("{}\n{}", pattern.text, question.parameters::<Common>()?.filter);
    let known = lock(last_search).clone().filter(|(known, _)| *known == search);
    let list = match known {
        Some((_, list)) => list,
        None => Arc::new(MessageList::of(trace, pattern.within(question.selection()?)?)?),
    };
    *lock(last_search) = Some((search, list.clone()));
    let (first, mut rows) = (
        at.map_or(Ok(first), |time| list.index_at(trace, view::absolute(trace, time)))?,
        Vec::new(),
    );
    list.read(trace, first, count.min(MAX_PAGE), |event, extra| {
        rows.push(list_row(trace, event, extra))
    })?;
    as_json(&json!({"first": first, "length": list.len, "rows": rows}))
}
