//! What programs that keep both cores busy lose to their zones. The collector shares those cores.

use anyhow::Result;

use super::peers::run_one;
use crate::lab::{Lab, at_most, figure, show};

pub fn run(lab: &Lab) -> Result<()> {
    compare(lab, "the tree, with work in each function", "busy-tree", 10, |tracy| tracy / 2.0)?;
    compare(lab, "the image pipeline", "pipeline", 20, |tracy| tracy.min(3.0))
}

/// `target` gives the slowdown that is allowed, from Tracy's.
fn compare(lab: &Lab, what: &str, load: &str, rounds: u64, target: fn(f64) -> f64) -> Result<()> {
    let (mut ours, mut tracys) = (Vec::new(), Vec::new());
    for _ in 0..7 {
        ours.push(run_one(lab, "tickscope", load, 1, rounds)?);
        tracys.push(run_one(lab, "tracy-client", load, 1, rounds)?);
    }
    let [slowdown, tracy] = [&ours, &tracys].map(|runs| 100.0 * figure(runs, "slowdown"));
    show(what, figure(&ours, "zones_a_second") / 1e6, "M zones a second");
    show("  slowed by tracy-client", tracy, "%");
    at_most("  slowed by tickscope", slowdown, "%", (target(tracy) * 100.0).floor() / 100.0);
    Ok(())
}
