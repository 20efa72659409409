//! Memory, locks, devices, flows and the machine, each with a planted answer.

use serde_json::{Value, json};

use crate::support::{Lab, built};

const FORMATS: [&str; 2] = ["trace.tick", "trace.json"];
const BYTES: &[&str] = &["allocated_bytes", "leaked_bytes"];

fn record(steps: &str) -> Lab {
    let lab = Lab::new();
    lab.trace(&format!("-- {} {steps}", built("resources"))).succeeded();
    lab
}

#[test]
fn bytes_and_leaks_go_to_their_zones_whoever_frees() {
    let lab = record("builder heap");
    for file in FORMATS {
        let of = |zone: &str| {
            lab.columns(&format!("report {file} --memory --json --name {zone}"), BYTES)
        };
        assert_eq!(
            ["leaky", "produce", "grow", "ours"].map(of),
            ["10000000 10000000", "20000000 0", "5100 0", ""]
        );
        let all = lab.collector(&format!("report {file} --memory --json"));
        let rows: Value = serde_json::from_str(&all.stdout).unwrap();
        assert_eq!((&rows[0]["name"], &*all.stderr), (&json!("leaky"), ""));
        let consume = rows.as_array().unwrap().iter().find(|row| row["name"] == "consume").unwrap();
        assert_eq!(consume["leaked_bytes"], 0);

        let leaked: u64 =
            rows.as_array().unwrap().iter().map(|row| row["leaked_bytes"].as_u64().unwrap()).sum();
        assert!(leaked < 10_010_000);
        assert_eq!(
            lab.columns(&format!("report {file} --plots --json"), &["name", "last"]),
            format!("heap live bytes {leaked}.0")
        );
    }
}

#[test]
fn a_program_with_no_zone_still_shows_its_leak() {
    let rows = record("leak").json("report trace.tick --memory --json");
    assert!(
        rows[0]["name"] == "(no zone)"
            && (10_000_000..10_010_000).contains(&rows[0]["leaked_bytes"].as_u64().unwrap())
    );
}

#[test]
fn wrong_frees_are_named_and_the_capture_goes_on() {
    let lab = record("pools");
    lab.collector("filter trace.tick -o cut.tick --from 1ns").succeeded();
    for file in ["trace.tick", "trace.json", "cut.tick"] {
        let text = lab.collector(&format!("report {file} --memory")).succeeded().stdout;
        let faults: Vec<_> = text
            .lines()
            .filter_map(|line| line.split_once(", on main at"))
            .map(|(fault, _)| fault)
            .collect();
        assert_eq!(
            faults,
            [
                "double free of 0x40 from arena, in zone careless",
                "unknown free of 0xdead from arena, in zone careless"
            ]
        );
        assert_eq!(
            lab.columns(&format!("report {file} --memory --json --name fill|after"), BYTES),
            "5 5; 640 0"
        );
        assert_eq!(
            lab.columns(&format!("report {file} --plots --json --name arena"), &["max", "last"]),
            "640.0 5.0"
        );
    }
}

#[test]
fn a_pause_in_recording_makes_no_false_fault() {
    for lab in ["pause", "pause-for-good"].map(record) {
        for file in FORMATS {
            lab.collector(&format!("report {file} --memory --json"))
                .said(0, "some allocations and frees are missing");
        }
    }
}

#[test]
fn a_wait_is_timed_and_its_holder_named() {
    let lab = record("contend");
    for file in FORMATS {
        let (lock, zones) =
            (&lab.json(&format!("report {file} --locks --json"))[0], lab.report(file));
        let nanos = |value: &Value| value.as_u64().unwrap();
        assert!(
            (100_000_000..=nanos(&zones["patient"]["total_ns"])).contains(&nanos(&lock["wait_ns"])),
            "{lock}"
        );
        assert!(nanos(&lock["held_ns"]) >= 200_000_000);
        let blocker =
            ["holder", "holder_zone", "waiter", "waiter_zone"].map(|key| &lock["blockers"][0][key]);
        assert_eq!(
            json!([lock["name"], lock["holds"], lock["waits"], blocker]),
            json!(["queue", 2, 1, ["holder", "hog", "main", "patient"]])
        );
    }
    let [spans] = lab.perfetto(
        "trace.json",
        ["select category, count(*) from slice where name = 'queue' group by 1"],
    );
    assert_eq!(spans, ["tickscope.lock.hold|2", "tickscope.lock.wait|1"]);
}

#[test]
fn a_wait_that_never_ends_shows_its_holder_too() {
    let lab = Lab::new();
    lab.trace(&format!("-- {} deadlock", built("resources"))).mentioned("saved");
    assert!(
        lab.collector("report trace.json --locks")
            .stdout
            .contains("holder in hog blocked main in patient")
    );
}

