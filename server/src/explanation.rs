//! What `why` has found, and what folded zones mean for an answer, in words, for the terminal and for the page.

use anyhow::Result;
use tickscope_trace::catalog::FOLDED_ZONES;
use tickscope_trace::query::why::{Cause, CauseKind, Difference, Explained};
use tickscope_trace::query::{self, Folded};
use tickscope_trace::{Selection, Trace};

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

pub(crate) fn in_words(cause: &Cause) -> String {
    let Cause { name, calls, typical_calls, .. } = cause;
    let place = place(&cause.path);
    let what = match cause.kind {
        CauseKind::Zone if name == FOLDED_ZONES => {
            let outer = self::place(&cause.path[..cause.path.len().saturating_sub(1)]);
            let mostly = match &*cause.mostly.join(", ") {
                "" => String::new(),
                names => format!("; that thread's folded time is mostly in {names}"),
            };
            format!("in {} {outer}{mostly}", units::counted(*calls, "folded zone"))
        }
        CauseKind::Zone if cause.folded => format!("{place} itself"),
        CauseKind::Zone if *calls > 0 && *typical_calls == 0 => {
            format!("{place}, which a typical one does not call")
        }
        CauseKind::Zone if 2 * calls > 3 * typical_calls => {
            format!(
                "{place}, with {} calls in place of {}",
                units::count(*calls),
                units::count(*typical_calls)
            )
        }
        CauseKind::Zone if cause.path.is_empty() => place,
        CauseKind::Zone => format!("{place} itself"),
        CauseKind::Function => format!("running `{name}`, {place}"),
        CauseKind::Waiting => format!("off the processor {place}"),
        CauseKind::Lock => format!("waiting for the lock `{name}` {place}"),
        CauseKind::Await => format!("at an await {place}"),
        CauseKind::Scheduler => format!("woken and not polled {place}"),
    };
    let thread = if cause.elsewhere { format!(", on {}", cause.thread) } else { String::new() };
    let behind = cause.behind.as_ref().map_or(String::new(), |it| {
        let verb = if cause.kind == CauseKind::Lock { "held it" } else { "was" };
        format!(", while {} {verb} {}", it.thread, self::place(&it.path))
    });
    format!("{what}{thread}{behind}")
}

pub(crate) fn difference(Difference { key, value, typical, zone }: &Difference) -> String {
    let whose = zone.as_ref().map_or("It has".into(), |zone| format!("Its `{zone}` has"));
    let [value, typical] = [value, typical].map(|it| match it.to_string() {
        _ if it.is_null() => "none".into(),
        text if text.chars().count() > 80 => format!("{text:.80}…"),
        text => text,
    });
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
