//! What an event costs the thread that records it.

use anyhow::Result;
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, at_most, show};

const RUNS: usize = 7;

pub fn run(lab: &Lab) -> Result<()> {
    let mut runs: [Vec<Run>; 5] = Default::default();
    for _ in 0..RUNS {
        let [zones, boxed, plots, plain, off] = &mut runs;
        zones.push(lab.record("load.tick", "load empty 1 200", &[])?.0);
        boxed.push(
            lab.record("load.tick", "load empty 1 200", &[("TICKSCOPE_BLACKBOX", "boxes")])?.0,
        );
        plots.push(lab.record("load.tick", "load plot 1 100", &[])?.0);
        plain.push(lab.run("load plain-function 1 100")?);
        off.push(Run::of(lab.command("load instrumented-function 1 100").env("TICKSCOPE", "off"))?);
    }
    let [zones, boxed, plots, plain, off] = &runs;
    let nanos = |runs: &[Run], key| median(runs.iter().map(|run| run.figure(key)));
    let ratio =
        |runs: &[Run], floor| median(runs.iter().map(|run| run.figure("cpu") / run.figure(floor)));

    show("the floor: two reads of quanta::Clock::raw", nanos(zones, "floor"), "ns");
    show("two bare rdtsc", nanos(zones, "bare"), "ns");
    show("a zone, CPU on the thread", nanos(zones, "cpu"), "ns");
    show("a zone, wall time", nanos(zones, "wall"), "ns");
    at_most("a zone", ratio(zones, "floor"), "x floor", 1.10);
    show("a zone", ratio(zones, "bare"), "x two bare rdtsc");
    at_most("a zone, with the black box", ratio(boxed, "floor"), "x floor", 1.15);
    at_most("a plot sample", ratio(plots, "floor") / ratio(zones, "floor"), "x zone", 1.0);
    at_most(
        "switched off, over an empty function",
        nanos(off, "cpu") - nanos(plain, "cpu"),
        "ns",
        1.0,
    );
    Ok(())
}
