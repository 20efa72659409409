//! `TICKSCOPE=on-demand`.

use rustix::process::Signal;

use crate::support::{Lab, unused_address, wait_until};

#[test]
fn it_records_only_while_a_collector_is_there() {
    let (lab, address) = (Lab::new(), unused_address());
    let visit = "hear sleep=200 zones=10 flush=60000 hear sleep=1500 last say";
    let mut program =
        lab.program(&address, &format!("TICKSCOPE=on-demand open last say {visit} {visit}"));
    for file in ["first.tick", "second.tick"] {
        assert_eq!(program.line(), "ready");
        let collector = lab.listen_at(&address, &format!("-o {file}"));
        wait_until("the program has connected", || lab.path(file).exists());
        program.tell();
        assert_eq!(program.line(), "true");
        collector.process.stop(Signal::TERM).succeeded();
        program.tell();
        assert_eq!((lab.counts(file), lab.zones(file)), ("work:10".into(), [10, 0, 0]));
    }
    assert_eq!(program.wait().succeeded().stderr, "");
}

#[test]
fn a_collector_that_is_there_from_the_start_gets_everything() {
    let lab = Lab::new();
    lab.record("TICKSCOPE=on-demand open zones=1000").succeeded();
    assert_eq!(lab.counts("trace.tick"), "open:1 work:1000");
}

#[test]
fn with_no_collector_it_keeps_nothing_waits_for_nothing_and_says_nothing() {
    let lab = Lab::new();
    let settings = "TICKSCOPE=on-demand TICKSCOPE_ON_FULL=wait TICKSCOPE_MEMORY=256KiB TICKSCOPE_EXIT_WAIT=forever";
    let done = lab
        .program(
            &unused_address(),
            &format!("{settings} zones=1000000 enable=true last snapshot=s.tick"),
        )
        .wait();
    assert_eq!((done.succeeded().stderr, lab.zones("s.tick")), (String::new(), [0, 0, 0]));
    lab.program("unused:1", "TICKSCOPE=on-demand TICKSCOPE_FILE=t.tick last")
        .wait()
        .said(0, "waits for a collector");
}
