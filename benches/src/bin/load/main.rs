//! The programs that the benchmark runs against a real collector.
//!
//! `main` lists them, with their arguments. Those that are measured in rounds take `THREADS ROUNDS`.

mod production;

use std::hint::black_box;
use std::sync::Barrier;
use std::task::Poll;
use std::time::Duration;

use tickscope::{FutureExt, instrument_zone, plot, zone, zone_site};
use tickscope_benches::meter::{flood, folds, measure};
use tickscope_benches::trees::{bare, unrecorded};
use tickscope_benches::{call_trees, executor, jobs, loads};

call_trees!(zone, plot);
tickscope_benches::job_system!(zone);

#[inline(never)]
fn empty(iterations: u64) {
    for _ in 0..iterations {
        zone!("empty");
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
                tree(zones / 2);
                barrier.wait();
                tree(zones - zones / 2);
            };
            std::thread::Builder::new()
                .stack_size(64 << 10)
                .spawn_scoped(scope, work)
                .expect("a thread starts");
        }
    });
}

/// Tasks that are all alive at once, of which each is woken and polled three times.
fn tasks(count: usize) {
    let mut executor = executor::Executor::default();
    (0..count).for_each(|_| executor.spawn(executor::Replies::new(3).in_task(zone_site!("task"))));
    executor.run();
}

/// Zones whose field takes each of so many values in turn.
fn users(values: u64, zones: u64) {
    for number in 0..zones {
        zone!("request", user = number % values);
    }
}

/// Frames of 1,000 zones on each of four threads.
fn game(zones: u64, load: fn(u64)) {
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || {
                for _ in 0..zones / 4000 {
                    if thread == 0 {
                        tickscope::frame!();
                    }
                    zone!("update");
                    load(999);
                }
            });
        }
    });
}

/// Frames that compute, run the tree, await a timer and do work with no zone. The `slowed` part
/// takes half as long again.
fn frames(slowed: &str) {
    let sort = |numbers: u64| {
        let mut all: Vec<_> = (0..numbers).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
        black_box(&mut all).sort_unstable();
    };
    let times = |part: &str| if part == slowed { 3 } else { 2 };
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    for _ in 0..100 {
        let began = std::time::Instant::now();
        tickscope::frame!();
        for (site, rounds) in [(zone_site!("physics"), times("zone")), (zone_site!("render"), 2)] {
            let mut work =
                std::pin::pin!(async { (0..rounds).for_each(|_| sort(4000)) }.in_zone(site));
            let _ = work.as_mut().poll(&mut context);
        }
        tree(500);
        let mut polls = 0;
        let reply = std::future::poll_fn(|_| {
            polls += 1;
            if polls > 1 { Poll::Ready(()) } else { Poll::Pending }
        });
        let mut reply = std::pin::pin!(reply.in_zone(zone_site!("reply")));
        while reply.as_mut().poll(&mut context).is_pending() {
            (0..times("await")).for_each(|_| std::thread::sleep(Duration::from_micros(100)));
        }
        let end = began + began.elapsed() * times("frame") / 2;
        while std::time::Instant::now() < end {}
    }
}

/// Two threads that hand each other a job of 25 µs, and with the time for waking block about 20,000 times a second.
fn relay_on_demand(jobs: u64) {
    let work = || {
        let began = tickscope_benches::system::thread_cpu();
        while (tickscope_benches::system::thread_cpu() - began).as_micros() < 25 {
            (0..2000_u64).for_each(plain_function);
        }
    };
    let ((ask, asked), (answer, answered)) =
        (std::sync::mpsc::channel(), std::sync::mpsc::channel());
    std::thread::spawn(move || asked.iter().try_for_each(|()| (work(), answer.send(())).1));
    for _ in std::io::stdin().lines() {
        let began = std::time::Instant::now();
        for _ in 0..jobs / 2 {
            work();
            ask.send(()).expect("the other thread lives");
            answered.recv().expect("the other thread lives");
        }
        println!("{}", serde_json::json!({"seconds": began.elapsed().as_secs_f64()}));
    }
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
    tree(zones / 2);
    assert!(tickscope::flush(Duration::from_secs(60)));
    println!();
    std::io::stdin().lines().for_each(drop);
    tree(zones - zones / 2);
}

/// A load that runs a given number of iterations.
fn named(load: &str) -> fn(u64) {
    match load {
        "tree" => tree,
        "service" => service,
        "empty" => empty,
        "jobs" => |zones| job_system(zones / 6),
        "plot" => plots,
        "alloc" => |iterations| {
            loads::allocations(&tickscope::Allocator::new(std::alloc::System), iterations)
        },
        "mixed-alloc" => production::mixed_allocations,
        "tree-of-spans" => {
            loads::install(tickscope::TracingLayer::new());
            loads::spans::tree
        }
        "tree-of-idle-spans" => {
            loads::install(tracing_subscriber::layer::Identity::new());
            loads::spans::tree
        }
        "field-span" => {
            loads::install(tickscope::TracingLayer::new());
            loads::spans::with_field
        }
        "idle-field-span" => {
            loads::install(tracing_subscriber::layer::Identity::new());
            loads::spans::with_field
        }
        "plain-polls" => |polls| executor::polls(polls, |future| future),
        "polls" => |polls| executor::polls(polls, |future| future.in_zone(zone_site!("future"))),
        "task-polls" => |polls| executor::polls(polls, |future| future.in_task(zone_site!("task"))),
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
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let number = |index: usize| arguments[index].parse::<u64>().expect("a number");
    match &*arguments[1] {
        "flood" => flood(number(3), named(&arguments[2]), unrecorded::named(&arguments[2])),
        "game" => game(number(3), named(&arguments[2])),
        "jobs" => jobs::run(number(2), number(3), job_system),
        "folds" => folds(named(&arguments[2])),
        "users" => users(number(2), number(3)),
        "frames" => frames(&arguments[2]),
        "crowd" => crowd(number(2) as usize, number(3)),
        "tasks" => tasks(number(2) as usize),
        "idle" => {
            empty(1);
            std::thread::sleep(Duration::from_secs(number(2)));
        }
        "compute" => compute(number(2)),
        "compute-on-demand" => std::io::stdin().lines().for_each(|_| compute(number(2))),
        "relay-on-demand" => relay_on_demand(number(2)),
        "busy-tree" => loads::busy_tree(number(3), tree),
        "pipeline" => loads::pipeline(number(3), |work| {
            zone!("tile");
            work();
        }),
        "on-demand" => std::io::stdin().lines().for_each(|_| empty(1)),
        "waiting-tree" => measure(number(2) as usize, number(3), tree, bare::tree),
        "waiting-service" => measure(number(2) as usize, number(3), service, bare::service),
        "steady" => production::steady(number(2)),
        "snapshots" => production::snapshots(),
        "leak" => production::leak(),
        "split" => production::split(),
        "hold" => hold(number(2)),
        load => measure(number(2) as usize, number(3), named(load), unrecorded::named(load)),
    }
}
