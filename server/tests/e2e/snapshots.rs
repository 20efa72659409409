//! `snapshot_last`.

use crate::support::{Lab, unused_address};

#[test]
fn it_saves_the_last_stretch_with_what_is_still_open() {
    let lab = Lab::new();
    let steps = "open last sleep=1500 zones=1000 await-snapshot-last=short.tick:700 await-snapshot-last=long.tick:60000";
    assert_eq!(lab.program(&unused_address(), steps).wait().succeeded().stdout, "Ok(())\nOk(())\n");
    assert_eq!(
        (lab.counts("short.tick"), lab.zones("short.tick")),
        ("open:1 work:1000".into(), [1001, 0, 1])
    );
    assert_eq!(lab.counts("long.tick"), "last:1 open:1 work:1000");
}

#[test]
fn the_end_of_the_program_waits_for_one_that_nobody_awaits() {
    for ending in ["", "exit", "abort"] {
        let lab = Lab::new();
        let steps =
            format!("TICKSCOPE_EXIT_WAIT=0s zones=300000 snapshot-last=s.tick:60000 {ending}");
        lab.program(&unused_address(), &steps).wait();
        assert_eq!(
            (lab.files(""), lab.counts("s.tick")),
            (vec!["s.tick".into()], "work:300000".into())
        );
    }
}

#[test]
fn a_failure_comes_back_through_the_handle() {
    let lab = Lab::new();
    let steps = "await-snapshot-last=early.tick:1 last await-snapshot-last=no/such.tick:1";
    assert_eq!(
        lab.program(&unused_address(), steps).wait().succeeded().stdout,
        "Err(Other)\nErr(NotFound)\n"
    );
    assert!(lab.files("").is_empty());
}

#[test]
fn a_span_that_began_long_before_is_in_it_and_in_an_incident() {
    let lab = Lab::new();
    let before = "forgotten-request slow-request=150 flush=300 sleep=900 zones=5";
    lab.program(&unused_address(), &format!("{before} await-snapshot-last=last.tick:300")).wait();
    let keep = "TICKSCOPE_FILE=incident.tick TICKSCOPE_KEEP_BEFORE=300ms";
    lab.program(&unused_address(), &format!("{keep} {before} trigger")).wait();
    for file in ["last.tick", "incident.tick"] {
        let report = format!("report {file} --async --json");
        assert_eq!(lab.columns(&report, &["name", "count", "unfinished"]), "forgotten 1 1");
        assert!(lab.json(&report)[0]["total_ns"].as_u64().unwrap() > 1_000_000_000);
    }
}
