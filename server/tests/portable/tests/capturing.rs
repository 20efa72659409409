//! The ways from a program to a file.

use std::net::TcpListener;

use crate::lab::{Lab, PROGRAM};

#[test]
fn run_saves_both_files_with_every_zone() {
    let lab = Lab::new();
    lab.collector(&format!("run -o trace.json.gz -- {PROGRAM} open zones=5000 threads=3"));
    assert_eq!(lab.files("."), ["trace.json.gz", "trace.tick"]);
    for file in lab.files(".") {
        assert_eq!(lab.counts(&file), "open:1 work:5003");
    }
}

#[test]
fn a_file_and_a_snapshot_need_no_collector() {
    let lab = Lab::new();
    let done = lab
        .start(PROGRAM, "TICKSCOPE_FILE=all.tick zones=70 snapshot=early.tick zones=30 exit")
        .wait();
    assert_eq!((done.status, &*done.stderr), (3, ""));
    assert_eq!([lab.counts("early.tick"), lab.counts("all.tick")], ["work:70", "work:100"]);
}

#[test]
fn a_program_finds_a_late_collector_and_does_not_wait_for_none() {
    let lab = Lab::new();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let alone = lab.program(&address, "zones=5").succeed().stderr;
    assert!(alone.contains(&format!("no collector at {address}")), "{alone}");

    let mut program = lab.program(&address, "zones=500 sleep=100 say hear");
    program.line_after("ready");
    let mut collector = lab.start("collector", &format!("--listen {address} --once -o trace.tick"));
    collector.line_after("listening on ");
    crate::lab::wait_until("the program has connected", || lab.path("trace.tick").exists());
    program.close_stdin();
    program.succeed();
    collector.succeed();
    assert_eq!(lab.counts("trace.tick"), "work:500");
}

#[test]
fn a_second_collector_cannot_take_the_port() {
    let lab = Lab::new();
    let (_first, address) = lab.listen("");
    let second = lab.start("collector", &format!("--listen {address}")).wait();
    assert!(second.stderr.contains("cannot listen on"), "{}", second.stderr);
}

/// Records 300,000 zones into files of 50 kB, and returns their names.
fn rotate(lab: &Lab, option: &str) -> Vec<String> {
    std::fs::create_dir(lab.path("parts")).unwrap();
    let steps = "zones=10000 flush ".repeat(30);
    lab.collector(&format!(
        "run -o parts/trace.tick --rotate-size 50kB {option} -- {PROGRAM} {steps}"
    ));
    lab.files("parts")
}

#[test]
fn rotated_files_hold_every_zone() {
    let lab = Lab::new();
    assert!(rotate(&lab, "").len() > 3);
    assert_eq!(lab.counts("parts"), "work:300000");
}

#[test]
fn a_quota_deletes_the_oldest_files() {
    let lab = Lab::new();
    let files = rotate(&lab, "--max-total 200kB");
    let total: u64 =
        files.iter().map(|name| lab.path("parts").join(name).metadata().unwrap().len()).sum();
    assert!((1..=200_000).contains(&total), "{total}");
    assert!(!files.contains(&"trace.tick".into()), "{files:?}");
}

#[test]
fn a_thread_that_ends_gives_its_ring_back() {
    // This much memory has rings for about 200 threads.
    let lab = Lab::new();
    lab.run("TICKSCOPE_MEMORY=1MiB threads=300").succeed();
    assert_eq!(lab.outcome("trace.tick").0, [300, 0, 0]);
}

#[test]
#[cfg(windows)]
fn a_fiber_that_is_deleted_does_not_end_its_thread() {
    let lab = Lab::new();
    lab.run("fiber").succeed();
    assert_eq!(lab.outcome("trace.tick").0, [2, 0, 0]);
}
