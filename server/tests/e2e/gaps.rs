//! No frame is measured across a time in which marks may be missing, and a frame can hang.

use crate::support::{Lab, built, wait_until};

/// Far longer than an update, and shorter than any gap here.
const LIMIT_NS: u64 = 600_000_000;

fn run(lab: &Lab, options: &str, steps: &str) {
    lab.collector(&format!("run {options} -- {} {steps}", built("program"))).succeeded();
}

/// The number of frames, and the longest.
fn frames(lab: &Lab, file: &str) -> [u64; 2] {
    let rows = lab.json(&format!("report {file} --frames --json"));
    ["count", "max_ns"].map(|key| rows[0][key].as_u64().unwrap())
}

#[test]
fn the_time_while_recording_was_off_is_no_frame_and_no_incident() {
    let (lab, steps) = (Lab::new(), "updates=10 enable=false updates=150 enable=true updates=10");
    run(&lab, "--keep-when frame>600ms -o incident.tick", steps);
    assert_eq!(lab.files(""), [""; 0]);

    run(&lab, "-o t.json", steps);
    lab.collector("convert t.tick t.pftrace").succeeded();
    for file in ["t.tick", "t.json", "t.pftrace", "t.tick --frame-zone update"] {
        let [count, longest] = frames(&lab, file);
        assert!(count == 18 && longest < LIMIT_NS, "{file}: {count} frames, up to {longest} ns");
    }
    let explained = lab.json("why t.tick --json");
    assert!(explained["subject"]["duration_ns"].as_u64() < Some(LIMIT_NS), "{explained}");
    assert_eq!(lab.zones("t.tick"), [40, 0, 0]);
}

#[test]
fn a_pause_within_a_frame_leaves_it_a_frame() {
    let lab = Lab::new();
    run(&lab, "-o t.tick", "updates=3 quiet-update=700 updates=3");
    let [count, longest] = frames(&lab, "t.tick");
    assert!(count == 6 && longest > LIMIT_NS, "{count} frames, up to {longest} ns");
}

#[test]
fn the_time_between_two_incidents_is_no_frame_and_no_loss() {
    let lab = Lab::new();
    let steps = "updates=20 trigger=1 updates=200 trigger=2 updates=20";
    run(&lab, "--keep-before 200ms --keep-after 100ms -o t.tick", steps);
    let own = ["t.tick", "t-2.tick"].map(|file| frames(&lab, file)[0]);
    let [count, longest] = frames(&lab, ".");
    assert!(count == own[0] + own[1] && longest < LIMIT_NS, "{count} frames, up to {longest} ns");
    assert_eq!(lab.info(".")["gaps"], 1);
    assert_eq!((lab.zones(".")[1], &*lab.collector("report .").stderr), (0, ""));
}

#[test]
fn a_frame_that_never_ends_is_kept_once_and_explained() {
    let lab = Lab::new();
    let collector = lab.listen("--once --keep-when frame>600ms --keep-after 100ms -o t.tick");
    let mut program =
        lab.program(&collector.address, "updates=20 stuck-between-frames sleep=500 updates=2");
    assert_eq!(program.line(), "stuck");
    let has_hang =
        || lab.path("t.tick").exists() && lab.info("t.tick")["triggers"][0]["kind"] == "hang";
    wait_until("the hang is on disk", has_hang);
    let answer = lab.json("why t.tick --json");
    assert_eq!([&answer["subject"]["kind"], &answer["causes"][0]["name"]], ["frame", "deadlock"]);
    assert_eq!(answer["subject"]["unfinished"], true);
    program.wait().succeeded();
    collector.process.wait().succeeded();
    assert_eq!(
        (lab.files("").len(), lab.info("t.tick")["triggers"].as_array().unwrap().len()),
        (1, 1)
    );
}
