//! A program that only computes: alone, under `run --sample`, and under `perf`, which must be installed.

use anyhow::{Result, ensure};
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, at_most, show};

const RUNS: usize = 21;
const OURS: &str = "collector run --sample --force -o sampled.tick --";
const PERF: &str = "perf record -q -e cpu-clock:u -F 1000 --call-graph dwarf -o perf.data --";

pub fn run(lab: &Lab) -> Result<()> {
    let load = lab.command("load").get_program().to_owned();
    let under =
        |tool: &str, rounds: &str| Run::of(lab.command(tool).arg(&load).args(["compute", rounds]));
    let mut ratios = Vec::new();
    for turn in 0..RUNS {
        let mut seconds = [0.0; 3];
        for index in (0..3).map(|index| (index + turn) % 3) {
            seconds[index] = under(["env", OURS, PERF][index], "150")?.figure("seconds");
        }
        ensure!(
            lab.run("collector info sampled.tick --json")?.figure("lost_samples") == 0.0,
            "no result: samples were lost"
        );
        ratios.push([seconds[1] / seconds[0], seconds[2] / seconds[0], seconds[1] / seconds[2]]);
    }
    let ratio = |index: usize| median(ratios.iter().map(|ratios| ratios[index]));
    show("slowed by sampling at 1 kHz", 100.0 * (ratio(0) - 1.0), "%");
    show("slowed by perf", 100.0 * (ratio(1) - 1.0), "%");
    at_most("its time when sampled", ratio(2), "x under perf", 1.0);
    let size = |file: &str| lab.path(file).metadata().map(|file| file.len() as f64);
    at_most("the file", 100.0 * size("sampled.tick")? / size("perf.data")?, "% of perf's", 10.0);
    for rounds in ["1000", "10000"] {
        let run = under(OURS, rounds)?;
        show(
            &format!("the collector's memory after {:.0} s", run.figure("seconds")),
            run.usage.peak_mb,
            "MB",
        );
    }
    Ok(())
}
