//! Opens ever longer traces in Chromium.

use std::process::Command;

use anyhow::Result;

use crate::lab::{Lab, PATIENT_EXIT, Run, WAIT, at_most, show};

const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../server/web");
const INSTALL_BROWSERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../.ci/browsers");

/// With no summaries in the cache, as for a trace that was just recorded.
fn save_as_html(lab: &Lab) -> Result<()> {
    let mut convert = lab.command("collector convert view.tick view.html --force");
    let run = Run::of(convert.env("XDG_CACHE_HOME", lab.path("empty-cache")))?;
    at_most("  saving it as HTML", run.seconds(), "s", 10.0);
    at_most("    that file", lab.path("view.html").metadata()?.len() as f64 / 1e6, "MB", 10.0);
    Ok(())
}

pub fn run(lab: &Lab) -> Result<()> {
    Run::of(&mut Command::new(INSTALL_BROWSERS))?;
    let mut shortest = None;
    for (load, zones, name) in [
        ("tree", 1_000_000, "the tree, 1M"),
        ("tree", 100_000_000, "the tree, 100M"),
        ("tree", 1_000_000_000, "the tree, 1,000M"),
        ("empty", 100_000_000, "flat, 100M"),
    ] {
        lab.record("view.tick", &format!("load game {load} {zones}"), &[WAIT, PATIENT_EXIT])?;
        let collector = lab.command("collector");
        let run = Run::of(
            lab.command("node")
                .arg(format!("{SCRIPTS}/measure.js"))
                .arg(collector.get_program())
                .arg("view.tick"),
        )?;
        let paint = run.figure("paint_ms");
        at_most(&format!("{name} zones: until the timeline is painted"), paint, "ms", 1000.0);
        at_most("  that time", paint / *shortest.get_or_insert(paint), "x at 1M", 2.0);
        show("  a view's query, p50", run.figure("p50_ms"), "ms");
        at_most("  a view's query, p99", run.figure("p99_ms"), "ms", 50.0);
        for panel in ["statistics", "flame", "find"] {
            let figure = |name: &str| run.figure(&format!("{panel}_{name}_ms"));
            show(&format!("  {panel}: the first answer"), figure("first"), "ms");
            show("    of a range, p50", figure("p50"), "ms");
            at_most("    at the longest", figure("longest"), "ms", 200.0);
        }
        at_most("  the collector's memory", run.figure("collector_mb"), "MB", 256.0);
        show("  the page's heap", run.figure("page_mb"), "MB");
        if zones <= 100_000_000 {
            save_as_html(lab)?;
        }
    }
    let programs = ["collector", "load"].map(|name| lab.command(name).get_program().to_owned());
    let live =
        Run::of(lab.command("node").arg(format!("{SCRIPTS}/measure-live.js")).args(programs))?;
    at_most("from a live zone to the page, at worst", live.figure("longest_ms"), "ms", 500.0);
    Ok(std::fs::remove_file(lab.path("view.tick"))?)
}
