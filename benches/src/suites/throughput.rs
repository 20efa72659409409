//! The whole path at full rate: into a `.tick` file, and from there into JSON.

use anyhow::{Result, ensure};
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, WAIT, at_most, at_most_floors, show};

const ZONES: u64 = 100_000_000;
const RUNS: usize = 5;

pub fn run(lab: &Lab) -> Result<()> {
    for load in ["tree", "service", "empty"] {
        println!("100M zones of `{load}`, on one thread at full rate");
        flood(lab, load)?;
        println!();
    }
    export(lab)
}

/// Most targets are those of the tree. The other loads stand beside it.
fn flood(lab: &Lab, load: &str) -> Result<()> {
    let line = format!("load flood {load} {ZONES}");
    let (mut folded, mut costs, mut memory) = (Vec::new(), Vec::new(), [0.0_f64; 2]);
    let mut floor = 0.0;
    for _ in 0..RUNS {
        let capture = lab.capture("flood.tick")?;
        let mut program = Run::of(&mut capture.program(&line))?;
        let (mut collector, info) = capture.summary()?;
        ensure!(info["zones"] == ZONES && info["dropped_others"] == 0, "events were dropped");
        folded.push(info["folded_zones"].as_f64().unwrap_or(f64::NAN) / ZONES as f64);
        memory = [memory[0].max(program.usage.peak_mb), memory[1].max(collector.peak_mb)];
        // A run that folded anything would have other costs, so these come from one that waits.
        if info["folded_zones"] != 0 {
            (program, collector) = lab.record("flood.tick", &line, &[WAIT])?;
        }
        let collectors = collector.cpu.as_nanos() as f64 / ZONES as f64;
        let nanos = [program.figure("cpu"), program.figure("worker"), collectors];
        floor = program.figure("floor");
        costs.push(nanos.map(|nanos| nanos / floor));
    }
    ensure!(lab.run("collector info flood.tick --json")?.figure("zones") == ZONES as f64);
    let report = lab.run("collector report flood.tick")?.usage.cpu.as_nanos() as f64 / ZONES as f64;

    let judge = |what: &str, figure: f64, unit: &str, limit: f64| match load {
        "tree" => at_most(what, figure, unit, limit),
        _ => show(what, figure, unit),
    };
    let cost = |index: usize| median(costs.iter().map(|cost| cost[index]));
    let folding = folded.iter().filter(|&&share| share > 0.0).count() as f64;
    judge("  runs on default settings that folded any", folding, &format!("of {RUNS}"), 0.0);
    show("  the most that one folded", 100.0 * folded.into_iter().fold(0.0, f64::max), "%");
    let parts = [("the recording thread", 1.15), ("the worker", 0.8), ("the collector", 0.8)];
    for (index, (part, limit)) in parts.into_iter().enumerate() {
        judge(&format!("  {part}"), cost(index) * floor, "ns", (limit * floor).floor());
    }
    let all = median(costs.iter().map(|cost| cost.iter().sum()));
    at_most_floors("  all three", all, floor, if load == "service" { 3.5 } else { 2.5 });
    judge("  the program's memory, at its highest", memory[0], "MB", 80.0);
    judge("  the collector's memory, at its highest", memory[1], "MB", 64.0);
    let bytes = lab.path("flood.tick").metadata()?.len() as f64 / ZONES as f64;
    judge("  the file", bytes, "bytes a zone", 4.5);
    show("  the CPU of a report", report, "ns a zone");
    Ok(())
}

fn export(lab: &Lab) -> Result<()> {
    lab.record("export.tick", "load flood tree 10000000", &[WAIT])?;
    lab.run("collector convert export.tick text.json --force")?;
    let (mut ratios, mut seconds, mut peak_mb) = (Vec::new(), Vec::new(), 0.0_f64);
    for _ in 0..3 {
        let ours = lab.run("collector convert export.tick export.json.gz --force")?;
        ratios.push(ours.seconds() / lab.run("gzip -1 --keep --force text.json")?.seconds());
        seconds.push(ours.seconds());
        peak_mb = peak_mb.max(ours.usage.peak_mb);
    }
    show("export of 10M zones of the tree to .json.gz", median(seconds), "s");
    at_most("that export", median(ratios), "x gzip -1", 0.3);
    at_most("its memory", peak_mb, "MB", 128.0);
    Ok(std::fs::remove_file(lab.path("text.json"))?)
}
