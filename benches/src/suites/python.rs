//! What a Python call costs, beside a callback that only reads the counter, and beside trace0 and viztracer.

use anyhow::{Result, ensure};
use tickscope_benches::meter::median;

use crate::lab::{Lab, PATIENT_EXIT, ROOT, Run, at_most, figure, show};

const RUNS: usize = 7;
/// The calls of one round of the load `fib`.
const FIB_CALLS: u64 = 242_785;

/// Makes a Python with the package, the peers and the floor's module. Returns the command that runs the loads.
fn install(lab: &Lab) -> Result<String> {
    let (home, here) = (format!("{ROOT}/target/python-3.13"), lab.path("").display().to_string());
    if !std::fs::exists(&home)? {
        lab.run(&format!(
            "micromamba create --quiet --yes --prefix {home} -c conda-forge python=3.13"
        ))?;
    }
    lab.run(&format!("{home}/bin/python -m venv venv"))?;
    let mut pip = lab.command(&format!(
        "{here}/venv/bin/pip install {ROOT}/sdk/python trace0==0.1.16 viztracer==1.1.1"
    ));
    Run::of(pip.env("COLLECTOR", lab.command("collector").get_program()))?;
    lab.run(&format!(
        "cc -O2 -shared -fPIC -I{home}/include/python3.13 {ROOT}/benches/python/floor.c -o floor.so"
    ))?;
    std::fs::copy(format!("{ROOT}/benches/python/calls.py"), lab.path("calls.py"))?;
    Ok(format!("{here}/venv/bin/python calls.py"))
}

pub fn run(lab: &Lab) -> Result<()> {
    let python = install(lab)?;
    let record =
        |words: &str| lab.record("load.tick", &format!("{python} {words}"), &[PATIENT_EXIT]);
    let plain = |words: &str| lab.run(&format!("{python} {words}"));

    for load in ["fib", "unparse"] {
        let mut runs = [const { Vec::new() }; 4];
        for _ in 0..RUNS {
            runs[0].push(record(&format!("tickscope {load}"))?.0);
            for (runs, tool) in runs[1..].iter_mut().zip(["floor", "trace0", "viztracer"]) {
                runs.push(plain(&format!("{tool} {load}"))?);
            }
        }
        let [ours, floor, trace0, viztracer] = runs.each_ref().map(|runs| figure(runs, "added"));
        show(&format!("a call of {load}, bare"), figure(&runs[0], "bare"), "ns");
        for (tool, added) in [
            ("tickscope", ours),
            ("the floor", floor),
            ("trace0", trace0),
            ("viztracer", viztracer),
        ] {
            show(&format!("  {tool} adds"), added, "ns");
        }
        at_most("  ours", ours / floor, "x floor", 1.25);
        at_most("  ours", ours / trace0, "x trace0", 1.0);
        if load == "unparse" {
            at_most("  ours", ours / viztracer, "x viztracer", 0.5);
        }
    }
    let on = Result::<Vec<_>>::from_iter((0..RUNS).map(|_| Ok(record("markup marked")?.0)))?;
    let off = Result::<Vec<_>>::from_iter((0..RUNS).map(|_| plain("markup-off marked")))?;
    show("instrument_zone adds", figure(&on, "added"), "ns");
    show("  switched off", figure(&off, "added"), "ns");

    let mut shares = Vec::new();
    for _ in 0..3 {
        let cpu = |run: Run| run.usage.cpu.as_secs_f64();
        let (bare, (ours, collector)) =
            (cpu(plain("none unparse 30")?), record("tickscope unparse 30")?);
        let ours = cpu(ours) + collector.cpu.as_secs_f64() - bare;
        shares.push(ours / (cpu(plain("viztracer unparse 30")?) - bare));
    }
    at_most("all CPU added, up to the saved file", median(shares), "x viztracer", 0.1);

    let rounds = 1_000_000_000_u64.div_ceil(FIB_CALLS);
    let (run, _) = record(&format!("tickscope fib {rounds}"))?;
    let rows = lab.run("collector report load.tick --name ^fib$ --json")?.json()?;
    ensure!(
        rows[0]["count"] == rounds * FIB_CALLS,
        "1,000M calls were counted as {}",
        rows[0]["count"]
    );
    show("1,000M calls, all counted, take", run.seconds(), "s");
    show("  and a file of", std::fs::metadata(lab.path("load.tick"))?.len() as f64 / 1e9, "GB");
    Ok(())
}
