//! The sheets of zones, spans, frames and plots.

use std::cmp::Reverse;

use clap::ValueEnum;
use serde_json::{Value, json};
use tickscope_trace::query::{
    CallTree, Durations, FieldSum, PERCENTILES, ParallelismRow, Report, Row, TreeNode,
};
use tickscope_trace::{Batch, Flags, Trace, arguments, group_order, short_kernel_name};

use crate::sheet::{Cell, Column, GROUP, Sheet};
use crate::units;

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Order {
    Total,
    #[value(name = "self")]
    SelfTime,
    Count,
    Mean,
    Min,
    P50,
    P90,
    P99,
    Max,
    Name,
}

impl Order {
    /// The rows in order: the greatest first, and equal ones by name.
    pub(super) fn apply(self, rows: &[Row]) -> Vec<&Row> {
        let mut rows: Vec<_> = rows.iter().collect();
        rows.sort_by_cached_key(|&row| {
            let Row { name, group, durations, total, self_time, .. } = row;
            let key = match self {
                Order::Total => *total,
                Order::SelfTime => *self_time,
                Order::Count => durations.count.into(),
                Order::Mean => durations.sum / i128::from(durations.count.max(1)),
                Order::Min => durations.min().into(),
                Order::P50 => durations.percentile(0.5).into(),
                Order::P90 => durations.percentile(0.9).into(),
                Order::P99 => durations.percentile(0.99).into(),
                Order::Max => durations.max.into(),
                Order::Name => 0,
            };
            (Reverse(key), name, group_order(group))
        });
        rows
    }
}

const SUM: Column = ("sum", ">sum");
const PER_UNIT: Column = ("ns_per_unit", ">per unit");

