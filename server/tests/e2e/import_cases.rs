//! Other programs' traces that are easy to get wrong numbers from.

use serde_json::{Value, json};

use crate::support::Lab;
use crate::support::packets::{Proto, at, begin, descriptor, end, file, packet, proto, thread};

const EPOCH: i64 = 1_700_000_000_000_000;

pub fn zone(name: &str, ts: i64, dur: i64) -> Value {
    json!({"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": ts, "dur": dur})
}

pub fn with_json(events: impl IntoIterator<Item = Value>) -> Lab {
    let lab = Lab::new();
    lab.write("t.json", Value::from_iter(events).to_string());
    lab
}

fn with_packets(packets: impl IntoIterator<Item = Proto>) -> Lab {
    let lab = Lab::new();
    lab.write("t.pftrace", file(packets));
    lab
}

/// Our zones and Perfetto's slices, as names with durations.
fn assert_slices(lab: &Lab, expected: &str) {
    assert_eq!(lab.columns("dump t.pftrace --json", &["name", "duration_ns"]), expected);
    let [slices] = lab.perfetto("t.pftrace", ["select name || ' ' || dur from slice order by ts"]);
    assert_eq!(slices.join("; "), expected);
}

#[test]
fn calls_that_overlap_in_part_are_no_recursion() {
    let lab = with_json([0, 60, 120].map(|ts| zone("attend", ts, 100)));
    for options in ["", "--tree", "--min-duration 1ns"] {
        assert_eq!(
            lab.columns(&format!("report t.json --json {options}"), &["total_ns"]),
            "300000"
        );
    }
}

#[test]
fn time_zero_is_no_time_in_a_trace_that_lies_far_from_it() {
    let events = |start| {
        [
            zone("gemm", 0, 0),
            zone("step", start, 1000),
            zone("gemm", start + 50, 300),
            zone("gemm", 0, 0),
        ]
    };
    let lab = with_json(events(EPOCH));
    lab.collector("info t.json")
        .mentioned("no time, since `ts` is 0 and the trace lies far from there, are left out: 2");
    assert_eq!(
        (lab.counts("t.json"), &lab.info("t.json")["duration_ns"]),
        ("gemm:1 step:1".into(), &json!(1_000_000))
    );
    let boot = json!({"ph": "i", "name": "boot", "pid": 1, "tid": 1, "ts": 0});
    assert_eq!(with_json([boot, zone("work", EPOCH, 1)]).collector("info t.json").stderr, "");
    assert_eq!(with_json(events(5000)).counts("t.json"), "gemm:3 step:1");
}

#[test]
fn pytorchs_memory_events_are_allocations_in_every_format() {
    let change = |ts: f64, bytes: i64, address: u64| {
        let args = json!({"Device Type": 1, "Device Id": 0, "Addr": address, "Bytes": bytes});
        json!({"ph": "i", "s": "t", "cat": "cpu_instant_event", "name": "[memory]", "pid": 1, "tid": 1, "ts": ts, "args": args})
    };
    let changes = [change(5.0, 4096, 1000), change(25.0, 1024, 9000), change(40.0, -4096, 1000)];
    let lab =
        with_json([zone("empty", 0, 10), zone("clone", 20, 10)].into_iter().chain(changes.clone()));
    for file in ["t.tick", "out.json", "out.pftrace"] {
        lab.collector(&format!("convert t.json {file}")).succeeded();
        let rows = lab.columns(
            &format!("report {file} --memory --json"),
            &["name", "allocated_bytes", "leaked_bytes"],
        );
        assert_eq!(rows, "clone 1024 1024; empty 4096 0", "{file}");
    }
    let mut written = lab.events("out.json", "i");
    written.sort_by_key(|event| event["ts"].as_f64().map(f64::to_bits));
    assert_eq!(written, changes);
}

#[test]
fn a_stray_quote_costs_one_event_wherever_it_is() {
    let good = |ts| zone("good", ts, 1).to_string();
    for bad in [
        r#"{"ph":"X","name":"aten::op("x")","pid":1,"tid":1,"ts":5,"dur":1,"args":{"a":[1]}}"#,
        r#"{"args":{"text":"say "hi" now"},"name":"op","ph":"X","pid":1,"tid":1,"ts":5,"dur":1}"#,
    ] {
        for place in 0..3 {
            let mut events = vec![good(1), good(10)];
            events.insert(place, bad.into());
            let lab = Lab::new();
            lab.write(
                "t.json",
                format!(
                    "{{\"traceEvents\":[{}],\"distributedInfo\":{{\"rank\":3}}}}",
                    events.join(",\n")
                ),
            );
            lab.collector("info t.json").mentioned("not escaped are left out: 1 of them");
            assert_eq!(
                lab.columns("report t.json --json --group-by rank", &["name", "group", "count"]),
                "good 3 2"
            );
        }
    }
}

#[test]
fn counters_of_one_name_are_told_apart_by_their_parents() {
    let tracks = [0, 1].into_iter().flat_map(|gpu| {
        let counter = proto()
            .int(1, 20 + gpu)
            .with(2, "memory")
            .int(5, 10 + gpu)
            .with(8, proto().with(6, "MiB"));
        [descriptor(proto().int(1, 10 + gpu).with(2, format!("GPU {gpu}"))), descriptor(counter)]
    });
    let twin =
        descriptor(proto().int(1, 22).with(2, "memory").int(5, 11).with(8, proto().with(6, "MiB")));
    let values = (0..6)
        .map(|n| at(n + 1, proto().int(9, 4).int(11, 20 + n % 3).int(30, 100 + 400 * (n % 3))));
    let lab = with_packets(tracks.chain([twin]).chain(values));
    assert_eq!(
        lab.columns("report t.pftrace --plots --json", &["name", "min", "max"]),
        "GPU 0 / memory (MiB) 100.0 100.0; GPU 1 / memory (MiB) 500.0 500.0; GPU 1 / memory (MiB) #22 900.0 900.0"
    );
}

