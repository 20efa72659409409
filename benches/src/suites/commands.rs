//! How many cores the commands keep busy that read a whole trace.

use anyhow::Result;
use tickscope_benches::meter::median;

use crate::lab::{Lab, Run, WAIT, at_least, at_most, show};

const ZONES: u64 = 30_000_000;

pub fn run(lab: &Lab) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get() as f64;
    let target = if cores >= 16.0 { 8.0 } else { 1.6 };
    for (load, condition, key) in
        [("tree", "entity<10000", "thread"), ("service", "route~^/api", "route")]
    {
        lab.record("t.tick", &format!("load flood {load} {ZONES}"), &[WAIT])?;
        println!("the {load}");
        let cpu = |runs: &[Run]| median(runs.iter().map(|run| run.usage.cpu.as_secs_f64()));
        let measure = |what: &str, line: &str| {
            let runs = (0..3)
                .map(|_| lab.run(&format!("collector {line}")))
                .collect::<Result<Vec<_>>>()?;
            let busy = median(runs.iter().map(|run| run.usage.cpu.as_secs_f64() / run.seconds()));
            at_least(what, busy, "cores", target);
            show("  CPU", 1e9 * cpu(&runs) / ZONES as f64, "ns a zone");
            anyhow::Ok(cpu(&runs))
        };
        measure("--where", &format!("report t.tick --top 10 --where {condition}"))?;
        measure("--group-by", &format!("report t.tick --top 10 --group-by {key}"))?;
        measure("filter", "filter t.tick -o out.tick --force --name a")?;
        measure(
            "filter --where",
            &format!("filter t.tick -o out.tick --force --where {condition}"),
        )?;
        measure("split", "split t.tick -o parts --force --every 100ms")?;
        let parts = std::fs::read_dir(lab.path("parts"))?
            .map(|it| Ok(format!(" parts/{}", it?.file_name().display())));
        measure(
            "merge",
            &format!("merge -o out.tick --force{}", parts.collect::<Result<String>>()?),
        )?;
        std::fs::remove_dir_all(lab.path("parts"))?;
        let export = |format: &str| {
            let cpu = measure(format, &format!("convert t.tick out{format} --force"))?;
            std::fs::remove_file(lab.path(&format!("out{format}")))?;
            anyhow::Ok(cpu)
        };
        at_most("Parquet", export(".parquet")? / export(".json.gz")?, "x JSON's CPU", 2.0);
        export(".pftrace")?;
    }
    Ok(())
}
