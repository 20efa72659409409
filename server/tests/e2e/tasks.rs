//! Async work as a tree, and the split of a task's life.

use serde_json::json;

use crate::support::{Lab, Running, built};

fn record(scenario: &str) -> Lab {
    let lab = Lab::new();
    lab.trace(&format!("-- {} {scenario}", built("tasks"))).succeeded();
    lab
}

const TREE: &str = "request:3 request/audit:3 request/audit/query:3 request/query:9 request/render:3 request/render/query:3";

#[test]
fn parents_reach_across_spawn_and_survive_every_conversion() {
    let lab = record("tree");
    lab.collector("split trace.json -o parts --every 20ms").succeeded();
    let parts = lab.files("parts").iter().map(|part| format!("parts/{part} ")).collect::<String>();
    lab.collector(&format!("merge {parts} -o merged.tick")).succeeded();
    let rows = |file| lab.json(&format!("report {file} --async --json"));
    for file in ["trace.tick", "trace.json", "merged.tick"] {
        assert_eq!((lab.span_paths(file), rows(file)), (TREE.into(), rows("trace.tick")), "{file}");
    }
    let zones = lab.report("trace.tick");
    for row in rows("trace.tick").as_array().unwrap() {
        let polls = &zones[row["name"].as_str().unwrap()];
        assert_eq!((&row["polls"], &row["busy_ns"]), (&polls["count"], &polls["total_ns"]));
        assert_eq!(row["ready_ns"] == 0, row["name"] == "query", "{row}");
    }

    // The request has ended by then, and is still the start of the path.
    let events = lab.json("dump trace.tick --count 1000 --json");
    let spans = || events.as_array().unwrap().iter().filter(|event| event["kind"] == "async");
    let last = spans().next_back().unwrap();
    let parent = spans().find(|span| span["span_id"] == last["parent_span_id"]).unwrap();
    assert_eq!(parent["name"], "audit");
    let late = format!("trace.tick --from {}ns", last["start_ns"]);
    assert_eq!(lab.span_paths(&late), "request:0 request/audit:1 request/audit/query:1");
}

#[test]
fn perfetto_nests_spans_and_duckdb_joins_them() {
    let lab = record("tree");
    let nesting = "select name, (select name from slice p where p.id = s.parent_id), count(*), min(dur) > 0 from slice s where category = 'async' group by 1, 2 order by 1, 2";
    let [rows] = lab.perfetto("trace.json", [nesting]);
    // A second child at the same time, and one that outlives its parent, need tracks of their own.
    assert_eq!(
        rows.join(" ").replace("[NULL]", ""),
        "audit||3|1 query||3|1 query|audit|3|1 query|render|3|1 query|request|6|1 render|request|3|1 request||3|1"
    );

    lab.collector("convert trace.tick t.parquet").succeeded();
    lab.write(
        "ask.py",
        r#"import duckdb
print(*duckdb.sql("""select c.name, c.parent, count(*), bool_and((select count(*) from 't.parquet' z where z.kind = 'zone' and z.span_id = c.span_id) > 0)
  from 't.parquet' c join 't.parquet' p on p.kind = 'async' and p.span_id = c.parent_span_id and p.name = c.parent
  group by all order by all""").fetchall())"#,
    );
    assert_eq!(
        lab.tool("python3", "ask.py").trim(),
        "('audit', 'request', 3, True) ('query', 'audit', 3, True) ('query', 'render', 3, True) ('query', 'request', 9, True) ('render', 'request', 3, True)"
    );

    let [rows] = record("split").perfetto("trace.json", [nesting]);
    assert_eq!(rows.join(" ").replace("[NULL]", ""), "inner|task|1|1 task||1|1");
}

#[test]
fn a_life_splits_into_busy_ready_and_waiting() {
    let lab = record("split");
    let task = &lab.json("report trace.tick --async --json --name task")[0];
    let [total, busy, ready] =
        ["total_ns", "busy_ns", "ready_ns"].map(|key| task[key].as_i64().unwrap() / 1_000_000);
    assert!(busy >= 100 && ready >= 200 && total - busy - ready >= 299, "{task}");
    assert_eq!((&task["polls"], &task["unfinished"]), (&json!(2), &json!(1)));
}

#[test]
fn wakers_do_what_the_executors_would() {
    let lab = Lab::new();
    for setting in ["TICKSCOPE=off", "TICKSCOPE_FILE=trace.tick"] {
        let done =
            Running::start(&mut lab.command(&built("tasks"), &format!("{setting} wakers"))).wait();
        assert_eq!(done.succeeded().stdout, "abandoning\ndropped\nwoke first\nwoke second\n");
    }
    assert_eq!(lab.counts("trace.tick"), "moved:2 owned:2");
}

#[test]
fn a_hundred_thousand_tasks_are_alive_at_once() {
    let lab = Lab::new();
    lab.collector(&format!("run -o trace.tick -- {} crowd", built("tasks"))).succeeded();
    let info = lab.info("trace.tick");
    assert_eq!([&info["dropped_zones"], &info["dropped_others"]], [0, 0]);
    assert_eq!(lab.span_paths("trace.tick"), "crowd:1 crowd/task:100000");
    let polls = &lab.json("report trace.tick --async --json --name task")[0]["polls"];
    assert_eq!(*polls, lab.report("trace.tick")["task"]["count"]);
}

fn spans_as_json(spans: impl IntoIterator<Item = (&'static str, u32, u32, u32)>) -> String {
    let events = spans.into_iter().flat_map(|(name, id, from, to)| {
        [("b", from), ("e", to)].map(|(ph, ts)| {
            json!({"ph": ph, "name": name, "cat": "c", "id": id, "ts": ts, "pid": 1, "tid": 1})
        })
    });
    json!(events.collect::<Vec<_>>()).to_string()
}

#[test]
fn imported_spans_nest_under_one_id() {
    let lab = Lab::new();
    let steps = (0..100).map(|step| ("step", 1, step, step + 1));
    lab.write(
        "t.json",
        spans_as_json([("load", 1, 0, 110), ("paint", 2, 10, 20)].into_iter().chain(steps)),
    );
    assert_eq!(
        lab.columns("report t.json --async --tree --json", &["depth", "name", "self_ns"]),
        "0 load 10000; 1 step 100000; 0 paint 10000"
    );
}

#[test]
fn a_selection_leaves_self_time_right() {
    let lab = Lab::new();
    let span = |name: &str, id: u32, parent: u32, to: u32| {
        [("b", id), ("e", to)].map(|(ph, ts)| {
            json!({"ph": ph, "name": name, "cat": "async", "id": id, "ts": ts, "pid": 1, "tid": 1, "tickscope.span": id, "tickscope.parent": parent})
        })
    };
    let spans = [
        span("request", 1, 0, 101),
        span("a", 2, 1, 95),
        span("b", 3, 1, 95),
        span("db", 4, 2, 94),
        span("db", 5, 3, 94),
    ];
    lab.write("t.json", json!(spans.as_flattened()).to_string());
    assert_eq!(
        lab.columns(
            "report t.json --async --tree --json --name request|db",
            &["depth", "name", "self_ns"]
        ),
        "0 request 10000; 1 db 179000"
    );
}
