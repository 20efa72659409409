//! Every ending keeps the tail, and is the ending that it would have been.

use crate::lab::{Lab, PROGRAM, wait_until};

const STEPS: &str = "open zones=5000";

/// The step, the exit status, and a part of the recorded cause.
type Ending = (&'static str, u32, &'static str);

#[cfg(windows)]
const FAULTS: [Ending; 2] =
    [("abort", 0xc000_0409, "SIGABRT"), ("fault", 0xc000_0005, "an unhandled exception")];
#[cfg(unix)]
const FAULTS: [Ending; 2] = [("abort", 134, "SIGABRT"), ("fault", 139, "SIGSEGV")];

#[cfg(not(target_vendor = "apple"))]
const EXITS: [Ending; 2] =
    [("exit", 3, "exit with status 3"), ("panic", 101, "the reactor is on fire")];
/// Apple's C library does not tell an exit handler the status, so a panic looks like any return.
#[cfg(target_vendor = "apple")]
const EXITS: [Ending; 1] = [("exit", 3, "exit")];

const CTRL_C: &str = if cfg!(windows) { "Ctrl-C" } else { "SIGINT" };

/// The status with which Ctrl-C ends a program that records nothing. Wine's differs from Windows's.
fn status_at_ctrl_c(lab: &Lab) -> u32 {
    let mut program = lab.start(PROGRAM, "say hear");
    program.line_after("ready");
    lab.interrupt(&program);
    program.wait().status
}

#[track_caller]
fn assert_whole(lab: &Lab, cause: &str) {
    let (zones, ending) = lab.outcome("trace.tick");
    assert_eq!(zones, [5001, 0, 1], "{cause}");
    assert!(ending.contains(cause), "{ending:?} is not {cause:?}");
}

/// Records a program with no black box, and returns its exit status.
fn listen_to(lab: &Lab, program: &str, step: &str) -> u32 {
    let (collector, address) = lab.listen("--once -o trace.tick");
    let arguments = format!("TICKSCOPE_ADDR={address} TICKSCOPE_EXIT_WAIT=60s {STEPS} {step}");
    let status = lab.start(program, &arguments).wait().status;
    collector.succeed();
    status
}

#[test]
fn a_return_needs_no_black_box() {
    let lab = Lab::new();
    let (collector, address) = lab.listen("--once -o trace.tick");
    assert_eq!(lab.program(&address, STEPS).succeed().stderr, "");
    let said = collector.succeed().stderr;
    assert!(!said.contains("warning"), "{said}");
    let (zones, ending) = lab.outcome("trace.tick");
    assert_eq!((zones, &ending[..4]), ([5001, 0, 0], "exit"));
}

#[test]
fn exits_and_faults_need_no_black_box() {
    // On Windows Rust aborts by `__fastfail`, which runs no handler.
    let faults = FAULTS.into_iter().filter(|&(step, ..)| cfg!(unix) || step != "abort");
    for (step, status, cause) in EXITS.into_iter().chain(faults) {
        let lab = Lab::new();
        assert_eq!(listen_to(&lab, PROGRAM, step), status, "{step}");
        assert_whole(&lab, cause);
    }
}

#[test]
#[cfg(windows)]
fn a_stack_overflow_needs_no_black_box() {
    let lab = Lab::new();
    assert_eq!(listen_to(&lab, PROGRAM, "overflow"), 0xc000_00fd);
    assert_whole(&lab, "a stack overflow");
}

#[test]
fn the_abort_of_c_needs_no_black_box() {
    let lab = Lab::new();
    // Its status depends on the C library.
    let unrecorded = lab.start(PROGRAM, "c-abort").wait().status;
    assert_eq!(listen_to(&lab, PROGRAM, "c-abort"), unrecorded);
    assert_whole(&lab, "SIGABRT");
}

