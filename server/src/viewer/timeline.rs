//! The answers that lead to places on the timeline.

use anyhow::Result;
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;
use tickscope_trace::query::why::{self, CauseKind};
use tickscope_trace::query::{self, Member};
use tickscope_trace::view::{self, Address, Call, Marked, Pattern, Scene};
use tickscope_trace::{Nanos, Selection, Window};

use super::question::{Question, as_json};
use crate::explanation;

/// The most spans of a request, and polls of each, that are listed.
const MAX_MEMBERS: usize = 200;
const MAX_POLLS: usize = 200;

pub(super) fn scene(question: &Question) -> Result<Response> {
    #[derive(Deserialize)]
    struct Wanted {
        width: Nanos,
        tracks: String,
        /// The kind in an address. If there is one, the request of that span is marked.
        kind: Option<String>,
    }
    let (Wanted { width, tracks, kind }, selection) =
        (question.parameters()?, question.selection()?);
    let request = kind.and_then(|_| question.request().ok());
    let marked = match &request {
        Some(request) => Marked::Events(&request.events),
        None if selection.conditions.is_empty() => Marked::Nothing,
        None => Marked::Selected(&selection),
    };
    let (layout, tracks) = (&question.snapshot.layout, tracks.split(',').collect());
    let scene =
        Scene::of(&question.trace, layout, selection.window, width.max(0), &tracks, marked)?;
    Ok(scene.to_bytes()?.into_response())
}

pub(super) fn inspect(question: &Question) -> Result<Response> {
    as_json(&view::inspect(
        &question.trace,
        &question.parameters()?,
        question.run_list.code.as_ref(),
    )?)
}

pub(super) fn request(question: &Question) -> Result<Response> {
    let (trace, request) = (&question.trace, question.request()?);
    let member = |Member { span, name, depth, polls }: &Member| {
        let busy: Nanos = polls.iter().map(|poll| poll.zone.duration).sum();
        let ready = polls.iter().fold(0, |sum, poll| poll.ready.saturating_add(sum));
        let listed = polls
            .iter()
            .take(MAX_POLLS)
            .map(|poll| (Call::named(trace, &poll.zone, name), poll.ready));
        json!({
            "span": Call::named(trace, span, name), "depth": depth, "busy": busy, "ready": ready,
            "polls": listed.collect::<Vec<_>>(), "pollCount": polls.len(),
        })
    };
    let members: Vec<_> = request.members.iter().take(MAX_MEMBERS).map(member).collect();
    as_json(
        &json!({"members": members, "memberCount": request.members.len(), "isCut": request.is_cut}),
    )
}

pub(super) fn why(question: &Question) -> Result<Response> {
    #[derive(Deserialize)]
    struct Wanted {
        /// The kind in an address. If there is one, that call is explained.
        kind: Option<String>,
        series: Option<String>,
        at: Option<Nanos>,
    }
    let (trace, Wanted { kind, series, at }) = (&question.trace, question.parameters()?);
    let selection = Selection { window: Window::ALL, ..question.selection()? };
    let (asked, at) = (query::Question::about(selection), at.map(|at| view::absolute(trace, at)));
    let found = match why::main_trigger(trace).filter(|_| at.is_none()) {
        _ if kind.is_some() => {
            let (call, name) = question.parameters::<Address>()?.event(trace)?;
            why::explain_call(trace, &asked, &name, call)?
        }
        Some(trigger) => why::explain_trigger(trace, &asked, &trigger)?,
        None => why::explain(trace, &asked, series.as_deref(), at)?,
    };
    let causes = found.causes.iter().flat_map(explanation::chain).map(|(depth, cause, words)| {
        json!({
            "words": words, "depth": depth, "excess": cause.excess_ns,
            "longest": cause.longest.map(|event| Call::named(trace, &event, "")),
            "isEvent": !matches!(cause.kind, CauseKind::Await | CauseKind::Scheduler),
        })
    });
    let (subject, differences) = (&found.subject, found.fields.iter().map(explanation::difference));
    let remarks = [
        explanation::verdict(subject, &found.causes),
        explanation::advice(subject, &found.causes),
        explanation::own_fields(subject),
    ];
    as_json(&json!({
        "headline": explanation::headline(&found.subject),
        "start": found.subject.start_ns, "duration": found.subject.duration_ns,
        "causes": causes.collect::<Vec<_>>(),
        "remarks": remarks.into_iter().flatten().chain(differences).collect::<Vec<_>>(),
    }))
}

pub(super) fn find(question: &Question) -> Result<Response> {
    #[derive(Deserialize)]
    struct Wanted {
        spans: bool,
    }
    let selection = question.parameters::<Pattern>()?.within(question.selection()?)?;
    as_json(&view::find(&question.trace, selection, question.parameters::<Wanted>()?.spans)?)
}

pub(super) fn step(question: &Question) -> Result<Response> {
    let selection = question.parameters::<Pattern>()?.within(question.selection()?)?;
    as_json(&view::step(&question.trace, &selection, &question.parameters()?)?)
}
