//! Devices in the traces of PyTorch and of Perfetto.

use serde_json::{Value, json};

use crate::support::packets::{file, interned, packet, proto};
use crate::support::{Lab, shared};

fn zone(name: &str, category: &str, (pid, tid): (u32, u32), [ts, dur]: [u64; 2]) -> Value {
    json!({"ph": "X", "name": name, "cat": category, "pid": pid, "tid": tid, "ts": ts, "dur": dur})
}

fn rows(list: &Value, keys: &[&str]) -> String {
    let cells = |row: &Value| {
        Vec::from_iter(keys.iter().map(|key| row[key].to_string().replace('"', ""))).join(" ")
    };
    Vec::from_iter(list.as_array().unwrap().iter().map(cells)).join("; ")
}

#[test]
fn busy_idle_and_launched_times_are_exact() {
    let (lab, host) = (Lab::new(), (100, 100));
    let mut events = vec![
        zone("step", "user_annotation", host, [0, 1000]),
        zone("load", "cpu_op", host, [0, 300]),
        zone("forward", "cpu_op", host, [300, 100]),
        zone("step", "gpu_user_annotation", (0, 7), [349, 402]),
        // A worker that launches nothing has no part in the device's idle time.
        zone("decode", "cpu_op", (100, 101), [0, 1000]),
    ];
    events[2]["args"] = json!({"layer": 3});
    for (id, name, stream, times) in [(1, "gemm", 7, [350, 400]), (2, "copy", 8, [700, 100])] {
        let point = |phase, (pid, tid), ts| json!({"ph": phase, "id": id, "pid": pid, "tid": tid, "ts": ts, "cat": "ac2g", "name": "ac2g", "bp": "e"});
        events.extend([
            zone("cudaLaunchKernel", "cuda_runtime", host, [310 + 10 * id, 5]),
            zone(name, "kernel", (0, stream), times),
        ]);
        events.extend([point("s", host, 310 + 10 * id), point("f", (0, stream), times[0])]);
    }
    lab.write("t.json", json!({"traceEvents": events}).to_string());
    let ask = |options: &str| {
        let report = lab.json(&format!("report t.json --gpu --json {options}"));
        let lists = [
            ("devices", ["name", "busy_ns", "idle_ns"]),
            ("kernels", ["name", "device", "total_ns"]),
            ("zones", ["name", "device_ns", "idle_ns"]),
        ];
        lists.map(|(list, keys)| rows(&report[list], &keys))
    };
    let zones = "step 500000 550000; forward 500000 50000; load 0 300000";
    assert_eq!(ask(""), ["GPU 0 450000 550000", "gemm GPU 0 400000; copy GPU 0 100000", zones]);
    assert_eq!(
        ask("--from 600us --to 900us"),
        [
            "GPU 0 200000 100000",
            "gemm GPU 0 150000; copy GPU 0 100000",
            "step 250000 100000; forward 250000 0"
        ]
    );
    assert_eq!(
        lab.columns("report t.json --name step --json", &["device", "total_ns"]),
        "null 1000000; GPU 0 402000"
    );
    assert_eq!(
        lab.columns("report t.json --name step --tree --json", &["depth", "name"]),
        "0 step; 0 GPU 0; 1 step"
    );
    assert_eq!(
        lab.columns("report t.json --category kernel --group-by layer --json", &["name", "group"]),
        "gemm 3; copy 3"
    );
}

#[test]
fn why_names_the_straggler_and_what_made_it_late() {
    for (late, expected) in [
        ("gemm", json!([1, "gemm", 5_000_000])),
        ("load", json!([1, "load", 5_000_000])),
        ("", json!([null, null, null])),
    ] {
        let lab = Lab::new();
        std::fs::create_dir(lab.path("ranks")).unwrap();
        for rank in 0..4 {
            let [load, gemm] =
                ["load", "gemm"].map(|name| if (rank, name) == (1, late) { 6000 } else { 1000 });
            let step = |start: u64| {
                [
                    zone("train_step", "user_annotation", (100, 100), [start, 9000]),
                    zone("load", "cpu_op", (100, 100), [start, load]),
                    zone(
                        "cudaStreamSynchronize",
                        "cuda_runtime",
                        (100, 100),
                        [start + load, 8500 - load],
                    ),
                    zone("gemm", "kernel", (0, 7), [start + load, gemm]),
                    zone(
                        "ncclDevKernel_AllReduce",
                        "kernel",
                        (0, 7),
                        [start + load + gemm, 8000 - load - gemm],
                    ),
                ]
            };
            let events = Vec::from_iter((0..10).flat_map(|at| step(10_000 * at)));
            let trace = json!({"traceEvents": events, "distributedInfo": {"rank": rank}, "baseTimeNanoseconds": 1_700_000_000_000_000_000_u64});
            lab.write(&format!("ranks/rank{rank}.json"), trace.to_string());
        }
        let found = &lab.json("why ranks train_step --json")["straggler"];
        assert_eq!(json!([found["rank"], found["name"], found["excess_ns"]]), expected);
        let devices = rows(&lab.json("report ranks --gpu --json")["devices"], &["name"]);
        assert!((0..4).all(|rank| devices.contains(&format!("GPU 0 of rank {rank}"))), "{devices}");
    }
}

