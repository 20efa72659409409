//! `filter`, `split` and `merge`.

use serde_json::{Value, json};

use crate::support::{Lab, built};

/// Ten steps of a millisecond within one zone, and a plot that is sampled at the start.
fn steps() -> Lab {
    let mut events = vec![
        json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "main"}}),
        json!({"ph": "C", "name": "mem", "pid": 1, "ts": 0, "args": {"value": 7}}),
        json!({"ph": "X", "name": "all", "cat": "outer", "pid": 1, "tid": 1, "ts": 0, "dur": 10_000}),
    ];
    for step in 0..10 {
        events.push(
            json!({"ph": "X", "name": "step", "pid": 1, "tid": 1, "ts": step * 1000, "dur": 900}),
        );
        let leaf = |leaf| json!({"ph": "X", "name": "leaf", "pid": 1, "tid": 1, "ts": step * 1000 + leaf * 4, "dur": 1 + leaf % 3, "args": {"n": step * leaf * 7919 % 10_007}});
        events.extend((0..200).map(leaf));
    }
    let lab = Lab::new();
    lab.write("t.json", json!(events).to_string());
    lab
}

#[test]
fn a_window_opens_alone() {
    let lab = steps();
    lab.collector("filter t.json -o w.json.gz --from 4.5ms --to 5.5ms --min-duration 100us")
        .succeeded();
    let [zones, plots, threads] = lab.perfetto(
        "w.json.gz",
        [
            "select name, ts, dur, depth from slice order by ts",
            "select ts, cast(value as int) from counter",
            "select name from thread where tid = 1",
        ],
    );
    assert_eq!(zones, ["all|0|10000000|0", "step|4000000|900000|1", "step|5000000|900000|1"]);
    assert_eq!((plots, threads), (vec!["4500000|7".into()], vec!["main".into()]));
    lab.collector("filter t.json -o c.tick --category out --thread ^ma").succeeded();
    assert_eq!(lab.counts("c.tick"), "all:1");
}

#[test]
fn parts_open_alone_and_merge_back() {
    for extension in ["tick", "json", "json.gz", "json.zst"] {
        let lab = steps();
        lab.collector(&format!("convert t.json whole.{extension}")).succeeded();
        let size = lab.path(&format!("whole.{extension}")).metadata().unwrap().len() / 2;
        for (folder, cut, parts) in [
            ("a", "--every 2.5ms", 4..=4),
            ("b", "--zone step", 10..=10),
            ("c", &format!("--size {size}"), 3..=6),
        ] {
            lab.collector(&format!("split whole.{extension} -o {folder} {cut}")).succeeded();
            let files: Vec<_> =
                lab.files(folder).iter().map(|name| format!("{folder}/{name}")).collect();
            assert!(parts.contains(&files.len()), "{files:?}");
            for file in &files {
                let info = lab.info(file);
                assert_eq!(
                    json!([info["format"], info["plot_samples"], info["thread_list"][0]["name"]]),
                    json!([extension, 1, "main"])
                );
                assert!(lab.counts(file).starts_with("all:1 "));
                assert!(folder != "c" || info["file_bytes"].as_u64().unwrap() <= size);
            }
            lab.collector(&format!("merge {} -o again.tick --force", files.join(" ")))
                .said(0, "saved");
            assert_eq!(lab.report("again.tick"), lab.report("t.json"));
            assert_eq!(lab.info("again.tick")["plot_samples"], 1);
        }
        lab.collector(&format!("split whole.{extension} -o a --every 2.5ms")).said(1, "--force");
        lab.collector(&format!("split whole.{extension} -o a --every 5ms --force"))
            .mentioned("and 1 more are left from an earlier split");
        lab.collector(&format!("split whole.{extension} -o d --zone stop"))
            .said(1, "no zone is named `stop`");
        assert!(!lab.path("d").exists());
    }
}

#[test]
fn merge_aligns_by_the_wall_clock_and_keeps_pids_apart() {
    let lab = Lab::new();
    for (name, base) in [
        ("a", json!(1_700_000_000_000_000_000_u64)),
        ("b", json!(1_700_000_000_002_000_001_u64)),
        ("c", Value::Null),
    ] {
        let zone = json!({"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": 50, "dur": 10});
        lab.write(
            &format!("{name}.json"),
            json!({"traceEvents": [zone], "baseTimeNanoseconds": base}).to_string(),
        );
    }
    let merged = |arguments: &str, message: &str| {
        lab.collector(&format!("merge {arguments} -o m.json --force"))
            .succeeded()
            .mentioned(message);
        lab.columns("dump m.json --json", &["name", "start_ns", "pid"])
    };
    assert_eq!(merged("b.json a.json", "saved"), "a 0 5000001; b 2000001 1");
    assert_eq!(merged("a.json b.json --offset b.json=-1ms", "saved"), "a 0 1; b 1000001 5000001");
    assert_eq!(merged("a.json c.json", "c.json: it has no wall clock"), "a 0 1; c 0 5000001");
    assert_eq!(merged("a.json c.json --offset 3us", "saved"), "a 0 1; c 3000 5000001");
    lab.collector("merge a.json b.json -o n.json --offset z.json=1s")
        .said(2, "z.json, which is not an input");
}

