//! The same loads under tickscope and its peers, each in a process of its own.

use std::net::TcpListener;

use anyhow::Result;

use crate::lab::{Lab, PATIENT_EXIT, Run, WAIT, at_least, figure, in_floors};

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
    let rounds = (rounds / threads).max(1);
    if profiler == "tickscope" {
        // Threads that do nothing but record can take the workers' cores. Waiting folds nothing, and
        // shows in the wall time.
        let settings: &[_] = if threads > 1 { &[PATIENT_EXIT, WAIT] } else { &[PATIENT_EXIT] };
        return Ok(lab
            .record("load.tick", &format!("load {load} {threads} {rounds}"), settings)?
            .0);
    }
    run_peer(lab, &format!("{profiler} {load} {threads} {rounds}"))
}

pub fn run_peer(lab: &Lab, arguments: &str) -> Result<Run> {
    let free_port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    Run::of(lab.command(&format!("peer-load {arguments}")).env("TRACY_PORT", free_port.to_string()))
}

pub fn run(lab: &Lab) -> Result<()> {
    println!("Nanoseconds that a zone adds: CPU on the thread / wall time / CPU over the floor.\n");
    println!("{:<20}{}", "", PROFILERS.map(|(name, _)| format!("{name:>24}")).concat());
    let mut against_tracy = f64::NAN;
    for (load, threads) in ["tree", "service", "empty"]
        .into_iter()
        .flat_map(|load| [1, 2, 8].map(|threads| (load, threads)))
    {
        let mut runs = PROFILERS.map(|_| Vec::new());
        for turn in 0..RUNS * PROFILERS.len() {
            // Each pass begins with another profiler.
            let index = (turn + turn / PROFILERS.len()) % PROFILERS.len();
            runs[index].push(run_one(lab, PROFILERS[index].0, load, threads, PROFILERS[index].1)?);
        }
        let figures =
            runs.map(|runs| [figure(&runs, "cpu"), figure(&runs, "wall"), in_floors(&runs, "cpu")]);
        let cells = figures.map(|[cpu, wall, ratio]| {
            format!("{:>24}", format!("{cpu:.0} / {wall:.0} / {ratio:.2}"))
        });
        println!("{:<20}{}", format!("{load}, {threads} threads"), cells.concat());
        if (load, threads) == ("tree", 1) {
            against_tracy = figures[1][2] / figures[0][2];
        }
    }
    println!();
    at_least("a zone of the tree, faster than tracy-client's", against_tracy, "x", 2.0);
    Ok(())
}
