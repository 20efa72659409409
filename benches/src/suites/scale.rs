//! Many programs, many threads, a long run, and none of these.

use std::process::Stdio;

use anyhow::{Result, ensure};
use tickscope_benches::system;

use crate::lab::{Lab, Run, WAIT, at_most, show};

pub fn run(lab: &Lab) -> Result<()> {
    many_programs(lab)?;

    let capture = lab.capture("crowd.tick")?;
    let program = Run::of(&mut capture.program("load crowd 10000 100"))?;
    ensure!(capture.finish()?.1 == 10_000 * 100, "no result: zones are missing");
    show("10,000 threads at once lose nothing; with stacks they take", program.usage.peak_mb, "MB");

    for (zones, name) in [(100_000_000, "100M"), (1_000_000_000, "1,000M")] {
        // Over half a minute the machine may stall the worker for longer than the rings last.
        // Waiting then fills them, which is the worst case for memory.
        let (program, collector) =
            lab.record("long.tick", &format!("load flood tree {zones}"), &[WAIT])?;
        at_most(
            &format!("the program's memory over {name} zones"),
            program.usage.peak_mb,
            "MB",
            80.0,
        );
        at_most(
            &format!("the collector's memory over {name} zones"),
            collector.peak_mb,
            "MB",
            64.0,
        );
    }
    std::fs::remove_file(lab.path("long.tick"))?;

    // The difference between a long and a short run leaves the start out.
    let share = |run: &dyn Fn(&str) -> Result<Run>| {
        let (short, long) = (run("load idle 1")?.usage.cpu, run("load idle 21")?.usage.cpu);
        anyhow::Ok((long.as_secs_f64() - short.as_secs_f64()) / 20.0 * 100.0)
    };
    at_most(
        "an idle program, connected",
        share(&|line| Ok(lab.record("idle.tick", line, &[])?.0))?,
        "% core",
        0.2,
    );
    let unused = std::net::TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string();
    let alone = |line: &str| Run::of(lab.command(line).env("TICKSCOPE_ADDR", &unused));
    at_most("an idle program, with no collector", share(&alone)?, "% core", 0.2);
    Ok(())
}

fn many_programs(lab: &Lab) -> Result<()> {
    let capture = lab.capture("many.tick")?;
    // Each holds on until its input closes, so all are connected at the same time.
    let start = |_| {
        capture.program("load hold 100000").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
    };
    let mut programs = (0..200).map(start).collect::<Result<Vec<_>, _>>()?;
    for stdout in programs.iter_mut().filter_map(|program| program.stdout.as_mut()) {
        std::io::Read::read_exact(stdout, &mut [0])?;
    }
    programs.iter_mut().for_each(|program| drop(program.stdin.take()));
    programs.into_iter().try_for_each(|program| system::wait(program).map(drop))?;
    let (collector, zones) = capture.finish()?;
    ensure!(zones == 200 * 100_000, "no result: {zones} zones arrived");
    show("200 programs at once lose nothing; the collector takes", collector.peak_mb, "MB");
    Ok(())
}
