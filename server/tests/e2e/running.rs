//! `collector run` is as invisible to its command as the SDK is.

use rustix::process::Signal;

use crate::support::{COLLECTOR, Lab, Running, built};

fn shell(lab: &Lab, line: &str) -> Running {
    Running::start(lab.command("bash", "-c").arg(line))
}

#[test]
fn it_passes_signals_on_and_saves() {
    for signal in [Signal::TERM, Signal::HUP, Signal::QUIT] {
        let lab = Lab::new();
        let arguments =
            format!("run -o trace.tick -- {} open zones=1000 say hear", built("program"));
        let mut collector = Running::start(&mut lab.command(COLLECTOR, &arguments));
        collector.line();
        assert_eq!(collector.stop(signal).status, 128 + signal.as_raw());
        assert_eq!((lab.zones("trace.tick"), lab.files(".").len()), ([1001, 0, 1], 1));
    }
}

#[test]
fn ignored_signals_stay_ignored() {
    let (lab, command) = (Lab::new(), "grep SigIgn /proc/self/status");
    for traps in ["", "trap '' HUP INT QUIT TERM PIPE CHLD XFSZ;"] {
        let [alone, recorded] = [String::new(), format!("{COLLECTOR} run --")].map(|prefix| {
            shell(&lab, &format!("{traps} exec {prefix} {command}")).wait().succeeded().stdout
        });
        // The C library keeps the signals from 32 on for itself.
        let ignored = |line: &str| {
            u64::from_str_radix(line["SigIgn:".len()..].trim(), 16).unwrap() % (1 << 31)
        };
        assert_eq!(ignored(&alone), ignored(&recorded));
    }
}

#[test]
fn the_box_of_a_child_is_recorded_and_freed_when_the_child_ends() {
    let lab = Lab::new();
    assert_eq!(
        lab.trace(&format!("-- {} many-children", built("host"))).succeeded().stdout,
        "freed\n"
    );
    assert_eq!(
        (lab.counts("trace.tick"), &lab.info("trace.tick")["processes"]),
        ("work:31".into(), &31.into())
    );
}

#[test]
fn a_daemon_is_recorded_or_said_to_outlive_the_command() {
    let lab = Lab::new();
    lab.trace(&format!("-- {} daemon", built("host"))).succeeded();
    assert_eq!(lab.counts("trace.tick"), "work:6");

    // `cat` ends when the test closes its input. Until its `exec` is over, it is not seen as `cat`.
    let script =
        "cat <&0 & until grep -qs cat /proc/$!/comm && grep -qs TICK /proc/$!/environ; do :; done";
    let mut run = shell(&lab, &format!("{COLLECTOR} run -- bash -c '{script}' 2>&1"));
    let line = run.line();
    assert!(line.starts_with("warning: cat (") && line.contains("outlives the command"), "{line}");
    run.wait().succeeded();
}

#[test]
fn a_full_disk_is_reported_at_once_and_holds_no_program_up() {
    let lab = Lab::new();
    let steps = "TICKSCOPE_ON_FULL=wait TICKSCOPE_MEMORY=256KiB";
    let command = format!("{} run-time-names=300000 say hear", built("program"));
    let mut run = shell(&lab, &format!("ulimit -f 100; {steps} {COLLECTOR} run -- {command} 2>&1"));
    let mut lines = Vec::new();
    while !lines.contains(&"ready".into())
        || !lines
            .iter()
            .any(|line: &String| line.contains("goes on unrecorded: cannot write trace.tick"))
    {
        lines.push(run.line());
    }
    assert_eq!(run.wait().status, 1);

    let collector = crate::support::Listening::start(
        lab.command("bash", "-c")
            .arg(format!("ulimit -f 100; exec {COLLECTOR} --listen 127.0.0.1:0")),
    );
    let done = lab.program(&collector.address, &format!("{steps} run-time-names=300000")).wait();
    done.said(0, ": cannot write");
}

#[test]
fn the_cap_on_the_total_counts_the_exports() {
    for (options, has_exports) in [("", true), ("--rotate-size 500kB", false)] {
        let lab = Lab::new();
        let command = format!("{} {} last", built("program"), "trees=15 flush=60000 ".repeat(200));
        let done = lab
            .collector(&format!("run {options} --max-total 2MB -o t.json -- {command}"))
            .succeeded();
        let files = lab.files(".");
        let total: u64 = files.iter().map(|file| lab.path(file).metadata().unwrap().len()).sum();
        assert!(total <= 2_000_000, "{total} {files:?}");
        assert!(files.iter().any(|file| lab.report(file).contains_key("last")));
        assert_eq!(files.iter().any(|file| file.ends_with(".json")), has_exports, "{files:?}");
        assert!(has_exports || done.stderr.contains("has no room within --max-total"));
    }
}
