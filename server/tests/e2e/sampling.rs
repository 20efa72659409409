//! `run --sample`, on optimised builds with no frame pointers.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::LazyLock;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{COLLECTOR, Lab, Running, built, cannot_sample, shared};

pub static PROGRAM: LazyLock<String> = LazyLock::new(|| {
    let (target, mut cargo) =
        (format!("{}/optimised", env!("CARGO_TARGET_TMPDIR")), Command::new(env!("CARGO")));
    // Only the program itself is optimised. The rest is built already.
    cargo.args(
        "rustc -q -p tickscope-test-programs --bin hidden-work --features tracing-enabled"
            .split(' '),
    );
    cargo.args([
        "--target-dir",
        &format!("{}/programs", env!("CARGO_TARGET_TMPDIR")),
        "--",
        "-Copt-level=3",
        "-Cdebug-assertions=off",
        "-Cforce-frame-pointers=no",
    ]);
    let linked = built("hidden-work");
    assert!(cargo.status().unwrap().success());
    let _ = std::fs::remove_file(&target);
    std::fs::hard_link(linked, &target).unwrap();
    target
});

/// The share of a zone's samples that have this function on their stack, in percent.
pub fn share(lab: &Lab, file: &str, zone: &str, function: &str) -> f64 {
    let rows = lab.json(&format!("report {file} --samples --json --zone {zone} --name {function}"));
    rows[0]["total_percent"].as_f64().unwrap_or(0.0)
}

#[test]
fn hidden_functions_and_waiting_are_found_under_their_zones() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    lab.write("start.sh", format!("{} 1500; true", *PROGRAM));
    lab.trace("--sample -- sh start.sh").succeeded();
    lab.collector("merge trace.json -o merged.tick").succeeded();
    for file in ["trace.tick", "trace.json", "merged.tick"] {
        let shares = [
            "^hidden_work::three_quarters$",
            "^hidden_work::one_quarter$",
            "churn$",
            "thread_start$",
        ]
        .map(|name| share(&lab, file, "split", name));
        assert!(
            (shares[0] - 75.0).abs() < 3.0
                && (shares[1] - 25.0).abs() < 3.0
                && shares[2] > 97.0
                && shares[3] > 97.0,
            "{shares:?}"
        );
        let zone = &lab.report(file)["half asleep"];
        let [running, waiting, total] =
            ["running_ns", "waiting_ns", "total_ns"].map(|key| zone[key].as_u64().unwrap());
        assert!(
            running >= 95_000_000 && waiting >= 99_000_000 && running + waiting == total,
            "{zone}"
        );
        assert_eq!(lab.columns(&format!("report {file} --json"), &["count"]), "1; 1");
    }
    let info = lab.info("trace.tick");
    let names: Vec<_> =
        info["process_list"].as_array().unwrap().iter().map(|process| &process["name"]).collect();
    assert!(
        names.len() == 2 && names.contains(&&json!("sh")) && names.contains(&&json!("optimised")),
        "{names:?}"
    );
    let frames = lab.read_json("trace.json")["stackFrames"].take();
    let mut source = include_str!("../programs/src/bin/hidden-work.rs").lines();
    let line = source.position(|line| line.contains("churn(100_000)")).unwrap() + 1;
    let is_placed = |frame: &Value| {
        frame["name"] == "hidden_work::three_quarters"
            && frame["file"].as_str().unwrap().ends_with("hidden-work.rs")
            && frame["line"] == line
    };
    assert!(frames.as_object().unwrap().values().any(is_placed));
    lab.collector("convert trace.tick t.folded").succeeded();
    let folded = std::fs::read_to_string(lab.path("t.folded")).unwrap();
    let stacks = folded.lines().filter(|line| line.contains("three_quarters"));
    let zones: BTreeSet<_> = stacks.filter_map(|line| line.split(';').next()).collect();
    assert_eq!(zones, BTreeSet::from(["split"]));
    assert_eq!(
        info["samples"],
        folded
            .lines()
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    );
}

