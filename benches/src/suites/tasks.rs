//! Polls, the `tracing` layer, and very many tasks.

use anyhow::{Result, ensure};

use super::peers::run_one;
use crate::lab::{Lab, at_least, at_most, figure, in_floors, show};

const RUNS: usize = 7;
const TASKS: u64 = 100_000;

pub fn run(lab: &Lab) -> Result<()> {
    // A load with no profiler records nothing, and so needs no collector.
    let cases = [
        ("a zone of the tree", "tickscope", "tree", 30),
        ("a poll that is not recorded", "", "plain-polls", 30),
        ("  with in_zone", "tickscope", "polls", 10),
        ("  with in_task", "tickscope", "task-polls", 10),
        ("a tracing span with a field, under a layer that does nothing", "", "idle-field-span", 10),
        ("  under ours", "tickscope", "field-span", 10),
        ("  under tracing-tracy", "tracy-client", "field-span", 10),
        (
            "a tracing span of the tree, under a layer that does nothing",
            "",
            "tree-of-idle-spans",
            10,
        ),
        ("  under ours", "tickscope", "tree-of-spans", 10),
        ("  under tracing-tracy", "tracy-client", "tree-of-spans", 10),
        ("  under tracing-chrome", "tracing-chrome", "tree-of-spans", 2),
    ];
    let mut runs = cases.map(|_| Vec::new());
    for _ in 0..RUNS {
        for (runs, (_, profiler, load, rounds)) in runs.iter_mut().zip(cases) {
            runs.push(match profiler {
                "" => lab.run(&format!("load {load} 1 {rounds}"))?,
                _ => run_one(lab, profiler, load, 1, rounds)?,
            });
        }
    }
    for (runs, (what, ..)) in runs.iter().zip(cases) {
        show(what, figure(runs, "cpu"), "ns");
    }
    let [zone, plain, future, task, idle, ours, tracy, idle_tree, our_tree, tracy_tree, chrome] =
        runs.each_ref().map(|runs| in_floors(runs, "cpu"));
    show("what in_zone adds to a poll", (future - plain) / zone, "zones");
    at_most("what in_task adds to a poll", (task - plain) / zone, "zones", 3.0);
    at_most(
        "what the layer adds to a span with a field",
        (ours - idle) / (tracy - idle),
        "x Tracy's",
        0.5,
    );
    show(
        "  and to one of the tree",
        (our_tree - idle_tree) / (tracy_tree - idle_tree),
        "x Tracy's",
    );
    at_least("the layer, faster than tracing-chrome", chrome / our_tree, "x", 4.0);

    let (program, _) = lab.record("tasks.tick", &format!("load tasks {TASKS}"), &[])?;
    show("100,000 tasks at once lose nothing; their program takes", program.usage.peak_mb, "MB");
    let report = lab.run("collector report tasks.tick --async --json")?;
    let row = &report.json()?[0];
    ensure!(row["count"] == TASKS && row["polls"] == 3 * TASKS, "the report is wrong: {row}");
    at_most("  report --async", report.usage.peak_mb, "MB", 256.0);
    for line in [
        "report tasks.tick --async --tree",
        "why tasks.tick task",
        "convert tasks.tick tasks.json.gz",
    ] {
        at_most(
            &format!("  {line}"),
            lab.run(&format!("collector {line}"))?.usage.peak_mb,
            "MB",
            256.0,
        );
    }
    Ok(())
}
