//! The page's questions. They belong to the page of this same build, and are no public interface.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tickscope_trace::Window;
use tickscope_trace::query::{self, Description, Durations};
use tickscope_trace::view::{self, MessageList, Pattern, Scene};
use tickscope_trace::{Event, Nanos, Selection, Trace};

use super::jobs::{self, Jobs};
use super::subject::{Snapshot, Subject, lock};
use super::transfer;

/// The most rows of a table, and of a list in one answer.
const MAX_ROWS: usize = 2000;
const MAX_PAGE: u64 = 500;
/// A flame graph leaves out what is narrower than this share of it.
const NARROWEST: i128 = 20_000;

struct Shared {
    subject: Arc<Subject>,
    jobs: Jobs,
}

/// One request.
struct Question {
    uri: Uri,
    /// The snapshot's trace, which reports to this request's job.
    trace: Trace,
    snapshot: Arc<Snapshot>,
    subject: Arc<Subject>,
}

#[derive(Deserialize)]
struct Range {
    from: Option<Nanos>,
    to: Option<Nanos>,
}

impl Question {
    fn parameters<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(Query::try_from_uri(&self.uri)?.0)
    }

    fn window(&self) -> Result<Window> {
        self.parameters().map(|Range { from, to }| view::window(&self.trace, from, to))
    }
}

type Answer = fn(&Question) -> Result<Response>;

const ANSWERS: [(&str, Answer); 14] = [
    ("layout", |question| as_json(&question.snapshot.layout)),
    ("scene", scene),
    ("inspect", |question| as_json(&view::inspect(&question.trace, &question.parameters()?)?)),
    ("inside", |question| as_json(&view::inside(&question.trace, &question.parameters()?)?)),
    ("statistics", statistics),
    ("flame", flame),
    ("find", |question| as_json(&view::find(&question.trace, &question.parameters()?)?)),
    ("step", step),
    ("memory", memory),
    ("locks", locks),
    ("compare", compare),
    ("messages", messages),
    ("events", events),
    ("save", |question| {
        Ok(transfer::download(&question.trace, question.window()?)?.into_response())
    }),
];

pub fn routes(subject: Arc<Subject>) -> Router {
    let mut routes = Router::new().route("/status", get(status)).route("/upload", post(upload));
    for (name, answer) in ANSWERS {
        let handler = async move |State(shared): State<Arc<Shared>>, uri: Uri| {
            let subject = shared.subject.clone();
            let work = move |observer| {
                let snapshot = subject.current().context("there is no trace yet")?;
                answer(&Question {
                    uri,
                    trace: snapshot.trace.observed_by(observer),
                    snapshot,
                    subject,
                })
            };
            shared.jobs.run(name, work).await
        };
        routes = routes.route(&format!("/{name}"), get(handler));
    }
    routes.with_state(Arc::new(Shared { subject, jobs: Jobs::default() }))
}

fn as_json(value: &impl Serialize) -> Result<Response> {
    Ok(([(header::CONTENT_TYPE, "application/json")], serde_json::to_vec(value)?).into_response())
}

async fn status(State(shared): State<Arc<Shared>>) -> Response {
    let (subject, progress) = (shared.subject.clone(), shared.jobs.progress());
    let work = move |observer| {
        subject.refresh(observer)?;
        let trace = subject.current().map(|now| json!({"name": now.name, "file": now.file, "version": now.version, "isLive": now.is_live(), "isOpen": now.is_open}));
        let compared = lock(&subject.compared).as_ref().map(|(name, _)| name.clone());
        as_json(&json!({"trace": trace, "compared": compared, "progress": progress}))
    };
    shared.jobs.run("status", work).await
}

#[derive(Deserialize)]
struct Upload {
    name: PathBuf,
}

async fn upload(
    State(shared): State<Arc<Shared>>,
    Query(Upload { name }): Query<Upload>,
    body: Body,
) -> Response {
    let (subject, file) = match transfer::receive(body).await {
        Ok(file) => (shared.subject.clone(), file),
        Err(error) => return jobs::failure(&error),
    };
    let work = move |observer| {
        transfer::open(file, &name, observer).map(|trace| subject.compare_with(&name, trace))
    };
    shared.jobs.run("compare", work).await
}

fn scene(question: &Question) -> Result<Response> {
    #[derive(Deserialize)]
    struct Wanted {
        width: Nanos,
        tracks: String,
    }
    let Wanted { width, tracks } = question.parameters()?;
    let scene = Scene::of(
        &question.trace,
        &question.snapshot.layout,
        question.window()?,
        width.max(0),
        &tracks.split(',').collect(),
    )?;
    Ok(scene.to_bytes()?.into_response())
}

fn spread(durations: &Durations, total: i128) -> serde_json::Value {
    let [p50, p90, p99] = query::PERCENTILES.map(|share| durations.percentile(share));
    json!({"count": durations.count, "total": total as f64, "p50": p50, "p90": p90, "p99": p99, "max": durations.max})
}

fn statistics(question: &Question) -> Result<Response> {
    let report = query::report(
        &question.trace,
        &query::Question::about(Selection::within(question.window()?)),
    )?;
    let row = |row: &query::Row| {
        json!({
            "name": row.name, "self": row.self_time as f64, "times": spread(&row.durations, row.total),
            "longest": view::Call::of_row(&question.trace, row, row.longest()),
        })
    };
    let [zones, spans] = [report.zones, report.spans].map(|mut rows| {
        rows.sort_by_key(|row| std::cmp::Reverse(row.total));
        json!({"rows": rows.iter().take(MAX_ROWS).map(row).collect::<Vec<_>>(), "names": rows.len()})
    });
    as_json(&json!({"zones": zones, "spans": spans}))
}

