//! Work that no zone explains: `hidden-work MILLISECONDS [when-told | clock]`.

use std::hint::black_box;
use std::thread::Builder;
use std::time::{Duration, Instant};

use tickscope::zone;

#[inline(always)]
fn churn(steps: u64) -> u64 {
    (0..steps).fold(1_u64, |state, step| black_box(state.wrapping_mul(31) ^ step))
}

#[allow(unsafe_code)]
fn thread_cpu() -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for the call.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

// These two go by the clock, since two copies of one loop may differ in speed.
#[inline(never)]
fn three_quarters(quarter: Duration) {
    let until = thread_cpu() + 3 * quarter;
    while thread_cpu() < until {
        churn(100_000);
    }
}

#[inline(never)]
fn one_quarter(quarter: Duration) {
    let until = thread_cpu() + quarter;
    while thread_cpu() < until {
        churn(100_000);
    }
}

/// Its length varies, or it might fall into step with the samples.
fn round() -> u64 {
    let quarter = Duration::from_micros(3000 + u64::from(thread_cpu().subsec_nanos() % 1000));
    three_quarters(quarter);
    one_quarter(quarter);
    0
}

/// Repeats `work` until this thread has run for so long, however busy the machine is.
fn run_for(time: Duration, work: fn() -> u64) {
    let until = thread_cpu() + time;
    while thread_cpu() < until {
        black_box(work());
    }
}

fn main() {
    let time = Duration::from_millis(std::env::args().nth(1).unwrap().parse().unwrap());
    let split = move || {
        zone!("split");
        run_for(time, round);
    };
    let on_worker =
        move || Builder::new().name("worker".into()).spawn(split).unwrap().join().unwrap();
    match std::env::args().nth(2).as_deref() {
        // The main thread is there before the sampler, and the worker comes after it.
        Some("when-told") => {
            drop(tickscope::open_zone!("start"));
            println!("ready");
            for _ in std::io::stdin().lines() {
                split();
                on_worker();
                println!("done");
            }
        }
        Some(_) => run_for(time, || (0..10_000).inspect(|_| _ = black_box(Instant::now())).sum()),
        None => {
            on_worker();
            zone!("half asleep");
            std::thread::sleep(Duration::from_millis(100));
            run_for(Duration::from_millis(100), || churn(10_000));
        }
    }
}
