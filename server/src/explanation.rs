//! What `why` has found, and what folded zones mean for an answer, in words, for the terminal and for the page.

use anyhow::Result;
use tickscope_trace::catalog::FOLDED_ZONES;
use tickscope_trace::query::why::{
    Cause, CauseKind, Difference, Explained, Explanation, Straggler,
};
use tickscope_trace::query::{self, Folded};
use tickscope_trace::{Selection, Trace, short_kernel_name};
use tickscope_wire::wait::Reason;

use crate::units;

pub(crate) fn headline(subject: &Explained) -> String {
    let what = match (subject.kind, &*subject.name) {
        ("frame", "frame") => "The frame".into(),
        ("frame", name) => format!("The frame of `{name}`"),
        (_, name) => format!("`{name}`"),
    };
    let folded = if subject.peers == 0 { ", and was folded" } else { "" };
    format!(
        "{what} at {} {} {}. A typical one of the {} takes {}{folded}.",
        units::moment(subject.start_ns),
        if subject.unfinished { "never ended, and was open for" } else { "took" },
        units::time(subject.duration_ns),
        units::count(subject.calls),
        units::time(subject.typical_ns)
    )
}

fn place(path: &[String]) -> String {
    const INNERMOST: usize = 6;
    match path.len() {
        0 => "outside of all zones".into(),
        1..=INNERMOST => format!("in {}", path.join(" > ")),
        len => format!("in … > {}", path[len - INNERMOST..].join(" > ")),
    }
}

/// The nearest of the program's functions with a name that has called a cause's.
fn called_by(cause: &Cause) -> String {
    let named = cause.callers.iter().rfind(|name| !name.contains('{'));
    named.map_or(String::new(), |name| format!(", called by `{name}`"))
}

/// Where a thread waited: in which of the program's functions, and in which zones.
fn place_of_wait(cause: &Cause) -> String {
    match &cause.function {
        Some(function) if cause.path.is_empty() => format!("at `{function}`{}", called_by(cause)),
        Some(function) => format!("at `{function}`, {}", place(&cause.path)),
        None => place(&cause.path),
    }
}

fn shown_name(cause: &Cause) -> String {
    if cause.device.is_some() { short_kernel_name(&cause.name) } else { cause.name.clone() }
}

/// The thread or the device that a cause is on.
fn whereabouts(cause: &Cause) -> String {
    cause
        .device
        .as_ref()
        .map_or_else(|| format!("the thread `{}`", cause.thread), |it| format!("the device `{it}`"))
}

fn zone_in_words(cause: &Cause) -> String {
    let (Cause { name, calls, typical_calls, .. }, mut path) = (cause, cause.path.clone());
    if let Some(last) = path.last_mut() {
        *last = shown_name(cause);
    }
    let place = place(&path);
    if name == FOLDED_ZONES {
        let outer = self::place(&cause.path[..cause.path.len().saturating_sub(1)]);
        let mostly = match &*cause.mostly.join(", ") {
            "" => String::new(),
            names => format!("; that thread's folded time is mostly in {names}"),
        };
        return format!("in {} {outer}{mostly}", units::counted(*calls, "folded zone"));
    }
    if cause.path.is_empty() {
        place
    } else if cause.folded || 2 * calls <= 3 * typical_calls {
        format!("{place} itself")
    } else if *typical_calls == 0 {
        format!("{place}, which a typical one does not call")
    } else {
        format!(
            "{place}, with {} calls in place of {}",
            units::count(*calls),
            units::count(*typical_calls)
        )
    }
}

fn in_words(cause: &Cause) -> String {
    let (name, place) = (&cause.name, place_of_wait(cause));
    let what = match (cause.kind, cause.reason.map(Reason::named)) {
        (CauseKind::Zone, _) => zone_in_words(cause),
        (CauseKind::Function, _) if cause.path.is_empty() => {
            format!("running `{name}`{}", called_by(cause))
        }
        (CauseKind::Function, _) => format!("running `{name}`, {place}"),
        (CauseKind::Preempted, _) => {
            format!("waiting for a processor {}", self::place(&cause.path))
        }
        (CauseKind::Unknown, _) => format!("not seen by the sampler {place}"),
        (CauseKind::Lock, None) => format!("waiting for the lock `{name}` {place}"),
        (CauseKind::Lock, _) => format!("waiting for a lock {place}"),
        (CauseKind::Waiting, Some(Reason::Sleep)) => format!("sleeping {place}"),
        (CauseKind::Waiting, Some(Reason::Io)) => format!("waiting for input or output {place}"),
        (CauseKind::Waiting, Some(_)) => format!("blocked {place}"),
        (CauseKind::Waiting, None) => format!("off the processor {place}"),
        (CauseKind::Await, _) => format!("at an await {place}"),
        (CauseKind::Scheduler, _) => format!("waiting for its executor {place}"),
        (CauseKind::Gpu, _) => format!("waiting for the GPU at `{name}` {place}"),
    };
    if cause.elsewhere { format!("{what}, on {}", whereabouts(cause)) } else { what }
}

/// A cause and all that are behind it, each with its depth and its words.
pub(crate) fn chain(cause: &Cause) -> Vec<(usize, &Cause, String)> {
    let mut lines = vec![(0, cause, in_words(cause))];
    for (depth, cause, words) in cause.behind.iter().flat_map(chain) {
        lines.push((
            depth + 1,
            cause,
            if depth == 0 { format!("behind that: {words}") } else { words },
        ));
    }
    lines
}

