//! The whole path at full rate: into a `.tick` file, and from there into JSON.

use anyhow::{Result, ensure};
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, at_most, show};

const ZONES: u64 = 100_000_000;
const RUNS: usize = 5;
const WAIT: (&str, &str) = ("TICKSCOPE_ON_FULL", "wait");

pub fn run(lab: &Lab) -> Result<()> {
    let flood = format!("load flood {ZONES}");
    keeps_up(lab, &flood)?;

    // A run that dropped zones would look cheap, so these runs wait for room.
    let floor = || anyhow::Ok(lab.run("load plain-function 1 100")?.figure("floor"));
    let (mut costs, mut program_mb, mut collector_mb) = (Vec::new(), 0.0_f64, 0.0_f64);
    for _ in 0..RUNS {
        let before = floor()?;
        let capture = lab.capture("flood.tick")?;
        let program = Run::of(capture.program(&flood).envs([WAIT]))?.usage;
        let (collector, zones) = capture.finish()?;
        ensure!(zones == ZONES, "no result: {zones} zones arrived");
        let [own, its] =
            [program, collector].map(|usage| usage.cpu.as_nanos() as f64 / ZONES as f64);
        costs.push([own, its, (own + its) / before.midpoint(floor()?)]);
        (program_mb, collector_mb) =
            (program_mb.max(program.peak_mb), collector_mb.max(collector.peak_mb));
    }
    let cost = |index: usize| median(costs.iter().map(|cost| cost[index]));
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

/// Whether default settings lose any of the flood.
fn keeps_up(lab: &Lab, flood: &str) -> Result<()> {
    let mut losses = Vec::new();
    for _ in 0..RUNS {
        let capture = lab.capture("flood.tick")?;
        Run::of(&mut capture.program(flood))?;
        let kept = capture.summary()?.1["zones"].as_u64().unwrap_or(0);
        losses.push(100.0 * ZONES.abs_diff(kept) as f64 / ZONES as f64);
    }
    let lossy = losses.iter().filter(|&&loss| loss > 0.0).count() as f64;
    at_most("100M zones back to back: runs that dropped any", lossy, &format!("of {RUNS}"), 0.0);
    show("  the most that one dropped", losses.into_iter().fold(0.0, f64::max), "%");
    Ok(())
}

fn export(lab: &Lab) -> Result<()> {
    lab.record("export.tick", "load flood 10000000", &[WAIT])?;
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
