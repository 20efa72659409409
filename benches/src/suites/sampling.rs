//! A program that only computes, and one that keeps blocking: alone, under `run --sample`, and under `perf`, which
//! must be installed. The second needs root.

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
const PERF: &str = "perf record -q -e cpu-clock -F 1000 --call-graph dwarf -o perf.data --";
/// The same events as ours. `perf` mounts tracefs, which `unshare` keeps from the machine.
const PERF_WITH_WAITS: &str = "unshare -m perf record -q -e cpu-clock/freq=1000/ -e context-switches/period=1/ \
    -e sched:sched_waking/call-graph=no/ --switch-events --call-graph dwarf -m 16M -o perf.data --";
const JOBS_IN_A_TURN: u32 = 400;

pub fn run(lab: &Lab) -> Result<()> {
    println!("a program that switches");
    let seconds = compare(lab, PERF_WITH_WAITS, &format!("relay-on-demand {JOBS_IN_A_TURN}"), 1.0)?;
    show("its switches, alone", f64::from(JOBS_IN_A_TURN) * TURNS as f64 / seconds, "a second");
    println!("\na program that computes");
    compare(lab, PERF, "compute-on-demand 8", 10.0)?;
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

/// Returns the seconds that the load takes alone. Our file may take `file_percent` of perf's.
fn compare(lab: &Lab, perf: &str, load: &str, file_percent: f64) -> Result<f64> {
    let sets = (0..SETS).map(|_| take_turns(lab, perf, load)).collect::<Result<Vec<_>>>()?;
    let ratios = |over: usize, under: usize| sets.iter().map(move |set| set[over] / set[under]);
    show("slowed by sampling at 1 kHz", 100.0 * (median(ratios(1, 0)) - 1.0), "%");
    show("slowed by perf", 100.0 * (median(ratios(2, 0)) - 1.0), "%");
    at_most("its time when sampled", 100.0 * median(ratios(1, 2)), "% of perf's", 100.0);
    let wins = ratios(1, 2).filter(|&ratio| ratio <= 1.0).count();
    show("sets in which it was no slower", wins as f64, &format!("of {SETS}"));

    let size = |file: &str| lab.path(file).metadata().map(|file| file.len() as f64);
    at_most(
        "the file",
        100.0 * size("sampled.tick")? / size("perf.data")?,
        "% of perf's",
        file_percent,
    );
    Ok(median(sets.iter().map(|set| set[0])))
}

fn load_under(lab: &Lab, tool: &str) -> Command {
    let mut command = lab.command(tool);
    command.arg(lab.command("load").get_program());
    command
}

/// The seconds that each of the three took. A machine's speed drifts by more than sampling costs,
/// so all stay alive, and work in short turns.
fn take_turns(lab: &Lab, perf: &str, load: &str) -> Result<[f64; 3]> {
    let start = |tool| {
        let mut command = load_under(lab, tool);
        command.args(load.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
        command.spawn()
    };
    let (mut programs, mut seconds) = ([start("env")?, start(OURS)?, start(perf)?], [0.0; 3]);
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
