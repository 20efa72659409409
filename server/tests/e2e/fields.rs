//! Questions about fields, and numbers that are easy to get wrong.

use serde_json::{Value, json};

use crate::support::{Lab, Running};

/// An event on thread 1, at a time in microseconds.
fn event(phase: &str, name: &str, ts: i64, more: Value) -> Value {
    let mut event = json!({"ph": phase, "name": name, "ts": ts, "pid": 1, "tid": 1});
    event.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    event
}

fn with_events(events: impl IntoIterator<Item = Value>) -> Lab {
    let lab = Lab::new();
    lab.write("t.json", Value::from_iter(events).to_string());
    lab
}

fn requests() -> Lab {
    let request = |(number, (route, dur)): (i64, (&str, i64))| {
        let args = json!({"route": route, "user": {"id": u64::MAX - number as u64}});
        let (at, span) = (100 * number * number, json!({"cat": "c", "id": number, "args": args}));
        [
            event("X", "serve", at, json!({"dur": dur, "args": args})),
            event("X", "parse", at, json!({"dur": 1})),
            event("b", "request", at, span.clone()),
            event("e", "request", at + 2 * dur, span),
        ]
    };
    with_events((0..).zip([("/a", 10), ("/b", 40), ("/a", 30), ("/c", 20)]).flat_map(request))
}

#[test]
fn zones_spans_and_frames_are_selected_and_grouped_by_fields() {
    let lab = requests();
    let ask = |options: &str, keys: &[&str]| {
        lab.columns(&format!("report t.json --json {options}"), keys)
    };
    let sums = ["name", "group", "count", "total_ns"];
    assert_eq!(
        ask("--group-by route", &sums),
        "serve /a 2 40000; serve /b 1 40000; serve /c 1 20000; parse /a 2 2000; parse /b 1 1000; parse /c 1 1000"
    );
    assert_eq!(
        ask("--where route~[ab] --where route!=/b", &["name", "count", "self_ns"]),
        "serve 2 38000; parse 2 2000"
    );
    assert_eq!(
        ask("--where user.id=18446744073709551614 --async", &["name", "total_ns"]),
        "request 80000"
    );
    assert_eq!(
        ask("--frames --frame-zone serve --group-by route", &["group", "count", "max_ns"]),
        "/a 2 500000; /b 1 300000"
    );

    let calls = ["name", "start_ns", "duration_ns", "thread"];
    assert_eq!(
        ask("--slowest 2", &calls),
        "serve 100000 40000 thread 1; serve 400000 30000 thread 1"
    );
    assert_eq!(
        ask("--slowest 1 --async --where route=/a", &calls),
        "request 400000 60000 thread 1"
    );
    assert_eq!(
        ask("--slowest 1 --frames --frame-zone serve", &calls),
        "serve 400000 500000 thread 1"
    );
    assert_eq!(lab.json("report t.json --json --slowest 1")[0]["fields"]["route"], "/b");
    assert_eq!(
        lab.columns("dump t.json --json --where route=/c", &["kind", "index"]),
        "zone 9; zone 10; async 11"
    );
}

#[test]
fn a_wrong_condition_or_key_is_named_with_the_keys_that_exist() {
    let lab = requests();
    for command in ["report t.json", "dump t.json", "diff t.json t.json", "filter t.json -o f.tick"]
    {
        lab.collector(&format!("{command} --where rout=1"))
            .said(1, "`rout`; the fields are route, user.id");
        lab.collector(&format!("{command} --where route>x"))
            .said(2, "`route>x`: `>` needs a number; the fields are route");
    }
    lab.collector("report t.json --group-by id").said(1, "no event has the field `id`");
}

#[test]
fn an_empty_answer_says_where_the_key_occurs() {
    let lab = requests();
    for command in
        ["report t.json", "report t.json --memory", "dump t.json", "filter t.json -o f.tick"]
    {
        lab.collector(&format!("{command} --where route=/z")).succeeded().mentioned(
            "`route` is a field of the span `request`, the zone `serve`, with values such as `/a`, `/b`, `/c`",
        );
    }
    lab.collector("why t.json serve --where route=/z").mentioned("`route` is a field of");
    assert_eq!(lab.collector("report t.json --where route=/a").succeeded().stderr, "");
}

