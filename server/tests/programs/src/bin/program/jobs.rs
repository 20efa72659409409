//! Steps that record many short zones.

use std::time::{Duration, Instant};

use tickscope::{frame, message, zone};

use crate::descend;

/// A job has six zones. One in 2,000 also stalls, and marks that with a message and a frame.
fn job(number: u64) {
    zone!("job", queue = ["physics", "audio"][number as usize % 2], cost = number as f64 / 7.0);
    {
        zone!("fetch");
    }
    zone!("work");
    for _ in 0..3 {
        zone!("step");
    }
    if number % 2000 == 1000 {
        zone!("stall");
        message!("stalling");
        frame!();
        let began = Instant::now();
        while began.elapsed() < Duration::from_micros(320) {}
    }
}

/// Runs so many jobs on this thread, or on each of several others.
pub(crate) fn run(threads: u64, jobs: u64) {
    let work = || (0..jobs).for_each(job);
    match threads {
        1 => work(),
        _ => std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work)))),
    }
}

/// Requests that each go so deep.
pub(crate) fn nested(depth: u64) {
    for _ in 0..500 {
        zone!("request");
        descend(depth);
    }
}

/// Frames of which one has far more calls than the others.
pub(crate) fn swollen_frame() {
    for number in 0..20 {
        frame!();
        (0..if number == 10 { 1_000_000 } else { 100 }).for_each(|_| descend(4));
        std::thread::sleep(Duration::from_millis(2));
    }
}