/// Who is to blame for a wait, in one sentence, if that is known.
pub(crate) fn verdict(
    Explanation { subject, causes, straggler, .. }: &Explanation,
) -> Option<String> {
    if let Some(Straggler { rank, name, excess_ns, waited_ns }) = straggler {
        let [excess, waited] = [*excess_ns, *waited_ns].map(units::time);
        let name = short_kernel_name(name);
        return Some(format!(
            "Rank {rank} is the straggler. Its `{name}` took {excess} longer than on the other ranks, which waited {waited} for it."
        ));
    }
    let main = Cause::main_of(causes)?;
    let (root, time) = (main.root(), units::time(main.excess_ns));
    if root.kind == CauseKind::Preempted {
        return Some("The machine was busy with other programs or held to a quota, and this code is innocent.".into());
    }
    let is_lock = std::iter::successors(Some(main), |it| it.main_behind())
        .any(|it| it.kind == CauseKind::Lock);
    let awaited = match main.kind {
        CauseKind::Preempted => "for a processor",
        _ if is_lock => "for a lock",
        CauseKind::Scheduler => "for its executor",
        CauseKind::Await => "at an await",
        CauseKind::Gpu => "for the GPU",
        _ => "for another thread",
    };
    let what = if subject.kind == "frame" { "frame".into() } else { format!("`{}`", subject.name) };
    // Whoever waits for a lock in turn is not to blame.
    let is_named = main.main_behind().is_some()
        && root.kind != CauseKind::Lock
        && (!root.path.is_empty() || root.kind == CauseKind::Function || root.function.is_some());
    is_named.then(|| {
        format!(
            "This {what} waited {time} {awaited}, behind `{}` on {}.",
            shown_name(root),
            whereabouts(root)
        )
    })
}

/// What the trace cannot tell of the largest cause, and how to find that out.
pub(crate) fn advice(subject: &Explained, causes: &[Cause]) -> Option<String> {
    let excess = subject.duration_ns - subject.typical_ns;
    let explained: i64 = causes.iter().filter(|it| !it.elsewhere).map(|it| it.excess_ns).sum();
    if excess > subject.typical_ns / 2 && 2 * explained < excess {
        return Some(format!(
            "{} of the excess lies in parts that are each too small to name. A zone around a group of them would show it.",
            units::time(excess - explained)
        ));
    }
    let root = Cause::main_of(causes)?.root();
    let has_more_calls = !root.folded && 2 * root.calls > 3 * root.typical_calls;
    Some(match (root.kind, root.reason.map(Reason::named)) {
        // A span within the request tells what it has waited for.
        (CauseKind::Await, _) if root.path.len() > 1 && root.is_sampled => return None,
        (CauseKind::Await, _) if root.path.len() > 1 => {
            "Record with `--sample` to see whether code with no span held up the executor meanwhile.".into()
        }
        (CauseKind::Await, _) => format!(
            "The trace cannot see behind this await. If it waits for another task, as at an async mutex or a channel, mark both tasks with `in_task` or `#[instrument_zone(task)]`. Otherwise give what it awaits a span.{}",
            if root.is_sampled { "" } else { " `--sample` would show whether its executor was held up." }
        ),
        (CauseKind::Zone, _) if !root.is_sampled && !has_more_calls && root.device.is_none() => {
            "Record with `--sample` to see which function ran there, or what it waited for.".into()
        }
        (CauseKind::Lock | CauseKind::Waiting, Some(Reason::Lock | Reason::Other)) => {
            "The trace does not tell who ended this wait. Sample as root to see that; if you did, it was a timeout or no sampled thread.".into()
        }
        (CauseKind::Unknown, _) => "The sampler lost its records of that time. Try a lower `--sample-rate`.".into(),
        _ => return None,
    })
}

fn field_value(value: &serde_json::Value) -> String {
    match value.to_string() {
        _ if value.is_null() => "none".into(),
        text if text.chars().count() > 80 => format!("{text:.80}…"),
        text => text,
    }
}

/// The subject's own fields, if it has any.
pub(crate) fn own_fields(subject: &Explained) -> Option<String> {
    const MOST: usize = 8;
    let fields = subject
        .fields
        .iter()
        .take(MOST)
        .map(|(key, value)| format!("{key} = {}", field_value(value)));
    let more = if subject.fields.len() > MOST { ", …" } else { "" };
    (!subject.fields.is_empty())
        .then(|| format!("Its fields: {}{more}", Vec::from_iter(fields).join(", ")))
}

pub(crate) fn difference(Difference { key, value, typical, zone }: &Difference) -> String {
    let whose = zone.as_ref().map_or("It has".into(), |zone| format!("Its `{zone}` has"));
    let [value, typical] = [value, typical].map(field_value);
    format!("{whose} {key} = {value}, where a typical one has {typical}.")
}

/// What an answer needs of each zone.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Needs {
    /// Its name and its duration, which a folded zone keeps.
    Name,
    /// Its place among the others, or its fields.
    Place,
}

/// Says how much of a selection was folded, unless an answer about it is exact all the same.
pub(crate) fn folded(trace: &Trace, selection: &Selection, needs: Needs) -> Result<Option<String>> {
    let Folded { zones, untested, at_edges } = query::folded(trace, selection)?;
    let counted = |zones| units::counted(zones, "folded zone");
    Ok(match needs {
        _ if untested > 0 => Some(format!(
            "this leaves out {}, which cannot be tested one by one",
            counted(untested)
        )),
        Needs::Place if zones > 0 => Some(format!(
            "this covers {}, of which only the names and times are known",
            counted(zones)
        )),
        _ => (at_edges > 0).then(|| {
            format!("the {} at the edges of the range are an estimate", counted(at_edges))
        }),
    })
}
