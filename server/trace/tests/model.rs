//! Holds the import, the index, the summaries, the report, and split and merge against a list of
//! zones in memory.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRng};
use tickscope_trace::json::{self, Budget};
use tickscope_trace::output::{Output, scratch_file};
use tickscope_trace::transform::{self, Cut, Input};
use tickscope_trace::{Compression, Kind, Nanos, Selection, Silent, Trace, query};
use tickscope_trace::{Window, index::Detail};

/// A zone, or with a depth of -1 a plot sample whose value is in `own`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    start: Nanos,
    tid: i64,
    depth: i32,
    duration: Nanos,
    name: String,
    /// The self time.
    own: Nanos,
}

/// Fills a stretch with nested zones of all magnitudes, and returns the time that they cover.
fn fill(
    rng: &mut TestRng,
    rows: &mut Vec<Row>,
    tid: i64,
    depth: i32,
    mut from: Nanos,
    to: Nanos,
    count: usize,
) -> Nanos {
    let mut covered = 0;
    for _ in 0..count {
        let mut magnitude = |usual| {
            let bits = if rng.random_ratio(1, 2000) { 34 } else { usual };
            let bits = rng.random_range(1..bits);
            rng.random_range(1..1_i64 << bits)
        };
        let (start, duration) = (from + magnitude(12), magnitude(16));
        if start + duration >= to {
            break;
        }
        if rng.random_ratio(1, 10) {
            rows.push(Row {
                start,
                tid,
                depth: -1,
                duration: 0,
                name: format!("plot{tid}"),
                own: rng.random_range(-999..999),
            });
        }
        let children = if depth < 4 { rng.random_range(0..3) } else { 0 };
        let own = duration - fill(rng, rows, tid, depth + 1, start, start + duration, children);
        rows.push(Row {
            start,
            tid,
            depth,
            duration,
            name: format!("zone{}", rng.random_range(0..5)),
            own,
        });
        (from, covered) = (start + duration, covered + duration);
    }
    covered
}