#[test]
fn the_cpp_example_splits_75_to_25_and_opens_elsewhere() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    lab.trace(&format!(
        "--sample --sample-rate 2000 -- {} 500",
        lab.build_example("convolution", "ON")
    ))
    .succeeded();
    std::fs::remove_dir_all(lab.path("ON")).unwrap();
    let shares = ["convolve_upper", "convolve_lower", "^main$", "__libc_start_main"]
        .map(|name| share(&lab, "trace.tick", "conv2", name));
    assert!(
        (shares[0] - 75.0).abs() < 3.0
            && (shares[1] - 25.0).abs() < 3.0
            && shares[2] > 97.0
            && shares[3] > 97.0,
        "{shares:?}"
    );
    assert_eq!(
        lab.perfetto("trace.json", ["select count(*) from slice where name = 'conv2'"]),
        [["500"]]
    );

    lab.collector("convert trace.tick t.parquet").succeeded();
    lab.write("q.py", "import duckdb\nprint(duckdb.sql(\"select count(*) from 't.parquet' where kind = 'sample' and parent = 'conv2' and stack like '%;convolve_lower%'\").fetchone()[0])");
    let rows = lab.json("report trace.tick --samples --json --zone conv2 --name convolve_lower");
    assert_eq!(lab.tool("python3", "q.py").trim(), rows[0]["total_samples"].to_string());
}

#[test]
fn a_stripped_program_with_no_zones_shows_module_and_offset() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    lab.tool("strip", &format!("{} -o bare", *PROGRAM));
    lab.trace("TICKSCOPE=off --sample -- ./bare 100").succeeded();
    assert!(
        lab.columns("report trace.json --samples --json --top 1", &["name"]).starts_with("bare+0x")
    );
    assert_eq!(lab.zones("trace.json"), [0; 3]);
}

#[test]
fn lost_samples_are_counted() {
    if cannot_sample() {
        return;
    }
    let lab = Lab::new();
    lab.write("start.sh", format!("echo; read x; {0} 1500; echo; read x; {0} 100", *PROGRAM));
    let mut collector = Running::start(
        &mut lab
            .command(COLLECTOR, "TICKSCOPE_EXIT_WAIT=10ms run --sample -o t.json -- sh start.sh"),
    );
    collector.line();
    collector.signal(Signal::STOP);
    collector.tell();
    collector.line();
    collector.signal(Signal::CONT);
    collector.tell();
    collector.wait().succeeded().mentioned("were lost or throttled, and show as gaps");
    assert!(lab.info("t.json")["lost_samples"].as_u64().unwrap() > 150);
    let zone = &lab.report("t.json")["split"];
    let [running, waiting, total] =
        ["running_ns", "waiting_ns", "total_ns"].map(|key| zone[key].as_u64().unwrap());
    assert!(total - running - waiting > 100_000_000, "lost time is no waiting: {zone}");
}

#[test]
fn where_the_kernel_refuses_zones_are_still_recorded() {
    let (lab, program) = (Lab::new(), built("program"));
    let done = Running::start(&mut lab.command(
        &built("no-perf"),
        &format!("{COLLECTOR} run --sample -o t.tick -- {program} zones=7"),
    ))
    .wait()
    .succeeded();
    done.mentioned("not sampling, but still recording zones: the kernel refuses perf_event_open");
    done.mentioned("kernel.perf_event_paranoid");
    assert_eq!(lab.counts("t.tick"), "work:7");
}

#[test]
#[ignore = "needs other programs' traces in TICKSCOPE_SHARED"]
fn other_programs_samples_feed_the_same_report() {
    let lab = Lab::new();
    for (file, count) in [("hermes.json", 151), ("chrome-samples.json.gz", 10_441)] {
        let file = shared("traces").join(file).display().to_string();
        lab.collector(&format!("filter {file} -o t.json --force")).succeeded();
        let [rows, again] =
            [&*file, "t.json"].map(|file| lab.json(&format!("report {file} --samples --json")));
        assert_eq!(
            rows.as_array()
                .unwrap()
                .iter()
                .map(|row| row["self_samples"].as_u64().unwrap())
                .sum::<u64>(),
            count
        );
        assert!(rows == again && rows.as_array().unwrap().len() > 100);
    }
}
