//! More zones than the cores or the link can keep up with: nothing that matters may be lost.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use anyhow::{Context, Result, ensure};
use tickscope_benches::jobs::{STALL_EVERY, ZONES};
use tickscope_benches::meter::median;
use tickscope_benches::system;

use super::peers;
use crate::lab::{Lab, Run, at_least, at_most, at_most_floors, show};

/// The jobs of all threads together.
const JOBS: u64 = 7_680_000;
const SLOW_LINK: f64 = 10e6;
const RUNS: usize = 3;
/// The targets for many cores hold from this many on.
const MANY_CORES: usize = 16;

pub fn run(lab: &Lab) -> Result<()> {
    println!("Every count was exact, and every stall on the timeline, in each of these runs.\n");
    for threads in [1, 2, 8, 64] {
        beside_tracy(lab, threads)?;
    }
    shares(lab)?;
    many_cores(lab)?;
    always_folded(lab)
}

struct Recorded {
    program: Run,
    zones: f64,
    folded: f64,
}

/// Records the job system, through a link of so many bytes a second if one is given, and checks the trace.
fn record(lab: &Lab, threads: u64, jobs: u64, link: Option<f64>) -> Result<Recorded> {
    let mut capture = lab.capture("jobs.tick")?;
    if let Some(rate) = link {
        capture.address = throttle(capture.address, rate)?;
    }
    let program = Run::of(&mut capture.program(&format!("load jobs {threads} {jobs}")))?;
    let (_, zones) = capture.finish()?;
    let report = lab.run("collector report jobs.tick --json")?.json()?;
    let rows = report.as_array().context("no rows")?;
    let figure = |name: &str, key: &str| {
        rows.iter().find(|row| row["name"] == name).and_then(|row| row[key].as_u64())
    };
    for (name, in_a_job) in ZONES {
        ensure!(figure(name, "count") == Some(threads * jobs * in_a_job), "{name} is miscounted");
    }
    let stalls = [figure("stall", "count"), figure("stall", "folded")];
    ensure!(stalls == [Some(threads * jobs / STALL_EVERY), Some(0)], "stalls: {stalls:?}");
    let folded: u64 = rows.iter().filter_map(|row| row["folded"].as_u64()).sum();
    Ok(Recorded { program, zones: zones as f64, folded: folded as f64 })
}

/// Forwards one connection to `target`, at so many bytes a second. Returns its own address.
fn throttle(target: String, rate: f64) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    thread::spawn(move || -> io::Result<()> {
        let (client, server) = (listener.accept()?.0, TcpStream::connect(target)?);
        let (mut replies, mut replied) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut replies, &mut replied));
        let (mut buffer, mut due) = (vec![0; 16 << 10], Instant::now());
        while let len @ 1.. = (&client).read(&mut buffer)? {
            // A link does not save up for later, but a sleep may overshoot by a time slice.
            due = due.max(Instant::now() - Duration::from_millis(10));
            due += Duration::from_secs_f64(len as f64 / rate);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            (&server).write_all(&buffer[..len])?;
        }
        server.shutdown(Shutdown::Write)
    });
    Ok(address)
}

fn beside_tracy(lab: &Lab, threads: u64) -> Result<()> {
    let (jobs, mut ours, mut tracy) = (JOBS / threads, [Vec::new(), Vec::new()], Vec::new());
    for _ in 0..RUNS {
        tracy.push(peers::run_peer(lab, &format!("tracy-client jobs {threads} {jobs}"))?);
        for (runs, link) in ours.iter_mut().zip([None, Some(SLOW_LINK)]) {
            runs.push(record(lab, threads, jobs, link)?);
        }
    }
    let seconds = |run: &Run| run.figure("seconds");
    let tracys = median(tracy.iter().map(seconds));
    show(&format!("{threads} threads under tracy-client"), tracys, "s");
    show("  its memory", median(tracy.iter().map(|run| run.usage.peak_mb)), "MB");
    for (runs, link) in ours.iter().zip(["", ", behind 10 MB a second"]) {
        let time = median(runs.iter().map(|run| seconds(&run.program)));
        at_most(&format!("{threads} threads{link}"), time / tracys, "x Tracy's", 1.0);
        show("  the exit", median(runs.iter().map(|run| run.program.seconds())) - time, "s");
        show("  folded", median(runs.iter().map(|run| 100.0 * run.folded / run.zones)), "%");
        let memory = runs.iter().map(|run| run.program.usage.peak_mb).fold(0.0, f64::max);
        at_most("  the program's memory, at its highest", memory, "MB", 80.0);
    }
    println!();
    Ok(())
}

