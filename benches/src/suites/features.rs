//! Allocations, locks and C++, each beside what it is to beat.

use anyhow::Result;

use super::peers::run_one;
use crate::lab::{Lab, Run, at_least, at_most, figure, in_floors, show};

const RUNS: usize = 5;
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub fn run(lab: &Lab) -> Result<()> {
    let cases = [
        ("an allocation and its free", "tickscope", "alloc", 30),
        ("  with tracy-client's ProfiledAllocator", "tracy-client", "alloc", 30),
        ("an uncontended lock", "tickscope", "lock", 50),
        ("a zone", "tickscope", "empty", 50),
    ];
    let (mut runs, mut plain_locks) = (cases.map(|_| Vec::new()), Vec::new());
    for _ in 0..RUNS {
        for (runs, (_, profiler, load, rounds)) in runs.iter_mut().zip(cases) {
            runs.push(run_one(lab, profiler, load, 1, rounds)?);
        }
        plain_locks.push(lab.run("load std-lock 1 50")?);
    }
    for (runs, (what, ..)) in runs.iter().zip(cases) {
        show(what, figure(runs, "cpu"), "ns");
    }
    let [alloc, tracy_alloc, lock, zone] = runs.each_ref().map(|runs| in_floors(runs, "cpu"));
    at_least("allocation tracking, faster than Tracy's", tracy_alloc / alloc, "x", 1.0);
    at_most(
        "what a lock adds to std's",
        (lock - in_floors(&plain_locks, "cpu")) / zone,
        "zones",
        2.0,
    );

    Run::of(
        lab.command(env!("CARGO"))
            .current_dir(ROOT)
            .args("build --release -p tickscope-c --features tracing-enabled".split(' ')),
    )?;
    let sources = [format!("-I{ROOT}/sdk/c/include"), format!("{ROOT}/benches/zone.cpp")];
    Run::of(
        lab.command("c++ -O2 -DTICKSCOPE_ENABLE -o zone")
            .args(sources)
            .arg(lab.command("libtickscope_c.a").get_program()),
    )?;
    let program = lab.path("zone").display().to_string();
    let runs: Vec<_> =
        (0..RUNS).map(|_| Ok(lab.record("load.tick", &program, &[])?.0)).collect::<Result<_>>()?;
    at_most("a C++ zone of the tree", in_floors(&runs, "tree"), "x floor", 1.25);
    at_most("a flat C++ zone", in_floors(&runs, "flat"), "x floor", 1.25);
    Ok(())
}