#[test]
fn the_locks_behave_as_std_s() {
    let locks =
        record("lock-api").columns("report trace.tick --locks --json", &["name", "holds", "waits"]);
    let line = include_str!("../programs/src/bin/resources.rs")
        .lines()
        .position(|line| line.contains("Mutex::new(1)"))
        .unwrap()
        + 1;
    assert!(
        locks.contains("table 3 0") && locks.contains(&format!("resources.rs:{line} 4 0")),
        "{locks}"
    );
}

#[test]
fn a_device_is_aligned_by_its_pairs() {
    let lab = Lab::new();
    let run = lab.trace(&format!("-- {} device", built("resources"))).succeeded();
    run.mentioned("track `queue` drops its zones until `calibrate`");
    let [zones, around] = lab.perfetto(
        "trace.json",
        ["select t.name, s.name, depth, cast(round(dur / 1e6) as int), cast(round((ts - (select ts from slice where name = 'pass')) / 1e6) as int)
          from slice s join thread_track k on k.id = track_id join thread t using (utid) where dur > 0 order by ts, depth",
         "select count(*) from slice before, slice pass, slice after where (before.name, pass.name, after.name) = ('before', 'pass', 'after')
          and pass.ts - 50e6 between before.ts - 1e6 and after.ts + 1e6"],
    );
    assert_eq!(zones, ["queue|pass|0|30|0", "queue|draw|1|10|0", "queue|present|0|10|30"]);
    assert_eq!(around, ["1"], "the pass begins 50 ms after the first pair");
    assert_eq!(lab.zones("trace.tick"), [3, 1, 0]);
}

#[test]
fn a_flow_joins_two_zones() {
    let lab = record("flows");
    lab.collector("merge trace.json -o again.json").succeeded();
    for file in ["trace.json", "again.json"] {
        let [flows] = lab.perfetto(file, ["select a.name, b.name from flow join slice a on a.id = slice_out join slice b on b.id = slice_in"]);
        assert_eq!((flows, &lab.info(file)["flows"]), (vec!["submit|run".into()], &json!(1)));
    }
}

#[test]
fn the_machine_is_read_from_the_kernels_layout() {
    let lab = Lab::new();
    let write = |path: &str, text: &str| {
        std::fs::create_dir_all(lab.path(path).parent().unwrap()).unwrap();
        // In place and in one step, as the kernel's counters change.
        let file =
            std::fs::File::options().write(true).create(true).truncate(false).open(lab.path(path));
        std::io::Write::write_all(&mut file.unwrap(), format!("{text}\n").as_bytes()).unwrap();
    };
    for (cpu, package, core) in [(0, 0, 0), (1, 1, 4), (10, 0, 0)] {
        write(
            &format!("sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"),
            &package.to_string(),
        );
        write(&format!("sys/devices/system/cpu/cpu{cpu}/topology/core_id"), &core.to_string());
    }
    for (domain, name) in [("0", "package-0"), ("0:0", "core")] {
        for (file, text) in
            [("name", name), ("max_energy_range_uj", "10000000"), ("energy_uj", "9000000")]
        {
            write(&format!("sys/class/powercap/intel-rapl:{domain}/{file}"), text);
        }
    }
    let collector = lab.listen("--once -o trace.json");
    let mut program = lab.program(
        &collector.address,
        "TICKSCOPE_SYSFS=sys last sleep=400 flush=60000 hear sleep=400 flush=60000",
    );
    program.line();
    write("sys/class/powercap/intel-rapl:0/energy_uj", "2000000");
    program.wait().succeeded();
    collector.process.wait().succeeded();

    let samples = |name: &str| {
        let named =
            lab.events("trace.json", "C").into_iter().filter(|sample| sample["name"] == name);
        named
            .map(|sample| {
                [&sample["ts"], &sample["args"]["value"]].map(|number| number.as_f64().unwrap())
            })
            .collect::<Vec<_>>()
    };
    let joules = |name: &str| {
        samples(name)
            .array_windows()
            .map(|[before, now]| (now[0] - before[0]) / 1e6 * now[1])
            .sum::<f64>()
    };
    assert!(
        (joules("power package-0") - 3.0).abs() < 1e-6 && joules("power package-0 core") == 0.0
    );
    assert!(
        (1e6..1e8).contains(&samples("resident memory")[0][1]) && samples("process CPU").len() >= 2
    );
    let cpus = &lab.info("trace.json")["process_list"][0]["cpus"];
    assert_eq!(cpus[2], json!({"cpu": 10, "package": 0, "die": null, "core": 0, "thread": 1}));
}

#[test]
fn a_missing_source_is_told_and_not_plotted() {
    let lab = Lab::new();
    lab.record("TICKSCOPE_SYSFS=nowhere last sleep=400");
    let text = lab.collector("info trace.json").stdout;
    assert!(
        text.contains("not measured: there is no RAPL counter")
            && text.contains("describes no processor"),
        "{text}"
    );
    assert_eq!(
        lab.columns("report trace.json --plots --json", &["name"]),
        "process CPU; resident memory"
    );
    lab.record("TICKSCOPE_MACHINE=off last sleep=400");
    assert_eq!(lab.info("trace.json")["automatic_samples"], 0);
}
