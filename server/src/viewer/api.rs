//! The page's questions. They belong to the page of this same build, and are no public interface.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::{Query, RawQuery, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tickscope_trace::view;

use super::jobs::{self, Jobs};
use super::request::{OfRun, Request};
use super::run_list::RunList;
use super::{flame, lists, lock, tables, timeline, transfer};
use crate::question::Selecting;

struct Shared {
    run_list: Arc<RunList>,
    jobs: Jobs,
}

type Answer = fn(&Request) -> Result<String>;

fn text(answer: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(answer)?)
}

/// The questions whose answers are JSON.
pub(super) const ANSWERS: [(&str, Answer); 20] = [
    ("layout", |request| text(&request.snapshot.layout)),
    ("check", |request| text(&request.for_report().map(drop)?)),
    ("inspect", |request| text(&view::inspect(&request.trace, &request.address()?)?)),
    ("inside", |request| text(&view::inside(&request.trace, &request.address()?)?)),
    ("source", |request| text(&timeline::source(request)?)),
    ("crash", |request| text(&timeline::crash(request)?)),
    ("request", |request| text(&timeline::span(request)?)),
    ("why", |request| text(&timeline::why(request)?)),
    ("find", |request| text(&timeline::find(request)?)),
    ("covered", |request| text(&timeline::covered(request)?)),
    ("step", |request| text(&timeline::step(request)?)),
    ("flame", flame::graph),
    ("statistics", |request| text(&tables::statistics(request)?)),
    ("functions", |request| text(&tables::functions(request)?)),
    ("memory", |request| text(&tables::memory(request)?)),
    ("locks", |request| text(&tables::locks(request)?)),
    ("gpu", |request| text(&tables::gpu(request)?)),
    ("compare", |request| text(&tables::compare(request)?)),
    ("messages", |request| text(&lists::messages(request)?)),
    ("events", |request| text(&lists::events(request)?)),
];

pub(super) fn routes(run_list: Arc<RunList>) -> Router {
    // A ping needs no thread, so only a collector that is suspended fails to answer it at once.
    let ping = get(async || "");
    let mut routes = Router::new()
        .route("/ping", ping)
        .route("/status", get(status))
        .route("/scene", job("scene", timeline::scene))
        .route("/save", job("save", save))
        .route("/upload", post(upload));
    for (name, answer) in ANSWERS {
        routes = routes.route(&format!("/{name}"), job(name, move |it| answer(it).map(as_json)));
    }
    routes.with_state(Arc::new(Shared { run_list, jobs: Jobs::default() }))
}

fn job<T: IntoResponse + Send + 'static>(
    name: &'static str,
    answer: impl Fn(&Request) -> Result<T> + Copy + Send + Sync + 'static,
) -> MethodRouter<Arc<Shared>> {
    get(async move |State(shared): State<Arc<Shared>>, RawQuery(query): RawQuery| {
        let (run_list, query) = (shared.run_list.clone(), query.unwrap_or_default());
        let work = move |observer| answer(&Request::new(query, run_list, observer)?);
        shared.jobs.run(name, work).await
    })
}

fn as_json(text: String) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], text)
}

async fn status(State(shared): State<Arc<Shared>>, Query(OfRun { run }): Query<OfRun>) -> Response {
    let (run_list, progress) = (shared.run_list.clone(), shared.jobs.progress());
    let work = move |observer| {
        let (runs, run) = (run_list.labels(), run_list.run(run.as_deref()));
        let (run, unknown) = run.map_or_else(|error| (None, Some(error)), |run| (run, None));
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
        let unreadable = unknown.or(read.and_then(Result::err)).map(|error| format!("{error:#}"));
        Ok(as_json(
            json!({
                "trace": trace, "runs": runs, "isOfACapture": run_list.is_of_a_capture(),
                "followsRuns": run_list.follows_runs, "progress": progress,
                "compared": lock(&run_list.compared).as_ref().map(|(name, _)| name),
                "failure": lock(&run_list.failure).clone().or(unreadable),
            })
            .to_string(),
        ))
    };
    shared.jobs.run("status", work).await
}

fn save(request: &Request) -> Result<Response> {
    let selection = request.parameters::<Selecting>()?.with_conditions(&request.trace, Vec::new());
    Ok(transfer::download(&request.trace, &selection)?.into_response())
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
