//! For seeded random traces, ranges and conditions, each answer equals that of a plain scan.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tickscope_trace::catalog::{Id, Process, Site, Thread};
use tickscope_trace::extra::{Entry, Value};
use tickscope_trace::index::Writer;
use tickscope_trace::output::scratch_file;
use tickscope_trace::query::{self, Question, Subject};
use tickscope_trace::{Catalog, Compression, Event, Kind, Nanos, Selection, Silent, Trace, Window};

const NAMES: [&str; 5] = ["", "ab", "bc", "cd", "de"];
type PlainMeaning = fn(u64) -> bool;
const CONDITIONS: [(&str, PlainMeaning); 4] =
    [("n=1", |n| n == 1), ("n!=1", |n| n != 1), ("n>=2", |n| n >= 2), ("n~[03]", |n| n % 3 == 0)];

struct Call {
    event: Event,
    name: &'static str,
    own_field: Option<u64>,
    /// That, or else the field of the nearest zone around it.
    field: Option<u64>,
    /// The zones around it, the outermost first.
    ancestors: Vec<usize>,
}

fn fill(
    rng: &mut TestRng,
    calls: &mut Vec<Call>,
    thread: u32,
    ancestors: &[usize],
    times: [Nanos; 2],
    count: usize,
) {
    let [mut from, to] = times;
    for _ in 0..count {
        let is_long = rng.random_ratio(1, 500);
        let (start, duration) = (
            from + rng.random_range(1..50),
            rng.random_range(1..if is_long { 1 << 22 } else { 3000 }),
        );
        if start + duration >= to {
            return;
        }
        let kind =
            [Kind::Span, Kind::Frame].get(rng.random_range(0..20)).copied().unwrap_or(Kind::Zone);
        let site = rng.random_range(1..NAMES.len());
        let duration = if kind == Kind::Frame { 0 } else { duration };
        let value = if kind == Kind::Span { calls.len() as u64 } else { 0 };
        let event =
            Event { kind, start, duration, thread, value, site: site as u32, ..Event::default() };
        // Long stretches have no field at all, so that chunks are skipped.
        let own_field =
            (start >> 24 & 1 == 0 && rng.random_ratio(1, 3)).then(|| rng.random_range(0..4));
        let field = own_field.or(ancestors.last().and_then(|&parent| calls[parent].field));
        calls.push(Call {
            event,
            name: NAMES[site],
            own_field,
            field,
            ancestors: ancestors.into(),
        });
        from = start + if kind == Kind::Zone { duration } else { 0 };
        if kind == Kind::Zone && ancestors.len() < 4 {
            let children = if is_long { 300 } else { rng.random_range(0..4) };
            fill(
                rng,
                calls,
                thread,
                &[ancestors, &[calls.len() - 1]].concat(),
                [start, from],
                children,
            );
        }
    }
}

fn writer() -> Writer {
    let catalog = Catalog {
        processes: vec![Process::default()],
        threads: (0..2).map(|tid| Thread { tid: Id::Number(tid), ..Thread::default() }).collect(),
        sites: NAMES.map(|name| Site { name: name.into(), ..Site::default() }).into(),
        ..Catalog::default()
    };
    Writer::new(scratch_file().unwrap(), &catalog, Compression::LZ4).unwrap()
}