/// Some rows in time order, and the trace imported from their shuffled events.
fn generate(mut rng: TestRng, count: usize) -> (Vec<Row>, Arc<Trace>) {
    let mut rows = Vec::new();
    for tid in 1..=rng.random_range(1..4) {
        let from = rng.random_range(-1_000_000..1_000_000);
        fill(&mut rng, &mut rows, tid, 0, from, Nanos::MAX, count);
    }
    let mut events = BTreeMap::new();
    for Row { start, tid, depth, duration, name, own } in &rows {
        let event = |phase, time: Nanos, rest: &str| {
            format!(
                r#"{{"ph":"{phase}","name":"{name}","pid":1,"tid":{tid},"ts":{time}e-3{rest}}}"#
            )
        };
        let texts = match (depth, rng.random_ratio(1, 4)) {
            (-1, _) => vec![event('C', *start, &format!(r#","args":{{"value":{own}}}"#))],
            (_, true) => vec![
                event('B', *start, r#","args":{"trap":{"ph":"X"},"s":"},{\"ph\""}"#),
                event('E', start + duration, ""),
            ],
            _ => vec![event('X', *start, &format!(r#","dur":{duration}e-3"#))],
        };
        events.extend(texts.into_iter().map(|text| (rng.random::<u64>(), text)));
    }
    let text = format!("[{}]", events.into_values().collect::<Vec<_>>().join(","));
    let budget = Budget {
        block: rng.random_range(1..50) * (1 + text.len() / 2000),
        sort: rng.random_range(1..30) * (100 + text.len() / 10),
    };
    let trace = json::import(
        text.as_bytes(),
        scratch_file().unwrap(),
        Compression::LZ4,
        budget,
        Arc::new(Silent),
    );
    rows.sort();
    (rows, Arc::new(trace.unwrap()))
}

fn read(trace: &Trace, mut events: tickscope_trace::index::Cursor<'_>, count: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    while let Some((event, extra)) = events.next_event().unwrap().filter(|_| rows.len() < count) {
        let (depth, own) = if event.kind == Kind::Plot {
            (-1, event.plot_value() as Nanos)
        } else {
            (event.depth.into(), 0)
        };
        let (tid, name) =
            (tid(trace, event.thread), trace.catalog().name(&event, extra).to_owned());
        rows.push(Row { start: event.start, tid, depth, duration: event.duration, name, own });
    }
    assert!(rows.is_sorted_by_key(|row| row.start));
    rows.sort();
    rows
}

fn tid(trace: &Trace, thread: u32) -> i64 {
    trace.catalog().threads[thread as usize].tid.to_string().parse().unwrap()
}

fn within(rows: &[Row], window: Window) -> Vec<Row> {
    let is_within = |row: &&Row| {
        row.start < window.to
            && (row.start >= window.from || row.start + row.duration > window.from)
    };
    rows.iter()
        .filter(is_within)
        .map(|row| Row { own: if row.depth < 0 { row.own } else { 0 }, ..row.clone() })
        .collect()
}

/// A window of any magnitude that begins at or near an event.
fn window(rng: &mut TestRng, rows: &[Row]) -> Window {
    let from = rows[rng.random_range(0..rows.len())].start + rng.random_range(-1..2);
    Window::new(from, from + (1 << rng.random_range(0..40)))
}

/// Runs `check` on small traces, and on some of many chunks and levels of summaries.
fn for_traces(largest: usize, check: fn(&mut TestRng, &[Row], &Trace)) {
    for (cases, count) in [(24, 1), (24, 40), (2, largest)] {
        let config = ProptestConfig {
            cases,
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        proptest!(config, |(mut rng in Just(()).prop_perturb(|(), rng| rng))| {
            let (rows, trace) = generate(rng.clone(), count);
            check(&mut rng, &rows, &trace);
        });
    }
}

#[test]
fn the_sort_and_the_three_lookups() {
    for_traces(20_000, |rng, rows, trace| {
        assert!(read(trace, trace.events(Window::ALL), usize::MAX) == within(rows, Window::ALL));
        for _ in 0..20 {
            let window = window(rng, rows);
            assert!(read(trace, trace.events(window), usize::MAX) == within(rows, window));
            let index = rows.partition_point(|row| row.start < window.from);
            assert_eq!(trace.index_at(window.from).unwrap(), index as u64);
            let found = read(trace, trace.events_from(index as u64 + 1).unwrap(), 1);
            assert_eq!(
                found.first().map(|row| row.start),
                rows.get(index + 1).map(|row| row.start)
            );
        }
    });
}

#[test]
fn the_report() {
    for_traces(5000, |_, rows, trace| {
        let report = query::report(trace, &query::Question::about(Selection::ALL)).unwrap();
        let zones = || rows.iter().filter(|row| row.depth >= 0);
        assert_eq!(
            report.zones.iter().map(|row| row.durations.count).sum::<u64>(),
            zones().count() as u64
        );
        for query::Row { name, durations, self_time, .. } in report.zones {
            let named = || zones().filter(|row| row.name == name);
            let mut all: Vec<_> = named().map(|row| row.duration).collect();
            all.sort();
            assert_eq!(
                [durations.sum, self_time],
                [all.iter().sum(), named().map(|row| row.own).sum()]
                    .map(|sum: Nanos| i128::from(sum))
            );
            assert_eq!([durations.min(), durations.max], [all[0], all[all.len() - 1]]);
            for share in query::PERCENTILES {
                let exact = all[(share * all.len() as f64).ceil() as usize - 1];
                assert!(durations.percentile(share).abs_diff(exact) * 100 <= exact as u64);
            }
        }
    });
}

#[test]
fn split_then_merge() {
    for_traces(5000, |rng, rows, trace| {
        let folder = tempfile::tempdir().unwrap();
        let extension = ["tick", "json.gz"][rng.random_range(0..2)];
        let path = |number: usize, _| folder.path().join(format!("{number}.{extension}"));
        let cut = match rng.random_range(0..2) {
            0 => {
                Cut::Every((trace.totals().end - trace.totals().start) / rng.random_range(1..9) + 1)
            }
            _ => Cut::Size(1500 + trace.file_len() / 3),
        };
        let parts = transform::split(trace, &cut, &path, false, None).unwrap();
        let inputs = parts.into_iter().rev().map(|part| {
            let path = part.file.path().to_owned();
            part.file.publish().unwrap();
            Input { trace: Trace::open(&path, Arc::new(Silent)).unwrap(), offset: None }
        });
        let output = Output::create(&folder.path().join("merged.tick"), false).unwrap();
        let merged = transform::merge(&inputs.collect::<Vec<_>>(), &output, None).unwrap();
        let shift = merged.totals().start - trace.totals().start;
        let found = read(&merged, merged.events(Window::ALL), usize::MAX);
        assert!(
            found
                .into_iter()
                .map(|row| Row { start: row.start - shift, ..row })
                .eq(within(rows, Window::ALL))
        );
    });
}

#[test]
fn the_summaries_at_every_zoom() {
    for_traces(70_000, |rng, rows, trace| {
        for zoom in 0..42 {
            let from = window(rng, rows).from - (1 << zoom) / 2;
            let window = Window::new(from, from + (1 << zoom));
            let overview = trace.overview(window, (1 << zoom) / 1000).unwrap();
            assert_eq!(overview.width, (1 << zoom) / 1000);
            let lanes: BTreeMap<_, _> = (overview.lanes.iter())
                .map(|(lane, cells)| {
                    (
                        (
                            tid(trace, lane.thread),
                            if lane.kind == Kind::Plot { -1 } else { lane.key as i32 },
                        ),
                        cells,
                    )
                })
                .collect();
            let shown = within(rows, window);
            for row in &shown {
                let (cells, end) = (lanes[&(row.tid, row.depth)], row.start + row.duration);
                let first = cells.partition_point(|cell| cell.start < row.start - overview.width);
                let mut near = cells[first..]
                    .iter()
                    .take_while(|cell| cell.start <= row.start)
                    .filter(|cell| cell.end >= end);
                assert!(
                    near.any(|cell| match cell.detail {
                        Detail::Values([low, high, _]) => (low..=high).contains(&(row.own as f64)),
                        _ if row.duration > overview.width =>
                            (cell.count, cell.longest) == (1, row.duration),
                        _ => cell.longest >= row.duration,
                    }),
                    "{row:?} is not shown in {window:?}"
                );
            }
            let cells = || lanes.values().copied().flatten();
            assert!(cells().all(|cell| cell.count == 1 || cell.end - cell.start <= overview.width));
            let around = within(
                rows,
                Window::new(window.from - overview.width - 1, window.to + overview.width + 1),
            );
            assert!(
                (shown.len()..=around.len())
                    .contains(&cells().map(|cell| cell.count as usize).sum())
            );

            let before = rows
                .iter()
                .filter(|row| row.depth < 0 && row.start < from)
                .map(|row| (row.tid, row.own as f64));
            let found =
                trace.plots_before(from).unwrap().into_iter().map(|(lane, cell)| {
                    match cell.detail {
                        Detail::Values([.., last]) => (tid(trace, lane.thread), last),
                        _ => panic!(),
                    }
                });
            assert_eq!(BTreeMap::from_iter(found), BTreeMap::from_iter(before));
        }
    });
}

#[test]
fn a_stray_quote_costs_one_event_wherever_a_block_ends() {
    let good = r#"{"ph":"X","name":"a","pid":1,"tid":1,"ts":1,"dur":1}"#;
    // What follows its quote looks like the end of the list.
    let broken = r#"{"ph":"X","name":"say "hi"","ts":1,"dur":1,"args":{"inputs":[{"a":1}]}}"#;
    let long = format!("{:?}", "x".repeat(3 << 20));
    for (events, rest, blocks) in [
        (format!("{good},{broken},{good}"), "0", 8..200),
        (format!("{good},{good},{}", broken.replace(r#"[{"a":1}]"#, "1")), &long, 4096..4098),
    ] {
        let text = format!(r#"{{"traceEvents":[{events}],"rest":{rest}}}"#);
        for block in blocks {
            let (file, budget) = (scratch_file().unwrap(), Budget { block, ..Budget::default() });
            let trace =
                json::import(text.as_bytes(), file, Compression::LZ4, budget, Arc::new(Silent));
            assert_eq!(trace.unwrap().totals().events(), 2, "in blocks of {block}");
        }
    }
}
