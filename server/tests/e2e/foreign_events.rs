//! Other programs' flows, profiles and headers become our own events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Lab, shared};

fn sample(name: &str) -> String {
    shared("traces").join(name).display().to_string()
}

fn of_kind(lab: &Lab, file: &str, kind: &str) -> Vec<Value> {
    let Value::Array(events) = lab.json(&format!("dump {file} --json --count 1000000")) else {
        panic!()
    };
    events.into_iter().filter(|event| event["kind"] == kind).collect()
}

/// Each arrow as `tid@time>tid@time`, in microseconds from the start, as the viewer gets it.
fn arrows(lab: &Lab, file: &str) -> Vec<String> {
    let observer = std::sync::Arc::new(tickscope_trace::Silent);
    let trace = tickscope_trace::Trace::open(&lab.path(file), observer).unwrap();
    let point = |thread: usize, time: i64| {
        format!("{}@{}", trace.catalog().threads[thread].tid, (time - trace.totals().start) / 1000)
    };
    let mut flows =
        trace.events(tickscope_trace::Window::ALL).only_kinds(&[tickscope_trace::Kind::Flow]);
    let mut found = Vec::new();
    while let Some((flow, _)) = flows.next_event().unwrap() {
        let [from, to] = [(flow.value as usize, flow.start), (flow.thread as usize, flow.end())];
        found.push(format!("{}>{}", point(from.0, from.1), point(to.0, to.1)));
    }
    found.sort();
    found
}

