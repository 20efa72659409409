//! What a record of CUPTI costs us and, on a machine with a GPU and PyTorch, what recording costs a training step.

use anyhow::{Result, ensure};
use serde_json::Value;
use tickscope_benches::meter::median;

use super::cpp::cargo;
use crate::lab::{Lab, PATIENT_EXIT, ROOT, Run, WAIT, at_most, figure, show};

const RUNS: usize = 5;

pub fn run(lab: &Lab) -> Result<()> {
    cargo(lab, "build --release -p tickscope-cuda --features tracing-enabled")?;
    replay(lab)?;
    if lab.command("python3 -c").arg("import torch; torch.zeros(1).cuda()").status()?.success() {
        return train(lab);
    }
    println!("a training step is not timed: python3 has no PyTorch with a GPU");
    Ok(())
}

fn replay(lab: &Lab) -> Result<()> {
    let files = format!("{ROOT}/server/tests/cupti");
    for part in ["buffers", "strings.tsv"] {
        std::fs::copy(format!("{files}/cupti-streams.{part}.gz"), lab.path(&format!("{part}.gz")))?;
        lab.run(&format!("gzip -d {part}.gz"))?;
    }
    lab.run(&format!(
        "c++ -O2 -shared -fPIC {files}/stand_in.cpp -Wl,-soname,libcupti.so.13 -o libcupti.so.13"
    ))?;
    lab.run(&format!(
        "c++ -O2 -I{ROOT}/sdk/c/include {files}/program.cpp libcupti.so.13 -Wl,-rpath,. -o program"
    ))?;
    let library = lab.command("libtickscope_cuda.so").get_program().to_string_lossy().into_owned();
    let settings = [PATIENT_EXIT, WAIT, ("CUDA_INJECTION64_PATH", &library)];
    let [mut in_program, mut in_collector] = [const { Vec::new() }; 2];
    for _ in 0..RUNS {
        let (run, collector) = lab.record(
            "load.tick",
            &format!("{} replay 20000", lab.path("program").display()),
            &settings,
        )?;
        let records: f64 = run.stdout.trim().parse()?;
        in_program.push(run.usage.cpu.as_nanos() as f64 / records);
        in_collector.push(collector.cpu.as_nanos() as f64 / records);
    }
    at_most("a replayed record, in the program with its stand-in", median(in_program), "ns", 200.0);
    show("  in the collector", median(in_collector), "ns");
    Ok(())
}

fn train(lab: &Lab) -> Result<()> {
    let script = format!("python3 {ROOT}/benches/python/train.py");
    let mut runs: [Vec<Run>; 3] = Default::default();
    for _ in 0..RUNS {
        runs[0].push(lab.run(&script)?);
        runs[1].push(lab.run(&format!("collector run --cuda --force -o train.tick -- {script}"))?);
        runs[2].push(lab.run(&format!("{script} profiled"))?);
    }
    let [bare, ours, theirs] = runs.each_ref().map(|runs| figure(runs, "step"));
    show("a step that is bound by its launches", bare * 1e3, "ms");
    at_most("  slowed by --cuda", 100.0 * (ours / bare - 1.0), "%", 15.0);
    at_most("  that", (ours - bare) / (theirs - bare), "x torch.profiler", 0.333);
    let rows = lab.run("collector report train.tick --category ^kernel$ --json")?.json()?;
    let kernels: f64 =
        rows.as_array().into_iter().flatten().filter_map(|row: &Value| row["count"].as_f64()).sum();
    ensure!(
        kernels == figure(&runs[2], "kernels"),
        "{kernels} kernels are not what torch.profiler has counted"
    );
    Ok(())
}
