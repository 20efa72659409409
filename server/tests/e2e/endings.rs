//! Every ending keeps the tail, and is the ending that it would have been.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::{COLLECTOR, Lab, Running, built, unused_address};

/// The cause of an ending that the program could not tell.
const UNTOLD: &str = "a kill, `_exit` or `exec`";

/// The step, the status or minus the signal, and the recorded cause.
const ENDINGS: [(&str, i32, &str); 9] = [
    ("exit", 3, "exit with status 3"),
    ("panic", 101, "the reactor is on fire"),
    ("abort", -6, "SIGABRT"),
    ("segv", -11, "SIGSEGV"),
    ("overflow", -6, "stack overflow"),
    ("sigint", -2, "SIGINT"),
    ("sigterm", -15, "SIGTERM"),
    ("sigkill", -9, "SIGKILL"),
    ("_exit", 4, "exit with status 4"),
];

#[track_caller]
fn assert_whole(lab: &Lab, cause: &str) {
    assert_eq!(lab.zones("trace.tick"), [100_001, 0, 1], "{cause}");
    let report = lab.report("trace.tick");
    assert_eq!(
        (&report["open"]["unfinished"], &report["work"]["unfinished"]),
        (&1.into(), &0.into())
    );
    let ending = lab.info("trace.tick")["process_list"][0]["ending"].to_string();
    assert!(ending.contains(cause), "{ending} is not {cause}");
}

#[test]
fn under_listen() {
    for (step, status, cause) in ENDINGS {
        let lab = Lab::new();
        let settled = if ["sigint", "sigterm"].contains(&step) { "await-handlers" } else { "" };
        let done = lab.record(&format!("open {settled} zones=100000 {step}"));
        assert_eq!(done.status, status, "{step}");
        assert_whole(&lab, if ["sigkill", "_exit"].contains(&step) { UNTOLD } else { cause });
        assert_eq!(lab.files("."), ["trace.json", "trace.tick"]);
    }
}

#[test]
fn an_ending_that_no_handler_sees_keeps_the_tail() {
    for steps in ["sigint", "TICKSCOPE_HANDLERS=off segv", "abort-on-segv segv"] {
        let lab = Lab::new();
        lab.record(&format!("open zones=100000 {steps}"));
        assert_whole(&lab, "");
    }
}

#[test]
fn a_collector_that_comes_late_gets_the_tail_of_a_killed_program() {
    let (lab, address) = (Lab::new(), unused_address());
    let steps = "open zones=50000 flush=300 hear flush=60000 zones=50000 sigkill";
    let mut program = lab.program(&address, steps);
    assert_eq!(program.line(), "false");
    let collector = lab.listen_at(&address, "--once -o trace.tick");
    program.tell();
    assert_eq!(program.wait().status, -9);
    collector.process.wait().succeeded();
    assert_whole(&lab, UNTOLD);
}

#[test]
fn a_collector_that_was_suspended_all_along_gets_the_whole_trace() {
    for (step, cause) in [("sigkill", UNTOLD), ("exit", "exit with status 3")] {
        let lab = Lab::new();
        let collector = lab.listen("--once -o trace.tick");
        collector.process.signal(Signal::STOP);
        let steps =
            format!("TICKSCOPE_EXIT_WAIT=10ms open zones=50000 flush=50 zones=50000 {step}");
        assert_eq!(lab.program(&collector.address, &steps).wait().stderr, "");
        collector.process.signal(Signal::CONT);
        collector.process.wait().succeeded();
        assert_whole(&lab, cause);
    }
}

#[test]
fn a_black_box_needs_the_collectors_token() {
    for (token, files) in [("secret", 1), ("guess", 0), ("", 0)] {
        let lab = Lab::new();
        let collector = lab.listen("TICKSCOPE_TOKEN=secret -o trace.tick");
        lab.program(&collector.address, &format!("TICKSCOPE_TOKEN={token} zones=9 sigkill")).wait();
        collector.process.stop(Signal::INT).succeeded();
        assert_eq!(lab.files(".").len(), files, "{token}");
    }
}

