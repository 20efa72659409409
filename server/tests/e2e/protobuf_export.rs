//! Perfetto's own importer judges the protobuf that we write.

use serde_json::Value;

use crate::support::{Lab, built, shared};

/// The rows that `report` has, in the form of [`ZONES`].
fn zone_rows(lab: &Lab, file: &str) -> Vec<String> {
    let row = |(name, row): (String, Value)| format!("{name}|{}|{}", row["count"], row["self_ns"]);
    lab.report(file).into_iter().map(row).collect()
}

/// The count and the self time of each name on the threads' tracks, which only the right nesting gives.
const ZONES: &str = "with inner as (select parent_id id, sum(dur) taken from slice group by 1)
    select s.name, count(*), sum(dur - coalesce(taken, 0)) from slice s join thread_track t on track_id = t.id
    left join inner using (id) where coalesce(category, '') not like 'tickscope.%' group by 1 order by 1";

#[test]
fn nesting_nanoseconds_fields_and_plots_arrive() {
    let lab = Lab::new();
    lab.record("labels basics strings open trees=1000 close").succeeded();
    lab.collector("convert trace.tick t.pftrace.gz").succeeded();
    let [depths, level, fields, plot, marks, names] = lab.perfetto("t.pftrace.gz", [
        "select min(depth), max(depth), min(n), max(n) from
         (select depth, count(*) n from slice where name = 'level' group by 1)",
        "select count(*), sum(iif(depth = 1, dur, 0)), min(dur), max(dur) from slice where name = 'level'",
        "select key, display_value from args where key like 'debug.%' and arg_set_id =
         (select arg_set_id from slice where name = 'solve' order by ts) order by 1",
        "select value from counter c join counter_track t on track_id = t.id where name = 'mem' order by ts",
        "select name, count(*) from slice where category = 'tickscope.frame' group by 1 order by 1",
        "select p.name, t.name from thread t join process p using (upid) where pid > 0",
    ]);
    assert_eq!(depths, ["1|40|1000|1000"]);
    let ours = &lab.report("trace.tick")["level"];
    assert_eq!(
        level,
        [["count", "total_ns", "min_ns", "max_ns"].map(|key| ours[key].to_string()).join("|")]
    );
    assert_eq!(
        fields,
        ["debug.bodies|12", "debug.share|0.5", "debug.solver|jacobi", "debug.warm|false"]
    );
    assert_eq!(plot, ["1024", "2048", "4096"]);
    assert_eq!(marks, ["audio|1", "frame|3"]);
    assert_eq!(names, ["my game|the main thread"]);
    assert_eq!(lab.report("t.pftrace.gz"), lab.report("trace.tick"));
}

#[test]
fn every_kind_of_event_arrives_and_is_read_again() {
    let lab = Lab::new();
    lab.collector(&format!("convert {}/tests/v2/captured.tick t.tick", env!("CARGO_MANIFEST_DIR")))
        .succeeded();
    lab.collector("convert t.tick t.perfetto-trace").succeeded();
    let [zones, others, flows, source] = lab.perfetto("t.perfetto-trace", [
        ZONES,
        "select distinct category from slice where category is not null order by 1",
        "select a.name, b.name, a.track_id != b.track_id from flow
         join slice a on slice_out = a.id join slice b on slice_in = b.id",
        "select extract_arg(arg_set_id, 'source.file_name') like '%every-event.rs' from slice where name = 'fields'",
    ]);
    assert_eq!(zones, zone_rows(&lab, "t.tick"));
    let wanted = "async device work flow frame gap lock.hold lock.wait message running";
    assert_eq!(others.join(" ").replace("tickscope.", ""), wanted);
    assert_eq!((flows, source), (vec!["fields|flow|1".to_owned()], vec!["1".to_owned()]));

    lab.collector("convert t.tick t.json").succeeded();
    for subject in ["", "--tree", "--async", "--frames", "--plots", "--locks", "--memory"] {
        let report = |file| lab.json(&format!("report {file} --json {subject}"));
        assert_eq!(report("t.perfetto-trace"), report("t.tick"), "{subject}");
    }
    let [ours, of_json] = ["t.perfetto-trace", "t.json"].map(|file| {
        let keys = ["kind", "name", "start_ns", "duration_ns", "args", "unfinished", "span_id"];
        let dump = lab.columns(&format!("dump {file} --count 10000 --json"), &keys);
        let mut rows: Vec<_> = dump.split("; ").map(str::to_owned).collect();
        rows.sort();
        (rows, lab.info(file)["process_list"].take())
    });
    assert_eq!(ours, of_json);
}

