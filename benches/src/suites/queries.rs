//! Questions about a long trace of the tree, the first time and later.

use anyhow::Result;
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, WAIT, at_most, at_most_floors, show};

const ZONES: u64 = 100_000_000;

pub fn run(lab: &Lab) -> Result<()> {
    let record = |file, zones: u64| lab.record(file, &format!("load flood tree {zones}"), &[WAIT]);
    record("short.tick", ZONES / 100)?;
    let floor = record("long.tick", ZONES)?.0.figure("floor");
    let in_floors = |run: &Run, zones: u64| run.usage.cpu.as_nanos() as f64 / zones as f64 / floor;
    let report = |options: &str| lab.run(format!("collector report long.tick {options}").trim());

    let firsts = || {
        let first = |_| {
            std::fs::create_dir_all(lab.path("cache"))?;
            std::fs::remove_dir_all(lab.path("cache"))?;
            report("")
        };
        (0..5).map(first).collect::<Result<Vec<_>>>()
    };
    let cost = |runs: &[Run], zones: u64| median(runs.iter().map(|run| in_floors(run, zones)));

    let first = firsts()?;
    at_most_floors("a first report of 100M zones", cost(&first, ZONES), floor, 1.0);
    show("  which took", median(first.iter().map(Run::seconds)), "s");
    lab.run("collector report short.tick")?;
    later_answers(lab)?;
    for options in
        ["--where entity<1000", "--where entity<100 --group-by entity", "--group-by entity"]
    {
        let runs = (0..5).map(|_| report(&format!("{options} --top 10")));
        let runs = runs.collect::<Result<Vec<_>>>()?;
        at_most_floors(options, cost(&runs, ZONES), floor, 1.5);
        show("  in", peak_mb(&runs), "MB");
    }
    at_most("why, of a zone", lab.run("collector why long.tick tree_a1")?.seconds(), "s", 1.0);
    lab.record("game.tick", &format!("load game tree {ZONES}"), &[WAIT])?;
    lab.run("collector report game.tick")?;
    at_most(
        "why, of a frame among four threads",
        lab.run("collector why game.tick")?.seconds(),
        "s",
        1.0,
    );
    std::fs::remove_file(lab.path("game.tick"))?;
    beside_duckdb(lab)?;
    // Each row is just busy enough to need a histogram.
    lab.record("long.tick", "load users 30000 33000000", &[WAIT])?;
    let grouped = report("--group-by user --top 10")?;
    at_most("--group-by with 30,000 values of 1,100 zones", grouped.usage.peak_mb, "MB", 256.0);

    record("long.tick", 10 * ZONES)?;
    let first = firsts()?;
    at_most_floors("a first report of 1,000M zones", cost(&first, 10 * ZONES), floor, 1.0);
    at_most("  in", peak_mb(&first), "MB", 256.0);
    show("  and a later one", report("")?.seconds() * 1e3, "ms");
    show("  and --group-by entity", report("--group-by entity --top 10")?.usage.peak_mb, "MB");
    Ok(std::fs::remove_file(lab.path("long.tick"))?)
}

fn peak_mb(runs: &[Run]) -> f64 {
    runs.iter().map(|run| run.usage.peak_mb).fold(0.0, f64::max)
}

fn later_answers(lab: &Lab) -> Result<()> {
    let length = |file: &str| {
        anyhow::Ok(lab.run(&format!("collector info {file} --json"))?.figure("duration_ns") as u64)
    };
    let files = [("short.tick", length("short.tick")?), ("long.tick", length("long.tick")?)];
    for (what, options, is_range) in [
        ("a later report", "--top 10", false),
        ("  of a range", "--top 10", true),
        ("--slowest 10", "--slowest 10", false),
    ] {
        let pair = |round: u64| {
            let seconds = files.map(|(file, length)| {
                let (from, to) = (length * (1 + round) / 47, length * (46 - round) / 47);
                let range =
                    if is_range { format!(" --from {from}ns --to {to}ns") } else { String::new() };
                lab.run(&format!("collector report {file} {options}{range}"))
                    .map(|run| run.seconds())
            });
            seconds.into_iter().collect::<Result<Vec<_>>>()
        };
        let pairs = (0..15).map(pair).collect::<Result<Vec<_>>>()?;
        show(
            &format!("{what}, at 100M zones"),
            median(pairs.iter().map(|pair| pair[1] * 1e3)),
            "ms",
        );
        at_most("    that is", median(pairs.iter().map(|pair| pair[1] / pair[0])), "x at 1M", 3.0);
    }
    Ok(())
}

/// DuckDB looks only at each zone's own fields, and so has less to do.
fn beside_duckdb(lab: &Lab) -> Result<()> {
    if lab.run("python3 -m pip show -q duckdb").is_err() {
        println!("DuckDB is left out: `pip install duckdb` brings it");
        return Ok(());
    }
    lab.record("middle.tick", "load flood tree 10000000", &[WAIT])?;
    lab.run("collector convert middle.tick middle.parquet --force")?;
    let entity = "(args->>'entity')::int";
    let questions = [
        ("--where entity<1000", "name", format!("{entity} < 1000")),
        ("--group-by entity", &format!("name, {entity}"), "true".into()),
    ];
    for (options, groups, condition) in &questions {
        // DuckDB's exact quantiles are its fast ones here: `approx_quantile` takes 9 GB for the groups.
        let sums = "count(*), sum(duration_ns) total, max(duration_ns), quantile_disc(duration_ns, [0.5, 0.9, 0.99])";
        let query = format!(
            "select {groups}, {sums} from 'middle.parquet' where kind = 'zone' and {condition} group by all order by total desc limit 10"
        );
        let script = "import duckdb, sys; duckdb.sql(sys.argv[1]).fetchall()";
        let theirs = Run::of(lab.command("python3 -c").args([script, &query]))?;
        let ours = lab.run(&format!("collector report middle.tick --top 10 {options}"))?;
        show(&format!("{options} on 10M zones"), ours.usage.cpu.as_secs_f64(), "s of CPU");
        show("  DuckDB on their Parquet file", theirs.usage.cpu.as_secs_f64(), "s of CPU");
    }
    Ok(())
}
