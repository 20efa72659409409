//! How often `diff` is wrong about real runs, with three on each side.

use anyhow::Result;

use crate::lab::{Lab, at_least, at_most};

const SAME: usize = 40;
const SLOWED: usize = 10;

pub fn run(lab: &Lab) -> Result<()> {
    let false_alarms = (0..SAME).map(|_| fails(lab, "nothing")).sum::<Result<f64>>()?;
    at_most(
        "comparisons of a binary with itself that fail",
        false_alarms,
        &format!("of {SAME}"),
        (SAME / 20) as f64,
    );
    for part in ["zone", "await", "frame"] {
        let caught = (0..SLOWED).map(|_| fails(lab, part)).sum::<Result<f64>>()?;
        at_least(
            &format!("those that fail where the {part} is half as slow again"),
            caught,
            &format!("of {SLOWED}"),
            SLOWED as f64,
        );
    }
    Ok(())
}

/// One if the comparison fails, and otherwise zero. The runs of the two sides take turns.
fn fails(lab: &Lab, slowed: &str) -> Result<f64> {
    for run in 0..3 {
        lab.record(&format!("before{run}.tick"), "load frames nothing", &[])?;
        lab.record(&format!("after{run}.tick"), &format!("load frames {slowed}"), &[])?;
    }
    let line = "collector diff --before before0.tick before1.tick before2.tick --after after0.tick after1.tick after2.tick --fail-over 10";
    Ok(f64::from(u8::from(!lab.command(line).output()?.status.success())))
}
