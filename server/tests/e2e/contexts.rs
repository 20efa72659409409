//! The macros are safe wherever Rust code can run.

use crate::support::{Lab, Running, built};

#[test]
fn recording_never_allocates() {
    assert_eq!(Lab::new().record("count-allocations").succeeded().numbers(), [0]);
}

#[test]
fn in_the_allocator() {
    let lab = Lab::new();
    lab.record("allocator labels short-threads=20 threads flush=60000 snapshot=s.tick").succeeded();
    let report = lab.report("trace.tick");
    assert_eq!((&report["work"]["count"], lab.zones("trace.tick")[1]), (&1070.into(), 0));
    assert!(
        report["alloc"]["count"].as_u64() > Some(20) && report["free"]["count"].as_u64() > Some(20)
    );
}

#[test]
fn in_destructors_and_exit_handlers() {
    let lab = Lab::new();
    lab.record("destructors").succeeded();
    assert_eq!(
        lab.counts("trace.tick"),
        "exit handler:1 key destructor:2 thread-local destructor:3 work:2"
    );
}

#[test]
fn before_main() {
    let lab = Lab::new();
    let mut command = lab.command(&built("program"), "TICKSCOPE_FILE=trace.tick zones=1");
    Running::start(command.env("RECORD_BEFORE_MAIN", "1")).wait().succeeded();
    assert_eq!(lab.counts("trace.tick"), "before main:1 work:1");
}

#[test]
fn in_a_signal_handler_that_interrupts_a_zone() {
    let lab = Lab::new();
    let collector = lab.listen("--once -o trace.tick");
    let done = lab.program(&collector.address, "TICKSCOPE_ON_FULL=wait signal-storm=2000").wait();
    collector.process.wait().succeeded();
    let [kept, dropped, unfinished] = lab.zones("trace.tick");
    assert_eq!((kept + dropped, unfinished), (done.succeeded().numbers()[0], 0));
    assert!((1..2100).contains(&dropped), "only handlers that interrupt a write drop: {dropped}");
}

#[test]
fn far_more_threads_over_time_than_there_are_slots() {
    let lab = Lab::new();
    lab.record("TICKSCOPE_MEMORY=1MiB TICKSCOPE_ON_FULL=wait short-threads=3000").succeeded();
    assert_eq!(
        (lab.zones("trace.tick"), &lab.info("trace.tick")["threads"]),
        ([9000, 0, 0], &3000.into())
    );
}

#[test]
fn more_threads_at_once_than_there_are_slots() {
    let lab = Lab::new();
    lab.record("TICKSCOPE_MEMORY=256KiB TICKSCOPE_ON_FULL=wait crowd=300").succeeded();
    let [kept, dropped, _] = lab.zones("trace.tick");
    assert!(kept + dropped == 3000 && kept > 0 && dropped > 0, "{kept} {dropped}");
}

#[test]
fn a_forked_child_records_as_its_own_process() {
    for black_box in ["", "boxes"] {
        let lab = Lab::new();
        lab.record(&format!(
            "TICKSCOPE_BLACKBOX={black_box} zones=5 flush=60000 zones=5 fork zones=1"
        ))
        .succeeded();
        assert_eq!(
            (lab.counts("trace.tick"), lab.zones("trace.tick")),
            ("around fork:1 work:18".into(), [19, 0, 0])
        );
        assert_eq!(lab.info("trace.tick")["processes"], 2);
    }
}

#[test]
fn a_library_with_a_second_copy_loads_and_unloads() {
    let (lab, plugin) = (Lab::new(), built("libplugin.so"));
    let done = lab.record(&format!(
        "zones=1 flush=60000 plugin={plugin} plugin={plugin} await-handlers zones=1 sigterm"
    ));
    assert_eq!(
        (done.status, lab.counts("trace.tick")),
        (-15, "plugin:1000 work:2".into()),
        "{done:?}"
    );
}

#[test]
fn a_library_unloads_while_the_resolver_is_stuck() {
    let lab = Lab::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/src/stuck_resolver.c");
    lab.tool("cc", &format!("-shared -fPIC {source} -o stuck.so"));
    let steps = format!("TICKSCOPE_ADDR=localhost:1 plugin={}", built("libplugin.so"));
    let mut program = lab.command(&built("program"), &steps);
    Running::start(program.env("LD_PRELOAD", lab.path("stuck.so"))).wait().succeeded();
}
