//! A program that only computes: alone, under `run --sample`, and under `perf`, which must be installed.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tickscope_benches::meter::median;
use tickscope_benches::system;

use crate::lab::{Lab, Run, at_most, show};

const SETS: usize = 15;
const TURNS: usize = 60;
const OURS: &str = "collector run --sample --force -o sampled.tick --";
const PERF: &str = "perf record -q -e cpu-clock:u -F 1000 --call-graph dwarf -o perf.data --";

pub fn run(lab: &Lab) -> Result<()> {
    let sets = (0..SETS).map(|_| take_turns(lab)).collect::<Result<Vec<_>>>()?;
    let ratios = |over: usize, under: usize| sets.iter().map(move |set| set[over] / set[under]);
    show("slowed by sampling at 1 kHz", 100.0 * (median(ratios(1, 0)) - 1.0), "%");
    show("slowed by perf", 100.0 * (median(ratios(2, 0)) - 1.0), "%");
    at_most("its time when sampled", 100.0 * median(ratios(1, 2)), "% of perf's", 100.0);
    let wins = ratios(1, 2).filter(|&ratio| ratio <= 1.0).count();
    show("sets in which it was no slower", wins as f64, &format!("of {SETS}"));

    let size = |file: &str| lab.path(file).metadata().map(|file| file.len() as f64);
    at_most("the file", 100.0 * size("sampled.tick")? / size("perf.data")?, "% of perf's", 10.0);
    for rounds in ["1000", "10000"] {
        let run = Run::of(load_under(lab, OURS).args(["compute", rounds]))?;
        show(
            &format!("the collector's memory after {:.0} s", run.figure("seconds")),
            run.usage.peak_mb,
            "MB",
        );
    }
    Ok(())
}

fn load_under(lab: &Lab, tool: &str) -> Command {
    let mut command = lab.command(tool);
    command.arg(lab.command("load").get_program());
    command
}

/// The seconds that each of the three took. A machine's speed drifts by more than sampling costs,
/// so all stay alive, and work in short turns.
fn take_turns(lab: &Lab) -> Result<[f64; 3]> {
    let start = |tool| {
        let mut command = load_under(lab, tool);
        command.args(["compute-on-demand", "8"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.spawn()
    };
    let (mut programs, mut seconds) = ([start("env")?, start(OURS)?, start(PERF)?], [0.0; 3]);
    // This waits until all have started.
    programs.iter_mut().try_for_each(|program| one_turn(program).map(drop))?;
    for turn in 0..TURNS {
        for index in if turn % 2 == 0 { [0, 1, 2] } else { [0, 2, 1] } {
            seconds[index] += one_turn(&mut programs[index])?;
        }
    }
    for mut program in programs {
        drop(program.stdin.take());
        system::wait(program)?;
    }
    let lost = lab.run("collector info sampled.tick --json")?.figure("lost_samples");
    ensure!(lost == 0.0, "no result: samples were lost");
    Ok(seconds)
}

fn one_turn(program: &mut Child) -> Result<f64> {
    program.stdin.as_mut().context("no stdin")?.write_all(b"\n")?;
    let mut line = String::new();
    BufReader::new(program.stdout.as_mut().context("no stdout")?).read_line(&mut line)?;
    serde_json::from_str::<Value>(&line)?["seconds"].as_f64().context("no time")
}
