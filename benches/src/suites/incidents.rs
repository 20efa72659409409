//! Ten minutes of a game with five hitches and a hang, of which only those six are to be kept.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tickscope_benches::system;

use crate::lab::{Lab, at_least, at_most, show};

const SECONDS: u64 = 600;
const OPTIONS: &str = "--keep-when update>80ms --keep-before 250ms --keep-after 100ms";

pub fn run(lab: &Lab) -> Result<()> {
    std::fs::create_dir(lab.path("incidents"))?;
    // A second copy of the game shows what a full capture takes.
    let (kept, full) = (lab.capture_with("incidents/t.tick", OPTIONS)?, lab.capture("full.tick")?);
    let line = format!("load steady {SECONDS}");
    let programs = [kept.program(&line).spawn()?, full.program(&line).spawn()?];
    let mut resident = Vec::new();
    for _ in 0..10 {
        std::thread::sleep(Duration::from_secs(SECONDS / 10 - 1));
        resident.push(resident_mb(kept.child.id())?);
    }
    programs.into_iter().try_for_each(|program| system::wait(program).map(drop))?;
    let (usage, (_, zones)) = (system::wait(kept.child)?, full.finish()?);

    let (mut causes, mut bytes) = (Vec::new(), 0);
    for file in std::fs::read_dir(lab.path("incidents"))? {
        let path = file?.path();
        let info = lab.run(&format!("collector info {} --json", path.display()))?.json()?;
        ensure!(info["dropped_zones"] == 0, "no result: zones were dropped");
        let answer = lab.run(&format!("collector why {} --json", path.display()))?.json()?;
        causes.push((info["triggers"][0]["kind"].clone(), answer["causes"][0]["name"].clone()));
        bytes += path.metadata()?.len();
    }
    let count = |kind: &str, cause: &str| {
        causes.iter().filter(|it| it.0 == kind && it.1 == cause).count() as f64
    };
    show("the load", zones as f64 / SECONDS as f64, "zones a second");
    at_most("files", causes.len() as f64, "", 6.0);
    at_least(
        "  of hitches, in which why finds the planted cause",
        count("slow", "save game"),
        "",
        5.0,
    );
    at_least("  of the hang, in which it does", count("hang", "wait for asset"), "", 1.0);
    let share = 100.0 * bytes as f64 / lab.path("full.tick").metadata()?.len() as f64;
    at_most("their bytes", share, "% of all", 1.0);
    show("the collector's memory after two minutes", resident[1], "MB");
    at_most("  after ten", resident[9], "MB", (resident[1] * 1.25).ceil());
    show("  at its highest", usage.peak_mb, "MB");
    show("its CPU", 100.0 * usage.cpu.as_secs_f64() / SECONDS as f64, "% core");
    Ok(())
}

fn resident_mb(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).context("no VmRSS")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}