#[test]
#[cfg(windows)]
#[ignore = "needs a copy of the program that is built with `panic = \"abort\"`"]
fn a_panic_that_aborts_needs_no_black_box() {
    let lab = Lab::new();
    assert_eq!(listen_to(&lab, "portable-program-aborting", "panic"), 0xc000_0409);
    assert_whole(&lab, "the reactor is on fire");
}

#[test]
fn run_keeps_every_ending_and_passes_its_status_on() {
    for (step, status, cause) in EXITS.into_iter().chain(FAULTS) {
        let lab = Lab::new();
        assert_eq!(lab.run(&format!("{STEPS} {step}")).wait().status, status, "{step}");
        assert_whole(&lab, cause);
        assert_eq!(lab.files("."), ["trace.tick"]);
    }
}

#[test]
fn ctrl_c_ends_a_program_and_then_its_collector() {
    let lab = Lab::new();
    let (collector, address) = lab.listen("-o trace.tick");
    let mut program = lab.program(&address, &format!("TICKSCOPE_HANDLERS=on {STEPS} say hear"));
    program.line_after("ready");
    lab.interrupt(&program);
    assert_eq!(program.wait().status, status_at_ctrl_c(&lab));
    lab.interrupt(&collector);
    collector.succeed();
    assert_whole(&lab, CTRL_C);
}

#[test]
fn ctrl_c_under_run_saves_the_trace() {
    let lab = Lab::new();
    let mut run = lab.run(&format!("{STEPS} say hear"));
    run.line_after("ready");
    lab.interrupt(&run);
    let status = run.wait().status;
    assert_eq!(status, status_at_ctrl_c(&lab));
    // `run` records the status that it saw, and under Wine that is zero.
    assert_whole(&lab, if status == 0 { "exit with status 0" } else { CTRL_C });
}

#[test]
#[cfg(windows)]
fn a_second_ctrl_c_ends_a_command_that_does_not_hear_it() {
    let lab = Lab::new();
    let mut run = lab.run(&format!("ignore-ctrl-c {STEPS} say hear"));
    run.line_after("ready");
    lab.interrupt(&run);
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!run.has_ended());
    lab.interrupt(&run);
    assert_eq!(run.wait().status, 1);
    assert_whole(&lab, "exit with status 1");
}

#[test]
fn a_killed_program_is_recovered_from_its_black_box() {
    let lab = Lab::new();
    // A listener that never answers takes nothing off the program's hands.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let mut program = lab.program(&address, &format!("TICKSCOPE_BLACKBOX=boxes {STEPS} say hear"));
    program.line_after("ready");
    let too_early = lab.start("collector", "recover boxes -o trace.tick").wait();
    assert!(too_early.stderr.contains("its process is still running"), "{}", too_early.stderr);
    assert!(!program.has_ended());
    drop(program);
    // Windows may take a moment to release the lock of a process that has ended.
    wait_until("it is recovered", || {
        lab.start("collector", "recover boxes -o trace.tick").wait().status == 0
    });
    assert_eq!(lab.outcome("trace.tick").0, [5001, 0, 1]);
}

#[test]
fn a_black_box_outlasts_its_journals_and_is_removed_after_a_delivery() {
    let lab = Lab::new();
    let (collector, address) = lab.listen("--once -o trace.tick");
    let settings = "TICKSCOPE_BLACKBOX=boxes TICKSCOPE_MEMORY=1MiB TICKSCOPE_ON_FULL=wait";
    let mut program = lab.program(&address, &format!("{settings} zones=400000 say hear"));
    program.line_after("ready");
    let last_journal = lab.path("boxes").join(&lab.files("boxes")[0]).join("journal-2");
    assert!(last_journal.metadata().unwrap().len() > 0, "the journals have not taken turns");
    program.close_stdin();
    assert_eq!(program.succeed().stderr, "");
    collector.succeed();
    assert_eq!(lab.outcome("trace.tick").0, [400_000, 0, 0]);
    assert_eq!(lab.files("boxes"), [""; 0]);
}
