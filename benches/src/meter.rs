//! Times a load in short rounds, each right beside a round of the floor. The machine's speed
//! drifts, so only neighbours compare.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::system::thread_cpu;

/// Iterations in one round.
pub const ROUND: u64 = 100_000;

/// The floor: two readings of quanta's raw clock.
#[inline(never)]
pub fn two_clock_reads(clock: &quanta::Clock, iterations: u64) {
    for _ in 0..iterations {
        black_box(clock.raw());
        black_box(clock.raw());
    }
}

/// The same with the bare instruction, which no profiler can go below.
#[inline(never)]
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
fn two_bare_reads(_: &quanta::Clock, iterations: u64) {
    for _ in 0..iterations {
        // SAFETY: every x86-64 processor has `rdtsc`.
        let read = || black_box(unsafe { std::arch::x86_64::_rdtsc() });
        read();
        read();
    }
}

#[cfg(not(target_arch = "x86_64"))]
use two_clock_reads as two_bare_reads;

/// The middle one of some values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Runs `load` for `rounds` rounds on each of `threads` threads. Prints, as JSON, the mean
/// nanoseconds that an iteration took: every round counts, slow ones too.
pub fn measure(threads: usize, rounds: u64, load: fn(u64)) {
    let (clock, barrier) = (quanta::Clock::new(), Barrier::new(threads));
    let timed = |work: &dyn Fn()| {
        let (wall, cpu) = (Instant::now(), thread_cpu());
        work();
        [thread_cpu() - cpu, wall.elapsed()]
    };
    let one_thread = || {
        load(ROUND);
        barrier.wait();
        let mut sums = [Duration::ZERO; 4];
        for _ in 0..rounds {
            let [floor, _] = timed(&|| two_clock_reads(&clock, ROUND));
            let [cpu, wall] = timed(&|| load(ROUND));
            let [bare, _] = timed(&|| two_bare_reads(&clock, ROUND));
            sums.iter_mut().zip([cpu, wall, floor, bare]).for_each(|(sum, time)| *sum += time);
        }
        sums
    };
    let sums: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(one_thread)).collect();
        threads.into_iter().map(|thread| thread.join().expect("a load does not panic")).collect()
    });
    let iterations = (threads as u64 * rounds * ROUND) as f64;
    let mean = |index: usize| {
        sums.iter().map(|sums| sums[index].as_nanos() as f64).sum::<f64>() / iterations
    };
    println!("{}", json!({"cpu": mean(0), "wall": mean(1), "floor": mean(2), "bare": mean(3)}));
}
