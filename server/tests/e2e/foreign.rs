//! The traces of twenty other programs.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::{Lab, Running, shared};

type Row = BTreeMap<String, String>;

fn sources() -> Vec<Row> {
    let mut table = csv::ReaderBuilder::new()
        .delimiter(b'\t')
        .quoting(false)
        .from_path(shared("traces/SOURCES.tsv"))
        .unwrap();
    let rows: Vec<Row> = table.deserialize().map(Result::unwrap).collect();
    assert!(rows.len() >= 20);
    rows
}

fn sample(name: &str) -> String {
    shared("traces").join(name).display().to_string()
}

/// The slices, as Perfetto counts them, and the sum of those that are finished.
fn slices(lab: &Lab, file: &str) -> (u64, u64) {
    let (info, number) = (lab.info(file), |value: &Value| value.as_u64().unwrap_or(0));
    let instants: u64 =
        ["i", "I", "R", "n"].iter().map(|phase| number(&info["phases"][phase])).sum();
    let rows =
        ["--tree", "--async"].map(|subject| lab.json(&format!("report {file} --json {subject}")));
    let times = rows
        .iter()
        .flat_map(|rows| rows.as_array().unwrap())
        // A device's name stands above its zones, and has no calls.
        .filter(|row| row["count"] != 0)
        .map(|row| number(&row["total_ns"]) - number(&row["unfinished_ns"]));
    let unfinished: u64 = lab.report(file).values().map(|row| number(&row["unfinished_ns"])).sum();
    let count = number(&info["zones"]) + number(&info["async_spans"]) + instants;
    (count, times.sum::<u64>() - unfinished)
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn counts_and_totals_are_right() {
    for row in sources() {
        let (lab, file) = (Lab::new(), &*row["file"]);
        lab.collector(&format!("convert {} t.tick", sample(file))).succeeded();
        let info = lab.info("t.tick");
        let phases = info["phases"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(phase, count)| format!("{phase}={count}"));
        assert_eq!(phases.collect::<Vec<_>>().join(" "), row["events_by_phase"], "{file}");

        let (count, total) = slices(&lab, "t.tick");
        let oracle = |key: &str| row[key].parse::<u64>().unwrap();
        // Where Perfetto loses events, we have those that the caveat names, too.
        match file {
            "fuchsia.json.gz" => assert_eq!(count, 66_373 + 302 + 45 + 327),
            "chrome-samples.json.gz" => assert_eq!(count, oracle("slices") + 18),
            "kineto-epoch-ns.json.gz" => assert_eq!(count, oracle("slices") + 774),
            "bazel-local.json.gz" | "speedscope-unterminated.json" => {
                assert_eq!(count, oracle("slices") + 1)
            }
            _ => {
                assert_eq!((count, total), (oracle("slices"), oracle("sum_dur_ns")), "{file}");
                assert_eq!(info["plot_samples"], oracle("counter_samples"), "{file}");
                assert_eq!(info["unfinished_zones"], oracle("unfinished_slices"), "{file}");
            }
        }
        if file == "tracing-chrome.json" {
            assert_eq!(info["threads"], 4);
        }
    }
}

/// Microseconds in decimals, to the nearest nanosecond.
fn nanos(raw: &RawValue) -> i128 {
    let text = raw.get().trim_matches('"');
    if text.contains(['e', 'E']) {
        return (text.parse::<f64>().unwrap() * 1000.0).round() as i128;
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let tenths: i128 = format!("{whole}{:0<4.4}", fraction).parse().unwrap();
    (tenths + 5 * tenths.signum()) / 10
}

/// A file as serde_json reads it: its other keys, and its events with times in nanoseconds.
fn read_plainly(text: &str) -> (BTreeMap<String, Value>, Vec<BTreeMap<String, Value>>) {
    let text = match text.trim().strip_prefix('[') {
        Some(events) => {
            format!(r#"{{"traceEvents":[{}]}}"#, events.trim_end_matches([']', ',', '\n']))
        }
        None => text.to_owned(),
    };
    let mut keys: BTreeMap<String, &RawValue> = serde_json::from_str(&text).unwrap();
    let events: Vec<BTreeMap<String, &RawValue>> =
        serde_json::from_str(keys.remove("traceEvents").unwrap().get()).unwrap();
    let value = |raw: &RawValue| raw.get().parse::<Value>().unwrap();
    let keys: BTreeMap<_, _> = keys.into_iter().map(|(key, raw)| (key, value(raw))).collect();
    let shift = keys.get("tickscope").and_then(|own| own["shift_ns"].as_i64()).unwrap_or(0);
    let events = events.into_iter().map(|event| {
        let shift = if event["ph"].get() == r#""M""# { 0 } else { shift.into() };
        let thread = format!("{}/{}", event["pid"], event.get("tid").map_or("", |tid| tid.get()));
        let real_tid = keys.get("tickscope").and_then(|own| own["real_tids"].get(thread));
        let members = event.into_iter().map(|(key, raw)| {
            let value = match &*key {
                "tid" => real_tid.cloned().unwrap_or_else(|| value(raw)),
                "ts" => json!((nanos(raw) - shift) as i64),
                "dur" => json!(nanos(raw) as i64),
                _ => value(raw),
            };
            (key, value)
        });
        members.filter(|(key, value)| value != "" || !matches!(&**key, "name" | "cat")).collect()
    });
    let events = events.collect();
    (keys, events)
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn a_round_trip_loses_nothing() {
    for row in sources() {
        let (lab, file) = (Lab::new(), &*row["file"]);
        lab.collector(&format!("convert {} t.tick", sample(file))).succeeded();
        lab.collector("convert t.tick t.json").succeeded();
        let bytes = std::fs::read(sample(file)).unwrap();
        let text = match file.ends_with(".gz") {
            true => std::io::read_to_string(flate2::read::MultiGzDecoder::new(&*bytes)).unwrap(),
            false => String::from_utf8(bytes).unwrap(),
        };
        let (keys, events) = read_plainly(&text);
        let (new_keys, new_events) =
            read_plainly(&std::fs::read_to_string(lab.path("t.json")).unwrap());
        for (key, value) in &keys {
            assert!(new_keys.get(key) == Some(value), "{file}: {key}");
        }

        let place = |event: &BTreeMap<String, Value>, time: &Value| {
            json!([event.get("pid"), event.get("tid"), time]).to_string()
        };
        let mut at = BTreeMap::<String, Vec<_>>::new();
        for event in &new_events {
            let start = event.get("ts").cloned().unwrap_or_default();
            at.entry(place(event, &start)).or_default().push(event);
            if let (Some(start), Some(duration)) =
                (start.as_i64(), event.get("dur").and_then(Value::as_i64))
            {
                at.entry(place(event, &json!(start + duration))).or_default().push(event);
            }
        }
        for old in events
            .iter()
            .filter(|old| old["ph"] != "M" || old.get("args").is_none_or(|args| args["name"] != ""))
        {
            let is_half = old["ph"] == "B" || old["ph"] == "E";
            let is_joined = is_half || old["ph"] == "X" && !old.contains_key("dur");
            let holds = |new: &&BTreeMap<String, Value>| {
                old.iter().all(|(key, value)| match &**key {
                    "ph" | "ts" | "tts" | "tdur" | "dur" if is_half => true,
                    "args" if is_joined => {
                        value.as_object().unwrap().keys().all(|key| new["args"].get(key).is_some())
                    }
                    _ => new.get(key) == Some(value),
                })
            };
            let near = at.get(&place(old, old.get("ts").unwrap_or(&Value::Null)));
            assert!(
                near.is_some_and(|near| near.iter().any(holds)),
                "{file} lost {old:?}; near it: {near:?}"
            );
        }
        let without_ends = events.iter().filter(|event| event["ph"] != "E").count();
        assert!(
            without_ends.abs_diff(new_events.len()) <= usize::from(file == "clang19.json"),
            "{file}"
        );
        assert_eq!(lab.report("t.json"), lab.report("t.tick"), "{file}");
    }
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn perfetto_reads_all_of_a_converted_file_that_it_read_badly_before() {
    for file in [
        "kineto-epoch-ns.json.gz",
        "tracing-chrome.json",
        "clang19.json",
        "speedscope-unterminated.json",
    ] {
        let lab = Lab::new();
        lab.collector(&format!("convert {} t.json.gz", sample(file))).succeeded();
        let [count] = lab.perfetto("t.json.gz", ["select count(*) from slice"]);
        assert_eq!(count, [slices(&lab, &sample(file)).0.to_string()], "{file}");
    }
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn memory_dumps_are_thinned() {
    let (lab, file) = (Lab::new(), sample("chrome156-memory-infra.json.gz"));
    for (count, detailed, others) in [(0, 0, 0), (2, 2, 0), (4, 3, 1), (9, 3, 3)] {
        let done = lab
            .collector(&format!("filter {file} -o t.json --force --keep-memory-dumps {count}"))
            .succeeded();
        let mut dumps = BTreeMap::<String, bool>::new();
        for event in lab.events("t.json", "v") {
            *dumps.entry(event["id"].to_string()).or_default() |=
                event["args"]["dumps"]["level_of_detail"] == "detailed";
        }
        assert_eq!(
            (dumps.values().filter(|is| **is).count(), dumps.len()),
            (detailed, detailed + others)
        );
        let words = done.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(words.contains(&format!("v 102 {} size 1.1 MB", 17 * dumps.len())), "{words}");
        let zones = lab.events("t.json", "X");
        let is_of_dump = |zone: &Value| zone["cat"].as_str().unwrap().ends_with("memory-infra");
        assert!(!zones.is_empty() && !zones.iter().any(is_of_dump));
    }
}

#[test]
fn the_manuals_query_runs_on_a_folder_of_parquet_files() {
    let lab = Lab::new();
    std::fs::create_dir(lab.path("fleet")).unwrap();
    lab.write_zones("a.json", ["frame 1 0 9000", "solve 1 1000 2000", "solve 1 4000 4000"]);
    lab.write_zones("b.json", ["solve 7 0 6000"]);
    for name in ["a", "b"] {
        lab.collector(&format!("convert {name}.json fleet/{name}.parquet")).succeeded();
    }
    let manual = include_str!("../../../docs/reference/converting.md");
    let query = manual.split("```sql").nth(1).unwrap().split("```").next().unwrap();
    let mut python = Command::new("python3");
    python
        .args(["-c", "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall())", query])
        .current_dir(lab.path(""));
    let rows = Running::start(&mut python).wait().succeeded().stdout;
    assert_eq!(rows, "[('solve', 2, 3, 12.0, 6.0), ('frame', 1, 1, 9.0, 9.0)]\n");
}
