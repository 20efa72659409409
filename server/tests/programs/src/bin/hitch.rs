//! Frames or requests, of which one takes 300 ms longer for a known cause: `hitch CAUSE`.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::hint::black_box;
use std::sync::{Arc, mpsc};
use std::thread::{Builder, sleep};
use std::time::Duration;

use tickscope::sync::Mutex;
use tickscope::{FutureExt, frame, instrument_zone, zone, zone_site};

const ROUNDS: u32 = 24;
const SLOW_ROUND: u32 = 15;
const EXCESS: Duration = Duration::from_millis(300);
const MILLISECOND: Duration = Duration::from_millis(1);

fn thread_cpu() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[inline(always)]
fn compute(time: Duration) {
    let end = thread_cpu() + time;
    while thread_cpu() < end {
        (0..20_000_u64).for_each(|number| _ = black_box(number));
    }
}

#[inline(never)]
fn rebuild_index() {
    compute(EXCESS);
}

fn frames(cause: &str) {
    let assets = Arc::new(Mutex::named("assets", ()));
    let ((jobs, inbox), (done, results)) = (mpsc::channel(), mpsc::channel());
    let shared = assets.clone();
    let worker = move || {
        for (time, holds_lock) in inbox {
            if holds_lock {
                zone!("reload");
                let _held = shared.lock();
                done.send(()).unwrap();
                sleep(time);
            } else {
                drop((tickscope::open_zone!("animate"), sleep(time)));
                done.send(()).unwrap();
            }
        }
    };
    Builder::new().name("worker".into()).spawn(worker).unwrap();
    // It has nothing to do with the frames, though a long one holds more of it.
    std::thread::spawn(|| {
        loop {
            zone!("mix audio");
            sleep(3 * MILLISECOND);
        }
    });

    for round in 0..ROUNDS {
        let is = |planted: &str| round == SLOW_ROUND && cause == planted;
        let excess = |planted: &str| if is(planted) { EXCESS } else { Duration::ZERO };
        frame!();
        zone!("update");
        {
            zone!("physics", bodies = if is("zone") { 9000 } else { 100 + round }, id = round);
            sleep(MILLISECOND + excess("zone") + excess("waiting"));
        }
        for _ in 0..if is("calls") { 32 } else { 2 } {
            zone!("path");
            sleep(10 * MILLISECOND);
        }
        if is("rare") {
            zone!("save");
            sleep(EXCESS);
        }
        if is("function") {
            rebuild_index();
        }
        compute(2 * MILLISECOND);
        jobs.send((MILLISECOND + excess("worker") + excess("lock"), is("lock"))).unwrap();
        results.recv().unwrap();
        zone!("load");
        drop(assets.lock());
    }
    frame!();
}

#[instrument_zone]
async fn query(time: Duration) {
    tokio::time::sleep(time).await;
}

#[instrument_zone(task)]
async fn request(cause: &'static str) {
    let excess = move |planted: &str| if cause == planted { EXCESS } else { Duration::ZERO };
    let log = async move {
        zone!("write");
        sleep(excess("own-task"));
    };
    tokio::spawn(log.in_task(zone_site!("log")));
    let cache = tokio::time::sleep(9 * MILLISECOND).in_zone(zone_site!("cache"));
    tokio::join!(query(8 * MILLISECOND + excess("await")), cache);
    let (done, result) = tokio::sync::oneshot::channel();
    let neighbour = async move {
        done.send(()).unwrap();
        zone!("compress");
        sleep(excess("scheduler"));
    };
    tokio::spawn(neighbour);
    result.await.unwrap();
    let render = async move {
        zone!("template");
        sleep(MILLISECOND + excess("poll"));
    };
    tokio::spawn(render.in_task(zone_site!("render"))).await.unwrap();
}

fn main() {
    let cause: &str = std::env::args().nth(1).unwrap().leak();
    if !["await", "scheduler", "poll", "own-task"].contains(&cause) {
        return frames(cause);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    for round in 0..ROUNDS {
        let task = runtime.spawn(request(if round == SLOW_ROUND { cause } else { "" }));
        runtime.block_on(task).unwrap();
    }
}
