//! The whole path at full rate: into a `.tick` file, and from there into JSON.

use anyhow::{Result, ensure};
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, at_most, show};

const ZONES: u64 = 100_000_000;
const RUNS: usize = 5;

pub fn run(lab: &Lab) -> Result<()> {
    let floor = || anyhow::Ok(lab.run("load plain-function 1 100")?.figure("floor"));
    let (mut costs, mut program_mb, mut collector_mb) = (Vec::new(), 0.0_f64, 0.0_f64);
    for _ in 0..RUNS {
        let before = floor()?;
        let capture = lab.capture("flood.tick")?;
        let program = Run::of(&mut capture.program(&format!("load flood {ZONES}")))?.usage;
        let (collector, zones) = capture.finish()?;
        ensure!(zones == ZONES, "no result: {zones} zones arrived");
        let [own, its] =
            [program, collector].map(|usage| usage.cpu.as_nanos() as f64 / ZONES as f64);
        costs.push([own, its, (own + its) / before.midpoint(floor()?)]);
        (program_mb, collector_mb) =
            (program_mb.max(program.peak_mb), collector_mb.max(collector.peak_mb));
    }
    let cost = |index: usize| median(costs.iter().map(|cost| cost[index]));
    println!("100M zones back to back, {RUNS} times: none dropped");
    at_most("the program's memory, at its highest", program_mb, "MB", 80.0);
    at_most("the collector's memory, at its highest", collector_mb, "MB", 64.0);
    show("CPU of the program, worker included", cost(0), "ns a zone");
    show("CPU of the collector, index included", cost(1), "ns a zone");
    at_most("all CPU", cost(2), "x floor", 2.5);
    show(
        "the file, with lz4",
        lab.path("flood.tick").metadata()?.len() as f64 / ZONES as f64,
        "bytes a zone",
    );
    export(lab)
}

fn export(lab: &Lab) -> Result<()> {
    lab.record("export.tick", "load flood 10000000", &[])?;
    lab.run("collector convert export.tick text.json --force")?;
    let (mut ratios, mut seconds, mut peak_mb) = (Vec::new(), Vec::new(), 0.0_f64);
    for _ in 0..3 {
        let ours = lab.run("collector convert export.tick export.json.gz --force")?;
        ratios.push(ours.seconds() / lab.run("gzip -1 --keep --force text.json")?.seconds());
        seconds.push(ours.seconds());
        peak_mb = peak_mb.max(ours.usage.peak_mb);
    }
    show("export of 10M zones to .json.gz", median(seconds), "s");
    at_most("that export", median(ratios), "x gzip -1", 0.3);
    at_most("its memory", peak_mb, "MB", 128.0);
    Ok(std::fs::remove_file(lab.path("text.json"))?)
}
