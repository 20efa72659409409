//! The real crates `bevy_app` and `profiling`. They are slow to build, so `.ci/test` leaves this out.

use std::process::Command;

use crate::support::{Lab, built};

#[test]
#[ignore = "builds Bevy"]
fn bevy_and_profiling_light_up() {
    let (lab, program) = (Lab::new(), built("engines"));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(
        "build -q -p tickscope-test-programs --bin engines --features engines,tracing-enabled"
            .split(' '),
    );
    cargo.env("CARGO_TARGET_DIR", format!("{}/programs", env!("CARGO_TARGET_TMPDIR")));
    assert!(cargo.status().unwrap().success());
    lab.trace(&format!("-- {program}")).succeeded();

    let report = lab.report("trace.tick");
    let counts = [
        ("engines::steer", 10),
        ("engines::collide", 10),
        ("engines::spawn_ships", 1),
        ("engines::spawn_ships (commands)", 1),
        ("Update", 10),
        ("engines::paint", 10),
        ("shapes", 10),
        ("shadow_pass_directional", 10),
        ("tessellate", 10),
    ];
    for (name, count) in counts {
        assert_eq!(
            report.get(name).map(|row| &row["count"]),
            Some(&count.into()),
            "{name}: {:?}",
            report.keys()
        );
    }
    assert!(
        ["system", "schedule", "function_scope"].iter().all(|name| !report.contains_key(*name))
    );
    assert_eq!(lab.columns("report trace.tick --frames --json", &["name", "count"]), "frame 9");
    assert_eq!(lab.info("trace.tick")["async_spans"], 0);
    assert_eq!(lab.json("why trace.tick --json")["causes"][0]["name"], "engines::collide");
}
