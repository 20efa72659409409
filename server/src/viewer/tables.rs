//! The answers that the page shows as tables.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use axum::response::Response;
use serde::Deserialize;
use serde_json::{Value, json};
use tickscope_trace::group_order;
use tickscope_trace::query::{self, Change, Figure, PERCENTILES, Row, Subject};
use tickscope_trace::view::Call;
use tickscope_trace::{Kind, Trace, Window};

use super::lock;
use super::question::{Question, as_json};
use crate::explanation::{self, Needs};

/// The most rows of a table.
const MAX_ROWS: usize = 2000;

/// How the user has sorted the tables.
#[derive(Deserialize)]
struct Order {
    sort: Option<String>,
    #[serde(default)]
    ascending: bool,
}

/// The rows that come first in the user's order, and the number of all. `sortable` gives the members of a
/// row, and `complete` adds those that are worth their work only for a row that is shown.
fn table<T>(
    question: &Question,
    rows: &[T],
    sortable: impl Fn(&T) -> Value,
    complete: impl Fn(&T, &mut Value) -> Result<()>,
) -> Result<Value> {
    let (Order { sort, ascending }, mut rows) = (question.parameters()?, Vec::from_iter(rows));
    if let Some(field) =
        sort.filter(|field| rows.len() > MAX_ROWS && sortable(rows[0]).get(field).is_some())
    {
        // A group is a text, which may spell a number.
        let key = |value: Value| {
            Some(value.as_str().map_or_else(|| value.to_string(), String::from))
                .filter(|_| !value.is_null())
        };
        let mut keyed: Vec<_> =
            rows.iter().map(|&row| (key(sortable(row)[&field].take()), row)).collect();
        keyed.sort_by(|(a, _), (b, _)| {
            let order = group_order(a).cmp(&group_order(b));
            if ascending { order } else { order.reverse() }
        });
        rows = keyed.into_iter().map(|(_, row)| row).collect();
    }
    let shown = rows.iter().take(MAX_ROWS).map(|row| {
        let mut members = sortable(row);
        complete(row, &mut members).map(|()| members)
    });
    Ok(json!({"rows": shown.collect::<Result<Vec<_>>>()?, "count": rows.len()}))
}

fn plain_table<T>(question: &Question, rows: &[T], members: impl Fn(&T) -> Value) -> Result<Value> {
    table(question, rows, members, |_, _| Ok(()))
}

pub(super) fn statistics(question: &Question) -> Result<Response> {
    let (trace, asked) = (&question.trace, question.for_report()?);
    let report = query::report(trace, &asked)?;
    let needs = if asked.group_by.is_some() { Needs::Place } else { Needs::Name };
    let remark = explanation::folded(trace, &asked.selection, needs)?;
    let sortable = |Row { name, group, durations, total, self_time, polls, .. }: &Row| {
        let [p50, p90, p99] = PERCENTILES.map(|share| durations.percentile(share));
        json!({
            "name": name, "group": group, "count": durations.count, "total": *total as f64,
            "self": *self_time as f64, "p50": p50, "p90": p90, "p99": p99, "max": durations.max,
            "busy": polls.as_ref().map_or(0.0, |polls| polls.busy as f64),
            "polls": polls.as_ref().map_or(0, |polls| polls.count),
            "unfinished": durations.finished() < durations.count, "folded": durations.folded,
        })
    };
    let [zones, spans] =
        [(Kind::Zone, report.zones), (Kind::Span, report.spans)].map(|(kind, mut rows)| {
            rows.sort_by_key(|row| Reverse(row.total));
            table(question, &rows, sortable, |row, members| {
                let longest = row.longest().filter(|call| call.duration == row.durations.max);
                let longest = longest.map(|call| Call::of_row(trace, kind, row, call));
                members["longest"] = json!(longest.transpose()?);
                Ok(())
            })
        });
    as_json(&json!({"zones": zones?, "spans": spans?, "remark": remark}))
}

