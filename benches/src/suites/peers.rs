//! The same loads under tickscope and its peers, each in a process of its own.

use std::net::TcpListener;

use anyhow::Result;
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, at_least};

/// Each with the rounds that take it about as long as the others.
const PROFILERS: [(&str, u64); 5] = [
    ("tickscope", 64),
    ("tracy-client", 32),
    ("puffin", 16),
    ("fastrace", 16),
    ("tracing-chrome", 2),
];
const RUNS: usize = 3;

pub fn run_one(lab: &Lab, profiler: &str, load: &str, threads: u64, rounds: u64) -> Result<Run> {
    let rounds = (rounds / threads / if load == "mix" { 4 } else { 1 }).max(1);
    if profiler == "tickscope" {
        // Threads that do nothing but record can outrun the one worker, and so can one thread with
        // fields. Waiting loses nothing, and shows in the wall time.
        let on_full =
            if matches!((load, threads), ("empty" | "pipeline", 1)) { "drop" } else { "wait" };
        let settings = [("TICKSCOPE_ON_FULL", on_full), ("TICKSCOPE_EXIT_WAIT", "60s")];
        return Ok(lab
            .record("load.tick", &format!("load {load} {threads} {rounds}"), &settings)?
            .0);
    }
    let free_port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let mut command = lab.command(&format!("peer-load {profiler} {load} {threads} {rounds}"));
    Run::of(command.env("TRACY_PORT", free_port.to_string()))
}

pub fn run(lab: &Lab) -> Result<()> {
    println!("Nanoseconds an iteration: CPU on the thread / wall time / CPU over the floor.\n");
    println!("{:<18}{}", "", PROFILERS.map(|(name, _)| format!("{name:>24}")).concat());
    let mut against_tracy = f64::NAN;
    for (load, threads) in
        ["empty", "mix"].into_iter().flat_map(|load| [1, 2, 8].map(|threads| (load, threads)))
    {
        let mut runs = PROFILERS.map(|_| Vec::new());
        for turn in 0..RUNS * PROFILERS.len() {
            // Each pass begins with another profiler.
            let index = (turn + turn / PROFILERS.len()) % PROFILERS.len();
            runs[index].push(run_one(lab, PROFILERS[index].0, load, threads, PROFILERS[index].1)?);
        }
        let figures = runs.map(|runs| {
            let of = |figure: &dyn Fn(&Run) -> f64| median(runs.iter().map(figure));
            [
                of(&|run| run.figure("cpu")),
                of(&|run| run.figure("wall")),
                of(&|run| run.figure("cpu") / run.figure("floor")),
            ]
        });
        let cells = figures.map(|[cpu, wall, ratio]| {
            format!("{:>24}", format!("{cpu:.0} / {wall:.0} / {ratio:.2}"))
        });
        println!("{:<18}{}", format!("{load}, {threads} threads"), cells.concat());
        if (load, threads) == ("empty", 1) {
            against_tracy = figures[1][2] / figures[0][2];
        }
    }
    println!();
    at_least("a zone, faster than tracy-client's", against_tracy, "x", 2.0);
    Ok(())
}
