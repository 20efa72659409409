//! The manual's queries over many machines' files, on ClickHouse. It is large, so `.ci/test` leaves this out.

use serde_json::json;

use crate::support::{Lab, Running, built};

/// 2026-03-01, at midnight UTC.
const MIDNIGHT: i64 = 1_772_323_200;

#[test]
#[ignore = "needs chdb"]
fn clickhouse_answers_which_host_which_route_and_since_when() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("fleet")).unwrap();
    let export = |trace: &str, name: &str| {
        _ = lab.collector(&format!("convert {trace} fleet/{name}.parquet")).succeeded()
    };
    // One route of one host is slow from two o'clock on.
    for (host, hour) in
        ["web-1", "web-2"].into_iter().flat_map(|host| (0..4).map(move |hour| (host, hour)))
    {
        let requests = (0..20).flat_map(|id| {
            let route = ["/login", "/search"][id % 2];
            let micros = if (host, route) == ("web-2", "/search") && hour >= 2 { 900_000 } else { 10_000 };
            [("b", 0), ("e", micros)].map(|(phase, after)| {
                json!({"ph": phase, "cat": "async", "name": "request", "id": id, "pid": 1, "tid": 1, "ts": id * 1_000_000 + after, "args": {"route": route}})
            })
        });
        let trace = json!({
            "traceEvents": requests.collect::<Vec<_>>(),
            "baseTimeNanoseconds": (MIDNIGHT + hour * 3600) * 1_000_000_000,
            "tickscope": {"machines": {"1": {"host": host}}},
        });
        lab.write("hour.json", trace.to_string());
        export("hour.json", &format!("{host}-{hour}"));
    }
    lab.collector(&format!(
        "run --keep-before 1s -o t.tick -- {} last trigger=3",
        built("program")
    ))
    .succeeded();
    export("t.tick", "recorded");

    let manual = include_str!("../../../docs/guides/run-in-production.md");
    let queries = manual.split("```sql").skip(1).map(|rest| rest.split("```").next().unwrap());
    let answers = queries.map(|query| {
        let script = "import chdb, sys; print(chdb.query(sys.argv[1], 'TSV'), end='')";
        let done = Running::start(lab.command("python3", "-c").args([script, query])).wait();
        done.succeeded().stdout.replace('\t', " ")
    });
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let expected = [
        "web-2 80 900\nweb-1 80 10\n".into(),
        "/search 40 900\n/login 40 10\n".into(),
        "2026-03-01 00:00:00 10\n2026-03-01 01:00:00 10\n2026-03-01 02:00:00 900\n2026-03-01 03:00:00 900\n".into(),
        format!("{host} the program said: queue 3 is full 1\n"),
    ];
    assert_eq!(answers.collect::<Vec<_>>(), expected);
}
