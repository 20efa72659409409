//! In seeded random traces, each event of every kind has the value that a plain search finds for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tickscope_trace::catalog::{Id, Process, Site, Thread};
use tickscope_trace::extra::{Entry, Link, Value};
use tickscope_trace::index::Writer;
use tickscope_trace::output::{Output, scratch_file};
use tickscope_trace::query::{self, Question, StackQuestion, Stacks};
use tickscope_trace::{
    Catalog, Compression, Event, Kind, Nanos, Selection, Silent, Trace, Window, transform,
};

const END: Nanos = 1_000_000;
const OTHERS: [Kind; 8] = [
    Kind::Message,
    Kind::Message,
    Kind::Sample,
    Kind::Wait,
    Kind::Alloc,
    Kind::LockHold,
    Kind::Plot,
    Kind::Other,
];

#[derive(Clone, Copy)]
struct Item {
    event: Event,
    own: Option<u64>,
    /// The innermost zone around it, and for a span, its parent.
    outer: Option<usize>,
    /// For a poll, its span.
    span: Option<usize>,
}

fn own(rng: &mut TestRng, rarity: u32) -> Option<u64> {
    rng.random_ratio(1, rarity).then(|| rng.random_range(0..4))
}

fn add_spans(rng: &mut TestRng, items: &mut Vec<Item>, count: u64) {
    for value in 1..=count {
        let outer =
            (!items.is_empty() && rng.random_ratio(2, 3)).then(|| rng.random_range(0..items.len()));
        // A child starts while its parent is open, and may outlast it.
        let (from, to) =
            outer.map_or((0, END), |it| (items[it].event.start + 1, items[it].event.end()));
        let longest = 1 << rng.random_range(8..19);
        let (start, duration) = (rng.random_range(from..=to), rng.random_range(1..longest));
        let event = Event {
            kind: Kind::Span,
            start,
            duration,
            value,
            thread: rng.random_range(0..2),
            site: 1,
            ..Event::default()
        };
        items.push(Item { event, own: own(rng, 5), outer, span: None });
    }
}

fn fill(
    rng: &mut TestRng,
    items: &mut Vec<Item>,
    (thread, depth): (u32, u32),
    outer: Option<usize>,
    [mut from, to]: [Nanos; 2],
) {
    let step = ((to - from) / if depth == 0 { 30 } else { 3 }).max(2);
    loop {
        let (start, duration) = (from + rng.random_range(1..step), rng.random_range(1..2 * step));
        if start + duration >= to {
            return;
        }
        let kind = if depth < 5 && rng.random() {
            Kind::Zone
        } else {
            OTHERS[rng.random_range(0..OTHERS.len())]
        };
        let value = match kind {
            Kind::Alloc => items.len() as u64,
            Kind::Other => b'i'.into(),
            _ => 0,
        };
        let duration = if kind.traits().has_duration { duration } else { 0 };
        let event = Event { kind, start, duration, thread, value, site: 1, ..Event::default() };
        let is_open = |it: &Item| {
            it.event.kind == Kind::Span && it.event.start <= start && event.end() <= it.event.end()
        };
        let spans = Vec::from_iter(
            (0..items.len())
                .take_while(|&it| items[it].event.kind == Kind::Span)
                .filter(|&it| is_open(&items[it])),
        );
        let is_poll = kind == Kind::Zone && !spans.is_empty() && rng.random();
        let span = is_poll.then(|| spans[rng.random_range(0..spans.len())]);
        items.push(Item {
            event,
            own: own(rng, if kind == Kind::Message { 3 } else { 7 }),
            outer,
            span,
        });
        if kind == Kind::Zone {
            fill(rng, items, (thread, depth + 1), Some(items.len() - 1), [start, event.end()]);
        }
        from = event.end();
    }
}

/// The field of the last message whose innermost zone passes.
fn lent(items: &[Item], is_it: impl Fn(usize) -> bool) -> Option<u64> {
    let messages = items.iter().filter(|it| {
        it.event.kind == Kind::Message && it.own.is_some() && it.outer.is_some_and(&is_it)
    });
    messages.max_by_key(|it| it.event.start)?.own
}

fn of_span(items: &[Item], span: usize) -> Option<u64> {
    let from_messages = || lent(items, |zone| items[zone].span == Some(span));
    items[span].own.or_else(from_messages).or_else(|| of_span(items, items[span].outer?))
}

fn value_of(items: &[Item], at: usize) -> Option<u64> {
    let Item { event, own, outer, span } = items[at];
    match (event.kind, span) {
        (Kind::Span, _) => of_span(items, at).or_else(|| {
            let is_around = |zone: &Event| {
                (zone.kind, zone.thread) == (Kind::Zone, event.thread)
                    && zone.start <= event.start
                    && event.end() <= zone.end()
            };
            value_of(items, (0..items.len()).rfind(|&it| is_around(&items[it].event))?)
        }),
        (_, Some(span)) => own.or_else(|| of_span(items, span)).or_else(|| value_of(items, outer?)),
        _ => own.or_else(|| lent(items, |zone| zone == at)).or_else(|| value_of(items, outer?)),
    }
}