/// Adds to `times` the CPU time so far of the threads of a process that `counts` by their ids and names.
fn read_thread_times(
    pid: u32,
    counts: impl Fn(&str, &str) -> bool,
    times: &mut BTreeMap<String, f64>,
) {
    for task in fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten() {
        let read = |name: &str| fs::read_to_string(task.path().join(name)).unwrap_or_default();
        let id = task.file_name().to_string_lossy().into_owned();
        if counts(&id, read("comm").trim())
            && let Some(Ok(nanos)) = read("schedstat").split(' ').next().map(str::parse)
        {
            times.insert(id, nanos);
        }
    }
}

/// How much of the packing, and of the receiving, the busiest thread does.
fn shares(lab: &Lab) -> Result<()> {
    let mut shares = Vec::new();
    for _ in 0..RUNS {
        let capture = lab.capture("jobs.tick")?;
        let mut command = capture.program(&format!("load jobs 8 {}", JOBS / 2));
        let program = command.stdout(std::process::Stdio::null()).spawn()?;
        let (pid, collector, has_ended) =
            (program.id(), capture.child.id(), AtomicBool::new(false));
        let [mut packing, mut receiving] = [BTreeMap::new(), BTreeMap::new()];
        thread::scope(|scope| {
            scope.spawn(|| {
                while !has_ended.load(Relaxed) {
                    read_thread_times(pid, |_, name| name == "tickscope", &mut packing);
                    let receives =
                        |id: &str, name: &str| name == "receiver" || id == collector.to_string();
                    read_thread_times(collector, receives, &mut receiving);
                    thread::sleep(Duration::from_millis(20));
                }
            });
            let ending = system::wait(program);
            has_ended.store(true, Relaxed);
            ending
        })?;
        capture.finish()?;
        shares.push([packing, receiving].map(|times| {
            times.values().copied().fold(0.0, f64::max) / times.values().sum::<f64>()
        }));
    }
    for (index, work) in ["packing", "receiving"].into_iter().enumerate() {
        let share = 100.0 * median(shares.iter().map(|shares| shares[index]));
        at_most(
            &format!("8 threads: the most of the {work} that one thread does"),
            share,
            "%",
            33.4,
        );
    }
    Ok(())
}

fn many_cores(lab: &Lab) -> Result<()> {
    if thread::available_parallelism()?.get() < MANY_CORES {
        println!("The targets for {MANY_CORES} cores need a larger machine.");
        return Ok(());
    }
    let (mut seconds, mut best_rate) = (Vec::new(), 0.0_f64);
    for threads in [1, 2, 3, 4, 14] {
        let Recorded { program, zones, folded } = record(lab, threads, JOBS, None)?;
        seconds.push(program.figure("seconds"));
        let rate = if folded == 0.0 { zones / program.figure("seconds") } else { 0.0 };
        best_rate = best_rate.max(rate);
    }
    at_least("the most zones a second with none folded", best_rate / 1e6, "M", 100.0);
    at_most("the time of 14 threads", seconds[4] / seconds[0], "x that of one", 1.5);
    Ok(())
}

fn always_folded(lab: &Lab) -> Result<()> {
    const ZONES: f64 = 1e8;
    let (mut costs, mut floor, line) = (Vec::new(), 0.0, format!("load flood tree {ZONES}"));
    for _ in 0..5 {
        let (program, collector) =
            lab.record("folded.tick", &line, &[("TICKSCOPE_MIN_DURATION", "10us")])?;
        let nanos = program.figure("cpu") + program.figure("worker");
        floor = program.figure("floor");
        costs.push((nanos + collector.cpu.as_nanos() as f64 / ZONES) / floor);
    }
    println!();
    at_most_floors("a zone of the tree with a minimum of 10 µs, in all", median(costs), floor, 1.4);
    let bytes = lab.path("folded.tick").metadata()?.len() as f64 / ZONES;
    at_most("  the file", bytes, "bytes a zone", 0.5);
    for load in ["jobs", "tree", "service"] {
        let capture = lab.capture("folded.tick")?;
        let program = Run::of(&mut capture.program(&format!("load folds {load}")))?;
        capture.summary()?;
        let what = format!("a fold of `{load}` by its thread: the median");
        at_most(&what, program.figure("median") / 1e3, "µs", 100.0);
        at_most("  99 in 100", program.figure("p99") / 1e3, "µs", 100.0);
    }
    Ok(())
}
