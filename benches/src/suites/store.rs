//! Importing, querying and cutting large traces.

use std::fs::{self, File};
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use tickscope_benches::meter::median;

use crate::lab::{Lab, WAIT, at_most, show};

const EVENTS: u64 = 5_000_000;

/// Zones on 8 threads, every fourth around the next three, in an order without locality.
fn write_shuffled(lab: &Lab, events: u64) -> Result<()> {
    let mut out = BufWriter::new(File::create(lab.path("big.json"))?);
    for place in 0..events {
        // The factor is prime, so this is a permutation.
        let index = place * 2_654_435_761 % events;
        let (tid, step) = (1 + index % 8, index / 8);
        let jitter = index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
        let (start, duration) =
            (step * 10_000 + jitter, if step % 4 == 0 { 38_000 } else { 2000 + 4 * jitter });
        let before = if place == 0 { r#"{"traceEvents":["# } else { ",\n" };
        write!(
            out,
            r#"{before}{{"name":"zone_number_{}","cat":"bench","ph":"X","ts":{}.{:03},"dur":{}.{:03},"pid":1000,"tid":{tid}}}"#,
            jitter % 200,
            start / 1000,
            start % 1000,
            duration / 1000,
            duration % 1000
        )?;
    }
    out.write_all(b"]}")?;
    Ok(out.flush()?)
}

/// The irregular tree, as the collector exports it.
fn write_tree(lab: &Lab, events: u64) -> Result<()> {
    lab.record("tree.tick", &format!("load flood tree {events}"), &[WAIT])?;
    lab.run("collector convert tree.tick big.json --force").map(drop)
}

pub fn run(lab: &Lab) -> Result<()> {
    commands(lab, "zones of the tree", write_tree)?;
    commands(lab, "shuffled zones", write_shuffled)?;
    lookups(lab)
}

/// `write` makes `big.json` with so many zones.
fn commands(lab: &Lab, what: &str, write: fn(&Lab, u64) -> Result<()>) -> Result<()> {
    write(lab, EVENTS)?;
    show(&format!("5M {what}"), lab.path("big.json").metadata()?.len() as f64 / 1e6, "MB");
    fs::write(
        lab.path("load.py"),
        "import json, os; trace = json.load(open('big.json')); os._exit(0)",
    )?;
    let mut pairs = Vec::new();
    for _ in 0..3 {
        let ours = lab.run("collector convert big.json big.tick --force")?.seconds();
        pairs.push((ours, ours / lab.run("python3 load.py")?.seconds()));
    }
    show("their import", median(pairs.iter().map(|pair| pair.0)), "s");
    at_most("their import", median(pairs.iter().map(|pair| pair.1)), "x json.load", 0.2);

    let small = every_command(lab, EVENTS)?;
    fs::rename(lab.path("big.json"), lab.path("small.json"))?;
    write(lab, 10 * EVENTS)?;
    import_growth(lab)?;
    let large = every_command(lab, 10 * EVENTS)?;
    println!("\n{:<62}{:>18}{:>18}", "Seconds / MB", "5M events", "50M events");
    for ((command, small), (_, large)) in small.iter().zip(&large) {
        let [small, large] = [small, large].map(|[seconds, mb]| format!("{seconds:.2} / {mb:.0}"));
        println!("{command:<62}{small:>18}{large:>18}");
    }
    let highest = small.iter().chain(&large).map(|(_, [_, mb])| *mb).fold(0.0, f64::max);
    at_most("the memory of any command", highest, "MB", 256.0);
    let total =
        |figures: &[(&str, [f64; 2])]| figures.iter().map(|(_, [seconds, _])| seconds).sum::<f64>();
    at_most(
        "all of them at ten times the size; n log n is 11.5",
        total(&large) / total(&small),
        "x",
        11.5,
    );
    println!();
    Ok(fs::remove_file(lab.path("big.json"))?)
}

/// Compares the import of `big.json` with that of `small.json`, which is a tenth of it.
fn import_growth(lab: &Lab) -> Result<()> {
    // Otherwise the first import would share the disk with the writing of its own input.
    File::open(lab.path("big.json"))?.sync_all()?;
    // Left to itself, a system may keep the small file in its page cache and not the large one.
    for (whence, operands) in
        [("the page cache", "of=/dev/null bs=1M"), ("the disk", "iflag=nocache count=0")]
    {
        let import = |file: &str| {
            lab.run(&format!("dd if={file}.json {operands}"))?;
            lab.run(&format!("collector convert {file}.json {file}.tick --force"))
                .map(|it| it.seconds())
        };
        let small = || (0..3).map(|_| Ok(import("small")? / 3.0)).sum::<Result<f64>>();
        let ratio = |_| {
            let [before, large, after] = [small()?, import("big")?, small()?];
            Ok(2.0 * large / (before + after))
        };
        let ratios = (0..5).map(ratio).collect::<Result<Vec<_>>>()?;
        let what = format!("their import from {whence} at ten times the size");
        at_most(&what, median(ratios), "x", 11.5);
    }
    Ok(fs::remove_file(lab.path("small.json"))?)
}

fn every_command(lab: &Lab, events: u64) -> Result<Vec<(&'static str, [f64; 2])>> {
    let commands = [
        "convert big.json big.tick --force",
        "report big.tick",
        "report big.tick --tree",
        "filter big.tick -o out.tick --force --min-duration 5us",
        "split big.tick -o parts --force --size 10MB",
        "merge big.tick out.tick -o merged.tick --force",
        "diff big.tick out.tick",
        "convert big.tick out.json.gz --force",
        "convert big.tick out.parquet --force",
    ];
    let measure = |command| {
        lab.run(&format!("collector {command}"))
            .map(|run| (command, [run.seconds(), run.usage.peak_mb]))
    };
    let figures = commands.into_iter().map(measure).collect();
    ensure!(
        lab.run("collector info big.tick --json")?.figure("zones") == events as f64,
        "no result: zones are missing"
    );
    figures
}

fn lookups(lab: &Lab) -> Result<()> {
    let sizes = [("short.tick", 1_000_000), ("long.tick", 100_000_000)];
    let mut commands = Vec::new();
    for (file, zones) in sizes {
        lab.record(file, &format!("load flood tree {zones}"), &[WAIT])?;
        let middle =
            lab.run(&format!("collector info {file} --json"))?.figure("duration_ns") as u64 / 2;
        commands.push([
            format!("collector info {file}"),
            format!("collector dump {file} --nth {}", zones / 2),
            format!(
                "collector filter {file} -o out.tick --force --from {middle}ns --to {}ns",
                middle + 1_000_000
            ),
        ]);
    }
    for (index, what) in ["info", "dump --nth", "a filter of 1 ms"].into_iter().enumerate() {
        let pair = |_| {
            Ok([lab.run(&commands[0][index])?.seconds(), lab.run(&commands[1][index])?.seconds()])
        };
        let pairs = (0..15).map(pair).collect::<Result<Vec<_>>>()?;
        show(
            &format!("{what} at 100M zones"),
            median(pairs.iter().map(|pair| pair[1] * 1e3)),
            "ms",
        );
        at_most(
            &format!("{what} at 100M zones"),
            median(pairs.iter().map(|pair| pair[1] / pair[0])),
            "x at 1M",
            3.0,
        );
    }
    let with_zstd = || {
        lab.run("collector convert long.tick small.tick --force --compression zstd")?;
        anyhow::Ok(lab.path("small.tick").metadata()?.len() as f64 / 1e8)
    };
    show("the tree with zstd", with_zstd()?, "bytes a zone");
    lab.record("long.tick", "load flood empty 100000000", &[WAIT])?;
    at_most("flat zones with zstd", with_zstd()?, "bytes a zone", 0.9);
    Ok(())
}
