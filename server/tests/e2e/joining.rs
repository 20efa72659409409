//! `merge` of traces that different tools took of one run.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};
use serde_json::{Value, json};

use crate::support::Lab;

fn zone(name: &str, ts: u64, dur: u64) -> Value {
    json!({"ph": "X", "name": name, "pid": 7, "tid": 7, "ts": ts, "dur": dur})
}

/// As viztracer's command line writes it: on the monotonic clock, with no wall clock.
fn write_viztracer(lab: &Lab, zones: &[Value]) {
    let metadata = json!({"overflow": false, "version": "1.1.1"});
    lab.write(
        "viz.json",
        json!({"traceEvents": zones, "viztracer_metadata": metadata}).to_string(),
    );
}

/// A profile of 5 ms that begins at this Unix time in microseconds, with an operator 1 ms into it.
fn write_pytorch(lab: &Lab, unix: u64) {
    let profile = json!({"ph": "X", "cat": "Trace", "name": "PyTorch Profiler (0)",
        "pid": "Spans", "tid": "PyTorch Profiler", "ts": 900_000, "dur": 5000});
    let events = [profile, zone("aten::mm", 901_000, 100)];
    let base = (unix - 900_000) * 1000;
    lab.write(
        "torch.json",
        json!({"traceEvents": events, "baseTimeNanoseconds": base}).to_string(),
    );
}

/// Merges the two. Returns the microseconds from the start of `forward` to the operator, and the warnings.
fn lead(lab: &Lab) -> (i64, String) {
    let done = lab.collector("merge viz.json torch.json -o m.tick --force").succeeded();
    let start = |name: &str| {
        let events = lab.json("dump m.tick --json --count 100");
        let event = events.as_array().unwrap().iter().find(|event| event["name"] == name);
        event.unwrap()["start_ns"].as_i64().unwrap()
    };
    ((start("aten::mm") - start("forward")) / 1000, done.stderr)
}

#[test]
fn why_finds_a_function_by_its_short_name() {
    let lab = Lab::new();
    let names = [
        "step (/a (b)/job.py:22)",
        "Model.forward (/m.py:1)",
        "A.run (/m.py:2)",
        "B.run (/m.py:3)",
    ];
    let calls = (0..40).map(|at| zone(names[at as usize % 4], 1000 * at, 100 + at));
    write_viztracer(&lab, &Vec::from_iter(calls));
    for (short, whole) in [("step", names[0]), ("Model.forward", names[1]), ("forward", names[1])] {
        assert_eq!(lab.json(&format!("why viz.json {short} --json"))["subject"]["name"], whole);
    }
    lab.collector("why viz.json run").mentioned("`run` could be `A.run (/m.py:2)` or `B.run");
}

#[test]
fn viztracer_is_aligned_by_the_calls_of_pytorchs_profiler() {
    let lab = Lab::new();
    write_pytorch(&lab, 1_700_000_000_000_000);
    let enable = |ts| zone("torch._C._autograd._enable_profiler", ts, 180);
    let disable = |ts| zone("torch._C._autograd._disable_profiler", ts, 900);
    let forward = zone("forward", 50_990, 200);
    // The profile is of the second of three runs.
    let runs = [(10_000, 15_400), (50_000, 55_000), (80_000, 84_700)];
    let calls = runs.iter().flat_map(|&(start, end)| [enable(start), disable(end)]);
    write_viztracer(&lab, &calls.chain([forward.clone()]).collect::<Vec<_>>());
    let (micros, warnings) = lead(&lab);
    assert!(micros == 10 && warnings.contains("to within 181 µs"), "{micros} {warnings}");

    // The first call has left viztracer's buffer.
    write_viztracer(&lab, &[forward.clone(), disable(55_000)]);
    assert_eq!(lead(&lab).0, 10);

    write_viztracer(&lab, &[forward, enable(50_000), disable(90_000)]);
    assert!(lead(&lab).1.contains("viz.json: it has no wall clock to align by"));
}

#[test]
fn viztracer_is_aligned_by_the_clock_of_the_machine_that_made_it() {
    let lab = Lab::new();
    let unix = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as u64;
    let uptime = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap().as_micros() as u64;
    write_pytorch(&lab, unix + 4_999_000);
    write_viztracer(&lab, &[zone("forward", uptime, 10_000_000)]);
    let (micros, warnings) = lead(&lab);
    // A busy machine may pause between its readings of the two clocks.
    assert!(micros.abs_diff(5_000_000) < 500_000, "{micros}");
    assert!(!warnings.contains("warning"), "{warnings}");
}

#[test]
fn two_traces_of_one_process_become_one_process() {
    let lab = Lab::new();
    lab.record("labels basics").succeeded();
    let events = lab.events("trace.json", "X");
    let outer = events.iter().find(|zone| zone["name"] == "basics").unwrap();
    let (pid, tid, ts) = (&outer["pid"], &outer["tid"], outer["ts"].as_f64().unwrap());
    // The other tool counts from a second earlier.
    let base = lab.read_json("trace.json")["baseTimeNanoseconds"].as_u64().unwrap() - 1_000_000_000;
    let events = json!([
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": "python"}},
        {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": "worker"}},
        {"ph": "X", "name": "step", "pid": pid, "tid": tid, "ts": ts + 999_999.0, "dur": 600e6},
        {"ph": "X", "name": "kernel", "pid": 0, "tid": 7, "ts": ts + 1e6, "dur": 1},
    ]);
    lab.write(
        "torch.json",
        json!({"traceEvents": events, "baseTimeNanoseconds": base}).to_string(),
    );

    for (inputs, names) in [
        ("trace.tick torch.json", "my game|the main thread"),
        ("torch.json trace.tick", "python|worker"),
    ] {
        lab.collector(&format!("merge {inputs} -o m.json --force --same-process")).succeeded();
        let [found] = lab.perfetto(
            "m.json",
            ["select a.name, p.pid, p.name, t.name from slice s join slice a on a.id = s.parent_id
             join thread_track k on k.id = s.track_id join thread t using (utid)
             join process p using (upid) where s.name = 'basics'"],
        );
        assert_eq!(found, [format!("step|{pid}|{names}")]);
        assert_eq!(lab.info("m.json")["processes"], 2);
        assert!(lab.collector("info m.json").stdout.contains("exit with status 0"));
    }
    lab.collector("merge trace.tick torch.json -o apart.tick").succeeded();
    assert_eq!(lab.info("apart.tick")["processes"], 3);
    lab.write_zones("other.json", ["a 1 0 1"]);
    lab.collector("merge torch.json other.json -o n.tick --same-process")
        .succeeded()
        .mentioned("other.json: none of its processes has the id");
}
