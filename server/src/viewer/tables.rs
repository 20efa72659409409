//! The answers that the page shows as tables.

use std::cmp::Reverse;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tickscope_trace::group_order;
use tickscope_trace::query::{self, Change, Figure, PERCENTILES, Row, Subject};
use tickscope_trace::view::Call;
use tickscope_trace::{Kind, Selection, Trace, short_kernel_name};

use super::lock;
use super::request::Request;
use crate::explanation::{self, Needs};
use crate::question::{Conditions, Grouping};
use crate::units;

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
    request: &Request,
    rows: &[T],
    sortable: impl Fn(&T) -> Value,
    complete: impl Fn(&T, &mut Value) -> Result<()>,
) -> Result<Value> {
    let (Order { sort, ascending }, mut rows) = (request.parameters()?, Vec::from_iter(rows));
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

fn plain_table<T>(request: &Request, rows: &[T], members: impl Fn(&T) -> Value) -> Result<Value> {
    table(request, rows, members, |_, _| Ok(()))
}

pub(super) fn statistics(request: &Request) -> Result<Value> {
    let (trace, asked) = (&request.trace, request.for_report()?);
    let report = query::report(trace, &asked)?;
    let needs = if asked.group_by.is_some() { Needs::Place } else { Needs::Name };
    let remark = explanation::folded(trace, &asked.selection, needs)?;
    let sortable = |row: &Row| {
        let Row { name, group, durations, total, self_time, polls, .. } = row;
        let [p50, p90, p99] = PERCENTILES.map(|share| durations.percentile(share));
        json!({
            "name": name, "group": group, "count": durations.count, "total": *total as f64,
            "self": *self_time as f64, "p50": p50, "p90": p90, "p99": p99, "max": durations.max,
            "busy": polls.as_ref().map_or(0.0, |polls| polls.busy as f64),
            "polls": polls.as_ref().map_or(0, |polls| polls.count),
            "unfinished": durations.finished() < durations.count, "folded": durations.folded,
            "device": trace.devices().name(row.device()),
        })
    };
    let [zones, spans] =
        [(Kind::Zone, report.zones), (Kind::Span, report.spans)].map(|(kind, mut rows)| {
            rows.sort_by_key(|row| Reverse(row.total));
            table(request, &rows, sortable, |row, members| {
                let longest = row.longest().filter(|call| call.duration == row.durations.max);
                let longest = longest.map(|call| Call::of_row(trace, kind, row, call));
                members["longest"] = json!(longest.transpose()?);
                Ok(())
            })
        });
    Ok(json!({"zones": zones?, "spans": spans?, "remark": remark}))
}

/// The sampled functions or, for one of them, its lines and its callers.
pub(super) fn functions(request: &Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Wanted {
        #[serde(default)]
        own: bool,
        function: Option<String>,
    }
    let Wanted { own, function } = request.parameters()?;
    let asked = query::StackQuestion { is_own: own, ..query::StackQuestion::SAMPLES };
    let stacks = query::Stacks::of(&request.trace, &request.selection()?, asked)?;
    let members = |row: &query::FunctionRow<'_>| {
        let name = row.line.map_or(row.name.into(), |(file, line)| format!("{file}:{line}"));
        let place = row.line.map(|(file, line)| json!({"file": file, "line": line}));
        json!({"name": name, "self": row.self_samples, "total": row.total_samples, "place": place})
    };
    let samples = stacks.count();
    let Some(function) = function else {
        return Ok(
            json!({"functions": plain_table(request, &stacks.functions(), members)?, "samples": samples}),
        );
    };
    let lines = Vec::from_iter(stacks.lines().into_iter().filter(|row| row.name == function));
    let tree = stacks.into_tree().callers_of(&function);
    let callers =
        Vec::from_iter(tree.nodes.iter().filter(|node| node.depth == 1 && node.is_function));
    let callers = plain_table(
        request,
        &callers,
        |node| json!({"name": tree.names[node.name as usize], "total": node.count}),
    )?;
    Ok(
        json!({"lines": plain_table(request, &lines, members)?, "callers": callers, "samples": samples}),
    )
}

pub(super) fn memory(request: &Request) -> Result<Value> {
    let (trace, report) =
        (&request.trace, query::memory(&request.trace, &request.selection()?, None)?);
    let faults: Vec<_> =
        report.faults.iter().map(|(event, text)| Call::named(trace, event, text)).collect();
    let zones = plain_table(request, &report.zones, |row| json!(row))?;
    Ok(json!({"zones": zones, "faults": faults, "isComplete": report.is_complete}))
}

pub(super) fn locks(request: &Request) -> Result<Value> {
    let (trace, selection) = (&request.trace, request.selection()?);
    plain_table(request, &query::locks(trace, &selection, None)?, |lock| {
        let mut members = json!(lock);
        members["blocker"] =
            json!(lock.blockers.first().map_or(String::new(), ToString::to_string));
        members["longest"] =
            json!(lock.longest_wait.map(|wait| Call::named(trace, &wait, &lock.name)));
        members
    })
}

pub(super) fn gpu(request: &Request) -> Result<Value> {
    let (trace, report) = (&request.trace, query::gpu(&request.trace, &request.selection()?)?);
    let kernel = |row: &Row| {
        json!({
            "name": row.name, "short": short_kernel_name(&row.name), "device": trace.devices().name(row.device()),
            "count": row.durations.count, "total": row.total as f64, "p50": row.durations.percentile(0.5),
            "max": row.durations.max,
        })
    };
    let kernels = table(request, &report.kernels, kernel, |row, members| {
        members["longest"] = json!(
            row.longest().map(|call| Call::of_row(trace, Kind::Zone, row, call)).transpose()?
        );
        Ok(())
    })?;
    Ok(json!({
        "devices": plain_table(request, &report.devices, |row| json!(row))?, "kernels": kernels,
        "zones": plain_table(request, &report.zones, |row| json!(row))?,
    }))
}

pub(super) fn compare(request: &Request) -> Result<Value> {
    #[derive(Deserialize)]
    struct Wanted {
        /// The run to compare with. With none, it is the trace that was given for comparing.
        against: Option<String>,
    }
    let (run_list, observer) = (&request.run_list, request.trace.observer());
    let (other, is_live) = match request.parameters::<Wanted>()?.against {
        Some(name) => {
            let now = run_list.open_afresh(&name, observer.clone())?;
            (now.trace.clone(), now.is_live())
        }
        None => (lock(&run_list.compared).clone().context("there is no second trace")?.1, false),
    };
    let so_far = units::time(other.totals().end - other.totals().start);
    let growing =
        is_live.then(|| format!("it is still being recorded, and these are its first {so_far}"));
    let warnings = Vec::from_iter(other.warnings().iter().cloned().chain(growing));
    let (fields, grouping): (Conditions, Grouping) = (request.parameters()?, request.parameters()?);
    let conditions = fields.check(&[&other, &request.trace], grouping.group_by.as_deref())?;
    let asked = grouping.question(Selection { conditions, ..Selection::ALL });
    let runs = |trace: &Trace| query::report(trace, &asked).map(|report| vec![report]);
    let changes = query::diff([runs(&other.observed_by(observer.clone()))?, runs(&request.trace)?]);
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
    Ok(
        json!({"changes": plain_table(request, &changes, members)?, "warnings": warnings, "isGrowing": is_live}),
    )
}
