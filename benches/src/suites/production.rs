//! What it costs to leave recording on, and how true its estimates are.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tickscope_benches::meter::median;
use tickscope_benches::system;

use crate::lab::{Lab, Run, WAIT, at_most, at_most_floors, figure, in_floors, show};

const RUNS: usize = 7;
const STACKS: (&str, &str) = ("TICKSCOPE_ALLOC_STACKS", "512KiB");

pub fn run(lab: &Lab) -> Result<()> {
    watching(lab)?;
    on_demand(lab)?;
    let held = lab.record("load.tick", "load snapshots", &[])?.0;
    show("snapshot_last holds its caller, in the median of 100 calls", held.figure("median"), "µs");
    at_most("  and at the longest", held.figure("longest"), "µs", 100.0);
    allocation_stacks(lab)?;
    attached(lab)
}

fn watching(lab: &Lab) -> Result<()> {
    const ZONES: u64 = 50_000_000;
    let once = |_| {
        let capture =
            lab.capture_with("none.tick", "--keep-when tree_a1>1m --keep-when frame>1m")?;
        let mut program = capture.program(&format!("load flood tree {ZONES}"));
        let floor = Run::of(program.envs([WAIT]))?.figure("floor");
        let usage = system::wait(capture.child)?;
        Ok((usage.cpu.as_nanos() as f64 / ZONES as f64 / floor, usage.peak_mb, floor))
    };
    let runs = (0..5).map(once).collect::<Result<Vec<_>>>()?;
    let floor = median(runs.iter().map(|run| run.2));
    at_most_floors(
        "watching the tree for triggers, a zone",
        median(runs.iter().map(|run| run.0)),
        floor,
        1.0,
    );
    show("  in", runs.iter().map(|run| run.1).fold(0.0, f64::max), "MB");
    Ok(())
}

fn on_demand(lab: &Lab) -> Result<()> {
    let unused = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let waiting = |line: &str| {
        Run::of(lab.command(line).envs([("TICKSCOPE", "on-demand"), ("TICKSCOPE_ADDR", &unused)]))
    };
    for load in ["waiting-tree", "waiting-service"] {
        let (line, mut waits, mut off) = (format!("load {load} 1 100"), Vec::new(), Vec::new());
        for _ in 0..RUNS {
            waits.push(waiting(&line)?);
            off.push(Run::of(lab.command(&line).env("TICKSCOPE", "off"))?);
        }
        let [waits, off] = [waits, off].map(|runs| figure(&runs, "cpu"));
        show(&format!("a zone of `{load}` that is switched off"), off, "ns");
        at_most("  one that waits on demand", waits / off, "x that", 1.0);
    }
    // The difference between a long and a short run leaves the start out.
    let (short, long) = (waiting("load idle 1")?.usage.cpu, waiting("load idle 21")?.usage.cpu);
    at_most(
        "  and the dialling",
        (long.as_secs_f64() - short.as_secs_f64()) / 20.0 * 100.0,
        "% core",
        0.1,
    );
    Ok(())
}

fn allocation_stacks(lab: &Lab) -> Result<()> {
    for (what, load) in [("64 bytes", "alloc"), ("16 bytes to 4 KiB, 12 calls deep", "mixed-alloc")]
    {
        let (line, mut ratios) = (format!("load {load} 1 10"), Vec::new());
        for _ in 0..2 * RUNS + 1 {
            let [without, with] =
                [&[][..], &[STACKS]].map(|settings| lab.record("load.tick", &line, settings));
            ratios.push(in_floors(&[with?.0], "cpu") / in_floors(&[without?.0], "cpu"));
        }
        at_most(&format!("an allocation of {what}, with stacks"), median(ratios), "x without", 1.1);
    }
    let mut errors = Vec::new();
    for _ in 0..RUNS {
        let leaked = lab.record("leak.tick", "load leak", &[STACKS, WAIT])?.0.figure("leaked");
        let rows = lab
            .run("collector report leak.tick --memory --stacks --json --name ::leak_one$")?
            .json()?;
        let found: f64 = rows
            .as_array()
            .context("no rows")?
            .iter()
            .filter_map(|row| row["leaked_bytes"].as_f64())
            .sum();
        errors.push(100.0 * (found / leaked - 1.0).abs());
    }
    at_most(
        "a leak of 300 MB is off by, in the worst of 7 runs",
        errors.into_iter().fold(0.0, f64::max),
        "%",
        15.0,
    );
    Ok(())
}

fn attached(lab: &Lab) -> Result<()> {
    let mut program =
        lab.command("load split").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    BufReader::new(program.stdout.as_mut().context("no stdout")?).read_line(&mut String::new())?;
    let sampled =
        lab.run(&format!("collector sample --pid {} --for 3s --force -o split.tick", program.id()));
    drop(program.stdin.take());
    system::wait(program)?;
    sampled?;
    let rows =
        lab.run("collector report split.tick --samples --json --name ::three_quarters$")?.json()?;
    let share = rows[0]["total_percent"].as_f64().unwrap_or(0.0);
    ensure!(share > 0.0, "the function has no samples");
    at_most("attached sampling misses a split of 75 to 25 by", (share - 75.0).abs(), "points", 5.0);
    Ok(())
}
