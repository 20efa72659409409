//! Each mistake gets one clear message.

use crate::support::{Lab, built, unused_address};

#[test]
fn wrong_usage_has_status_2() {
    let lab = Lab::new();
    let cases = [
        ("--listen nonsense", "expected HOST:PORT"),
        ("--listen 127.0.0.1:99999", "expected HOST:PORT"),
        ("--listen 127.0.0.1:0 --rotate-size huge", "such as 100MB"),
        ("--listen 127.0.0.1:0 --rotate-every 5", "such as 250ms"),
        ("--listen 127.0.0.1:0 -o trace.txt", "must end in one of .tick"),
        ("--listen 127.0.0.1:0 --compression brotli", "unknown codec `brotli`"),
        ("convert a.tick b.tick --compression zstd:99", "levels 1 to 22"),
        ("--once", "--listen"),
        ("", "Examples:"),
    ];
    for (arguments, text) in cases {
        let done = lab.collector(arguments);
        assert_eq!(done.status, 2, "{done:?}");
        done.mentioned(text);
    }
}

#[test]
fn failures_have_status_1_and_one_line() {
    let lab = Lab::new();
    let other = lab.listen("");
    lab.collector(&format!("--listen {}", other.address)).said(1, "Address already in use");
    lab.collector("--listen 127.0.0.1:0 -o missing/t.tick").said(1, "cannot write missing/t.tick");
    lab.collector("run -o missing/t.tick -- touch started").said(1, "cannot write missing/t.tick");
    lab.collector("run -- ./no-such-program").said(1, "cannot run ./no-such-program");
    lab.collector("run -- true").said(0, "nothing was recorded");
    lab.collector("info missing.tick").said(1, "cannot read missing.tick");
    assert_eq!(lab.files("."), [""; 0]);
}

#[test]
fn no_file_is_replaced_without_force() {
    let lab = Lab::new();
    lab.run("zones=1").succeeded();
    std::fs::write(lab.path("out.json"), "precious").unwrap();
    lab.collector("convert trace.tick out.json").said(1, "pass --force");
    assert_eq!(std::fs::read(lab.path("out.json")).unwrap(), b"precious");
    lab.collector("convert trace.tick out.json --force").succeeded();
    assert_eq!(lab.events("out.json", "X").len(), 1);
}

/// Truncating the old file would keep the collector from its socket, for longer the larger it is.
#[test]
fn a_capture_with_force_replaces_the_old_file_and_does_not_truncate_it() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let lab = Lab::new();
    lab.write("old.tick", "an earlier trace");
    std::fs::set_permissions(lab.path("old.tick"), PermissionsExt::from_mode(0o600)).unwrap();
    symlink("old.tick", lab.path("trace.tick")).unwrap();
    let old = std::fs::File::open(lab.path("old.tick")).unwrap();
    lab.record("zones=3").succeeded();
    assert_eq!(std::io::read_to_string(old).unwrap(), "an earlier trace");
    assert_eq!(lab.zones("old.tick"), [3, 0, 0]);
    assert_eq!(lab.path("old.tick").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(lab.files("."), ["old.tick", "trace.json", "trace.tick"]);
}

#[test]
fn a_bad_setting_is_named_and_the_program_goes_on() {
    let lab = Lab::new();
    for setting in [
        "_MEMORY=lots",
        "_MEMORY=1",
        "_EXIT_WAIT=soon",
        "_ON_FULL=explode",
        "=maybe",
        "_BLACKBOX=/dev/null/x",
    ] {
        let (variable, value) = setting.split_once('=').unwrap();
        let named =
            if variable == "_BLACKBOX" { value.into() } else { format!("TICKSCOPE{variable}") };
        lab.record(&format!("TICKSCOPE{setting} zones=10")).said(0, &named);
        assert_eq!(lab.zones("trace.tick"), [10, 0, 0]);
    }
    for address in ["nonsense", "127.0.0.1:0", "127.0.0.1:99999", "http://127.0.0.1:1", ":"] {
        lab.program(address, "zones=10 flush=10").wait().said(0, "is not HOST:PORT");
    }
    let address = unused_address();
    lab.program(&address, "TICKSCOPE_FILE=missing/t.tick zones=10")
        .wait()
        .said(0, "TICKSCOPE_FILE");
    lab.program(&address, "TICKSCOPE_FILE=t.json zones=10").wait().said(0, "must end in .tick");
}

#[test]
fn a_terminal_gets_a_status_line() {
    let (lab, address) = (Lab::new(), unused_address());
    let line = format!("{} --listen {address} --once", crate::support::COLLECTOR);
    let mut script = lab.command("script", "-q -e /dev/null -c");
    let collector = crate::support::Running::start(script.arg(line).env("TERM", "xterm"));
    let steps = format!("TICKSCOPE_ADDR={address} zones=1234 flush=60000 sleep=1500");
    crate::support::Running::start(&mut lab.command(&built("program"), &steps)).wait().succeeded();
    let screen = collector.wait().succeeded().stdout;
    assert!(screen.contains("recording 1 program") && screen.contains("1,234 zones, "), "{screen}");
}