#[test]
fn the_async_tree_is_one_of_slices_and_tracks() {
    let lab = Lab::new();
    lab.trace(&format!("-- {} tree", built("tasks"))).succeeded();
    lab.collector("convert trace.tick t.pftrace").succeeded();
    // A second child at the same time, and one that outlives its parent, are on a track under its own.
    let [tree, zones] = lab.perfetto("t.pftrace", [
        "select s.name, coalesce(p.name, 'under ' || above.name), count(*) from slice s join track t on s.track_id = t.id
         left join slice p on p.id = s.parent_id left join track above on above.id = t.parent_id
         where s.category = 'async' group by 1, 2 order by 1, 2",
        ZONES,
    ]);
    assert_eq!(
        tree.join(" ").replace("[NULL]", ""),
        "audit|under request|3 query|audit|3 query|render|3 query|request|6 query|under request|3 render|request|3 request||3"
    );
    assert_eq!(zones, zone_rows(&lab, "trace.tick"));
    let rows = |file| lab.json(&format!("report {file} --async --json"));
    assert_eq!(
        (lab.span_paths("t.pftrace"), rows("t.pftrace")),
        (lab.span_paths("trace.tick"), rows("trace.tick"))
    );
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn other_programs_traces_arrive_whole() {
    let lab = Lab::new();
    let names = [
        "bazel-local.json.gz",
        "chrome-flows.json",
        "devtools141.json",
        "hermes.json",
        "kineto-basetime.json.gz",
        "node20.json",
        "tracing-chrome.json",
    ];
    let inputs = names.map(|name| shared("traces").join(name).display().to_string()).join(" ");
    lab.write(
        "odd.json",
        r#"[{"ph":"X","name":"odd","ts":0,"dur":1,"args":{"a":null,"b":[null,{}],"c":1e999}}]"#,
    );
    lab.collector(&format!("merge {inputs} odd.json -o t.tick")).succeeded();
    lab.collector("convert t.tick t.pftrace").succeeded();
    let [counts] = lab.perfetto("t.pftrace", [
        "select (select count(*) from slice join thread_track t on track_id = t.id where dur > 0),
         (select count(*) from flow), (select count(*) from perf_sample)",
    ]);
    let (info, lasting) = (lab.info("t.tick"), lab.report("t.tick --min-duration 1ns"));
    let zones: u64 = lasting.values().map(|row| row["count"].as_u64().unwrap()).sum();
    assert_eq!(counts, [format!("{zones}|{}|{}", info["flows"], info["samples"])]);
    for subject in ["", "--tree", "--async", "--samples"] {
        let report = |file| lab.json(&format!("report {file} --json {subject}"));
        assert!(report("t.pftrace") == report("t.tick"), "{subject}");
    }
}

#[test]
fn filter_merge_and_split_write_it() {
    let lab = Lab::new();
    lab.write_zones("a.json", ["a 1 -5 10", "overlapping 1 0 10", "b 0 100 10"]);
    lab.write_zones("c.json", ["c 1 0 10"]);
    lab.collector("filter a.json -o a.perfetto-trace.gz --name a").succeeded();
    lab.collector("merge a.json c.json -o all.perfetto-trace").succeeded();
    lab.collector("split all.perfetto-trace -o parts --every 50us").succeeded();
    assert_eq!(lab.counts("a.perfetto-trace.gz"), "a:1 overlapping:1");
    assert!(lab.files("parts").iter().all(|name| name.ends_with(".perfetto-trace")));
    for file in ["all.perfetto-trace", "parts"] {
        let dump = lab
            .columns(&format!("dump {file} --json"), &["name", "tid", "start_ns", "duration_ns"]);
        assert_eq!(
            dump, "a 1 0 10000; overlapping 1 5000 10000; c 1 5000 10000; b 0 105000 10000",
            "{file}"
        );
    }
}