/// The sampled functions or, for one of them, its lines and its callers.
pub(super) fn functions(question: &Question) -> Result<Response> {
    #[derive(serde::Deserialize)]
    struct Wanted {
        own: Option<bool>,
        function: Option<String>,
    }
    let Wanted { own, function } = question.parameters()?;
    let asked = query::StackQuestion { is_own: own == Some(true), ..query::StackQuestion::SAMPLES };
    let stacks = query::Stacks::of(&question.trace, &question.selection()?, asked)?;
    let members = |row: &query::FunctionRow<'_>| {
        let name = row.line.map_or(row.name.into(), |(file, line)| format!("{file}:{line}"));
        json!({"name": name, "self": row.self_samples, "total": row.total_samples})
    };
    let samples = stacks.count();
    let Some(function) = function else {
        return as_json(
            &json!({"functions": plain_table(question, &stacks.functions(), members)?, "samples": samples}),
        );
    };
    let lines = Vec::from_iter(stacks.lines().into_iter().filter(|row| row.name == function));
    let tree = stacks.into_tree().callers_of(&function);
    let callers =
        Vec::from_iter(tree.nodes.iter().filter(|node| node.depth == 1 && node.is_function));
    let callers = plain_table(
        question,
        &callers,
        |node| json!({"name": tree.names[node.name as usize], "total": node.count}),
    )?;
    as_json(
        &json!({"lines": plain_table(question, &lines, members)?, "callers": callers, "samples": samples}),
    )
}

pub(super) fn memory(question: &Question) -> Result<Response> {
    let (trace, report) =
        (&question.trace, query::memory(&question.trace, &question.selection()?, None)?);
    let faults: Vec<_> =
        report.faults.iter().map(|(event, text)| Call::named(trace, event, text)).collect();
    let zones = plain_table(question, &report.zones, |row| json!(row))?;
    as_json(&json!({"zones": zones, "faults": faults, "isComplete": report.is_complete}))
}

pub(super) fn locks(question: &Question) -> Result<Response> {
    let (origin, selection) = (question.trace.totals().start, question.selection()?);
    as_json(&plain_table(question, &query::locks(&question.trace, &selection, None)?, |lock| {
        let mut members = json!(lock);
        members["blocker"] =
            json!(lock.blockers.first().map_or(String::new(), ToString::to_string));
        members["longest"] = json!(
            lock.longest_wait
                .map(|(thread, start)| json!({"thread": thread, "start": start - origin}))
        );
        members
    })?)
}

pub(super) fn compare(question: &Question) -> Result<Response> {
    #[derive(Deserialize)]
    struct Wanted {
        /// The run to compare with. With none, it is the trace that was given for comparing.
        against: Option<String>,
    }
    let (run_list, observer) = (&question.run_list, question.trace.observer());
    let other = match question.parameters::<Wanted>()?.against {
        Some(name) => run_list.open(Some(&name), observer.clone())?.trace.clone(),
        None => lock(&run_list.compared).clone().context("there is no second trace")?.1,
    };
    let mut asked = question.for_report()?;
    asked.selection.window = Window::ALL;
    let runs = |trace: &Trace| query::report(trace, &asked).map(|report| vec![report]);
    let changes =
        query::diff([runs(&other.observed_by(observer.clone()))?, runs(&question.trace)?]);
    let members = |change: &Change| {
        let [before, after] = [0, 1].map(|side| change.pooled(side).count);
        let kind = Some(change.subject).filter(|&it| it != Subject::Zones).map(Subject::noun);
        let mut members = json!({"name": change.name, "group": change.group, "kind": kind, "before": before, "after": after});
        for (name, figure) in ["p50", "p90", "p99", "mean"].into_iter().zip(Figure::ALL) {
            members[format!("{name}Before")] = json!(change.value(0, figure));
            members[format!("{name}After")] = json!(change.value(1, figure));
            members[format!("{name}Percent")] = json!(change.percent(figure));
            members[format!("{name}IsReal")] = json!(change.is_beyond_noise(figure));
        }
        members
    };
    as_json(
        &json!({"changes": plain_table(question, &changes, members)?, "warnings": other.warnings()}),
    )
}