/// Writes events, each `phase tid ts` and further members, behind a zone at time zero.
fn write(lab: &Lab, events: &[&str]) {
    let events = events.iter().map(|event| {
        let [phase, tid, ts, rest] = *event.splitn(4, ' ').collect::<Vec<_>>() else { panic!() };
        format!(r#",{{"ph":"{phase}","name":"n","cat":"c","pid":1,"tid":{tid},"ts":{ts},{rest}}}"#)
    });
    let first = r#"{"ph":"X","name":"all","pid":1,"tid":9,"ts":0,"dur":100}"#;
    lab.write("t.json", format!("[{first}{}]", events.collect::<String>()));
}

#[test]
fn every_form_of_flow_gives_its_arrows_and_keeps_its_events() {
    let cases: &[(&[&str], &str)] = &[
        (&[r#"f 2 9 "id":31,"bp":"e""#, r#"s 1 3 "id":"0x1f","args":{"a":1}"#], "1@3>2@9"),
        (&[r#"f 2 3 "id":1,"bp":"e""#, r#"s 1 3 "id":1"#], "1@3>2@3"),
        (&[r#"s 1 1 "id":1"#, r#"t 2 2 "id":1"#, r#"f 3 4 "id":1,"bp":"e""#], "1@1>2@2 2@2>3@4"),
        // Without `bp`, an end belongs to the next zone.
        (&[r#"s 1 1 "id":1"#, r#"X 2 2 "dur":3"#, r#"f 2 4 "id":1"#, r#"B 2 7 "x":0"#], "1@1>2@7"),
        (
            &[r#"s 1 1 "id":1"#, r#"f 2 4 "id":1"#, r#"X 2 4 "dur":9"#, r#"X 2 7 "dur":1"#],
            "1@1>2@4",
        ),
        (&[r#"s 1 1 "id":1"#, r#"f 2 4 "id":1"#], "1@1>2@4"),
        (
            &[r#"s 1 1 "id":1"#, r#"f 2 2 "id":1,"bp":"e""#, r#"f 3 3 "id":1,"bp":"e""#],
            "1@1>2@2 1@1>3@3",
        ),
        // The id is used again as its first flow ends.
        (
            &[
                r#"s 1 1 "id":1"#,
                r#"f 2 5 "id":1,"bp":"e""#,
                r#"s 3 5 "id":1"#,
                r#"f 4 8 "id":1,"bp":"e""#,
            ],
            "1@1>2@5 3@5>4@8",
        ),
        (
            &[
                r#"X 1 1 "dur":1,"bind_id":"0x7","flow_out":true"#,
                r#"X 2 3 "dur":1,"bind_id":"0x7","flow_in":true,"flow_out":true"#,
                r#"B 3 5 "bind_id":7,"flow_in":true"#,
            ],
            "1@1>2@3 2@3>3@5",
        ),
        (&[r#"s 1 1 "id":1e40"#, r#"f 2 2 "id":1e40,"bp":"e""#], "1@1>2@2"),
        (&[r#"s 1 1 "id2":{"local":"a"}"#, r#"f 2 2 "id2":{"local":"a"},"bp":"e""#], "1@1>2@2"),
        (&[r#"s 1 1 "id2":{"local":"a"}"#, r#"f 2 2 "pid":2,"id2":{"local":"a"},"bp":"e""#], ""),
        (&[r#"s 1 1 "id":1"#, r#"f 2 2 "id":1,"cat":"other","bp":"e""#, r#"s 1 3 "x":0"#], ""),
        (&[r#"f 2 1 "id":1,"bp":"e""#, r#"s 1 2 "id":1"#], ""),
    ];
    let lab = Lab::new();
    for (events, wanted) in cases {
        write(&lab, events);
        lab.collector("convert t.json u.json --force").succeeded();
        for file in ["t.json", "u.json"] {
            assert_eq!(arrows(&lab, file).join(" "), *wanted, "{file} of {events:?}");
        }
        assert_eq!(
            lab.read_json("u.json")["traceEvents"].as_array().unwrap().len(),
            events.len() + 1
        );
    }
}

#[test]
fn arrows_survive_cutting_and_stay_apart_in_a_merge() {
    let lab = Lab::new();
    write(&lab, &[r#"s 1 10 "id":1,"args":{"a":1}"#, r#"f 2 90 "id":1,"bp":"e","args":{"b":2}"#]);
    lab.collector("split t.json -o parts --every 25us").succeeded();
    lab.collector("merge parts -o again.json").succeeded();
    for file in ["parts/t-002.json", "again.json"] {
        assert_eq!(arrows(&lab, file), ["1@10>2@90"]);
        let args = ["s", "f"].map(|phase| lab.events(file, phase)[0]["args"].clone());
        assert_eq!(args, [json!({"a": 1}), json!({"b": 2})]);
    }
    lab.collector("merge t.json t.json --offset 5us -o twice.json").succeeded();
    assert_eq!(arrows(&lab, "twice.json"), ["1@10>2@90", "1@15>2@95"]);
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn real_flows_join_the_zones_that_perfetto_joins() {
    for file in ["kineto-basetime.json.gz", "kineto-epoch-ns.json.gz", "devtools116.json"] {
        let lab = Lab::new();
        lab.collector(&format!("convert {} t.tick", sample(file))).succeeded();
        lab.collector("convert t.tick t.json").succeeded();
        let [pairs] = lab.perfetto("t.json", [
            "with z as (select s.id, tid, (ts - t.start_ts) / 1000 a, (ts + dur - t.start_ts) / 1000 b
               from slice s join thread_track k on k.id = s.track_id join thread using (utid), trace_bounds t)
             select o.tid, o.a, o.b, i.tid, i.a, i.b from flow
             join z o on o.id = slice_out join z i on i.id = slice_in order by 2",
        ]);
        let numbers = |text: &str| -> Vec<i64> {
            text.split(['|', '@', '>']).map(|number| number.parse().unwrap()).collect()
        };
        let mut pairs: Vec<_> = pairs.iter().map(|pair| numbers(pair)).collect();
        let found = arrows(&lab, "t.tick");
        assert!(!found.is_empty() && found.len() == pairs.len(), "{file}: {}", found.len());
        assert!(found == arrows(&lab, "t.json"), "{file}");
        let mut found: Vec<_> = found.iter().map(|arrow| numbers(arrow)).collect();
        found.sort_by_key(|arrow| (arrow[1], arrow[3]));
        for arrow in found {
            let holds = |zone: &[i64], point: &[i64]| {
                // Perfetto gives thread 0 the id of its process.
                (zone[0] == point[0] || point[0] == 0) && (zone[1]..=zone[2]).contains(&point[1])
            };
            let joins =
                |it: &Vec<i64>| holds(&it[..3], &arrow[..2]) && holds(&it[3..], &arrow[2..]);
            pairs.remove(
                pairs.iter().position(joins).unwrap_or_else(|| panic!("{file}: {arrow:?}")),
            );
        }
    }
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn devtools_profiles_have_the_samples_that_perfetto_finds() {
    let (lab, file) = (Lab::new(), sample("devtools116.json"));
    let [wanted] = lab.perfetto(
        &file,
        ["select iif(f.name = '', '(anonymous)', f.name), c.depth, count(*)
         from cpu_profile_stack_sample s join stack_profile_callsite c on c.id = callsite_id
         join stack_profile_frame f on f.id = frame_id group by 1, 2 order by 1, 2"],
    );
    lab.collector(&format!("convert {file} whole.json")).succeeded();
    lab.collector(&format!("split {file} -o parts --every 300ms")).succeeded();
    for file in [&file, "whole.json", "parts"] {
        let mut counts = BTreeMap::<_, u64>::new();
        for it in of_kind(&lab, file, "sample") {
            let name = it["name"].as_str().unwrap().to_owned();
            let depth = it["stack"].as_array().unwrap().len();
            // Perfetto has them on the thread that wrote the chunks, and DevTools on this one.
            assert_eq!(it["tid"], 259);
            *counts.entry((name, depth)).or_default() += 1;
        }
        let row = |((name, depth), count)| format!("{name}|{depth}|{count}");
        assert_eq!(counts.into_iter().map(row).collect::<Vec<_>>(), wanted, "{file}");
    }
    assert!(wanted.iter().any(|row| row.starts_with("gamma|")));
}

#[test]
fn a_profiles_samples_lie_on_its_thread_at_their_times() {
    let node = |id: u64, name: &str, link: &str, to: Value| json!({"id": id, link: to, "callFrame": {"functionName": name, "url": "a.js", "lineNumber": 4}});
    let event = |name: &str, id: &str, tid: u64, ts: u64, data: Value| json!({"ph": "P", "name": name, "id": id, "pid": 1, "tid": tid, "ts": ts, "args": {"data": data}});
    let chunk = |id, ts, nodes: Value, samples: Value, deltas: Value| {
        let data =
            json!({"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": deltas});
        event("ProfileChunk", id, 2, ts, data)
    };
    let first = json!([node(2, "main", "x", json!(0)), node(1, "(root)", "children", json!([2]))]);
    let events = [
        chunk(
            "0x1",
            900,
            json!([node(3, "", "parent", json!(2))]),
            json!([3.0, "8"]),
            json!(["-5", 50]),
        ),
        chunk("0x1", 500, first, json!([2, 2]), json!([10, 20])),
        chunk("0x1", 950, json!([]), json!("broken"), json!([1])),
        chunk("0x2", 950, json!([]), json!([1]), json!([1])),
        event("Profile", "0x1", 1, 100, json!({"startTime": 77})),
    ];
    let lab = Lab::new();
    lab.write("t.json", json!(events).to_string());
    lab.collector("convert t.json t.tick").succeeded().mentioned("lose samples: 2 of them");
    let samples = of_kind(&lab, "t.tick", "sample");
    let found: Vec<_> =
        samples.iter().map(|it| json!([it["tid"], it["start_ns"], it["stack"]])).collect();
    let (main, inner) = (json!(["main", "a.js", 5]), json!(["(anonymous)", "a.js", 5]));
    let wanted = json!([
        [1, 10_000, [main]],
        [1, 25_000, [inner, main]],
        [1, 30_000, [main]],
        [1, 75_000, null]
    ]);
    assert_eq!(json!(found), wanted);
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn clangs_spans_are_named_after_their_headers() {
    let (lab, file) = (Lab::new(), sample("clang19.json"));
    // clang writes each end right behind its beginning.
    let (mut wanted, events) = (BTreeMap::<_, u64>::new(), lab.events(&file, "b"));
    for (begin, end) in events.iter().zip(lab.events(&file, "e")) {
        let path = begin["args"]["detail"].as_str().unwrap();
        let (folder, name) = path.rsplit_once(['/', '\\']).unwrap_or(("", path));
        let name = if folder.is_empty() { name.into() } else { format!("{name} ({folder})") };
        *wanted.entry(name).or_default() +=
            1000 * (end["ts"].as_u64().unwrap() - begin["ts"].as_u64().unwrap());
    }
    lab.collector(&format!("convert {file} t.json")).succeeded();
    for file in [&*file, "t.json"] {
        let rows = lab.report(&format!("{file} --async --top 1000"));
        let totals = rows.into_iter().map(|(name, row)| (name, row["total_ns"].as_u64().unwrap()));
        assert_eq!(totals.collect::<BTreeMap<_, _>>(), wanted);
    }
    assert!(wanted.keys().any(|name| name.starts_with("sal.h (C:")));
}

#[test]
fn so_are_the_zones_of_older_clangs() {
    let lab = Lab::new();
    let zone = |ts: u64, args: Value| json!({"ph": "X", "name": "Source", "ts": ts, "dur": 1, "args": args});
    let zones = [zone(1, json!({"detail": "/usr/include/stdio.h"})), zone(5, json!({"n": 1}))];
    lab.write("t.json", json!(zones).to_string());
    lab.collector("convert t.json u.json").succeeded();
    assert_eq!(lab.counts("u.json"), "Source:1 stdio.h (/usr/include):1");
    let zones = lab.events("u.json", "X");
    assert_eq!(zones.iter().map(|zone| &zone["name"]).collect::<Vec<_>>(), ["Source", "Source"]);
}
