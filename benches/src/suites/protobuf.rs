//! Importing Perfetto's protobuf, beside Perfetto's own importer.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, WAIT, at_most, show};

const ZONES: u64 = 1_000_000;
const MANY_ZONES: u64 = 20_000_000;
const OPERATIONS: u64 = 3_000_000;

pub fn run(lab: &Lab) -> Result<()> {
    let perfetto =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../server/tests/perfetto/perfetto-sql");
    record_chromium(lab)?;
    compare(lab, &perfetto, "Chromium's trace")?;
    write_tree(lab, ZONES)?;
    compare(lab, &perfetto, "1M zones of the tree")?;

    let export = write_tree(lab, MANY_ZONES)?;
    show("the export of 20M zones", export.seconds(), "s");
    at_most("the export of 20M zones", export.usage.peak_mb, "MB", 256.0);
    measure_memory(lab, "20M zones", "zones", MANY_ZONES)?;
    write_operations(lab)?;
    measure_memory(lab, "3M spans, each with a new track, name and flow", "async_spans", OPERATIONS)
}

fn record_chromium(lab: &Lab) -> Result<()> {
    let chromium = std::env::var("CHROMIUM").unwrap_or("chromium".into());
    let line = format!(
        "{chromium} --headless --no-sandbox --disable-background-networking --disable-component-update \
         --disable-sync --disable-quic --no-first-run --user-data-dir=profile --trace-startup=* \
         --dump-dom about:blank"
    );
    let file = format!("--trace-startup-file={}", lab.path("t.pftrace").display());
    Run::of(lab.command(&line).arg(file)).map(drop)
}

fn write_tree(lab: &Lab, zones: u64) -> Result<Run> {
    lab.record("tree.tick", &format!("load flood tree {zones}"), &[WAIT])?;
    lab.run("collector convert tree.tick t.pftrace --force")
}

/// Perfetto's time is that for `t.pftrace`, less that for a trace of one empty packet.
fn compare(lab: &Lab, perfetto: &Path, what: &str) -> Result<()> {
    fs::write(lab.path("empty.pftrace"), [0x0a, 0])?;
    let theirs = |file| {
        let query = "select count(*) from slice where dur != 0";
        Run::of(lab.command("bash").arg(perfetto).args(["--no-header", file, query]))
    };
    let (mut pairs, mut slices) = (Vec::new(), 0.0);
    for _ in 0..3 {
        let ours = lab.run("collector convert t.pftrace t.tick --force")?.seconds();
        let (full, empty) = (theirs("t.pftrace")?, theirs("empty.pftrace")?);
        slices = full.stdout.trim().parse()?;
        pairs.push((ours, ours / (full.seconds() - empty.seconds())));
    }
    let info = lab.run("collector info t.tick --json")?;
    ensure!(
        slices > 0.0 && info.figure("zones") + info.figure("async_spans") >= slices,
        "no result: slices are missing"
    );
    show(what, lab.path("t.pftrace").metadata()?.len() as f64 / 1e6, "MB");
    show("its import", median(pairs.iter().map(|pair| pair.0)), "s");
    at_most("its import", median(pairs.iter().map(|pair| pair.1)), "x Perfetto's", 1.0);
    Ok(())
}

fn measure_memory(lab: &Lab, what: &str, key: &str, count: u64) -> Result<()> {
    let import = lab.run("collector convert t.pftrace t.tick --force")?;
    let found = lab.run("collector info t.tick --json")?.figure(key);
    ensure!(found == count as f64, "no result: {found} of {count} {key} were read");
    show(what, lab.path("t.pftrace").metadata()?.len() as f64 / 1e6, "MB");
    show("their import", import.seconds(), "s");
    at_most("their import", import.usage.peak_mb, "MB", 256.0);
    Ok(())
}

fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number > 0x7f {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn message(field: u64, parts: &[Vec<u8>]) -> Vec<u8> {
    let body = parts.concat();
    [varint(field << 3 | 2), varint(body.len() as u64), body].concat()
}

/// A trace that fills every table of the reader: each span has a track, an interned name and a flow of its
/// own, nothing is ever cleared, and a new writer takes over every 100,000 spans.
fn write_operations(lab: &Lab) -> Result<()> {
    let mut out = BufWriter::new(File::create(lab.path("t.pftrace"))?);
    let thread = message(60, &[number(1, 1), message(4, &[number(1, 10), number(2, 11)])]);
    out.write_all(&message(1, &[thread]))?;
    for id in 2..OPERATIONS + 2 {
        let writer = || number(10, 1 + id / 100_000);
        let name = || message(2, &[format!("operation number {id}").into_bytes()]);
        let track = message(60, &[number(1, id), number(5, 1), name()]);
        let interned = message(12, &[message(2, &[number(1, id), name()])]);
        let begin = message(11, &[number(9, 1), number(11, id), number(10, id), number(36, id)]);
        let end = message(11, &[number(9, 2), number(11, id)]);
        out.write_all(&message(1, &[writer(), track]))?;
        out.write_all(&message(1, &[writer(), number(8, 100 * id), interned, begin]))?;
        // Half a million are open at once.
        out.write_all(&message(1, &[writer(), number(8, 100 * id + 50_000_000), end]))?;
    }
    Ok(out.flush()?)
}