#[test]
fn perfettos_render_stages_are_a_devices_zones() {
    let lab = Lab::new();
    let names = proto().with(24, interned(1, "graphics")).with(24, interned(2, "binning"));
    let stage = |time, gpu| {
        let field = proto().with(1, "target").with(2, "shadows");
        packet().int(8, time).with(
            53,
            proto().int(1, time).int(2, 500).int(11, gpu).int(13, 1).int(14, 2).with(6, field),
        )
    };
    lab.write(
        "t.pftrace",
        file([packet().int(13, 1).with(12, names), stage(1000, 0), stage(2000, 0), stage(2200, 1)]),
    );
    let ours = lab.columns(
        "report t.pftrace --where target=shadows --json",
        &["name", "device", "count", "total_ns"],
    );
    assert_eq!(ours, "binning GPU 0 2 1000; binning GPU 1 1 500");
    assert_eq!(
        lab.perfetto("t.pftrace", ["select name || ' ' || sum(dur) from slice group by name"]),
        [["binning 1500"]]
    );
}

#[test]
#[ignore = "needs the shared traces"]
fn why_blames_the_host_for_one_step_and_the_gpu_for_another() {
    let (lab, trace) = (Lab::new(), shared("cases/gpu/h100-steps.json.gz"));
    let why = |step: &str| lab.json(&format!("why {} {step} --json", trace.display()));
    let third = why("ProfilerStep");
    assert_eq!(third["subject"]["name"], "ProfilerStep#3");
    assert!((250_000..350_000).contains(&third["subject"]["typical_ns"].as_i64().unwrap()));
    assert_eq!([&third["causes"][0]["kind"], &third["causes"][0]["name"]], ["zone", "load"]);
    assert_eq!(third["fields"], json!([]));
    let cause = &why("ProfilerStep#7")["causes"][0];
    let kernel = &cause["behind"][0];
    assert_eq!(
        [&cause["kind"], &kernel["path"][1], &kernel["device"]],
        ["gpu", "forward", "GPU 0"]
    );
    assert!(
        kernel["name"].as_str().unwrap().contains("gemm")
            && kernel["excess_ns"].as_i64() > Some(12_000_000)
    );
    assert_eq!(lab.json(&format!("info {} --json", trace.display()))["processes"], 5);
}

#[test]
#[ignore = "needs the shared traces"]
fn busy_times_equal_a_plain_sum_of_intervals() {
    let names = [
        "cases/gpu/h100-steps",
        "cases/gpu/h100-bert",
        "cases/gpu/vllm-graph",
        "traces/kineto-epoch-ns",
        "traces/kineto-basetime",
    ];
    let times = regex::Regex::new(r#""(ts|dur)": *([\d.]+)"#).unwrap();
    for path in names.map(|name| shared(&format!("{name}.json.gz"))) {
        let lab = Lab::new();
        let events = lab.tool("gzip", &format!("-dc {}", path.display()));
        // As texts, since a double cannot hold these nanoseconds.
        let events = times.replace_all(&events, r#""$1":"$2""#);
        let nanos = |micros: &Value| {
            let (whole, fraction) =
                micros.as_str().unwrap().split_once('.').unwrap_or((micros.as_str().unwrap(), ""));
            format!("{whole}{fraction:0<3.3}").parse::<i64>().unwrap()
        };
        let events: Value = serde_json::from_str(&events).unwrap();
        let is_work = |it: &&Value| {
            ["kernel", "gpu_memcpy", "gpu_memset"].iter().any(|category| it["cat"] == *category)
        };
        let work = events["traceEvents"].as_array().unwrap().iter().filter(is_work);
        let mut intervals =
            Vec::from_iter(work.map(|it| (nanos(&it["ts"]), nanos(&it["ts"]) + nanos(&it["dur"]))));
        intervals.sort();
        let (busy, _) = intervals.iter().fold((0, 0), |(busy, until), &(from, to)| {
            (busy + (to - from.max(until)).max(0), until.max(to))
        });
        let report = lab.json(&format!("report {} --gpu --json", path.display()));
        assert!(
            !rows(&report["zones"], &["name"]).contains("(no zone)")
                || path.ends_with("kineto-epoch-ns.json.gz")
        );
        assert_eq!(rows(&report["devices"], &["busy_ns"]), busy.to_string(), "{}", path.display());
    }
}
