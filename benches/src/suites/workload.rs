//! What a real program loses to about a million zones a second.

use anyhow::Result;
use tickscope_benches::meter::median;

use super::peers::run_one;
use crate::lab::{Lab, Run, at_most, show};

pub fn run(lab: &Lab) -> Result<()> {
    let (mut ours, mut tracys) = (Vec::new(), Vec::new());
    for _ in 0..7 {
        ours.push(run_one(lab, "tickscope", "pipeline", 1, 20)?);
        tracys.push(run_one(lab, "tracy-client", "pipeline", 1, 20)?);
    }
    let of = |runs: &[Run], key: &str| median(runs.iter().map(|run| run.figure(key)));
    let tracy = 100.0 * of(&tracys, "slowdown");
    show("the image pipeline", of(&ours, "zones_a_second") / 1e6, "M zones a second");
    show("slowed by tracy-client", tracy, "%");
    at_most(
        "slowed by tickscope, whose collector shares its cores",
        100.0 * of(&ours, "slowdown"),
        "%",
        tracy.min(3.0),
    );
    Ok(())
}
