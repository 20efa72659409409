//! With no collector, or a bad one, the program is not hurt and the loss is counted.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tickscope_wire::{ChunkKind, Header};

use crate::support::{Lab, built, unused_address};

#[test]
fn with_no_collector_exit_does_not_wait_and_says_one_line() {
    let (lab, address) = (Lab::new(), unused_address());
    // An exit that waited would outlast the test's patience.
    let done = lab.program(&address, "TICKSCOPE_EXIT_WAIT=1h zones=10").wait();
    done.said(0, &format!("no collector at {address}"));
    assert_eq!(lab.program(&address, "TICKSCOPE_QUIET=1 zones=10").wait().succeeded().stderr, "");
    assert_eq!(
        lab.program(&address, "TICKSCOPE_HANDLERS=on TICKSCOPE_EXIT_WAIT=1h zones=10 sigterm")
            .wait()
            .status,
        -15
    );
}

#[test]
fn memory_stays_within_its_budget_whatever_listens() {
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [unused_address(), deaf.local_addr().unwrap().to_string()] {
        let steps = "TICKSCOPE_MEMORY=4MiB TICKSCOPE_EXIT_WAIT=200ms zones=1 flush=1 status=RssAnon \
                     zones=3000000 run-time-names=500000 trees=20000 status=RssAnon";
        let done = Lab::new().program(&address, steps).wait().succeeded();
        let kilobytes: Vec<u64> =
            done.stdout.lines().skip(1).map(|line| line.parse().unwrap()).collect();
        assert!(kilobytes[1] - kilobytes[0] <= 4096, "{kilobytes:?}");
        assert_eq!(done.stderr.lines().count(), 1, "{done:?}");
    }
}

#[test]
fn a_late_collector_gets_the_newest_history_with_its_names() {
    let (lab, address) = (Lab::new(), unused_address());
    let steps = "TICKSCOPE_MEMORY=512KiB open zones=1 trees=20000 flush=300 last say hear";
    let mut program = lab.program(&address, steps);
    assert_eq!([program.line(), program.line()], ["false", "ready"]);
    let collector = lab.listen_at(&address, "--once -o trace.tick");
    program.wait().succeeded();
    collector.process.wait().succeeded().mentioned("were dropped");
    let [kept, dropped, unfinished] = lab.zones("trace.tick");
    assert_eq!((kept + dropped, unfinished), (800_003, 0));
    assert_eq!(lab.report("trace.tick").into_keys().collect::<Vec<_>>(), ["last", "level", "open"]);
    assert_ne!(lab.info("trace.tick")["gaps"], 0);
    lab.collector("report trace.tick").mentioned("were dropped");
}

#[test]
fn a_stopped_collector_costs_the_places_of_counted_zones_or_with_wait_nothing() {
    // The kernel buffers megabytes for a stopped reader. A zone takes over two bytes, so one zone
    // for each byte of the largest send buffer overflows it however well the worker keeps up.
    let sizes = std::fs::read_to_string("/proc/sys/net/ipv4/tcp_wmem").unwrap();
    let trees = sizes.split_whitespace().last().unwrap().parse::<u64>().unwrap() / 40;
    let mut unhindered = Duration::ZERO;
    for policy in ["drop", "wait"] {
        let lab = Lab::new();
        let collector = lab.listen("--once -o trace.tick");
        let steps = format!(
            "TICKSCOPE_MEMORY=256KiB TICKSCOPE_ON_FULL={policy} last flush=60000 hear trees={trees} say"
        );
        let mut program = lab.program(&collector.address, &steps);
        program.line();
        collector.process.signal(Signal::STOP);
        let began = Instant::now();
        program.tell();
        if policy == "drop" {
            assert_eq!(program.line(), "ready");
            unhindered = began.elapsed();
        } else {
            assert_eq!(program.line_within(unhindered * 2), None, "it must wait for room");
        }
        collector.process.signal(Signal::CONT);
        program.wait().succeeded();
        collector.process.wait().succeeded();
        let [kept, dropped, _] = lab.zones("trace.tick");
        let folded = lab.info("trace.tick")["folded_zones"].as_u64().unwrap();
        assert_eq!((kept + dropped, folded + dropped > 0), (trees * 40 + 1, policy == "drop"));
    }
}

#[test]
fn forever_waits_for_a_collector_to_appear() {
    let (lab, address) = (Lab::new(), unused_address());
    let mut program = lab.program(&address, "TICKSCOPE_EXIT_WAIT=forever zones=10 say");
    program.line();
    std::thread::sleep(Duration::from_millis(400));
    assert!(program.is_running());
    lab.listen_at(&address, "--once").process.wait().succeeded();
    assert_eq!((&*program.wait().succeeded().stderr, lab.zones("trace.tick")), ("", [10, 0, 0]));
}

#[test]
fn a_snapshot_holds_the_history_so_far() {
    let lab = Lab::new();
    let steps = "open zones=1000 snapshot=first.tick zones=500 close snapshot=second.tick zones=1";
    lab.program(&unused_address(), steps).wait().succeeded();
    assert_eq!((lab.zones("first.tick"), lab.zones("second.tick")), ([1001, 0, 1], [1501, 0, 0]));
    assert_eq!(lab.collector("info first.tick").stderr, "");

    lab.record("zones=1000 flush=60000 snapshot=connected.tick").succeeded();
    assert_eq!(lab.zones("connected.tick"), [1000, 0, 0]);
}

#[test]
fn a_file_needs_no_collector_and_replaces_nothing() {
    let (lab, address) = (Lab::new(), unused_address());
    let first =
        lab.program(&address, "TICKSCOPE_FILE=t.tick TICKSCOPE_EXIT_WAIT=0 zones=70000").wait();
    assert_eq!(first.succeeded().stderr, "");
    assert_eq!(lab.program(&address, "TICKSCOPE_FILE=t.tick open zones=5 abort").wait().status, -6);
    assert_eq!((lab.zones("t.tick"), lab.zones("t-2.tick")), ([70_000, 0, 0], [6, 0, 1]));
    assert_eq!(lab.collector("info t.tick").stderr, "");
}

/// The exit races with the worker's next sweep, so it takes many runs that compete for the cores.
#[test]
fn a_file_of_a_program_that_exits_always_ends_with_the_end_marker() {
    let program = built("program");
    let runs = || {
        let lab = Lab::new();
        for run in 0..250 {
            let mut command = lab.command(&program, "TICKSCOPE_FILE=t.tick zones=10");
            assert!(command.status().unwrap().success());
            let bytes = std::fs::read(lab.path("t.tick")).unwrap();
            let last = Header::parse(bytes.last_chunk().unwrap(), 0).map(|header| header.kind);
            assert_eq!(last.ok(), Some(ChunkKind::END), "run {run}");
            std::fs::remove_file(lab.path("t.tick")).unwrap();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(runs);
        }
    });
}
