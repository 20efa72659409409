use serde::Serialize;
use serde_json::value::RawValue;

use crate::model::catalog::{Id, phase};
use crate::model::{json, open_spans};
use crate::{Event, Flags, Kind, Nanos, Trace, extra};

/// One event with all that it refers to, to be shown.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Description<'a> {
    pub kind: &'static str,
    /// The event's phase in JSON.
    pub ph: Option<char>,
    /// The event's name. For a plot sample that is the name of its plot, and for a message its
    /// text.
    pub name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub category: &'a str,
    /// The event's start, counted from the start of the trace.
    pub start_ns: Nanos,
    pub duration_ns: Nanos,
    pub pid: &'a Id,
    pub tid: &'a Id,
    pub thread: &'a str,
    /// The index of the event's thread in the catalog.
    pub thread_number: u32,
    pub depth: u16,
    pub unfinished: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args: Option<Box<RawValue>>,
    /// A span's id within its process, or the id of the span that a zone is a poll of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span_id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_span_id: Option<u64>,
    /// For how long a poll's task had been woken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ready_ns: Option<u64>,
    /// The functions of a sample or a wait, the innermost first, each with its file and line if those are known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stack: Vec<(&'a str, &'a str, u32)>,
    /// What else an imported event had, such as its `id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<Box<RawValue>>,
}

impl<'a> Description<'a> {
    fn name_of(trace: &'a Trace, event: &Event, extra: &'a [u8]) -> &'a str {
        trace.catalog().name(event, if event.kind == Kind::Plot { &[] } else { extra })
    }

    /// Describes an event of `trace`.
    pub fn of(trace: &'a Trace, event: &Event, extra: &'a [u8]) -> Description<'a> {
        let (catalog, is_plot) = (trace.catalog(), event.kind == Kind::Plot);
        let thread = &catalog.threads[event.thread as usize];
        let members = extra::imported(extra).members.strip_prefix(',');
        Description {
            kind: event.kind.traits().name,
            ph: Some(phase(event)).filter(|&phase| phase != 0).map(char::from),
            name: Description::name_of(trace, event, extra),
            category: catalog.category(event),
            start_ns: event.start - trace.totals().start,
            duration_ns: event.duration,
            pid: &catalog.process_of(event.thread).pid,
            tid: &thread.tid,
            thread: &thread.name,
            thread_number: event.thread,
            depth: event.depth,
            unfinished: event.flags.any(Flags::UNFINISHED),
            value: is_plot.then(|| event.plot_value()),
            args: Some(json::arguments(event, extra))
                .filter(|args| !args.is_empty())
                .and_then(|args| RawValue::from_string(args).ok()),
            span_id: open_spans::span_of(event, extra),
            parent_span_id: extra::Link::Parent.of(extra),
            ready_ns: extra::Link::Ready.of(extra),
            stack: (catalog.stack_frames(if event.kind.has_stack() { event.value } else { 0 }))
                .map(|site| &catalog.sites[site as usize])
                .map(|site| (&*site.name, &*site.file, site.line))
                .collect(),
            members: members
                .and_then(|members| RawValue::from_string(format!("{{{members}}}")).ok()),
        }
    }
}
