//! Builds the collector and the load programs, and prints each figure beside its target.
//!
//! Usage: `cargo run --release -p tickscope-benches [SUITE...]`. Run nothing else meanwhile.

#[cfg(unix)]
mod lab;
#[cfg(unix)]
mod suites;

use anyhow::Result;

#[cfg(not(unix))]
fn main() -> Result<()> {
    anyhow::bail!("the benchmarks need Unix")
}

#[cfg(unix)]
fn main() -> Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    let names = suites::ALL.map(|(name, _)| name);
    for name in &chosen {
        anyhow::ensure!(
            names.contains(&&**name),
            "there is no suite {name}; there are {}",
            names.join(", ")
        );
    }
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|each| each == name);
    let lab = lab::Lab::build(
        ["peers", "cores", "features", "tasks", "workload"].into_iter().any(is_chosen),
    )?;
    let mut failed = Vec::new();
    for (name, suite) in suites::ALL.into_iter().filter(|(name, _)| is_chosen(name)) {
        println!("\n## {name}\n");
        if let Err(error) = suite(&lab) {
            println!("FAILED: {error:#}");
            failed.push(name);
        }
    }
    anyhow::ensure!(failed.is_empty(), "these suites gave no result: {}", failed.join(", "));
    Ok(())
}
