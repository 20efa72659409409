//! Reading Perfetto's protobuf: Chromium's, and packets that are written here.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::json;

use crate::support::packets::*;
use crate::support::{COLLECTOR, Lab, Running};

/// Some keys of each event, as `a b; c d`.
fn events(lab: &Lab, file: &str, keys: &[&str]) -> String {
    lab.columns(&format!("dump {file} --count 1000 --json"), keys)
}

const SLICES: &str =
    "select name, ts - (select min(ts) from slice), dur from slice order by ts, depth";

/// The slices of `t.pftrace` as both we and Perfetto read them, each with its start and duration.
fn agreed_slices(lab: &Lab) -> String {
    let [theirs] = lab.perfetto("t.pftrace", [SLICES]);
    let ours = events(lab, "t.pftrace", &["name", "start_ns", "duration_ns"]);
    assert_eq!(ours, theirs.join("; ").replace('|', " "));
    ours
}

#[test]
fn a_new_trace_of_chromium_has_perfettos_counts_and_sums() {
    let lab = Lab::new();
    // The page is blank. Chromium's sandbox works neither as root nor where user namespaces are forbidden.
    let arguments = format!(
        "--headless --no-sandbox --disable-background-networking --disable-component-update --disable-sync \
         --disable-quic --no-first-run --user-data-dir=profile --dump-dom about:blank \
         --trace-startup=toplevel,blink,v8,toplevel.flow --trace-startup-file={}",
        lab.path("t.pftrace").display()
    );
    let chromium = std::env::var("CHROMIUM").unwrap_or("chromium".into());
    Running::start(&mut lab.command(&chromium, &arguments)).wait().succeeded();
    lab.collector("convert t.pftrace t.tick").succeeded();

    let [sums, flows, threads] = lab.perfetto("t.pftrace", [
        "select coalesce(name, ''), count(*), sum(max(dur, 0)) from slice group by 1 order by 1",
        "select count(*) from flow",
        "select count(*) from slice join thread_track t on track_id = t.id join thread using (utid)
         where thread.name = 'CrBrowserMain' and slice.name = 'ThreadControllerImpl::RunTask'",
    ]);
    // Perfetto counts a moment as a slice of no length, and gives an unfinished one no length at all.
    let mut ours = BTreeMap::<String, [u64; 2]>::new();
    let rows = ["", "--async"].map(|subject| lab.json(&format!("report t.tick --json {subject}")));
    for row in rows.iter().flat_map(|rows| rows.as_array().unwrap()) {
        ours.entry(row["name"].as_str().unwrap().to_owned()).or_default()[0] +=
            row["count"].as_u64().unwrap();
    }
    // A report counts the time of a recursion once, so the sums come from the single calls.
    for event in lab.json("dump t.tick --count 10000000 --json").as_array().unwrap() {
        let name = || event["name"].as_str().unwrap().to_owned();
        match event["ph"].as_str().unwrap_or("") {
            "i" | "I" | "R" | "n" => ours.entry(name()).or_default()[0] += 1,
            "X" | "b" if event["unfinished"] != true => {
                ours.entry(name()).or_default()[1] += event["duration_ns"].as_u64().unwrap();
            }
            _ => {}
        }
    }
    let ours: Vec<_> =
        ours.iter().map(|(name, [count, sum])| format!("{name}|{count}|{sum}")).collect();
    assert!(sums.len() > 100, "{sums:?}");
    let differing = |a: &[String], b: &[String]| -> Vec<String> {
        a.iter().filter(|row| !b.contains(row)).cloned().collect()
    };
    assert_eq!((differing(&ours, &sums), differing(&sums, &ours)), (vec![], vec![]));
    assert_eq!([lab.info("t.tick")["flows"].to_string()], *flows);
    let tasks = &lab.report("t.tick --thread ^CrBrowserMain$")["ThreadControllerImpl::RunTask"];
    assert_eq!([tasks["count"].to_string()], *threads);
    assert!(!lab.report("t.tick --where src_file~mojo").is_empty());
}

