//! What an event costs the thread that records it.

use anyhow::Result;

use crate::lab::{Lab, Run, at_most, at_most_floors, figure, in_floors, show};

const RUNS: usize = 7;

pub fn run(lab: &Lab) -> Result<()> {
    let mut runs: [Vec<Run>; 7] = Default::default();
    for _ in 0..RUNS {
        let [tree, service, flat, boxed, plots, plain, off] = &mut runs;
        for (runs, load) in [(tree, "tree"), (service, "service"), (flat, "empty"), (plots, "plot")]
        {
            runs.push(lab.record("load.tick", &format!("load {load} 1 100"), &[])?.0);
        }
        boxed.push(
            lab.record("load.tick", "load tree 1 100", &[("TICKSCOPE_BLACKBOX", "boxes")])?.0,
        );
        plain.push(lab.run("load plain-function 1 100")?);
        off.push(Run::of(lab.command("load instrumented-function 1 100").env("TICKSCOPE", "off"))?);
    }
    let [tree, service, flat, boxed, plots, plain, off] = &runs;
    let cost = |runs: &[Run]| in_floors(runs, "cpu");
    let worst = tree.chunks(1).map(cost).fold(0.0, f64::max);

    let floor = figure(tree, "floor");
    show("the floor: two bare rdtsc", floor, "ns");
    show("a call of the tree, with no zone", figure(tree, "unrecorded"), "ns");
    at_most_floors("a zone of the tree", cost(tree), floor, 1.15);
    show("  in the slowest run", worst * floor, "ns");
    at_most_floors("  with the black box", cost(boxed), floor, 1.15);
    show("a zone of the service", cost(service) * floor, "ns");
    at_most_floors("a flat zone", cost(flat), floor, 1.10);
    at_most("a plot sample", cost(plots) / cost(flat), "x flat zone", 1.0);
    at_most(
        "switched off, over an empty function",
        figure(off, "cpu") - figure(plain, "cpu"),
        "ns",
        1.0,
    );
    Ok(())
}
