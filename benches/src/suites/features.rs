//! Allocations and locks, each beside what it is to beat.

use anyhow::Result;

use super::peers::run_one;
use crate::lab::{Lab, at_least, at_most, figure, in_floors, show};

const RUNS: usize = 5;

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
    Ok(())
}