fn flame(question: &Question) -> Result<Response> {
    #[derive(Deserialize)]
    struct Wanted {
        samples: bool,
        thread: Option<u32>,
    }
    let Wanted { samples, thread } = question.parameters()?;
    let selection = Selection { only_thread: thread, ..Selection::within(question.window()?) };
    let mut tree = if samples {
        query::sample_tree(&question.trace, &selection, None)?
    } else {
        query::call_tree(&question.trace, &selection)?
    };
    tree.drop_shared_callers();
    let whole: i128 = tree.nodes.iter().filter(|node| node.depth == 0).map(|node| node.total).sum();
    let wide = tree.nodes.iter().filter(|node| node.total * NARROWEST >= whole);
    let nodes = wide.map(|node| {
        (
            &tree.names[node.name as usize],
            node.depth,
            node.total as f64,
            node.self_time as f64,
            node.count,
            node.is_function,
        )
    });
    as_json(&nodes.collect::<Vec<_>>())
}

fn memory(question: &Question) -> Result<Response> {
    let (trace, mut report) =
        (&question.trace, query::memory(&question.trace, &Selection::within(question.window()?))?);
    report.zones.truncate(MAX_ROWS);
    let faults = report.faults.iter().map(|(event, text)| json!({"name": text, "thread": event.thread, "start": event.start - trace.totals().start}));
    as_json(
        &json!({"rows": report.zones, "faults": faults.collect::<Vec<_>>(), "isComplete": report.is_complete}),
    )
}

fn locks(question: &Question) -> Result<Response> {
    let (origin, locks) = (
        question.trace.totals().start,
        query::locks(&question.trace, &Selection::within(question.window()?))?,
    );
    let rows = locks.iter().take(MAX_ROWS).map(|lock| {
        let longest = lock.longest_wait.map(|(thread, start)| json!({"thread": thread, "start": start - origin}));
        json!({"lock": lock, "longest": longest, "blocker": lock.blockers.first().map(ToString::to_string)})
    });
    as_json(&rows.collect::<Vec<_>>())
}

fn step(question: &Question) -> Result<Response> {
    #[derive(Deserialize)]
    struct Place {
        start: Nanos,
        thread: u32,
        depth: u16,
        backwards: bool,
    }
    let Place { start, thread, depth, backwards } = question.parameters()?;
    as_json(&view::step(
        &question.trace,
        &question.parameters()?,
        (start, thread, depth),
        backwards,
    )?)
}

fn compare(question: &Question) -> Result<Response> {
    let (_, other) =
        lock(&question.subject.compared).clone().context("there is no second trace")?;
    let runs = |trace: &Trace| {
        query::report(trace, &query::Question::about(Selection::ALL)).map(|report| vec![report])
    };
    let changes = query::diff([
        runs(&other.observed_by(question.trace.observer().clone()))?,
        runs(&question.trace)?,
    ]);
    let zones = changes.iter().filter(|change| change.subject == query::Subject::Zones);
    let rows = zones.take(MAX_ROWS).map(|change| {
        let [p50, _, p99] =
            query::PERCENTILES.map(|share| (change.percent(share), change.is_beyond_noise(share)));
        let [before, after] =
            [0, 1].map(|side| change.pooled(side)).map(|all| spread(&all, all.sum));
        json!({"name": change.name, "before": before, "after": after, "p50": p50, "p99": p99})
    });
    as_json(&json!({"rows": rows.collect::<Vec<_>>(), "warnings": other.warnings()}))
}

/// A stretch of a list, from an index or from a time.
#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    first: u64,
    at: Option<Nanos>,
    count: u64,
}

/// An event as a list shows it. One may have megabytes of arguments.
fn list_row(trace: &Trace, event: &Event, extra: &[u8]) -> serde_json::Value {
    let cut = |text: &str| text[..text.floor_char_boundary(400)].to_owned();
    let Description { kind, ph, name, start_ns, duration_ns, thread, tid, depth, args, .. } =
        Description::of(trace, event, extra);
    json!({
        "kind": kind, "phase": ph, "name": cut(name), "start": start_ns, "duration": duration_ns, "thread": event.thread, "depth": depth,
        "threadName": if thread.is_empty() { tid.to_string() } else { cut(thread) },
        "args": args.map(|args| cut(args.get())),
    })
}

fn events(question: &Question) -> Result<Response> {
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

fn messages(question: &Question) -> Result<Response> {
    let (trace, Page { first, at, count }) = (&question.trace, question.parameters()?);
    let (pattern, last_search): (Pattern, _) =
        (question.parameters()?, &question.snapshot.messages);
    let known = lock(last_search).clone().filter(|(text, _)| *text == pattern.text);
    let list = match known {
        Some((_, list)) => list,
        None => Arc::new(MessageList::of(trace, &pattern)?),
    };
    *lock(last_search) = Some((pattern.text, list.clone()));
    let (first, mut rows) = (
        at.map_or(Ok(first), |time| list.index_at(trace, view::absolute(trace, time)))?,
        Vec::new(),
    );
    list.read(trace, first, count.min(MAX_PAGE), |event, extra| {
        rows.push(list_row(trace, event, extra))
    })?;
    as_json(&json!({"first": first, "length": list.len, "rows": rows}))
}