#[test]
fn times_of_every_clock_land_on_one_axis() {
    let reading = |id, time| proto().int(1, id).int(2, time);
    let snapshot =
        |readings: Vec<Proto>| readings.into_iter().fold(proto(), |all, it| all.with(1, it));
    let second = || proto().int(10, 2);
    let lab = Lab::new();
    lab.write(
        "t.pftrace",
        file([
            packet()
                .with(6, snapshot(vec![reading(6, 1000), reading(3, 100), reading(1, 5_000_000)])),
            // The machine was suspended, which only the first clock counts.
            packet().with(
                6,
                snapshot(vec![reading(6, 90_000), reading(3, 50_000), reading(1, 5_089_000)]),
            ),
            thread(11, "a"),
            thread(12, "b"),
            at(2000, begin(11, "boot")),
            at(1200, end(11)).int(58, 3),
            at(5_002_000, begin(11, "wall")).int(58, 1),
            at(50_010, end(11)).int(58, 3),
            // Microseconds since the packet before, tied to a clock that is not the trace's.
            second()
                .int(13, 1)
                .with(59, proto().int(58, 64).with(11, proto().int(11, 12)))
                .with(6, snapshot(vec![reading(64, 7).int(3, 1).int(4, 1000), reading(3, 10_000)])),
            second()
                .int(13, 2)
                .int(8, 1)
                .with(11, proto().int(9, 1).int(10, 1))
                .with(12, proto().with(2, interned(1, "steps"))),
            // A packet that holds no event moves that clock too.
            second().int(13, 2).int(8, 2).with(60, proto().int(1, 77)),
            second().int(13, 2).int(8, 3).with(11, proto().int(9, 2)),
        ]),
    );
    assert_eq!(agreed_slices(&lab), "boot 0 100; wall 1000 87010; steps 9900 5000");
    lab.collector("convert t.pftrace t.json").succeeded();
    assert_eq!(lab.read_json("t.json")["baseTimeNanoseconds"], 4_999_000);
}

#[test]
fn tracks_are_threads_or_async_wherever_they_are_described() {
    let queue = descriptor(proto().int(1, 50).int(5, 10).with(2, "queue"));
    let process = descriptor(proto().int(1, 10).with(3, proto().int(1, 10).with(6, "game")));
    let slices = [
        at(0, begin(11, "step").with(22, "cpu").with(22, "game").fixed(47, 9)),
        at(10, begin(50, "request").with(22, "net")),
        at(20, begin(50, "parse").with(22, "text").fixed(48, 9)),
        at(30, end(50)),
        at(40, end(50)),
        at(50, end(11)),
    ];
    let descriptors = [process, thread(11, "main"), queue];
    for packets in [[&descriptors[..], &slices], [&slices, &descriptors]] {
        let lab = Lab::new();
        lab.write("t.pftrace", file(packets.concat()));
        assert_eq!(
            lab.perfetto("t.pftrace", [SLICES]),
            [["step|0|50", "request|10|30", "parse|20|10"]]
        );
        assert_eq!(
            events(&lab, "t.pftrace", &["kind", "name", "category", "duration_ns"]),
            "flow step cpu,game 20; zone step cpu,game 50; async request net 30; async parse text 10"
        );
        assert_eq!(lab.span_paths("t.pftrace"), "request:1 request/parse:1");
        assert_eq!(lab.counts("t.pftrace --thread main"), "step:1");
        assert_eq!(lab.info("t.pftrace")["process_list"][0]["name"], "game");
    }
}

#[test]
fn the_tracks_of_a_trace_without_threads_are_its_threads() {
    let lab = Lab::new();
    let track = |uuid, name| descriptor(proto().int(1, uuid).with(2, name));
    lab.write(
        "t.pftrace",
        file([
            track(7, "oven"),
            track(8, "oven"),
            at(0, begin(7, "bake")),
            at(5, begin(8, "bake")),
            at(10, end(7)),
            at(25, end(8)),
        ]),
    );
    assert_eq!(
        events(&lab, "t.pftrace", &["kind", "thread", "duration_ns"]),
        "zone oven 10; zone oven 20"
    );
}

