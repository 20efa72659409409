//! Code that knows only `tracing` and `log`.

use serde_json::json;

use crate::support::{Lab, built};

#[test]
fn tower_http_under_axum_lights_up() {
    let lab = Lab::new();
    assert_eq!(
        lab.trace(&format!("-- {}", built("service"))).succeeded().stdout,
        "disk 3 is full\n"
    );
    let on_threads = "from slice s join thread_track k on k.id = s.track_id";
    let [parents, spans, late] = lab.perfetto(
        "trace.json",
        [
            &format!("select distinct s.name, (select name from slice where id = s.parent_id) {on_threads} where s.name in ('query', 'slow query') order by 1"),
            "select name, extract_arg(arg_set_id, 'args.uri'), extract_arg(arg_set_id, 'args.rows'), dur >= 30e6 from slice where category = 'async' order by 1, 2",
            &format!("select count(*) >= 6, sum(extract_arg(arg_set_id, 'args.rows')) >= 21 {on_threads} where s.name = 'query'"),
        ],
    );
    assert_eq!(parents, ["query|request", "slow query|query"]);
    assert_eq!(
        spans.join(" ").replace("[NULL]", ""),
        "query||7|1 query||7|1 query||7|1 request|/a||1 request|/b||1 request|/c||1"
    );
    assert_eq!(late, ["1|1"]);
    assert_eq!(lab.zones("trace.tick")[1..], [0, 0]);
    // `tracing` tells of no wakes, and a server marks no frames.
    let table = lab.collector("report trace.tick --async --name request").succeeded().stdout;
    assert!(table.ends_with(" -\n"), "{table}");
    // The status is in a message at the end of each request, and the query is a span within it.
    let counts = |options: &str| {
        lab.columns(
            &format!("report trace.tick --async --json --sort name {options}"),
            &["name", "count"],
        )
    };
    assert_eq!(counts("--where status>=200"), "query 3; request 3");
    assert_eq!(counts("--where status>=200 --where uri=/b --where table=users"), "query 1");
    assert_eq!(
        lab.columns(
            "dump trace.tick --json --count 999 --where uri=/b --where level=warn",
            &["name"]
        ),
        "slow query"
    );
    lab.collector("report trace.tick --frames").said(0, "the trace has no frames");

    let messages = lab.events("trace.json", "i");
    let args = |text: &str| {
        messages
            .iter()
            .filter(|message| message["name"] == text)
            .map(|message| message["args"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(args("disk 3 is full"), [json!({"level": "error", "target": "boot"})]);
    assert_eq!(
        args("slow query")[0],
        json!({"level": "warn", "table": "users", "target": "service"})
    );
    assert_eq!(
        ["only in the trace", "nowhere", "finished processing request"]
            .map(|text| args(text).len()),
        [1, 0, 3]
    );
}