#[test]
fn places_are_keys_and_numbers_add_up_and_sort_as_numbers() {
    let lab = Lab::new();
    for (rank, sizes) in [(2, [100, 9, 100]), (10, [9, 9, 1000])] {
        let copy = |(at, bytes): (i64, i64)| {
            event(
                "X",
                "copy",
                10_000 * at,
                json!({"dur": 2 * bytes, "tid": at, "args": {"bytes": bytes}}),
            )
        };
        let named = event("M", "thread_name", 0, json!({"args": {"name": "loader"}}));
        let events = Value::from_iter((1..).zip(sizes).map(copy).chain([named]));
        let trace = json!({"distributedInfo": {"rank": rank}, "host_name": format!("node{rank}"), "traceEvents": events});
        std::fs::create_dir_all(lab.path("job")).unwrap();
        lab.write(&format!("job/{rank}.json"), trace.to_string());
    }
    lab.collector("convert job job.json.gz").succeeded();
    for file in ["job", "job.json.gz"] {
        let ask = |options: &str, keys: &[&str]| {
            lab.columns(&format!("report {file} --json --sort name {options}"), keys)
        };
        assert_eq!(
            ask("--group-by rank --sum bytes", &["group", "sum", "ns_per_unit"]),
            "2 209 2000.0; 10 1018 2000.0"
        );
        assert_eq!(ask("--group-by bytes", &["group", "count"]), "9 3; 100 2; 1000 1");
        assert_eq!(
            ask("--group-by thread --where host=node10", &["group", "total_ns"]),
            "2 18000; 3 2000000; loader 18000"
        );
    }
    lab.collector("report job --sum byte").said(1, "no event has the field `byte`");
}

#[test]
fn a_filtered_file_remembers_where_it_began() {
    let lab = requests();
    lab.collector("filter t.json -o f.json --where route!=/a")
        .succeeded()
        .mentioned("0.000100000s");
    lab.collector("filter f.json -o g.tick --where route=/c").succeeded();
    assert_eq!(
        (lab.counts("g.tick"), &lab.info("g.tick")["source_offset_ns"]),
        ("parse:1 serve:1".into(), &json!(900_000))
    );
    assert!(lab.collector("info g.tick").stdout.contains("0.000900000s of its source"));
}

#[test]
fn duckdb_agrees_on_a_recording_of_several_slices() {
    const WITH_CONTEXT: &str = "select z.*, case when z.start_ns < r.start_ns + r.duration_ns then r.args end as fields \
        from (from 't.parquet' where kind = 'zone') z \
        asof left join (from 't.parquet' where name = 'request') r on z.tid = r.tid and z.start_ns >= r.start_ns";
    let lab = Lab::new();
    lab.run("TICKSCOPE_ON_FULL=wait open requests=150000").succeeded();
    lab.collector("convert trace.tick t.parquet").succeeded();
    let end = lab.info("trace.tick")["duration_ns"].as_u64().unwrap();
    let (from, to) = (end / 100, end / 100 * 99);
    let questions = [
        (String::new(), "null", "true".into()),
        (
            format!("--from {from}ns --to {to}ns"),
            "null",
            format!("start_ns < {to} and start_ns + duration_ns > {from}"),
        ),
        (
            "--group-by route --where status>=400".into(),
            "fields->>'route'",
            "(fields->>'status')::int >= 400".into(),
        ),
    ];
    for (options, group, condition) in questions {
        let query = format!(
            "select name, {group} g, count(*), min(duration_ns), max(duration_ns) from ({WITH_CONTEXT}) where {condition} group by all order by name, g"
        );
        let script = "import duckdb, sys; print('; '.join(' '.join(map(str, row)) for row in duckdb.sql(sys.argv[1]).fetchall()))";
        let expected = Running::start(lab.command("python3", "-c").args([script, &query]))
            .wait()
            .succeeded()
            .stdout;
        // The second answer comes from what the first has kept.
        for _ in 0..2 {
            let keys = ["name", "group", "count", "min_ns", "max_ns"];
            let found =
                lab.columns(&format!("report trace.tick --json --sort name {options}"), &keys);
            assert_eq!(found, expected.trim().replace("None", "null"));
        }
    }
}

#[test]
fn a_window_cuts_totals_and_not_percentiles_and_recursion_counts_once() {
    let lab = Lab::new();
    lab.write_zones("steady.json", (0..10).map(|call| format!("work 1 {} 10000", 20_000 * call)));
    let cut = "report steady.json --json --from 109ms --to 141ms";
    assert_eq!(lab.columns(cut, &["count", "total_ns", "p50_ns"]), "3 12000000 10000000");
    lab.write_zones("fib.json", ["fib 1 0 100", "fib 1 10 60", "fib 1 20 20", "fib 2 0 7"]);
    assert_eq!(
        lab.columns("report fib.json --json", &["count", "total_ns", "self_ns"]),
        "4 107000 107000"
    );
}

