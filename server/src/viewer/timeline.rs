//! The answers that lead to places on the timeline.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tickscope_trace::query::Member;
use tickscope_trace::query::code::{Place, Sources};
use tickscope_trace::query::why::{CauseKind, Explanation};
use tickscope_trace::view::{self, Call, Marked, Pattern, Scene, Step};
use tickscope_trace::{Condition, Nanos, Selection, Trace};

use super::request::Request;
use crate::explanation;
use crate::question::{Conditions, Selecting, Subject};

/// The most spans of a request, and polls of each, that are listed.
const MAX_MEMBERS: usize = 200;
const MAX_POLLS: usize = 200;

pub(super) fn scene(request: &Request) -> Result<Vec<u8>> {
    #[derive(Deserialize)]
    struct Wanted {
        width: Nanos,
        tracks: String,
    }
    let (Wanted { width, tracks }, selecting): (_, Selecting) =
        (request.parameters()?, request.parameters()?);
    // The page tells of a filter that is wrong, and still needs its timeline.
    let conditions = selecting.fields.if_well_formed().unwrap_or_default();
    let (selection, span) =
        (selecting.with_conditions(&request.trace, conditions), request.span_tree());
    let marked = match &span {
        Ok(span) => Marked::Events(&span.events),
        Err(_) if selection.conditions.is_empty() => Marked::Nothing,
        Err(_) => Marked::Selected(&selection),
    };
    let (layout, tracks) = (&request.snapshot.layout, tracks.split(',').collect());
    Scene::of(&request.trace, layout, selection.window, width.max(0), &tracks, marked)?.to_bytes()
}

pub(super) fn source(request: &Request) -> Result<Value> {
    let (place, mut sources): (Place, _) = (request.parameters()?, Sources::of(&request.trace));
    if let Some(folder) = &request.run_list.code {
        sources.complete(&request.trace, &place.file, folder);
    }
    Ok(json!(sources.lines_around(&place)))
}

pub(super) fn crash(request: &Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Wanted {
        process: u32,
        end: Nanos,
    }
    let Wanted { process, end } = request.parameters()?;
    Ok(json!(view::crash(&request.trace, process, end)?))
}

pub(super) fn span(request: &Request) -> Result<Value> {
    let (trace, request) = (&request.trace, request.span_tree()?);
    let member = |Member { span, identity, name, depth, polls }: &Member| {
        let mut span = Call::named(trace, span, name);
        span.address.id = *identity;
        let busy: Nanos = polls.iter().map(|poll| poll.zone.duration).sum();
        let ready = polls.iter().fold(0, |sum, poll| poll.ready.saturating_add(sum));
        let listed = polls
            .iter()
            .take(MAX_POLLS)
            .map(|poll| (Call::named(trace, &poll.zone, name), poll.ready));
        json!({
            "span": span, "depth": depth, "busy": busy, "ready": ready,
            "polls": listed.collect::<Vec<_>>(), "pollCount": polls.len(),
        })
    };
    let members: Vec<_> = request.members.iter().take(MAX_MEMBERS).map(member).collect();
    Ok(json!({"members": members, "memberCount": request.members.len(), "isCut": request.is_cut}))
}

pub(super) fn why(request: &Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Wanted {
        /// The id of a track of frames.
        series: Option<String>,
    }
    let (trace, mut subject): (_, Subject) = (&request.trace, request.parameters()?);
    let series = request.parameters::<Wanted>()?.series;
    let series = series.map(|track| request.snapshot.layout.series(&track)).transpose()?;
    subject.series = series.map(|(process, name)| (process, name.into()));
    subject.frame_zone.clone_from(&request.run_list.frame_zone);
    let conditions = request.parameters::<Conditions>()?.check(&[trace], None)?;
    Ok(explained(trace, &subject.explain(trace, conditions)?))
}

pub(super) fn explained(trace: &Trace, found: &Explanation) -> Value {
    let causes = found.causes.iter().flat_map(explanation::chain).map(|(depth, cause, words)| {
        json!({
            "words": words, "depth": depth, "excess": cause.excess_ns,
            "longest": cause.longest.map(|event| Call::named(trace, &event, "")),
            "isEvent": !matches!(cause.kind, CauseKind::Await | CauseKind::Scheduler),
        })
    });
    let (subject, differences) = (&found.subject, found.fields.iter().map(explanation::difference));
    let remarks = [
        explanation::verdict(found),
        explanation::advice(subject, &found.causes),
        explanation::own_fields(subject),
    ];
    json!({
        "headline": explanation::headline(&found.subject),
        "start": found.subject.start_ns, "duration": found.subject.duration_ns,
        "causes": causes.collect::<Vec<_>>(),
        "remarks": remarks.into_iter().flatten().chain(differences).collect::<Vec<_>>(),
    })
}

/// What Find is asked for.
#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    find: String,
    /// Whether spans are wanted before zones.
    #[serde(default)]
    spans: bool,
    /// The calls must have this value of this key, or with no value, no such field.
    key: Option<String>,
    value: Option<String>,
}

/// The calls that are searched for, and whether spans are wanted.
fn searched(request: &Request) -> Result<(Selection, bool)> {
    let (Search { find, spans, key, value }, mut selection) =
        (request.parameters()?, request.selection()?);
    selection.name = Some(Pattern(&find).regex()?);
    selection.conditions.extend(key.map(|key| Condition::of_group(key, value)));
    Ok((selection, spans))
}

pub(super) fn find(request: &Request) -> Result<Value> {
    let (selection, spans) = searched(request)?;
    Ok(json!(view::find(&request.trace, selection, spans)?))
}

pub(super) fn covered(request: &Request) -> Result<Value> {
    let (selection, spans) = searched(request)?;
    Ok(json!(view::covered(&request.trace, &selection, spans)?))
}

pub(super) fn step(request: &Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Wanted {
        #[serde(default)]
        backwards: bool,
        #[serde(default)]
        level: bool,
    }
    let Wanted { backwards: is_backwards, level: is_level } = request.parameters()?;
    let step = Step { from: request.address()?, is_backwards, is_level };
    Ok(json!(view::step(&request.trace, &searched(request)?.0, &step)?))
}