#[test]
fn a_kill_under_a_collector_doubles_nothing_and_leaves_no_hole() {
    for millis in [0, 29, 130, 400] {
        let lab = Lab::new();
        let collector = lab.listen("--once -o trace.json");
        kill_amid_numbered_zones(&lab, &collector.address, "", millis);
        collector.process.wait().succeeded();
        assert_numbered_zones_are_whole(&lab, millis);
    }
}

#[test]
fn the_boxes_of_a_run_take_no_room_in_the_temporary_folder() {
    let lab = Lab::new();
    let arguments = format!("run -o trace.tick -- {} zones=9 say hear", built("program"));
    let mut command = lab.command(COLLECTOR, &arguments);
    std::fs::create_dir(lab.path("tmp")).unwrap();
    let mut run = Running::start(command.env("TMPDIR", lab.path("tmp")));
    run.line();
    assert_eq!(lab.files("tmp"), [""; 0]);
    run.tell();
    run.wait().succeeded();
}

#[test]
fn an_early_request_keeps_the_tail_if_the_handlers_were_asked_for() {
    let lab = Lab::new();
    assert_eq!(lab.record("TICKSCOPE_HANDLERS=on open zones=100000 sigint").status, -2);
    assert_whole(&lab, "SIGINT");
}

#[test]
fn under_run() {
    for (step, status, cause) in ENDINGS {
        let lab = Lab::new();
        let done = lab.run(&format!("open zones=100000 {step}"));
        assert_eq!(done.status, if status < 0 { 128 - status } else { status }, "{step}");
        // `run` records the status that it saw.
        assert_whole(&lab, if step == "overflow" { "SIGABRT" } else { cause });
        assert_eq!(lab.files("."), ["trace.tick"]);
    }
}

#[test]
fn a_caught_panic_is_a_message_and_no_ending() {
    let lab = Lab::new();
    lab.record("zones=1 caught-panic").succeeded().mentioned("only a drill");
    let info = lab.info("trace.tick");
    assert_eq!((lab.zones("trace.tick"), &info["messages"]), ([2, 0, 0], &1.into()));
    assert_eq!(info["process_list"][0]["ending"], "exit with status 0");
}

#[test]
fn the_programs_own_handlers_stay_in_charge() {
    let lab = Lab::new();
    for steps in
        ["handle-term zones=5 survive-term zones=5", "zones=5 handle-term survive-term zones=5"]
    {
        lab.record(steps).succeeded();
        assert_eq!(lab.zones("trace.tick"), [10, 0, 0]);
        assert_eq!(lab.info("trace.tick")["process_list"][0]["ending"], "exit with status 0");
    }
    assert_eq!(lab.record("handle-segv open zones=5 segv").status, 42);
    assert_eq!(lab.zones("trace.tick"), [6, 0, 1]);
}

#[test]
fn a_handler_that_aborts_on_a_small_signal_stack_still_aborts() {
    let lab = Lab::new();
    assert_eq!(lab.record("abort-on-segv open zones=5 segv").status, -6);
    assert_eq!(lab.zones("trace.tick"), [6, 0, 1]);
    // Installed after ours, it has the fault to itself.
    assert_eq!(lab.run("open zones=5 abort-on-segv segv").status, 128 + 6);
    assert_eq!(lab.zones("trace.tick"), [6, 0, 1]);
}

#[test]
fn a_signal_during_the_last_delivery_does_not_change_the_ending() {
    let lab = Lab::new();
    let stopped = lab.listen("-o trace.tick");
    let steps = "TICKSCOPE_HANDLERS=on TICKSCOPE_EXIT_WAIT=1s zones=5 flush=60000 hear zones=5 term-then-hangup";
    let mut program = lab.program(&stopped.address, steps);
    assert_eq!(program.line(), "true");
    stopped.process.signal(Signal::STOP);
    program.tell();
    assert_eq!(program.wait().status, -15);
}