#[test]
fn many_open_spans_keep_their_durations() {
    let half = |phase: &str, name: &str, ts: i64, id: i64| {
        event(phase, name, ts, json!({"cat": "c", "id": id}))
    };
    let steps = (0..300).flat_map(|n| {
        [half("b", &format!("step {n}"), n, 1), half("e", &format!("step {n}"), n + 300, 1)]
    });
    let rows =
        with_events(steps).columns("report t.json --async --json", &["max_ns", "unfinished"]);
    assert_eq!(rows, ["300000 0"; 300].join("; "));

    let open = (0..60_000).map(|id| half("b", "open", id + 1, id));
    let closed = [
        event("B", "load", 0, json!({})),
        event("E", "load", 200_000, json!({})),
        half("e", "open", 300_000, 0),
    ];
    let lab =
        with_events(open.chain(closed).chain([event("X", "later", 10_000_000, json!({"dur": 1}))]));
    assert_eq!(
        lab.collector("convert t.json t.tick").succeeded().stderr.matches("warning").count(),
        0
    );
    assert_eq!(lab.report("t.tick")["load"]["total_ns"], 200_000_000);
    assert_eq!(
        lab.columns("report t.tick --async --json", &["unfinished", "min_ns"]),
        "59999 299999000"
    );
}

#[test]
fn parts_merge_into_what_they_were_cut_from() {
    let events = |lab: &Lab, file: &str| {
        lab.columns(&format!("dump {file} --json"), &["name", "start_ns", "duration_ns", "members"])
    };
    let check = |lab: Lab, cuts: &[&str], inputs: &str| {
        cuts.iter().for_each(|cut| _ = lab.collector(cut).succeeded());
        let parts = if lab.path("parts").exists() { lab.files("parts") } else { Vec::new() };
        let parts: String = parts.iter().map(|part| format!(" parts/{part}")).collect();
        lab.collector(&format!("merge {inputs}{parts} -o merged.json")).succeeded();
        assert_eq!(events(&lab, "merged.json"), events(&lab, "t.json"));
    };
    let steps = [("python", 9), ("op", 4)]
        .map(|(cat, dur)| event("X", "step", 10, json!({"cat": cat, "dur": dur})));
    check(
        with_events(steps),
        &["filter t.json -o a.json --category op", "filter t.json -o b.json --category python"],
        "a.json b.json",
    );

    let early = [-50, -20, 30].map(|ts| event("X", "zone", ts, json!({"dur": 5})));
    check(with_events(early), &["filter t.json -o a.json --to 40us"], "t.json a.json");

    let span = json!({"cat": "c", "id": 7, "pid": 2});
    let apart = [
        event("X", "a", -100, json!({"dur": 5})),
        event("X", "b", -50, json!({"dur": 5, "pid": 2})),
        event("b", "s", -50, span.clone()),
        event("e", "s", -45, span),
    ];
    check(with_events(apart), &["split t.json -o parts --every 25us"], "");
}

#[test]
fn zones_that_overlap_in_part_all_reach_perfetto_and_come_back() {
    let lab = Lab::new();
    lab.write_zones("t.json", ["a 1 0 10.05", "b 1 10 10", "d 1 10.01 5", "z 1 20 0", "c 1 20 5"]);
    lab.collector("convert t.json out.json").succeeded();
    assert_eq!(
        lab.perfetto("out.json", ["select name from slice order by name"]),
        [["a", "b", "c", "d", "z"]]
    );
    let zones = |file: &str| lab.columns(&format!("dump {file} --json"), &["name", "tid", "depth"]);
    assert_eq!(zones("out.json"), zones("t.json"));
}

#[test]
fn folded_stacks_have_no_name_that_ends_in_a_count_and_no_endless_line() {
    let lab = Lab::new();
    lab.write("t.json", json!([event("X", "step 12", 0, json!({"dur": 5}))]).to_string());
    lab.collector("convert t.json t.folded").succeeded();
    assert_eq!(std::fs::read_to_string(lab.path("t.folded")).unwrap(), "step_12 5000\n");

    lab.write_zones(
        "deep.json",
        (0..600).map(|depth| format!("f 1 {depth} {}", 2 * (600 - depth))),
    );
    lab.collector("convert deep.json deep.folded").succeeded();
    let folded = std::fs::read_to_string(lab.path("deep.folded")).unwrap();
    assert_eq!(folded.lines().last().unwrap(), format!("(outer calls){} 2000", ";f".repeat(512)));
}

