//! Runs the real binaries in a scratch folder, and reports figures.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tickscope_benches::meter::median;
use tickscope_benches::system::{self, Usage};

/// The setting for a load that outruns the worker, and must lose nothing.
pub const WAIT: (&str, &str) = ("TICKSCOPE_ON_FULL", "wait");
/// The setting for a load that may end with much left to deliver.
pub const PATIENT_EXIT: (&str, &str) = ("TICKSCOPE_EXIT_WAIT", "60s");

/// The checkout.
pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub struct Lab {
    binaries: PathBuf,
    scratch: tempfile::TempDir,
}

/// A process that has ended well.
pub struct Run {
    pub stdout: String,
    pub wall: Duration,
    pub usage: Usage,
}

impl Run {
    pub fn of(command: &mut Command) -> Result<Run> {
        let began = Instant::now();
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        let mut stdout = String::new();
        child.stdout.take().context("no stdout")?.read_to_string(&mut stdout)?;
        let usage = system::wait(child).with_context(|| format!("{command:?}"))?;
        Ok(Run { stdout, wall: began.elapsed(), usage })
    }

    pub fn json(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.stdout)?)
    }

    /// One number of the JSON object that it printed.
    pub fn figure(&self, key: &str) -> f64 {
        self.json().ok().and_then(|object| object[key].as_f64()).unwrap_or(f64::NAN)
    }

    pub fn seconds(&self) -> f64 {
        self.wall.as_secs_f64()
    }
}

/// A collector that waits for one capture.
pub struct Capture<'a> {
    lab: &'a Lab,
    pub child: Child,
    pub address: String,
    file: &'a str,
}

impl Lab {
    pub fn build(with_peers: bool) -> Result<Lab> {
        let features = if with_peers { "tracing-enabled,peers" } else { "tracing-enabled" };
        let collector = ["-p", "tickscope-collector"];
        let loads = ["-p", "tickscope-benches", "--features", features, "--bin", "load"];
        let peers: &[_] = if with_peers { &["--bin", "peer-load"] } else { &[] };
        for arguments in [&collector[..], &[&loads, peers].concat()] {
            let mut cargo = Command::new(env!("CARGO"));
            cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--release"]);
            ensure!(cargo.args(arguments).status()?.success(), "the build failed");
        }
        let target =
            std::env::current_exe()?.ancestors().nth(2).context("no target folder")?.to_owned();
        Ok(Lab { binaries: target.join("release"), scratch: tempfile::tempdir()? })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// One of our binaries, or a program of the system, with default settings. `line` is split at
    /// spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let name = words.next().unwrap_or_default();
        let own = self.binaries.join(name);
        let mut command = Command::new(if own.is_file() { &*own } else { Path::new(name) });
        command
            .args(words)
            .current_dir(self.scratch.path())
            .env("XDG_CACHE_HOME", self.path("cache"))
            .stdin(Stdio::null())
            .stderr(Stdio::null());
        for (variable, _) in
            std::env::vars().filter(|(variable, _)| variable.starts_with("TICKSCOPE"))
        {
            command.env_remove(variable);
        }
        command
    }

    pub fn run(&self, line: &str) -> Result<Run> {
        Run::of(&mut self.command(line))
    }

    pub fn capture<'a>(&'a self, file: &'a str) -> Result<Capture<'a>> {
        self.capture_with(file, "")
    }

    pub fn capture_with<'a>(&'a self, file: &'a str, options: &str) -> Result<Capture<'a>> {
        let line = format!("collector --listen 127.0.0.1:0 --once --force -o {file} {options}");
        let mut child = self.command(line.trim()).stdout(Stdio::piped()).spawn()?;
        let mut announced = String::new();
        BufReader::new(child.stdout.as_mut().context("no stdout")?).read_line(&mut announced)?;
        let address = announced
            .trim()
            .strip_prefix("listening on ")
            .context("the collector did not start")?;
        Ok(Capture { lab: self, child, address: address.to_owned(), file })
    }

    /// Records one load program. Returns its run and the collector's usage.
    pub fn record(
        &self,
        file: &str,
        line: &str,
        settings: &[(&str, &str)],
    ) -> Result<(Run, Usage)> {
        let capture = self.capture(file)?;
        let run = Run::of(capture.program(line).envs(settings.iter().copied()))?;
        Ok((run, capture.finish()?.0))
    }
}

impl Capture<'_> {
    pub fn program(&self, line: &str) -> Command {
        let mut command = self.lab.command(line);
        command.env("TICKSCOPE_ADDR", &self.address);
        command
    }

    /// Waits for the file. Returns the collector's usage and what `info` says.
    pub fn summary(self) -> Result<(Usage, Value)> {
        let usage = system::wait(self.child)?;
        Ok((usage, self.lab.run(&format!("collector info {} --json", self.file))?.json()?))
    }

    /// The same with the number of zones. A run that dropped anything is no result, and so an error.
    pub fn finish(self) -> Result<(Usage, u64)> {
        let (usage, info) = self.summary()?;
        let is_whole = info["dropped_zones"] == 0 && info["dropped_others"] == 0;
        ensure!(
            is_whole,
            "no result: {} zones and {} other events were dropped",
            info["dropped_zones"],
            info["dropped_others"]
        );
        let has_ended = |process: &Value| process["ending"].is_string();
        ensure!(
            info["process_list"].as_array().is_some_and(|all| all.iter().all(has_ended)),
            "no result: a trace lacks its end"
        );
        Ok((usage, info["zones"].as_u64().unwrap_or(0)))
    }
}

/// The median of one figure of some runs.
pub fn figure(runs: &[Run], key: &str) -> f64 {
    median(runs.iter().map(|run| run.figure(key)))
}

/// The same, with each run's figure over its own floor.
pub fn in_floors(runs: &[Run], key: &str) -> f64 {
    median(runs.iter().map(|run| run.figure(key) / run.figure("floor")))
}

pub fn show(what: &str, figure: f64, unit: &str) {
    println!("{what:<62}{figure:>10.2} {unit}");
}

fn judge(what: &str, figure: f64, unit: &str, target: String, holds: bool) {
    println!(
        "{what:<62}{figure:>10.2} {unit:<14}{} {target}",
        if holds { "holds: " } else { "MISSED:" }
    );
}

pub fn at_most(what: &str, figure: f64, unit: &str, limit: f64) {
    judge(what, figure, unit, format!("at most {limit}"), figure <= limit);
}

/// Shows a cost in nanoseconds, and judges it in floors, which depend less on the machine's mood.
pub fn at_most_floors(what: &str, floors: f64, floor: f64, limit: f64) {
    let target = format!("at most {limit} floors of {floor:.1} ns");
    judge(what, floors * floor, "ns", target, floors <= limit);
}

pub fn at_least(what: &str, figure: f64, unit: &str, limit: f64) {
    judge(what, figure, unit, format!("at least {limit}"), figure >= limit);
}