fn generate(rng: &mut TestRng, count: usize) -> (Vec<Call>, Trace) {
    let mut calls = Vec::new();
    (0..2).for_each(|thread| fill(rng, &mut calls, thread, &[], [0, Nanos::MAX], count));
    let mut writer = writer();
    let (mut in_order, is_imported) = (calls.iter().collect::<Vec<_>>(), rng.random());
    in_order.sort_by_key(|call| call.event.start);
    for call in in_order {
        let field = call.own_field.map(|n| match is_imported {
            true => Entry::Args(&format!(r#"{{"m":[1],"n":{n}}}"#)).to_vec(),
            false => Entry::Field("n", Value::Unsigned(n)).to_vec(),
        });
        writer.push(&call.event, &field.unwrap_or_default()).unwrap();
    }
    let mut bounds: Vec<_> = (0..rng.random_range(1..80)).map(|_| moment(rng, &calls)).collect();
    bounds.sort();
    bounds.dedup();
    (calls, writer.finish(Arc::new(Silent)).unwrap().with_slice_bounds(bounds))
}

/// At or next to the start or the end of some call.
fn moment(rng: &mut TestRng, calls: &[Call]) -> Nanos {
    let event = calls[rng.random_range(0..calls.len())].event;
    event.start + event.duration * rng.random_range(0..2) + rng.random_range(-1..2)
}

/// A question, and whether it selects each call.
fn ask(rng: &mut TestRng, calls: &[Call], is_plain: bool) -> (Question, Vec<bool>) {
    let mut ends = [(); 2].map(|()| moment(rng, calls));
    ends.sort();
    let window = [Window::ALL, Window::new(ends[0], Nanos::MAX), Window::new(ends[0], ends[1] + 1)];
    let mut selection = Selection::within(window[rng.random_range(0..5).min(2)]);
    let letter = rng.random_ratio(1, 3).then(|| ["b", "c"][rng.random_range(0..2)]);
    let mut maybe =
        |options: usize| (!is_plain && rng.random()).then(|| rng.random_range(0..options));
    let (condition, is_grouped) = (maybe(4).map(|at| CONDITIONS[at]), maybe(1).is_some());
    selection.name = letter.map(|letter| letter.parse().unwrap());
    selection.only_thread = maybe(2).map(|thread| thread as u32);
    selection.min_duration = maybe(2000).unwrap_or(0) as Nanos;
    selection.conditions.extend(condition.map(|(text, _)| text.parse().unwrap()));
    let is_selected = |Call { event, name, field, .. }: &Call| {
        selection.window.holds(event)
            && letter.is_none_or(|letter| name.contains(letter))
            && selection.only_thread.is_none_or(|thread| thread == event.thread)
            && (event.duration >= selection.min_duration || event.kind == Kind::Frame)
            && condition.is_none_or(|(_, holds)| field.is_some_and(holds))
    };
    let selected = calls.iter().map(is_selected).collect();
    (Question { group_by: is_grouped.then(|| "n".into()), ..Question::about(selection) }, selected)
}

fn within(window: Window, event: &Event) -> i128 {
    (event.end().min(window.to) - event.start.max(window.from)).max(0).into()
}

/// The durations, the total and the self time.
type Sums = (Vec<Nanos>, i128, i128);

fn plain_report(
    calls: &[Call],
    question: &Question,
    selected: &[bool],
) -> [BTreeMap<(String, Option<String>), Sums>; 3] {
    let (window, mut rows) = (question.selection.window, [const { BTreeMap::<_, Sums>::new() }; 3]);
    let key = |call: &Call| {
        (call.name.to_owned(), question.group_by.as_ref().and(call.field).map(|n| n.to_string()))
    };
    for (call, &is_selected) in
        calls.iter().zip(selected).filter(|(call, _)| call.event.kind != Kind::Frame)
    {
        let (time, is_zone) = (within(window, &call.event), call.event.kind == Kind::Zone);
        if let Some(&parent) = call.ancestors.last().filter(|&&parent| is_zone && selected[parent])
        {
            rows[0].entry(key(&calls[parent])).or_default().2 -= time;
        }
        if is_selected {
            let is_nested = is_zone
                && call.ancestors.iter().any(|&it| selected[it] && key(&calls[it]) == key(call));
            let sums = rows[usize::from(!is_zone)].entry(key(call)).or_default();
            sums.0.push(call.event.duration);
            sums.1 += if is_nested { 0 } else { time };
            sums.2 += if is_zone { time } else { 0 };
        }
    }
    let is_mark = |event: &Event| {
        event.kind == Kind::Frame
            && window.holds(event)
            && question.selection.only_thread.is_none_or(|it| it == event.thread)
    };
    let mut marks: Vec<_> =
        calls.iter().zip(selected).filter(|(call, _)| is_mark(&call.event)).collect();
    marks.sort_by_key(|(call, _)| (call.name, call.event.start, call.event.thread));
    for &[(mark, &is_selected), (next, _)] in marks.array_windows() {
        if is_selected && mark.name == next.name {
            let (sums, time) =
                (rows[2].entry(key(mark)).or_default(), next.event.start - mark.event.start);
            sums.0.push(time);
            sums.1 += i128::from(time);
        }
    }
    rows
}

fn check_report(
    trace: &Trace,
    calls: &[Call],
    question: &Question,
    selected: &[bool],
    slowest: usize,
) {
    let report = query::report(trace, question).unwrap();
    let subjects = [Subject::Zones, Subject::Spans, Subject::Frames];
    for (subject, mut expected) in subjects.into_iter().zip(plain_report(calls, question, selected))
    {
        let mut longest: Vec<_> = expected.values().flat_map(|sums| sums.0.clone()).collect();
        longest.sort_by_key(|&duration| Reverse(duration));
        longest.truncate(slowest);
        let found = query::slowest(trace, question, subject, slowest).unwrap();
        assert_eq!(
            found.events.iter().map(|it| it.duration).collect::<Vec<_>>(),
            longest,
            "{subject:?}"
        );

        for row in report.rows(subject) {
            let (mut all, total, self_time) =
                expected.remove(&(row.name.clone(), row.group.clone())).unwrap();
            all.sort();
            let durations = &row.durations;
            assert_eq!(
                (durations.count, durations.min(), durations.max, row.total, row.self_time),
                (all.len() as u64, all[0], all[all.len() - 1], total, self_time),
                "{subject:?} {}",
                row.name
            );
            for share in query::PERCENTILES {
                let exact = all[(share * all.len() as f64).ceil() as usize - 1];
                assert!(durations.percentile(share).abs_diff(exact) * 200 <= exact as u64);
            }
        }
        assert_eq!(expected.len(), 0, "{subject:?}");
    }
}

fn check_tree(trace: &Trace, calls: &[Call], selection: &Selection, selected: &[bool]) {
    let mut expected = BTreeMap::<Vec<&str>, (u64, i128, i128)>::new();
    for (call, _) in
        calls.iter().zip(selected).filter(|(call, it)| **it && call.event.kind == Kind::Zone)
    {
        let mut path: Vec<_> =
            call.ancestors.iter().filter(|&&it| selected[it]).map(|&it| calls[it].name).collect();
        let time = within(selection.window, &call.event);
        expected.entry(path.clone()).or_default().2 -= time;
        path.push(call.name);
        let sums = expected.entry(path).or_default();
        *sums = (sums.0 + 1, sums.1 + time, sums.2 + time);
    }
    expected.remove(&Vec::new());
    let (tree, mut path) = (query::call_tree(trace, selection).unwrap(), Vec::new());
    let found = tree.nodes.iter().map(|node| {
        path.truncate(node.depth as usize);
        path.push(&*tree.names[node.name as usize]);
        (path.clone(), (node.count, node.total, node.self_time))
    });
    assert_eq!(found.collect::<BTreeMap<_, _>>(), expected);
}

#[test]
fn reports_trees_and_slowest_calls_equal_a_plain_scan() {
    for (seed, count) in
        (0..30).map(|seed| (seed, 10 + 3 * seed as usize)).chain([(30, 6000), (31, 6000)])
    {
        let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let (calls, trace) = generate(rng, count);
        for round in 0..10 {
            let (question, selected) = ask(rng, &calls, round % 2 == 0);
            check_report(&trace, &calls, &question, &selected, [7, 45][round / 5]);
            check_tree(&trace, &calls, &question.selection, &selected);
        }
    }
}

#[test]
fn too_many_groups_lose_no_call_and_split_no_row() {
    const VALUES: i64 = 260_000;
    let mut writer = writer();
    // Each value comes as a number and then as a text, and its calls take as long as it says.
    for (at, value) in (0..2).flat_map(|_| 0..VALUES).enumerate() {
        let text = (value - 9).to_string();
        let field =
            if at < VALUES as usize { Value::Signed(value - 9) } else { Value::Text(&text) };
        let (start, site) = (at as Nanos * VALUES, 1 + value as u32 % 2);
        let zone = Event { start, duration: value, site, ..Event::default() };
        writer.push(&zone, &Entry::Field("n", field).to_vec()).unwrap();
    }
    let question = Question { group_by: Some("n".into()), ..Question::about(Selection::ALL) };
    let rows = query::report(&writer.finish(Arc::new(Silent)).unwrap(), &question).unwrap().zones;
    assert_eq!(rows.iter().map(|row| row.durations.count).sum::<u64>(), 2 * VALUES as u64);
    let (others, listed): (Vec<_>, Vec<_>) =
        rows.iter().partition(|row| row.group.as_deref() == Some("(other values)"));
    assert_eq!((others.len(), listed.len()), (2, 225_000));
    for row in listed {
        let value = row.group.as_ref().unwrap().parse::<i64>().unwrap() + 9;
        let found = (&*row.name, row.durations.count, row.total, row.longest().unwrap().duration);
        assert_eq!(found, (NAMES[1 + value as usize % 2], 2, 2 * i128::from(value), value));
    }
}

#[test]
fn very_many_equal_calls_are_all_counted() {
    let durations = (0..200_000).map(|at| if at == 150_000 { 3 } else { [40, 40, 90, 40][at % 4] });
    let mut writer = writer();
    for (at, duration) in durations.enumerate() {
        let zone = Event { start: 100 * at as Nanos, duration, site: 1, ..Event::default() };
        writer.push(&zone, &[]).unwrap();
    }
    let trace = writer.finish(Arc::new(Silent)).unwrap();
    let [row] = &query::report(&trace, &Question::about(Selection::ALL)).unwrap().zones[..] else {
        panic!("not one row")
    };
    let (durations, sum) = (&row.durations, 149_999 * 40 + 50_000 * 90 + 3);
    assert_eq!(
        (durations.count, durations.sum, row.total, row.self_time),
        (200_000, sum, sum, sum)
    );
    assert_eq!((durations.min(), durations.max), (3, 90));
    assert_eq!([0.75, 0.750_01].map(|share| durations.percentile(share)), [40, 90]);
}

#[test]
fn a_zone_across_slices_with_too_many_names_has_its_whole_total() {
    const CALLS: Nanos = 200_000;
    let mut writer = writer();
    writer.push(&Event { duration: 10 * CALLS, site: 1, ..Event::default() }, &[]).unwrap();
    for at in 1..CALLS {
        let zone = Event { start: 10 * at, duration: 5, thread: at as u32 % 2, ..Event::default() };
        writer.push(&zone, &Entry::Name(&format!("call {}", at % 20_000)).to_vec()).unwrap();
    }
    let bounds = (1..8).map(|eighth| 10 * CALLS * eighth / 8).collect();
    let trace = writer.finish(Arc::new(Silent)).unwrap().with_slice_bounds(bounds);
    let rows = query::report(&trace, &Question::about(Selection::ALL)).unwrap().zones;
    let long = rows.iter().find(|row| row.name == NAMES[1]).unwrap();
    assert_eq!((rows.len(), long.total), (20_001, 10 * i128::from(CALLS)));
}