/// The counts of a trace, and its zones with their places in the source.
fn counts(lab: &Lab, file: &str) -> (serde_json::Map<String, Value>, String) {
    let Value::Object(mut info) = lab.info(file) else { panic!() };
    info.retain(|key, value| value.is_u64() && !key.contains("bytes") && !key.ends_with("_ns"));
    let report = format!("report {file} --sort name --json");
    (info, lab.columns(&report, &["name", "count", "total_ns", "file", "line"]))
}

#[test]
fn folded_calls_and_spans_with_run_time_names_keep_their_place_in_the_source() {
    let lab = Lab::new();
    lab.write(
        "t.json",
        r#"{"tickscope": {"sites": {"job {}": {"file": "jobs.rs", "line": 7}}}, "traceEvents": [
        {"ph": "i", "pid": 1, "tid": 1, "name": "job 1", "tickscope.site": "job {}", "ts": 1, "s": "t", "args": {"folded_calls": 2,
         "stretch_ns": 9000, "sum_ns": 1972, "total_ns": 1972, "self_ns": 1972, "min_ns": 971, "max_ns": 1001, "histogram": "2"}},
        {"ph": "b", "pid": 1, "tid": 1, "name": "job 2", "tickscope.site": "job {}", "cat": "async", "id": "0-1",
         "tickscope.span": 1, "ts": 1},
        {"ph": "e", "pid": 1, "tid": 1, "name": "job 2", "cat": "async", "id": "0-1", "ts": 5}]}"#,
    );
    lab.collector("convert t.json again.json").succeeded();
    lab.collector("convert t.json again.pftrace").succeeded();
    for file in ["t.json", "again.json", "again.pftrace"] {
        let row = lab.columns(&format!("report {file} --json"), &["name", "file", "line"]);
        assert_eq!(row, "job 1 jobs.rs 7", "{file}");
    }
    assert_eq!(lab.events("again.json", "b")[0]["tickscope.site"], "job {}");
    assert_eq!(
        lab.columns("report again.json --async --json", &["name", "total_ns"]),
        "job 2 4000"
    );
}

#[test]
fn random_events_count_once_in_a_random_mix_of_cuts_and_formats() {
    const FORMATS: [&str; 3] = ["tick", "json", "pftrace"];
    for seed in 1..=12_u64 {
        let mut state = seed;
        let mut below = |limit: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % limit
        };
        let lab = Lab::new();
        let setting = ["", "TICKSCOPE_MIN_DURATION=20us"][below(2)];
        lab.trace(&format!("{setting} -- {} {seed}", built("random-events"))).succeeded();
        lab.collector("convert trace.tick trace.pftrace").succeeded();
        let mut inputs = Vec::new();
        for way in 0..1 + below(3) {
            let (format, period) = (FORMATS[below(3)], 9000 + below(40_000));
            lab.collector(&format!("split trace.{format} -o {way} --every {period}us")).succeeded();
            for name in lab.files(&way.to_string()) {
                let (part, other) = (format!("{way}/{name}"), FORMATS[below(3)]);
                lab.collector(&format!("convert {part} {part}.{other}")).succeeded();
                // The first way is whole. The others only repeat some of it.
                let forms = [part.clone(), format!("{part}.{other}")];
                for form in &forms[below(2)..][..usize::from(way == 0).max(below(2))] {
                    inputs.insert(below(inputs.len() + 1), form.clone());
                }
            }
        }
        lab.collector(&format!("merge {} -o merged.tick", inputs.join(" "))).succeeded();
        assert_eq!(counts(&lab, "merged.tick"), counts(&lab, "trace.tick"), "{seed}: {inputs:?}");
    }
}

#[test]
fn every_kind_of_event_counts_once_in_any_mix_of_cuts_and_formats() {
    let folding = format!(
        "TICKSCOPE_MIN_DURATION=20us {} open basics jobs=4000 sleep=120 close",
        built("program")
    );
    for program in [built("every-event"), folding] {
        let lab = Lab::new();
        lab.trace(&format!("-- {program}")).succeeded();
        lab.collector("convert trace.tick trace.pftrace").succeeded();
        let mut ways = Vec::new();
        for (format, period) in [("tick", 17), ("json", 29), ("pftrace", 43)] {
            lab.collector(&format!("split trace.{format} -o {format} --every {period}ms"))
                .succeeded();
            let parts = lab.files(format).into_iter().map(|name| format!("{format}/{name}"));
            ways.extend([format!("trace.{format}"), parts.collect::<Vec<_>>().join(" ")]);
        }
        let whole = counts(&lab, "trace.tick");
        for (a, b) in ways.iter().flat_map(|a| ways.iter().map(move |b| (a, b))) {
            lab.collector(&format!("merge {a} {b} -o merged.tick --force")).succeeded();
            assert_eq!(counts(&lab, "merged.tick"), whole, "{a} {b}");
        }
    }
}

#[test]
fn a_size_that_what_is_open_would_fill_is_refused() {
    let lab = Lab::new();
    let span = |id: u64| {
        ["b", "e"].into_iter().zip([id, 1_000_000 + id * id % 9973]).map(move |(phase, time)| {
        json!({"ph": phase, "name": "wait", "cat": "c", "id": id, "pid": 1, "tid": 1, "ts": time})
    })
    };
    lab.write("t.json", Value::from_iter((0..20_000).flat_map(span)).to_string());
    lab.collector("split t.json -o parts --size 400kB").said(1, "each part would repeat them");
    assert!(!lab.path("parts").exists());
}
