//! A C++ zone in our names and in Tracy's, beside Tracy's own C++ client.

use std::net::TcpListener;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tickscope_benches::tracy_sink;

use crate::lab::{
    Lab, PATIENT_EXIT, ROOT, Run, at_least, at_most, at_most_floors, figure, in_floors, show,
};

const RUNS: usize = 7;
/// Tracy broadcasts on the network unless it is told not to. The rest leaves it only its zones to do.
const TRACY_OPTIONS: &str = "-DTRACY_NO_BROADCAST -DTRACY_ONLY_LOCALHOST -DTRACY_ONLY_IPV4 \
    -DTRACY_NO_SYSTEM_TRACING -DTRACY_NO_CONTEXT_SWITCH -DTRACY_NO_SAMPLING -DTRACY_NO_CODE_TRANSFER \
    -DTRACY_NO_VERIFY -DTRACY_NO_CRASH_HANDLER";

pub(super) fn cargo(lab: &Lab, arguments: &str) -> Result<Run> {
    Run::of(lab.command(env!("CARGO")).current_dir(ROOT).args(arguments.split(' ')))
}

/// The sources that `tracy-client-sys` carries.
fn tracy_folder(lab: &Lab) -> Result<PathBuf> {
    let question = "metadata --format-version 1 --filter-platform host-tuple --features tickscope-benches/peers";
    let metadata = cargo(lab, question)?.json()?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages
        .find(|package| package["name"] == "tracy-client-sys" && package["version"] == "0.28.0");
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    Ok(Path::new(manifest.context("cargo does not know tracy-client-sys")?).with_file_name("tracy"))
}

fn build(lab: &Lab) -> Result<()> {
    cargo(lab, "build --release -p tickscope-c --features tracing-enabled")?;
    let compiler = |options: &str| {
        let mut command = lab.command(&format!("c++ -O2 -DNDEBUG -pthread {options}"));
        command.arg(format!("{ROOT}/benches/zone.cpp"));
        command
    };
    for options in ["-DTICKSCOPE_ENABLE -o ours", "-DTRACY_ENABLE -o as-tracy"] {
        Run::of(
            compiler(options)
                .args(["include", "public"].map(|folder| format!("-I{ROOT}/sdk/c/{folder}")))
                .arg(format!("{ROOT}/sdk/c/public/TracyClient.cpp"))
                .arg(lab.command("libtickscope_c.a").get_program()),
        )?;
    }
    let tracy = tracy_folder(lab)?;
    let mut command = compiler(&format!("-DTRACY_ENABLE {TRACY_OPTIONS} -o tracy"));
    Run::of(command.arg("-I").arg(&tracy).arg(tracy.join("TracyClient.cpp"))).map(drop)
}

fn run_tracy(lab: &Lab, load: &str) -> Result<Run> {
    // A port of our own, so that the sink cannot reach another program's Tracy.
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    std::thread::scope(|scope| {
        scope.spawn(|| tracy_sink::connect(port));
        Run::of(
            lab.command(&format!("{} {load}", lab.path("tracy").display()))
                .env("TRACY_PORT", port.to_string()),
        )
    })
}

pub fn run(lab: &Lab) -> Result<()> {
    build(lab)?;
    let record = |program: &str, load: &str| {
        lab.record("load.tick", &format!("{} {load}", lab.path(program).display()), &[PATIENT_EXIT])
    };
    let [mut ours, mut as_tracy, mut tracy] = [const { Vec::new() }; 3];
    for _ in 0..RUNS {
        ours.push(record("ours", "alone")?.0);
        as_tracy.push(record("as-tracy", "alone")?.0);
        tracy.push(run_tracy(lab, "alone")?);
    }
    let floor = figure(&as_tracy, "floor");
    for (load, zone) in [("tree", "a zone of the tree"), ("flat", "a flat zone")] {
        let [ours, as_tracy, tracy] = [&ours, &as_tracy, &tracy].map(|runs| in_floors(runs, load));
        at_most_floors(&format!("{zone}, in our names"), ours, floor, 1.15);
        at_most_floors("  in Tracy's names", as_tracy, floor, 1.15);
        show("  with Tracy's own client", tracy * floor, "ns");
        at_least("  in Tracy's names, faster than with its client", tracy / as_tracy, "x", 1.0);
    }

    let [mut as_tracy, mut tracy] = [const { Vec::new() }; 2];
    for _ in 0..RUNS {
        as_tracy.push(record("as-tracy", "busy")?.0);
        tracy.push(run_tracy(lab, "busy")?);
    }
    let [ours, theirs] = [&as_tracy, &tracy].map(|runs| 100.0 * figure(runs, "slowdown"));
    show("both cores busy, in Tracy's names", figure(&as_tracy, "rate") / 1e6, "M zones/s");
    show("  slowed by Tracy's client", theirs, "%");
    show("  slowed by tickscope", ours, "%");
    at_most("  that", ours / theirs, "x Tracy's", 0.333);
    Ok(())
}
