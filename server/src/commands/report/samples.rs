//! The sheets of samples and of waits.

use anyhow::Result;
use serde_json::json;
use tickscope_trace::query::{CallTree, FunctionRow, StackQuestion, Stacks};
use tickscope_trace::{Kind, Selection, Trace};

use super::zones::{self, Order};
use crate::commands::arguments::Printing;
use crate::sheet::{Cell, Column, GROUP, Sheet};
use crate::terminal;

const FUNCTION_COLUMNS: &[Column] = &[
    ("self_samples", ">self"),
    ("self_percent", ">%"),
    ("total_samples", ">total"),
    ("total_percent", ">%"),
    GROUP,
    ("name", "function"),
    ("file", "line"),
    ("line", ""),
];
const TREE_COLUMNS: &[Column] = &[
    ("total_samples", ">total"),
    ("total_percent", ">%"),
    ("self_samples", ">self"),
    ("depth", ""),
    ("is_function", ""),
    ("name", "zone or function"),
];
const WAIT_COLUMNS: &[Column] =
    &[("wait_ns", ">waited"), ("count", ">count"), ("reason", "reason"), GROUP, ("stack", "at")];
/// A table shows this many of the program's own functions of a wait.
const SHOWN_CALLERS: usize = 3;

/// How the stacks are summed up.
#[derive(Clone, Copy)]
pub(super) enum Shape<'a> {
    Rows,
    Lines,
    Tree,
    CallersOf(&'a str),
}

pub(super) fn print(
    trace: &Trace,
    (mut selection, question): (Selection, StackQuestion<'_>),
    (shape, order): (Shape<'_>, Option<Order>),
    printing: &Printing,
) -> Result<()> {
    // A pattern picks rows. Picking samples by their innermost function would falsify the totals.
    let pattern = selection.name.take();
    let is_named = |name: &str| pattern.as_ref().is_none_or(|pattern| pattern.is_match(name));
    let stacks = Stacks::of(trace, &selection, question)?;
    let noun = question.kind.traits().name;
    match (trace.totals().count(question.kind), question.zone) {
        (0, _) => terminal::note(format_args!(
            "the trace has no {noun}s; `collector run --sample` takes them"
        )),
        (_, Some(zone)) if stacks.count() == 0 && selection.conditions.is_empty() => {
            terminal::note(format_args!("no {noun} lies within a zone named `{zone}`"))
        }
        _ => {}
    }
    let (all, is_grouped) = (stacks.count(), question.group_by.is_some());
    let tree = match (shape, question.kind) {
        (Shape::Rows | Shape::Lines, Kind::Wait) => {
            return printing
                .print(waits(&stacks, is_named, printing.is_table()).grouped(is_grouped));
        }
        (Shape::Rows, _) => {
            let sheet = functions(stacks.functions(), all, is_named, order);
            return printing.print(sheet.without(&["file", "line"]).grouped(is_grouped));
        }
        (Shape::Lines, _) => {
            return printing
                .print(functions(stacks.lines(), all, is_named, order).grouped(is_grouped));
        }
        (Shape::Tree, _) => stacks.into_tree(),
        (Shape::CallersOf(function), _) => {
            let callers = stacks.into_tree().callers_of(function);
            if callers.nodes.is_empty() && all > 0 {
                terminal::note(format_args!(
                    "no {noun} is within a function named `{function}`; give its whole name"
                ));
            }
            callers
        }
    };
    printing.print(match (question.kind, shape) {
        (Kind::Wait, _) => zones::tree(&tree, "zone or function"),
        (_, Shape::Tree) => sample_tree(&tree, all),
        _ => sample_tree(&tree, all).without(&["self_samples"]),
    })
}

fn share(samples: u64, all: u64) -> [Cell; 2] {
    let percent = 100.0 * samples as f64 / all as f64;
    [Cell::Count(samples), Cell::Shown(percent.into(), format!("{percent:.1}"))]
}

fn functions<'a>(
    mut rows: Vec<FunctionRow<'a>>,
    all: u64,
    is_named: impl Fn(&str) -> bool,
    order: Option<Order>,
) -> Sheet<'a> {
    rows.retain(|row| is_named(row.name));
    match order {
        Some(Order::Total) => rows.sort_by_key(|row| std::cmp::Reverse(row.total_samples)),
        Some(Order::Name) => rows.sort_by_key(|row| (row.name, row.line)),
        _ => {}
    }
    let rows = rows.into_iter().map(move |row| {
        let place = row.line.map_or([Cell::nothing(), Cell::nothing()], |(file, line)| {
            let short = file.rsplit('/').next().unwrap_or(file);
            [Cell::Shown(json!(file), format!("{short}:{line}")), Cell::Count(line.into())]
        });
        [
            &share(row.self_samples, all)[..],
            &share(row.total_samples, all),
            &[Cell::group(&row.group), Cell::text(row.name)],
            &place,
        ]
        .concat()
    });
    Sheet::new(FUNCTION_COLUMNS, rows)
}

fn sample_tree(tree: &CallTree, all: u64) -> Sheet<'_> {
    let rows = tree.nodes.iter().map(move |node| {
        let rest = [
            Cell::Count(node.self_time as u64),
            Cell::Count(node.depth.into()),
            Cell::Shown(node.is_function.into(), String::new()),
            zones::indented(tree, node),
        ];
        [&share(node.count, all)[..], &rest].concat()
    });
    Sheet::new(TREE_COLUMNS, rows)
}

fn waits<'a>(stacks: &Stacks<'a>, is_named: impl Fn(&str) -> bool, is_table: bool) -> Sheet<'a> {
    let mut rows = stacks.waits(is_table.then_some(SHOWN_CALLERS));
    rows.retain(|row| is_named(row.reason.name()) || row.stack.iter().any(|name| is_named(name)));
    let rows = rows.into_iter().map(|row| {
        let place = if row.stack.is_empty() { "(not known)".into() } else { row.stack.join(" > ") };
        let (time, reason) = (Cell::Time(row.time), Cell::text(row.reason.name()));
        vec![
            time,
            Cell::Count(row.count),
            reason,
            Cell::group(&row.group),
            Cell::Shown(json!(row.stack), place),
        ]
    });
    Sheet::new(WAIT_COLUMNS, rows)
}