#[test]
fn two_machines_may_have_the_same_ids() {
    let same_thread = |uuid| proto().int(1, uuid).with(4, proto().int(1, 100).int(2, 101));
    let guest = |packet: Proto| packet.int(98, 7).int(10, 2);
    let lab = with_packets([
        descriptor(same_thread(2)),
        guest(descriptor(same_thread(6))),
        at(100, begin(2, "host")),
        guest(at(500, begin(6, "guest"))),
        at(1100, end(2)),
        guest(at(1500, end(6))),
    ]);
    assert_slices(&lab, "host 1000; guest 1000");
    assert_eq!(lab.columns("report t.pftrace --json --where host~7", &["name"]), "guest");
}

#[test]
fn each_machine_has_its_own_clocks() {
    const AHEAD: i64 = 1_000_000;
    let clocks = |boot, monotonic| {
        let reading = |id, time| proto().int(1, id).int(2, time);
        proto().with(1, reading(6, boot)).with(1, reading(3, monotonic))
    };
    let guest = |packet: Proto| packet.int(98, 7).int(10, 2);
    // The guest reads its clocks, and the host does 50 ns later.
    let exchange = |time| {
        let pair = proto().with(2, clocks(time + AHEAD, time - 3000));
        pair.with(3, clocks(time + 50, time + 50 - 4000))
    };
    let sync =
        || guest(packet().with(107, proto().with(1, exchange(5000)).with(1, exchange(5100))));
    let start =
        || [thread(11, "main"), guest(thread(12, "other")), packet().with(6, clocks(5000, 1000))];
    let events = || {
        [
            at(1100, begin(11, "host")).int(58, 3),
            guest(packet().with(6, clocks(5200 + AHEAD, 2200))),
            guest(at(2400, begin(12, "guest")).int(58, 3)),
            guest(at(5700 + AHEAD, end(12)).int(58, 6)),
            at(2100, end(11)).int(58, 3),
        ]
    };
    let times =
        |lab: &Lab| lab.columns("dump t.pftrace --json", &["name", "start_ns", "duration_ns"]);
    let expected = "host 0 1000; guest 300 300";

    let lab = with_packets(start().into_iter().chain([sync()]).chain(events()));
    assert_eq!((&*times(&lab), &*lab.collector("info t.pftrace").stderr), (expected, ""));
    let query = "select name || ' ' || (ts - 5100) || ' ' || dur from slice order by ts";
    assert_eq!(lab.perfetto("t.pftrace", [query])[0].join("; "), expected);

    let late = with_packets(start().into_iter().chain(events()).chain([sync()]));
    assert_eq!(times(&late), expected);

    let untied = with_packets(start().into_iter().chain(events()));
    untied.collector("info t.pftrace").mentioned("no snapshot ties their clock to the others: 2");
    assert_eq!(times(&untied), "host 0 1000; guest 1000300 300");

    let many = with_packets((1..=1025).map(|machine| thread(11, "main").int(98, machine)));
    many.collector("info t.pftrace").said(1, "more than the limit of 1024 machines");
}

#[test]
fn an_unknown_field_of_the_file_is_counted_and_skipped() {
    let lab = Lab::new();
    let call = |name, time| file([at(time, begin(11, name)), at(time + 10, end(11))]);
    lab.write(
        "t.pftrace",
        [file([thread(11, "main")]), call("a", 1), b"\x12\x01x".into(), call("b", 20)].concat(),
    );
    lab.collector("info t.pftrace").mentioned("since they are no packets: 1");
    assert_slices(&lab, "a 10; b 10");
}

#[test]
fn a_snapshot_that_comes_late_places_the_events_before_it() {
    let reading = |id, time| proto().int(1, id).int(2, time);
    let snapshot = packet().with(6, proto().with(1, reading(6, 5000)).with(1, reading(3, 1000)));
    let early = [at(1100, begin(11, "monotonic")).int(58, 3), at(1150, end(11)).int(58, 3)];
    let others = [at(2000, begin(11, "boot")), at(2010, end(11)), snapshot];
    let lab = with_packets([thread(11, "main")].into_iter().chain(early).chain(others));
    assert_eq!(
        lab.columns("dump t.pftrace --json", &["name", "start_ns"]),
        "boot 0; monotonic 3100"
    );
    assert_eq!(lab.collector("info t.pftrace").succeeded().stderr, "");
}

#[test]
fn all_that_is_written_is_read() {
    let lab = Lab::new();
    lab.write_zones("t.json", (1..=200_001).map(|tid| format!("work {tid} {tid} 1")));
    lab.collector("convert t.json t.pftrace.zst").succeeded();
    std::fs::rename(lab.path("t.pftrace.zst"), lab.path("unnamed")).unwrap();
    assert_eq!(lab.counts("unnamed"), "work:200001");
}

#[test]
fn another_profilers_file_is_named_and_not_called_damaged() {
    let lab = Lab::new();
    lab.write("profile", file([proto().int(1, 1).with(2, "/host:CPU").with(3, proto().int(1, 7))]));
    lab.collector("report profile").said(1, "which is an XPlane profile of JAX");
    lab.write("perf.data", b"PERFILE2\x68\0\0\0");
    lab.collector("info perf.data").said(1, "which is a recording of perf");
}
