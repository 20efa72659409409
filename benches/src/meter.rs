//! Times a load right beside the floor. The machine's speed drifts, so only neighbours compare.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::system::{process_cpu, thread_cpu};

/// Iterations in one round.
pub const ROUND: u64 = 100_000;

/// The floor: two bare readings of the processor's clock, which no profiler can go below.
#[inline(never)]
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn two_clock_reads(iterations: u64) {
    for _ in 0..iterations {
        // SAFETY: every x86-64 processor has `rdtsc`.
        let read = || black_box(unsafe { std::arch::x86_64::_rdtsc() });
        read();
        read();
    }
}

#[inline(never)]
#[cfg(not(target_arch = "x86_64"))]
fn two_clock_reads(iterations: u64) {
    static CLOCK: std::sync::LazyLock<quanta::Clock> = std::sync::LazyLock::new(quanta::Clock::new);
    let clock = &*CLOCK;
    (0..iterations).for_each(|_| _ = black_box((clock.raw(), clock.raw())));
}

/// The middle one of some values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// The thread's CPU time and the wall time of one iteration, in nanoseconds.
fn time(load: fn(u64), iterations: u64) -> [f64; 2] {
    let (wall, cpu) = (Instant::now(), thread_cpu());
    load(iterations);
    [thread_cpu() - cpu, wall.elapsed()].map(|time| time.as_nanos() as f64 / iterations as f64)
}

/// Runs rounds of the floor, of `load` and of `unrecorded` in turn, on each of `threads` threads.
/// Prints, as JSON, the mean nanoseconds that recording adds to an iteration: every round counts,
/// slow ones too.
pub fn measure(threads: usize, rounds: u64, load: fn(u64), unrecorded: fn(u64)) {
    let barrier = Barrier::new(threads);
    let one_thread = || {
        load(ROUND);
        barrier.wait();
        let round = |_| [two_clock_reads, load, unrecorded].map(|load| time(load, ROUND));
        (0..rounds).map(round).collect::<Vec<_>>()
    };
    let rounds: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(one_thread)).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("a load does not panic"))
            .collect()
    });
    let mean = |load: usize, clock: usize| {
        rounds.iter().map(|round| round[load][clock]).sum::<f64>() / rounds.len() as f64
    };
    let [cpu, wall] = [0, 1].map(|clock| mean(1, clock) - mean(2, clock));
    println!(
        "{}",
        json!({"cpu": cpu, "wall": wall, "floor": mean(0, 0), "unrecorded": mean(2, 0)})
    );
}

/// Runs `load` at full rate. Prints, as JSON, the nanoseconds that a zone takes of this thread and
/// of the worker.
///
/// The machine's speed drifts within a run, so the floor and `unrecorded` are sampled all through
/// it. That takes under a hundredth of the time, which is too little for the worker to catch up in.
pub fn flood(zones: u64, load: fn(u64), unrecorded: fn(u64)) {
    const SLICE: u64 = 4_000_000;
    let mut sums = [0.0; 3];
    for slice in (0..zones).step_by(SLICE as usize).map(|done| SLICE.min(zones - done)) {
        let sample = slice.div_ceil(200);
        let parts = [(load, slice), (two_clock_reads, sample), (unrecorded, sample)];
        for (sum, (load, iterations)) in sums.iter_mut().zip(parts) {
            *sum += time(load, iterations)[0] * slice as f64 / zones as f64;
        }
    }
    assert!(tickscope::flush(Duration::from_secs(600)));
    let worker = process_cpu().saturating_sub(thread_cpu()).as_nanos() as f64 / zones as f64;
    let [cpu, floor, unrecorded] = sums;
    println!(
        "{}",
        json!({"cpu": cpu - unrecorded, "worker": worker, "floor": floor, "unrecorded": unrecorded})
    );
}

/// Runs `load` on so many threads that they must fold, in batches that are far shorter than a fold. Prints,
/// as JSON, the nanoseconds of a thread's CPU by which the batches with a fold exceed a usual one.
pub fn folds(load: fn(u64)) {
    const BATCH: u64 = 120;
    const LEAST_FOLD: f64 = 10_000.0;
    let batches = || Vec::from_iter((0..20_000).map(|_| time(load, BATCH)[0] * BATCH as f64));
    let mut times: Vec<f64> = std::thread::scope(|scope| {
        let threads = 8 * std::thread::available_parallelism().map_or(1, usize::from);
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(batches)).collect();
        threads.into_iter().flat_map(|it| it.join().expect("a load does not panic")).collect()
    });
    times.sort_by(f64::total_cmp);
    let usual = times[times.len() / 2];
    let folds = &times[times.partition_point(|&time| time < usual + LEAST_FOLD)..];
    let at = |percent: usize| folds.get(folds.len() * percent / 100).map(|time| time - usual);
    println!("{}", json!({"median": at(50), "p99": at(99)}));
}