#[test]
fn handlers_can_be_switched_off() {
    let caught = |setting: &str| {
        let steps = format!("TICKSCOPE_HANDLERS={setting} status=SigCgt zones=1 status=SigCgt");
        let stdout = Lab::new().record(&steps).succeeded().stdout;
        let masks: Vec<_> =
            stdout.lines().map(|mask| u64::from_str_radix(mask, 16).unwrap()).collect();
        // The C library takes signal 33 for itself when a thread is made.
        (masks[0] ^ masks[1]) as u32
    };
    assert_eq!(caught("off"), 0);
    let [abort, term] = [6, 15].map(|signal| 1 << (signal - 1));
    assert_eq!(["on", "faults"].map(|it| caught(it) & (abort | term)), [abort | term, abort]);
}

#[test]
fn recover_reads_the_black_box_of_a_killed_program() {
    let lab = Lab::new();
    let steps = "TICKSCOPE_BLACKBOX=boxes open zones=60000 flush=300 zones=39999 last say hear";
    let mut program = lab.program(&unused_address(), steps);
    assert_eq!([program.line(), program.line()], ["false", "ready"]);
    lab.collector("recover boxes -o early.tick").mentioned("still running");
    let folder = format!("boxes/{}", lab.files("boxes")[0]);
    for name in lab.files(&folder).into_iter().chain([".".into()]) {
        assert_eq!(
            lab.path(&folder).join(name).metadata().unwrap().permissions().mode() & 0o077,
            0
        );
    }
    program.stop(Signal::KILL);
    lab.collector("recover boxes -o trace.tick").succeeded();
    assert_eq!(lab.counts("trace.tick"), "last:1 open:1 work:99999");
    assert_eq!(lab.zones("trace.tick"), [100_001, 0, 1]);
}

fn kill_amid_numbered_zones(lab: &Lab, address: &str, settings: &str, millis: u64) {
    let steps = "TICKSCOPE_MEMORY=8MiB TICKSCOPE_ON_FULL=wait run-time-names=1000 say run-time-names=50000000";
    let mut program = lab.program(address, &format!("{settings} {steps}"));
    program.line();
    std::thread::sleep(std::time::Duration::from_millis(millis));
    program.stop(Signal::KILL);
}

fn assert_numbered_zones_are_whole(lab: &Lab, millis: u64) {
    let zones = lab.events("trace.json", "X");
    let names = zones.iter().filter_map(|zone| zone["name"].as_str()?.strip_prefix("item "));
    let mut numbers: Vec<usize> = names.filter_map(|number| number.parse().ok()).collect();
    numbers.sort_unstable();
    // The first thousand were recorded before the program spoke. The second step counts from 0 again.
    let mut expected: Vec<_> = (0..1000).chain(0..numbers.len() - 1000).collect();
    expected.sort_unstable();
    assert!(numbers == expected && zones.len() - numbers.len() <= 1, "after {millis} ms");
}

#[test]
fn a_kill_at_any_moment_doubles_nothing_and_leaves_no_hole() {
    for millis in [0, 3, 11, 29, 67, 130] {
        let lab = Lab::new();
        kill_amid_numbered_zones(&lab, &unused_address(), "TICKSCOPE_BLACKBOX=boxes", millis);
        lab.collector("recover boxes -o trace.json").succeeded();
        assert_numbered_zones_are_whole(&lab, millis);
    }
}

#[test]
fn a_program_that_delivers_removes_its_black_box() {
    let lab = Lab::new();
    lab.record("TICKSCOPE_BLACKBOX=boxes zones=10").succeeded();
    lab.collector("recover boxes -o none.tick").said(1, "no black box");
    lab.program(&unused_address(), "TICKSCOPE_BLACKBOX=boxes zones=10")
        .wait()
        .said(0, "collector recover");
    lab.collector("recover boxes -o kept.tick").succeeded();
    assert_eq!(lab.zones("kept.tick"), [10, 0, 0]);
}