/// Leaves out the columns of the sum, unless one was asked for.
pub(super) fn summed(sheet: Sheet<'_>, is_summed: bool) -> Sheet<'_> {
    if is_summed { sheet } else { sheet.without(&[SUM.0, PER_UNIT.0]) }
}

fn sum_cells(sum: Option<&FieldSum>) -> [Cell; 2] {
    let Some(sum) = sum else { return [Cell::nothing(), Cell::nothing()] };
    let exact = serde_json::Number::from_i128(sum.whole).filter(|_| sum.fractional == 0.0);
    let shown = units::quantity(sum.total(), Default::default());
    let per_unit = match sum.time as f64 / sum.total() {
        nanos if !nanos.is_finite() => Cell::nothing(),
        nanos if nanos.abs() < 100.0 => Cell::Shown(json!(nanos), format!("{nanos:.3} ns")),
        nanos => Cell::Shown(json!(nanos), units::time(nanos as i128)),
    };
    [Cell::Shown(exact.map_or(json!(sum.total()), Value::from), shown), per_unit]
}

/// Columns before and after those of [`spread`].
macro_rules! around_spread {
    ([$($before:expr),*], [$($after:expr),*]) => {
        &[$($before,)* ("min_ns", ""), ("p50_ns", ">p50"), ("p90_ns", ">p90"), ("p99_ns", ">p99"), ("max_ns", ">max"), $($after),*]
    };
}

fn spread(before: Vec<Cell>, durations: &Durations, after: Vec<Cell>) -> Vec<Cell> {
    let times = [durations.min()]
        .into_iter()
        .chain(PERCENTILES.map(|share| durations.percentile(share)))
        .chain([durations.max]);
    before.into_iter().chain(times.map(Cell::time)).chain(after).collect()
}

pub(super) fn by_name<'a>(trace: &'a Trace, rows: Vec<&'a Row>) -> Sheet<'a> {
    const COLUMNS: &[Column] = around_spread!(
        [
            ("name", "zone"),
            GROUP,
            ("count", ">count"),
            ("total_ns", ">total"),
            ("self_ns", ">self")
        ],
        [
            ("unfinished", ""),
            ("unfinished_ns", ""),
            ("file", ""),
            ("line", ""),
            ("running_ns", ">running"),
            ("waiting_ns", ">waiting"),
            ("folded", ""),
            ("polls", ""),
            ("device", ""),
            SUM,
            PER_UNIT
        ]
    );
    let has_devices = rows.iter().any(|row| row.device() != 0);
    let has_folded = rows.iter().any(|row| row.durations.folded > 0);
    let has_polls = rows.iter().any(|row| row.polls.is_some());
    let is_scheduled = rows.iter().any(|row| row.scheduled.is_some());
    let rows = rows.into_iter().map(|row| {
        let Row { name, group, site, durations, total, self_time, scheduled, polls, sum, .. } = row;
        let device = trace.devices().name(row.device());
        let [sum, per_unit] = sum_cells(sum.as_deref());
        let site = &trace.catalog().sites[*site as usize];
        let [running, waiting] =
            scheduled.map_or([(); 2].map(|()| Cell::nothing()), |times| times.map(Cell::Time));
        spread(
            vec![
                device.map_or_else(
                    || Cell::text(name),
                    |_| Cell::Shown(json!(name), short_kernel_name(name)),
                ),
                Cell::group(group),
                Cell::Count(durations.count),
                Cell::Time(*total),
                Cell::Time(*self_time),
            ],
            durations,
            vec![
                Cell::Count(durations.unfinished),
                Cell::Time(durations.unfinished_sum),
                Cell::text(&site.file),
                Cell::Count(site.line.into()),
                running,
                waiting,
                Cell::Count(durations.folded),
                Cell::Count(polls.as_ref().map_or(0, |polls| polls.count)),
                device.map_or_else(Cell::nothing, Cell::text),
                sum,
                per_unit,
            ],
        )
    });
    // Machines always get the counts of folded calls and of polls, and people where there are any.
    let heading = |column: &Column| match column.0 {
        "folded" if has_folded => ("folded", ">folded"),
        "polls" if has_polls => ("polls", ">polls"),
        "device" if has_devices => ("device", "device"),
        _ => *column,
    };
    Sheet::new(&Vec::from_iter(COLUMNS.iter().map(heading)), rows).without(if is_scheduled {
        &[]
    } else {
        &["running_ns", "waiting_ns"]
    })
}

pub(super) fn spans(rows: Vec<&Row>) -> Sheet<'_> {
    const COLUMNS: &[Column] = around_spread!(
        [("name", "async"), GROUP, ("count", ">count"), ("total_ns", ">total")],
        [
            ("unfinished", ""),
            ("unfinished_ns", ""),
            ("polls", ">polls"),
            ("busy_ns", ">busy"),
            ("ready_ns", ">ready"),
            SUM,
            PER_UNIT
        ]
    );
    let rows = rows.into_iter().map(|Row { name, group, durations, total, polls, sum, .. }| {
        let [sum, per_unit] = sum_cells(sum.as_deref());
        let polls = polls.as_deref().copied().unwrap_or_default();
        spread(
            vec![
                Cell::text(name),
                Cell::group(group),
                Cell::Count(durations.count),
                Cell::Time(*total),
            ],
            durations,
            vec![
                Cell::Count(durations.unfinished),
                Cell::Time(durations.unfinished_sum),
                Cell::Count(polls.count),
                Cell::Time(polls.busy),
                // Only a task records its wakes. For any other span, "0 ns" would claim that it never queued.
                if polls.ready > 0 {
                    Cell::Time(polls.ready)
                } else {
                    Cell::Shown(json!(0), "-".into())
                },
                sum,
                per_unit,
            ],
        )
    });
    Sheet::new(COLUMNS, rows)
}

fn pid(trace: &Trace, process: u32) -> Cell {
    let pid = &trace.catalog().processes[process as usize].pid;
    Cell::Shown(json!(pid), pid.to_string())
}