#[test]
fn counters_and_flows_are_perfettos() {
    let counter = |uuid, name, counter| {
        descriptor(proto().int(1, uuid).int(5, 11).with(2, name).with(8, counter))
    };
    let value = |uuid| proto().int(9, 4).int(11, uuid);
    let zone = |time, event: Proto| [at(time, event), at(time + 5, end(11))];
    let lab = Lab::new();
    let packets = [
        packet().int(13, 1),
        thread(11, "main"),
        counter(21, "heap", proto().int(3, 3).int(4, 1024).int(5, 1)),
        counter(22, "load", proto()),
        at(1, value(21).int(30, 3)),
        at(2, value(21).int(30, -1)),
        at(3, value(22).fixed(44, 0.25_f64.to_bits())),
    ];
    let zones = [
        zone(
            10,
            begin(11, "a")
                .fixed(47, 1)
                .int(31, 21)
                .int(12, 4)
                .int(45, 22)
                .fixed(46, 1.5_f64.to_bits()),
        ),
        zone(20, begin(11, "b").fixed(47, 1)),
        zone(30, begin(11, "c").fixed(48, 1)),
        // The id is used again, and no arrow leads here.
        zone(40, begin(11, "d").int(36, 1)),
        zone(55, begin(11, "e").int(42, 1)),
    ];
    lab.write("t.pftrace", file(packets.into_iter().chain(zones.into_iter().flatten())));
    let [values, arrows] = lab.perfetto("t.pftrace", [
        "select 'main / ' || name, value from counter join counter_track t on track_id = t.id order by ts, name",
        "select a.name, b.ts - a.ts from flow join slice a on slice_out = a.id join slice b on slice_in = b.id order by a.ts",
    ]);
    assert_eq!(
        values,
        ["heap|3072", "heap|2048", "load|0.25", "heap|6144", "load|1.5"]
            .map(|it| format!("main / {it}"))
    );
    assert_eq!(arrows, ["a|10", "b|10", "d|15"]);
    let dump = lab.json("dump t.pftrace --count 100 --json");
    let ours = |kind: &str, pointer: &str| -> Vec<_> {
        let events = dump.as_array().unwrap().iter().filter(|event| event["kind"] == kind);
        events
            .map(|it| format!("{}|{}", it["name"].as_str().unwrap(), it.pointer(pointer).unwrap()))
            .collect()
    };
    assert_eq!((ours("plot", "/args/value"), ours("flow", "/duration_ns")), (values, arrows));
}

