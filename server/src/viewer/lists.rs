//! The lists of any length: events, and messages.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tickscope_trace::query::Description;
use tickscope_trace::view::{self, Call, MessageList, Pattern};
use tickscope_trace::{Event, Nanos, Trace};

use super::lock;
use super::request::Request;

/// The most rows in one answer.
pub(super) const MAX_PAGE: u64 = 500;

/// A part of a list, from an index or from a time.
#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    first: u64,
    at: Option<Nanos>,
    count: u64,
}

/// An event as a list shows it, with its texts cut short: one may have megabytes of arguments.
fn list_row(trace: &Trace, event: &Event, extra: &[u8]) -> Value {
    let cut = |text: &str| text[..text.floor_char_boundary(400)].to_owned();
    let Description { ph, name, thread, tid, args, .. } = Description::of(trace, event, extra);
    let mut row = json!(Call::of(trace, event, extra));
    (row["phase"], row["name"]) = (json!(ph), cut(name).into());
    row["threadName"] = if thread.is_empty() { tid.to_string() } else { cut(thread) }.into();
    row["args"] = args.map(|args| cut(args.get())).into();
    row
}

pub(super) fn events(request: &Request) -> Result<Value> {
    let (trace, Page { first, at, count }) = (&request.trace, request.parameters()?);
    let first = at.map_or(Ok(first), |time| trace.index_at(view::absolute(trace, time)))?;
    let (mut events, mut rows) = (trace.events_from(first)?, Vec::new());
    while (rows.len() as u64) < count.min(MAX_PAGE)
        && let Some((event, extra)) = events.next_event()?
    {
        rows.push(list_row(trace, &event, extra));
    }
    Ok(json!({"first": first, "length": trace.totals().events(), "rows": rows}))
}

pub(super) fn messages(request: &Request) -> Result<Value> {
    let (trace, Page { first, at, count }) = (&request.trace, request.parameters()?);
    #[derive(Deserialize)]
    struct Search {
        messages: Option<String>,
        r#where: Option<String>,
    }
    let (Search { messages, r#where }, last_search) =
        (request.parameters()?, &request.snapshot.messages);
    let search = [messages.clone(), r#where];
    let known = lock(last_search).clone().filter(|(known, _)| *known == search);
    let list = match known {
        Some((_, list)) => list,
        None => {
            let pattern = messages.map(|text| Pattern(&text).regex()).transpose()?;
            Arc::new(MessageList::of(trace, request.selection()?, pattern)?)
        }
    };
    *lock(last_search) = Some((search, list.clone()));
    let (first, mut rows) = (
        at.map_or(Ok(first), |time| list.index_at(trace, view::absolute(trace, time)))?,
        Vec::new(),
    );
    list.read(trace, first, count.min(MAX_PAGE), |event, extra| {
        rows.push(list_row(trace, event, extra))
    })?;
    Ok(json!({"first": first, "length": list.len, "rows": rows}))
}