fn write(rng: &mut TestRng, items: &[Item]) -> Trace {
    let catalog = Catalog {
        processes: vec![Process::default()],
        threads: (0..2).map(|tid| Thread { tid: Id::Number(tid), ..Thread::default() }).collect(),
        sites: ["", "a"].map(|name| Site { name: name.into(), ..Site::default() }).into(),
        ..Catalog::default()
    };
    let mut writer = Writer::new(scratch_file().unwrap(), &catalog, Compression::LZ4).unwrap();
    let mut order = Vec::from_iter(0..items.len());
    order.sort_by_key(|&at| items[at].event.start);
    for at in order {
        let Item { event, own, outer, span } = items[at];
        let mut extra = Entry::Field("at", Value::Unsigned(at as u64)).to_vec();
        own.into_iter().for_each(|n| Entry::Field("n", Value::Unsigned(n)).write(&mut extra));
        let (link, other) =
            if event.kind == Kind::Span { (Link::Parent, outer) } else { (Link::Span, span) };
        other.into_iter().for_each(|other| link.write(items[other].event.value, &mut extra));
        writer.push(&event, &extra).unwrap();
    }
    let edge = |rng: &mut TestRng| {
        let event = items[rng.random_range(0..items.len())].event;
        event.start + event.duration * rng.random_range(0..2) + rng.random_range(-1..2)
    };
    let mut bounds = Vec::from_iter((0..rng.random_range(0..40)).map(|_| edge(rng)));
    bounds.sort();
    bounds.dedup();
    writer.finish(Arc::new(Silent)).unwrap().with_slice_bounds(bounds)
}

type Counts = BTreeMap<Option<String>, u64>;

fn counted(rows: impl IntoIterator<Item = (Option<String>, u64)>) -> Counts {
    let mut counts = Counts::new();
    rows.into_iter().for_each(|(group, count)| *counts.entry(group).or_default() += count);
    counts
}

#[test]
fn every_kind_of_event_has_the_nearest_value() {
    let mut inherited = BTreeMap::<Kind, u64>::new();
    for seed in 0..60 {
        let (rng, mut items) =
            (&mut TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]), Vec::new());
        add_spans(rng, &mut items, u64::from(seed % 3) * 30);
        (0..2).for_each(|thread| fill(rng, &mut items, (thread, 0), None, [0, END]));
        let (trace, values) =
            (write(rng, &items), Vec::from_iter((0..items.len()).map(|at| value_of(&items, at))));
        for (item, value) in items.iter().zip(&values) {
            *inherited.entry(item.event.kind).or_default() +=
                u64::from(item.own.is_none() && value.is_some());
        }

        let from = rng.random_range(0..END / 2);
        let window = if seed % 2 == 0 { Window::ALL } else { Window::new(from, from + END / 3) };
        let selection =
            Selection { conditions: vec!["n>=2".parse().unwrap()], ..Selection::within(window) };
        let passing =
            (0..items.len()).filter(|&at| values[at] >= Some(2) && window.holds(&items[at].event));
        let folder = tempfile::tempdir().unwrap();
        let output = Output::create(&folder.path().join("kept.tick"), false).unwrap();
        let kept =
            transform::filter(&trace, &selection, &Default::default(), &output, None).unwrap();
        let (mut events, mut found) = (kept.events(Window::ALL), Vec::new());
        while let Some((event, extra)) = events.next_event().unwrap() {
            // A cut repeats the last sample of each plot.
            if let Some(Value::Unsigned(at)) = tickscope_trace::extra::field(extra, "at")
                && items[at as usize].event.start == event.start
            {
                found.push(at as usize);
            }
        }
        found.sort();
        assert_eq!(found, Vec::from_iter(passing), "seed {seed}");

        let all = Selection::within(window);
        let expected = |kind: Kind| {
            let of_kind = items
                .iter()
                .zip(&values)
                .filter(|(it, _)| it.event.kind == kind && window.holds(&it.event));
            counted(of_kind.map(|(_, value)| (value.map(|n| n.to_string()), 1)))
        };
        let report = query::report(
            &trace,
            &Question { group_by: Some("n".into()), ..Question::about(all.clone()) },
        )
        .unwrap();
        let of_rows = |rows: Vec<query::Row>| {
            counted(rows.into_iter().map(|row| (row.group, row.durations.count)))
        };
        let stacks = |kind| {
            Stacks::of(
                &trace,
                &all,
                StackQuestion { kind, group_by: Some("n"), ..StackQuestion::SAMPLES },
            )
            .unwrap()
        };
        let memory = query::memory(&trace, &all, Some("n")).unwrap().zones;
        let locks = query::locks(&trace, &all, Some("n")).unwrap();
        for (kind, found) in [
            (Kind::Zone, of_rows(report.zones)),
            (Kind::Span, of_rows(report.spans)),
            (
                Kind::Sample,
                counted(
                    stacks(Kind::Sample)
                        .functions()
                        .into_iter()
                        .map(|it| (it.group, it.self_samples)),
                ),
            ),
            (
                Kind::Wait,
                counted(stacks(Kind::Wait).waits(None).into_iter().map(|it| (it.group, it.count))),
            ),
            (Kind::Alloc, counted(memory.into_iter().map(|it| (it.group, it.leaks)))),
            (Kind::LockHold, counted(locks.into_iter().map(|it| (it.group, it.holds)))),
        ] {
            assert_eq!(found, expected(kind), "seed {seed}: {kind:?}");
        }
    }
    assert!(inherited.len() == 9 && inherited.values().all(|&count| count > 100), "{inherited:?}");
}