pub(super) fn frames<'a>(trace: &'a Trace, report: &'a Report) -> Sheet<'a> {
    const COLUMNS: &[Column] = around_spread!(
        [("name", "frames"), GROUP, ("pid", ">pid"), ("count", ">count")],
        [("slowest_at_ns", ">slowest at")]
    );
    let rows = report.frames.iter().map(|row| {
        let slowest = row.longest().unwrap_or_default().start() - trace.totals().start;
        spread(
            vec![
                Cell::text(&row.name),
                Cell::group(&row.group),
                pid(trace, row.process),
                Cell::Count(row.durations.count),
            ],
            &row.durations,
            vec![Cell::Shown(json!(slowest), units::moment(slowest))],
        )
    });
    Sheet::new(COLUMNS, rows)
}

pub(super) fn plots<'a>(trace: &'a Trace, report: &'a Report) -> Sheet<'a> {
    const COLUMNS: &[Column] = &[
        ("name", "plot"),
        ("pid", ">pid"),
        ("samples", ">samples"),
        ("min", ">min"),
        ("max", ">max"),
        ("last", ">last"),
    ];
    let rows = report.plots.iter().map(|((process, name), row)| {
        let unit = trace.catalog().plots.get(name).map(|style| style.unit).unwrap_or_default();
        let values = [row.min, row.max, row.last]
            .map(|value| Cell::Shown(json!(value), units::quantity(value, unit)));
        [Cell::text(name), pid(trace, *process), Cell::Count(row.samples)]
            .into_iter()
            .chain(values)
            .collect()
    });
    Sheet::new(COLUMNS, rows)
}

pub(super) fn tree<'a>(tree: &'a CallTree, heading: &'static str) -> Sheet<'a> {
    let columns = [
        ("total_ns", ">total"),
        ("self_ns", ">self"),
        ("count", ">count"),
        ("depth", ""),
        ("name", heading),
    ];
    let rows = tree.nodes.iter().map(|node| {
        vec![
            Cell::Time(node.total),
            Cell::Time(node.self_time),
            Cell::Count(node.count),
            Cell::Count(node.depth.into()),
            indented(tree, node),
        ]
    });
    Sheet::new(&columns, rows)
}

pub(super) fn indented(tree: &CallTree, node: &TreeNode) -> Cell {
    let (name, indent) = (&tree.names[node.name as usize], 2 * node.depth.min(30) as usize);
    Cell::Shown(json!(name), format!("{:indent$}{name}", ""))
}

pub(super) fn parallelism(rows: Vec<ParallelismRow>) -> Sheet<'static> {
    const COLUMNS: &[Column] = &[
        ("name", "zone"),
        ("total_ns", ">total"),
        ("busy_threads", ">busy threads"),
        ("serial_ns", ">serial"),
    ];
    let rows = rows.into_iter().map(|ParallelismRow { name, total, serial, busy }| {
        let threads = busy as f64 / total as f64;
        vec![
            Cell::Text(name),
            Cell::Time(total),
            Cell::Shown(json!(threads), format!("{threads:.2}")),
            Cell::Time(serial),
        ]
    });
    Sheet::new(COLUMNS, rows)
}

pub(super) fn calls<'a>(trace: &'a Trace, calls: &'a Batch) -> Sheet<'a> {
    const COLUMNS: &[Column] = &[
        ("name", "name"),
        ("duration_ns", ">duration"),
        ("start_ns", ">start"),
        ("thread", "thread"),
        ("pid", ""),
        ("tid", ""),
        ("unfinished", ""),
        ("fields", "fields"),
    ];
    let catalog = trace.catalog();
    let rows = calls.iter().map(move |(call, extra)| {
        let (thread, start) =
            (&catalog.threads[call.thread as usize], call.start - trace.totals().start);
        let text = arguments(call, extra);
        let fields = serde_json::from_str(&text).ok().filter(Value::is_object).unwrap_or(json!({}));
        vec![
            Cell::text(catalog.name(call, extra)),
            Cell::time(call.duration),
            Cell::Shown(json!(start), units::moment(start)),
            Cell::text(catalog.thread_label(call.thread)),
            pid(trace, thread.process),
            Cell::Shown(json!(thread.tid), String::new()),
            Cell::Shown(call.flags.any(Flags::UNFINISHED).into(), String::new()),
            Cell::Shown(fields, text),
        ]
    });
    Sheet::new(COLUMNS, rows)
}