#[test]
fn a_least_duration_picks_the_samples_of_long_zones() {
    let lab = Lab::new();
    let sample = |ts: i64, frame: &str| json!({"ts": ts, "pid": 1, "tid": 1, "sf": frame, "name": "cpu", "weight": 1});
    let trace = json!({
        "traceEvents": [event("X", "work", 0, json!({"dur": 10})), event("X", "work", 20, json!({"dur": 100}))],
        "stackFrames": {"1": {"name": "main"}, "2": {"name": "quick", "parent": "1"}, "3": {"name": "slow", "parent": "1"}},
        "samples": [sample(5, "2"), sample(30, "3"), sample(40, "3"), sample(200, "1")],
    });
    lab.write("t.json", trace.to_string());
    let ask = |options: &str| {
        lab.columns(
            &format!("report t.json --samples --json {options}"),
            &["name", "total_samples"],
        )
    };
    assert_eq!(
        [ask(""), ask("--min-duration 50us")],
        ["slow 2; main 4; quick 1", "slow 2; main 2"]
    );
}

#[test]
fn diff_judges_by_the_spread_between_runs() {
    let lab = Lab::new();
    // Each run has 40 frames with a zone and a span. Its arguments are their lengths.
    let write = |file: &str, [zone, span, frame]: [i64; 3], other: &str| {
        let one = |n: i64| {
            let (at, id) = (n * frame, json!({"cat": "c", "id": n}));
            let mark = event("i", "frame", at, json!({"cat": "tickscope.frame"}));
            let tiny = event("X", other, at + 900, json!({"dur": zone as f64 / 500.0}));
            [
                mark,
                event("X", "hot", at, json!({"dur": zone})),
                tiny,
                event("b", "wait", at, id.clone()),
                event("e", "wait", at + span, id),
            ]
        };
        lab.write(file, Value::from_iter((0..40).flat_map(one)).to_string());
    };
    let side = |name: &str, runs: [[i64; 3]; 3], other: &str| {
        (0..)
            .zip(runs)
            .for_each(|(run, lengths)| write(&format!("{name}{run}.json"), lengths, other));
        format!("{name}0.json {name}1.json {name}2.json")
    };
    let before = side("before", [[100, 200, 1000], [118, 205, 1010], [104, 230, 1100]], "tiny");
    let diff = |after: String| {
        lab.collector(&format!("diff --before {before} --after {after} --fail-over 10"))
    };
    let noisy = side("noisy", [[119, 232, 1120], [125, 228, 1150], [107, 240, 1130]], "other");
    let done = diff(noisy).succeeded();
    assert_eq!(done.stderr, "new: other\ngone: tiny\n");
    // One run a side takes the same noise for a change.
    lab.collector("diff before0.json noisy1.json --fail-over 10").mentioned("regression");
    for (slow, named) in [
        ([150, 200, 1000], "of hot grew"),
        ([100, 300, 1000], "of wait (async)"),
        ([100, 200, 1500], "of frame (frame)"),
    ] {
        diff(side(
            "slow",
            [slow, slow.map(|it| it * 11 / 10), slow.map(|it| it * 21 / 20)],
            "tiny",
        ))
        .said(1, named);
    }

    // On a machine with two speeds, a change must be larger than the difference between those.
    let uneven = side("uneven", [100, 150, 150].map(|zone| [zone, 200, 1000]), "tiny");
    let against_uneven = |zones: [i64; 3]| {
        let after = side("after", zones.map(|zone| [zone, 200, 1000]), "tiny");
        lab.collector(&format!("diff --before {uneven} --after {after} --fail-over 10"))
    };
    against_uneven([300, 450, 450]).said(1, "of hot grew");
    against_uneven([150, 150, 150]).succeeded();

    lab.write("empty.json", "[]");
    lab.write_zones("foreign.json", ["unknown 1 0 5"]);
    diff("empty.json".into()).said(1, "empty.json is empty");
    let unrelated = diff("foreign.json".into());
    assert!(unrelated.status == 1 && unrelated.stderr.contains("nothing can be compared"));
}
