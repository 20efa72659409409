use anyhow::Result;
use tickscope_trace::{Kind, Selection, Trace, query};

use super::zones::Order;
use crate::commands::arguments::Printing;
use crate::sheet::{Cell, Column, Sheet};
use crate::terminal;

const COLUMNS: &[Column] = &[
    ("self_samples", ">self"),
    ("self_percent", ">%"),
    ("total_samples", ">total"),
    ("total_percent", ">%"),
    ("name", "function"),
];

pub(super) fn functions(
    trace: &Trace,
    mut selection: Selection,
    zone: Option<&str>,
    order: Option<Order>,
    printing: &Printing,
) -> Result<()> {
    // A pattern picks rows. Picking samples by their innermost function would falsify the totals.
    let pattern = selection.name.take();
    let mut rows = query::functions(&query::sample_tree(trace, &selection, zone)?);
    let all: u64 = rows.iter().map(|row| row.self_samples).sum();
    match (trace.totals().count(Kind::Sample), zone) {
        (0, _) => terminal::note("the trace has no samples; `collector run --sample` takes them"),
        (_, Some(zone)) if all == 0 => {
            terminal::note(format_args!("no sample lies within a zone named `{zone}`"))
        }
        _ => {}
    }
    rows.retain(|row| pattern.as_ref().is_none_or(|pattern| pattern.is_match(&row.name)));
    match order {
        Some(Order::Total) => rows.sort_by_key(|row| std::cmp::Reverse(row.total_samples)),
        Some(Order::Name) => rows.sort_by(|a, b| a.name.cmp(&b.name)),
        _ => {}
    }
    let cells = |samples: u64| {
        let percent = 100.0 * samples as f64 / all as f64;
        [Cell::Count(samples), Cell::Shown(percent.into(), format!("{percent:.1}"))]
    };
    let rows = rows.into_iter().map(|row| {
        [&cells(row.self_samples)[..], &cells(row.total_samples), &[Cell::Text(row.name)]].concat()
    });
    printing.print(Sheet::new(COLUMNS, rows))
}
