//! `TracingLayer`, under code that nobody wrote for it.

use serde_json::json;

use crate::support::{Lab, built};

fn record(scenario: &str) -> Lab {
    let lab = Lab::new();
    let done = lab.trace(&format!("-- {} {scenario}", built("layer")));
    assert_eq!(done.status, i32::from(scenario == "hung"), "{done:?}");
    lab
}

fn milliseconds(lab: &Lab, zone: &str, key: &str) -> f64 {
    lab.report("trace.tick")[zone][key].as_f64().unwrap() / 1e6
}

#[test]
fn every_entry_is_kept_and_a_span_counts_the_futures() {
    let lab = record("futures");
    let keys = ["name", "count", "polls"];
    assert_eq!(
        lab.columns("report trace.tick --json --sort name", &keys),
        "cancelled 2 2; inner 5 5; one poll 40 40; outer 4 4; own 2 2"
    );
    assert_eq!(
        lab.columns("report trace.tick --async --json --sort name", &keys),
        "cancelled 1 2; inner 2 5; one poll 20 40; outer 1 4; own 1 2"
    );
    assert_eq!(record("entered-twice").counts("trace.tick"), "twice:2000");
    assert_eq!(
        lab.span_paths("trace.tick"),
        "cancelled:1 cancelled/inner:1 one poll:20 outer:1 outer/inner:1 outer/own:1"
    );
}

#[test]
fn spans_keep_the_parents_that_tracing_gives_them() {
    assert_eq!(
        record("parents").span_paths("trace.tick"),
        "maker:1 maker/made:1 never entered:1 never entered/adopted:1 root:1 spawner:1 spawner/task:1"
    );
}

#[test]
fn spans_may_be_left_in_any_order() {
    let lab = record("replaced-guard");
    assert!(milliseconds(&lab, "second", "max_ns") >= 8.0);
    assert_eq!(lab.columns("report trace.tick --tree --json --top 1", &["depth"]), "0");
    // A thread that is put aside between an entry and an exit leaves one more zone.
    let zones = lab.zones("trace.tick");
    assert!((302..310).contains(&zones[0]) && zones[1..] == [0, 0], "{zones:?}");

    let lab = record("overlap");
    assert!(milliseconds(&lab, "first", "total_ns") >= 10.0);
    assert!(milliseconds(&lab, "second", "total_ns") >= 20.0);
    assert_eq!(
        (lab.zones("trace.tick")[2], &lab.info("trace.tick")["async_spans"]),
        (0, &json!(0))
    );
}

#[test]
fn spans_may_be_left_on_another_thread_or_much_later() {
    let lab = record("guard-over-await");
    assert_eq!(
        (lab.counts("trace.tick"), lab.zones("trace.tick")[2]),
        ("held:300 later:1000".into(), 0)
    );
    assert!(milliseconds(&lab, "held", "max_ns") < 1000.0, "the last one ends when it is left");
    assert_eq!(lab.span_paths("trace.tick"), "held:300");

    let lab = record("parked-guards");
    assert_eq!(
        (&lab.report("trace.tick")["later"]["count"], &lab.zones("trace.tick")[1..]),
        (&json!(1000), &[0, 0][..])
    );
}

#[test]
fn a_hung_future_is_an_unfinished_span_with_all_its_fields() {
    let spans = record("hung").json("report trace.tick --async --slowest 9 --json");
    assert_eq!(spans.as_array().unwrap().len(), 1);
    assert_eq!(spans[0]["fields"], json!({"unfinished": true, "route": "/a", "status": 7}));
    assert!(spans[0]["duration_ns"].as_u64() >= Some(200_000_000));
}

#[test]
fn spans_that_are_entered_each_frame_are_not_async() {
    let lab = record("reused");
    assert_eq!(lab.counts("trace.tick"), "collide:10 greet:1 physics:10 steer:10");
    assert_eq!(lab.columns("report trace.tick --frames --json", &["name", "count"]), "frame 9");
    assert_eq!(["async_spans", "messages"].map(|key| lab.info("trace.tick")[key].clone()), [0, 0]);
}

#[test]
fn a_chosen_field_names_a_span() {
    let lab = record("named");
    assert_eq!(lab.counts("trace.tick"), "GET /a:3 request:1");
    assert_eq!(lab.span_paths("trace.json"), "GET /a:1");
}

#[test]
fn messages_keep_their_fields_beside_their_level_and_target() {
    let lab = record("messages");
    let args = |file| lab.events(file, "i").iter().map(|it| it["args"].clone()).collect::<Vec<_>>();
    let expected = [
        json!({"level": "warn", "target": "db"}),
        json!({"target": "replica", "tickscope.target": "layer"}),
        json!({"tickscope.level": "warn", "level": 3, "target": "layer"}),
        json!({"tickscope.level": "info", "level": "error", "target": "layer"}),
    ];
    assert_eq!(args("trace.json"), expected);
    lab.collector("convert trace.json again.json").succeeded();
    assert_eq!(args("again.json"), expected);
}

#[test]
fn no_name_is_lost_among_very_many_call_sites() {
    let lab = Lab::new();
    lab.trace(&format!(
        "TICKSCOPE_MEMORY=48MiB TICKSCOPE_ON_FULL=wait -- {} many-sites",
        built("layer")
    ))
    .succeeded();
    let report = lab.report("trace.tick");
    assert_eq!((report.len(), report.contains_key("site69999")), (70_000, true));
}
