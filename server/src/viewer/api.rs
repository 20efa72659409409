//! The page's questions. They belong to the page of this same build, and are no public interface.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::json;
use tickscope_trace::{Window, query, view};

use super::jobs::{self, Jobs};
use super::question::{Common, Question, as_json};
use super::run_list::RunList;
use super::{flame, lists, lock, tables, timeline, transfer};

struct Shared {
    run_list: Arc<RunList>,
    jobs: Jobs,
}

type Answer = fn(&Question) -> Result<Response>;

const ANSWERS: [(&str, Answer); 18] = [
    ("layout", |question| as_json(&question.snapshot.layout)),
    ("check", check),
    ("scene", timeline::scene),
    ("inspect", timeline::inspect),
    ("inside", |question| as_json(&view::inside(&question.trace, &question.parameters()?)?)),
    ("request", timeline::request),
    ("why", timeline::why),
    ("find", timeline::find),
    ("step", timeline::step),
    ("flame", flame::graph),
    ("statistics", tables::statistics),
    ("functions", tables::functions),
    ("memory", tables::memory),
    ("locks", tables::locks),
    ("compare", tables::compare),
    ("messages", lists::messages),
    ("events", lists::events),
    ("save", save),
];

pub(super) fn routes(run_list: Arc<RunList>) -> Router {
    // A ping needs no thread, so only a collector that is suspended fails to answer it at once.
    let ping = get(async || "");
    let mut routes = Router::new()
        .route("/ping", ping)
        .route("/status", get(status))
        .route("/upload", post(upload));
    for (name, answer) in ANSWERS {
        let handler = async move |State(shared): State<Arc<Shared>>, uri: Uri| {
            let run_list = shared.run_list.clone();
            shared
                .jobs
                .run(name, move |observer| answer(&Question::new(uri, run_list, observer)?))
                .await
        };
        routes = routes.route(&format!("/{name}"), get(handler));
    }
    routes.with_state(Arc::new(Shared { run_list, jobs: Jobs::default() }))
}

async fn status(
    State(shared): State<Arc<Shared>>,
    Query(Common { run, .. }): Query<Common>,
) -> Response {
    let (run_list, progress) = (shared.run_list.clone(), shared.jobs.progress());
    let work = move |observer| {
        let (runs, run) = (run_list.names(), run_list.run(run.as_deref())?);
        let read = run.as_ref().filter(|run| !run.is_being_read()).map(|run| run.refresh(observer));
        let trace = run.and_then(|run| {
            run.current().map(|now| {
                json!({
                    "name": run.name, "file": now.file, "version": now.version, "moved": now.moved,
                    "isLive": now.is_live(), "isOpen": now.is_open,
                    "isReplacement": now.is_replacement, "isDeleted": !run.has_files(),
                })
            })
        });
        let unreadable = read.and_then(Result::err).map(|error| format!("{error:#}"));
        as_json(&json!({
            "trace": trace, "runs": runs, "followsRuns": run_list.is_of_a_capture(), "progress": progress,
            "compared": lock(&run_list.compared).as_ref().map(|(name, _)| name),
            "failure": lock(&run_list.failure).clone().or(unreadable),
        }))
    };
    shared.jobs.run("status", work).await
}

/// Fails, as the command line would, for a filter or a group with a key that no event has.
fn check(question: &Question) -> Result<Response> {
    let query::Question { selection, group_by, .. } = question.for_report()?;
    let keys: Vec<_> =
        selection.conditions.iter().map(|it| &*it.key).chain(group_by.as_deref()).collect();
    as_json(&query::check_keys(&[&question.trace], &keys)?)
}

fn save(question: &Question) -> Result<Response> {
    // A frame ends with the next one's mark, which must be in the file too.
    let Window { from, to } = question.window()?;
    Ok(transfer::download(&question.trace, Window::new(from, to.saturating_add(1)))?
        .into_response())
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
    let (run_list, file) = match transfer::receive(body).await {
        Ok(file) => (shared.run_list.clone(), file),
        Err(error) => return jobs::failure(&error),
    };
    let work = move |observer| {
        transfer::open(file, &name, observer).map(|trace| run_list.compare_with(&name, trace))
    };
    shared.jobs.run("compare", work).await
}