#[test]
fn annotations_of_every_sort_are_arguments() {
    let named = |name| proto().with(10, name);
    let leaf = proto().int(5, -4);
    let annotations = [
        proto().int(1, 1).int(17, 1),
        named("yes").int(2, 1),
        named("huge").int(3, -1),
        named("signed").int(4, -7),
        named("float").fixed(5, 0.5_f64.to_bits()),
        named("text").with(6, b"a\"\xff"),
        named("pointer").int(7, 255),
        named("json").with(9, r#"{ "a": [1, 2] }"#),
        named("broken").with(9, "{"),
        named("object").with(11, named("list").with(12, proto().int(4, 1)).with(12, proto())),
        named("old")
            .with(8, proto().int(1, 1).with(2, "k").with(3, proto().int(1, 2).with(4, leaf))),
    ];
    let tables = proto()
        .with(3, interned(1, "key"))
        .with(29, interned(1, "value"))
        .with(20, interned(1, "disk full"));
    let thread_time =
        descriptor(proto().int(1, 20).int(5, 11).with(8, proto().int(1, 1).int(4, 1000).int(5, 1)));
    let lab = Lab::new();
    lab.write(
        "t.pftrace",
        file([
            thread(11, "main")
                .int(13, 1)
                .with(12, tables)
                .with(59, proto().with(11, proto().int(31, 20))),
            thread_time,
            at(
                1000,
                annotations
                    .into_iter()
                    .fold(begin(11, "zone").int(12, 50), |all, it| all.with(4, it)),
            ),
            at(2000, proto().int(9, 3).int(11, 11).with(21, proto().int(2, 1).int(3, 5))),
            at(9000, end(11).int(12, 6).with(4, named("late").int(4, 1))),
        ]),
    );
    lab.collector("convert t.pftrace t.json").said(0, "saved");
    let zone = &lab.events("t.json", "X")[0];
    let wanted = json!({
        "key": "value", "yes": true, "huge": u64::MAX.to_string(), "signed": -7, "float": 0.5, "text": "a\"\u{fffd}",
        "pointer": "0xff", "json": {"a": [1, 2]}, "broken": "{", "object": {"list": [1, null]}, "old": {"k": [-4]},
        "late": 1,
    });
    assert_eq!((&zone["args"], &zone["tts"], &zone["tdur"]), (&wanted, &json!(50.0), &json!(6.0)));
    let message = &lab.events("t.json", "i")[0];
    assert_eq!(
        (&message["name"], &message["args"]),
        (&json!("disk full"), &json!({"level": "warn"}))
    );
}

#[test]
fn events_of_the_old_kind_need_no_tracks() {
    let event = |step, name, legacy: Proto| {
        packet()
            .int(13, 2)
            .with(11, proto().int(1, step).with(22, "cat").with(23, name).with(6, legacy))
    };
    let phase = |letter: u8| proto().int(2, letter.into());
    let lab = Lab::new();
    lab.write(
        "t.pftrace",
        file([
            packet().with(
                6,
                proto().with(1, proto().int(1, 6).int(2, 0)).with(1, proto().int(1, 3).int(2, 0)),
            ),
            packet().int(13, 1).with(44, proto().int(1, 10).int(2, 11).int(6, 1000)),
            event(1, "whole", phase(b'X').int(3, 20)),
            event(1, "halves", phase(b'B')),
            event(1, "nested", phase(b'b').int(10, 5)),
            event(1, "oldest", phase(b'S').int(6, 5)),
            event(1, "elsewhere", phase(b'X').int(3, 90).int(19, 12)),
            event(1, "halves", phase(b'E')),
            event(1, "nested", phase(b'e').int(10, 5)),
            event(1, "oldest", phase(b'F').int(6, 5)),
        ]),
    );
    let wanted =
        "whole 0 20000; halves 1000 4000; nested 2000 4000; oldest 3000 4000; elsewhere 4000 90000";
    assert_eq!(agreed_slices(&lab), wanted);
    assert_eq!(lab.counts("t.pftrace --thread 11"), "halves:1 whole:1");
}

fn zones(range: std::ops::Range<i64>) -> impl Iterator<Item = Proto> {
    range.flat_map(|number| [at(10 * number, begin(11, "zone")), at(10 * number + 3, end(11))])
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn the_first_bytes_tell_it_from_json_under_any_name() {
    let lab = Lab::new();
    // A first packet of this length begins as a line feed and `[` do.
    let first = thread(11, &"n".repeat(76));
    assert_eq!(first.0.len(), usize::from(b'['));
    let trace = file([first, compressed(&file(zones(0..2)))].into_iter().chain(zones(2..3)));
    lab.write("t.perfetto-trace", &trace);
    lab.write("t.pftrace.gz", gzip(&trace));
    lab.write("t.json", &trace);
    lab.write("json.pftrace", "\n[{\"ph\":\"X\",\"name\":\"json\",\"ts\":1,\"dur\":1}]");
    for (name, format) in [
        ("t.perfetto-trace", "perfetto-trace"),
        ("t.pftrace.gz", "pftrace.gz"),
        ("t.json", "pftrace"),
    ] {
        assert_eq!(lab.info(name)["format"], format);
        assert_eq!(lab.counts(name), "zone:3", "{name}");
    }
    assert_eq!(lab.counts("json.pftrace"), "json:1");
    let mut piped = Running::start(&mut lab.command(COLLECTOR, "report - --csv"));
    piped.write(&trace);
    assert!(piped.wait().succeeded().stdout.contains("zone,"));
}

#[test]
fn what_is_left_out_is_counted_and_named() {
    let lab = Lab::new();
    let needing = |time, name| at(time, begin(11, name)).int(13, 2);
    lab.write(
        "t.pftrace",
        file([
            thread(11, "main").int(13, 1).int(42, 1).int(87, 1),
            packet().with(1, proto().int(1, 0)),
            packet().with(1, proto().int(1, 1)),
            packet().with(777, ""),
            packet().with(
                2,
                proto().with(1, proto().int(1, 10).with(3, "/bin/game").with(3, "--fast")),
            ),
            needing(1, "before"),
            needing(2, "lost").int(42, 1),
            needing(3, "lost"),
            needing(4, "after").int(13, 3),
            at(5, proto().int(9, 1).int(11, 11).int(10, 99)),
            at(6, proto().int(9, 4).int(11, 404).int(30, 1)),
            at(-1 << 63, begin(11, "never")),
        ]),
    );
    let done = lab.collector("report t.pftrace").succeeded();
    for text in [
        "does not model are left out: 2 ftrace_events, 1 with field 777",
        "the recording lost packets: 1",
        "packets that are gone: 2",
        "not interned: 1",
        "counter is not described: 1",
        "missing or out of range: 1",
    ] {
        done.mentioned(text);
    }
    assert_eq!(lab.counts("t.pftrace"), ":1 after:1 before:1");
    assert_eq!(lab.info("t.pftrace")["process_list"][0]["name"], "/bin/game");
}

#[test]
fn a_cut_or_damaged_file_gives_what_is_whole_and_tells_the_byte() {
    let lab = Lab::new();
    let (start, rest) =
        (file([thread(11, "main")].into_iter().chain(zones(0..5))), file(zones(5..9)));
    let check = |bytes: &[u8], count: u32, text: &str| {
        lab.write("t.pftrace", bytes);
        lab.collector("report t.pftrace").said(0, &text.replace("N", &start.len().to_string()));
        assert_eq!(lab.counts("t.pftrace"), format!("zone:{count}"), "{text}");
    };
    for len in [1, 2, 7] {
        check(&[&start, &rest[..len]].concat(), 5, "cut off in the packet at byte N");
    }
    let around = |middle: &[u8]| [&start, middle, &rest].concat();
    check(&around(&[0; 64]), 5, "damaged at byte N: expected a packet");
    check(&around(&[0x0a, 2, 0x5a, 9]), 5, "damaged at byte N: a field is longer than");
    check(
        &around(&file([proto().with(50, "no zlib")])),
        5,
        "byte N: a compressed packet does not decompress",
    );
    check(&around(&file([compressed(&file([compressed(&[])]))])), 5, "holds another one");
    check(
        &around(&file([at(46, Proto(vec![0x4f]))])),
        9,
        "1 of them, the first at byte N, where a field has an unknown type",
    );
    let deep = (0..200).fold(proto(), |inner, _| proto().with(12, inner));
    check(
        &around(&file([at(46, begin(11, "deep").with(4, deep))])),
        9,
        "deeper than the limit of 100",
    );
    let zipped = gzip(&start);
    check(&zipped[..zipped.len() - 3], 5, "cut off in the packet at byte N");

    for (bytes, text) in [
        (&start[..5], "cut off in the packet at byte 0"),
        (b"\x01\x02", "damaged at byte 0"),
        (b"", "it is empty"),
    ] {
        lab.write("t.pftrace", bytes);
        lab.collector("report t.pftrace").said(1, text);
    }
}

#[test]
fn what_expands_past_a_limit_is_refused() {
    let lab = Lab::new();
    let start = file([thread(11, "main")]);
    let refuses = |bytes: &[u8], text: &str| {
        lab.write("t.pftrace", [&start, bytes].concat());
        lab.collector("info t.pftrace").said(1, &text.replace("N", &start.len().to_string()));
    };
    refuses(
        &file([compressed(&vec![0; (32 << 20) + 1])]),
        "at byte N: a compressed packet expands past the limit of 32 MiB",
    );
    refuses(
        &[0x0a, 0xff, 0xff, 0xff, 0xff, 0x0f],
        "at byte N: a packet of 4294967295 bytes is longer than the limit",
    );
    let name = packet().with(12, proto().with(2, interned(1, "x".repeat(100_000))));
    let uses = (0..5000).map(|time| at(time, proto().int(9, 3).int(11, 11).int(10, 1)));
    refuses(
        &file([name].into_iter().chain(uses)),
        "interned texts expand past the limit of 1000 times",
    );
}
