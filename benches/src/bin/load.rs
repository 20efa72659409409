//! The programs that the benchmark runs against a real collector.
//!
//! `main` lists them, with their arguments. Those that are measured in rounds take `THREADS ROUNDS`.

use std::hint::black_box;
use std::sync::Barrier;

use tickscope::{instrument_zone, plot, zone};
use tickscope_benches::loads;
use tickscope_benches::meter::measure;

#[inline(never)]
fn empty(iterations: u64) {
    for _ in 0..iterations {
        zone!("empty");
    }
}

/// Four zones, two of them with a field, and a plot sample.
#[inline(never)]
fn mix(iterations: u64) {
    for index in 0..iterations {
        zone!("outer", index = index);
        {
            zone!("middle");
            zone!("inner", index = index);
        }
        zone!("last");
        plot!("level", index % 100);
    }
}

#[inline(never)]
fn plots(iterations: u64) {
    for index in 0..iterations {
        plot!("level", index % 100);
    }
}

#[inline(never)]
fn plain_function(number: u64) {
    black_box(number);
}

#[inline(never)]
#[instrument_zone]
fn instrumented_function(number: u64) {
    black_box(number);
}

/// Threads that are all alive at once.
fn crowd(threads: usize, zones: u64) {
    let barrier = Barrier::new(threads);
    std::thread::scope(|scope| {
        for _ in 0..threads {
            let work = || {
                empty(zones / 2);
                barrier.wait();
                empty(zones - zones / 2);
            };
            std::thread::Builder::new()
                .stack_size(64 << 10)
                .spawn_scoped(scope, work)
                .expect("a thread starts");
        }
    });
}

/// Frames of 1,000 zones in four levels, with a plot, on each of four threads.
fn game(zones: u64) {
    let frame = |number: u64| {
        zone!("update");
        plot!("level", number % 100);
        for _ in 0..9 {
            zone!("system");
            for _ in 0..10 {
                zone!("entity");
                empty(10);
            }
        }
    };
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for number in 0..zones / 4000 {
                    if thread == 0 {
                        tickscope::frame!();
                    }
                    frame(number);
                }
            });
        }
    });
}

/// Sorts and hashes, with no zones. Prints how long that took.
fn compute(rounds: u64) {
    let began = std::time::Instant::now();
    for round in 0..rounds {
        let mut numbers: Vec<_> = (0..100_000_u64)
            .map(|index| (index + round).wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .collect();
        numbers.sort();
        black_box(numbers.iter().collect::<std::collections::HashSet<_>>());
    }
    println!("{}", serde_json::json!({"seconds": began.elapsed().as_secs_f64()}));
}

/// Records half its zones, says so once they have arrived, and the rest when stdin closes.
fn hold(zones: u64) {
    empty(zones / 2);
    assert!(tickscope::flush(std::time::Duration::from_secs(60)));
    println!();
    std::io::stdin().lines().for_each(drop);
    empty(zones - zones / 2);
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let number = |index: usize| arguments[index].parse::<u64>().expect("a number");
    let load: fn(u64) = match &*arguments[1] {
        "flood" => return empty(number(2)),
        "crowd" => return crowd(number(2) as usize, number(3)),
        "idle" => {
            empty(1);
            return std::thread::sleep(std::time::Duration::from_secs(number(2)));
        }
        "game" => return game(number(2)),
        "compute" => return compute(number(2)),
        "compute-on-demand" => return std::io::stdin().lines().for_each(|_| compute(number(2))),
        "pipeline" => {
            return loads::pipeline(number(3), |work| {
                zone!("tile");
                work();
            });
        }
        "on-demand" => return std::io::stdin().lines().for_each(|_| empty(1)),
        "hold" => return hold(number(2)),
        "empty" => empty,
        "mix" => mix,
        "plot" => plots,
        "alloc" => |iterations| {
            loads::allocations(&tickscope::Allocator::new(std::alloc::System), iterations)
        },
        "span" => loads::spans_through(tickscope::TracingLayer::new()),
        "lock" => |iterations| {
            let lock = tickscope::sync::Mutex::new(0);
            (0..iterations).for_each(|_| drop(black_box(&lock).lock()));
        },
        "std-lock" => |iterations| {
            let lock = std::sync::Mutex::new(0);
            (0..iterations).for_each(|_| drop(black_box(&lock).lock()));
        },
        "plain-function" => |iterations| (0..iterations).for_each(plain_function),
        "instrumented-function" => |iterations| (0..iterations).for_each(instrumented_function),
        other => panic!("there is no load called {other}"),
    };
    measure(number(2) as usize, number(3), load);
}
