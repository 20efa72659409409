//! A job system at full rate, which is the same code for tickscope and for Tracy. Each job has a text
//! field, a float field and five zones below it. One in 20,000 also has a stall of 300 µs, which is what
//! a user would look for.

use std::time::{Duration, Instant};

/// The zones of one job by their names, the stall aside.
pub const ZONES: [(&str, u64); 4] = [("job", 1), ("fetch", 1), ("work", 1), ("step", 3)];
/// One job in so many stalls.
pub const STALL_EVERY: u64 = 20_000;
/// The values of a job's text field.
pub const QUEUES: [&str; 4] = ["physics", "animation", "audio", "streaming/textures"];

/// Keeps the thread busy for the length of a stall.
pub fn stall() {
    let began = Instant::now();
    while began.elapsed() < Duration::from_micros(300) {}
}

/// Defines `job_system(jobs)`, which records through a macro that takes what `zone!` takes.
#[macro_export]
macro_rules! job_system {
    ($zone:ident) => {
        fn job_system(jobs: u64) {
            use $crate::jobs::{QUEUES, STALL_EVERY, stall};
            for number in 0..jobs {
                let random = number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40;
                $zone!("job", queue = QUEUES[random as usize % 4], cost = random as f32 / 1e3);
                {
                    $zone!("fetch");
                }
                $zone!("work");
                for _ in 0..3 {
                    $zone!("step");
                }
                if number % STALL_EVERY == STALL_EVERY / 2 {
                    $zone!("stall");
                    stall();
                }
            }
        }
    };
}

/// Runs so many jobs on each of so many threads. Prints, as JSON, how long that took.
pub fn run(threads: u64, jobs: u64, job_system: fn(u64)) {
    let began = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| job_system(jobs));
        }
    });
    println!("{}", serde_json::json!({"seconds": began.elapsed().as_secs_f64()}));
}
