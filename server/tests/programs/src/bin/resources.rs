//! Planted leaks, wrong frees, lock waits, device zones and flows: `resources STEP...`.

use std::alloc::System;
use std::hint::black_box;
use std::sync::mpsc;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use tickscope::sync::{Condvar, Mutex, RwLock, RwLockWriteGuard};
use tickscope::{Allocator, Pool, Track, TrackZone, flow, zone, zone_site};

#[global_allocator]
static ALLOCATOR: Allocator<System> = Allocator::new(System);

fn leak() {
    std::mem::forget(black_box(vec![1_u8; 10_000_000]));
}

fn heap() {
    let (sender, blocks) = mpsc::sync_channel::<Box<[u8; 1000]>>(16);
    thread::scope(|scope| {
        let consumer =
            thread::Builder::new().name("exactly-fifteen".into()).spawn_scoped(scope, move || {
                thread_local!(static KEPT: Vec<u8> = vec![0; 777]);
                zone!("consume");
                KEPT.with(|kept| black_box(kept.len()));
                blocks.iter().for_each(drop);
            });
        for _ in 0..20_000 {
            let block = {
                zone!("produce");
                black_box(Box::new([0; 1000]))
            };
            sender.send(block).unwrap();
        }
        drop(sender);
        consumer.unwrap().join().unwrap();
    });
    {
        zone!("grow");
        let mut bytes = black_box(Vec::<u8>::with_capacity(100));
        bytes.reserve_exact(5000);
    }
    {
        zone!("ours");
        tickscope::plot_config!("some plot", unit = Bytes);
        tickscope::set_process_name("resources");
        let _track = Track::new("queue", 1.0);
        tickscope::snapshot("snapshot.tick").unwrap();
    }
    std::panic::set_hook(Box::new(|_| {}));
    zone!("leaky");
    leak();
}

fn pools() {
    static ARENA: Pool = Pool::new("arena");
    {
        zone!("fill");
        (0..10).for_each(|block| ARENA.alloc(block * 64, 64));
        ARENA.free(64);
    }
    {
        zone!("careless");
        ARENA.free(64);
        ARENA.free(0xdead);
    }
    sleep(Duration::from_millis(1));
    ARENA.clear();
    zone!("after");
    ARENA.alloc(0, 5);
}

/// `main` waits 200 ms for another thread, or for ever.
fn contend(for_ever: bool) {
    static QUEUE: Mutex<u32> = Mutex::named("queue", 0);
    let (sender, taken) = mpsc::channel();
    let hog = move || {
        zone!("hog");
        let _guard = QUEUE.lock().unwrap();
        sender.send(()).unwrap();
        sleep(Duration::from_millis(200));
        if for_ever {
            std::process::abort();
        }
    };
    let holder = thread::Builder::new().name("holder".into()).spawn(hog).unwrap();
    taken.recv().unwrap();
    zone!("patient");
    *QUEUE.lock().unwrap() += 1;
    holder.join().unwrap();
}

fn lock_api() {
    let (first, second) = (Mutex::new(1), RwLock::named("table", 2));
    let (outer, inner) = (first.lock().unwrap(), second.write().unwrap());
    assert!(first.try_lock().is_err() && second.try_read().is_err());
    drop(outer);
    let reader = RwLockWriteGuard::downgrade(inner);
    assert_eq!(*reader + *second.read().unwrap(), 4);

    let (guard, result) =
        Condvar::new().wait_timeout(first.lock().unwrap(), Duration::from_millis(1)).unwrap();
    assert!(result.timed_out());
    let poison = std::panic::AssertUnwindSafe(move || {
        let _guard = guard;
        std::panic::resume_unwind(Box::new(()))
    });
    assert!(std::panic::catch_unwind(poison).is_err() && first.is_poisoned());
    assert_eq!(*first.lock().unwrap_err().into_inner(), 1);
}

/// A device whose clock ticks every 2 ns, and is believed to tick every 3.
fn device() {
    tickscope::message!("before");
    let (mut queue, origin) = (Track::new("queue", 3.0), Instant::now());
    tickscope::message!("after");
    queue.record(&mut [TrackZone::new(zone_site!("too early"), 0, 1)]);
    let (base, millis) = (1 << 60, 500_000);
    for after in [0, 100] {
        queue.calibrate(base + after * millis, origin + Duration::from_millis(after));
    }
    let zone = |site, start, end| TrackZone::new(site, base + start * millis, base + end * millis);
    queue.record(&mut [
        zone(zone_site!("draw"), 50, 60),
        zone(zone_site!("pass"), 50, 80),
        zone(zone_site!("present"), 80, 90),
    ]);
}

fn flows() {
    let flow = {
        zone!("submit");
        drop(flow!("never arrives"));
        flow!("job")
    };
    sleep(Duration::from_millis(150));
    let work = || {
        zone!("run");
        flow.arrive();
    };
    thread::spawn(work).join().unwrap();
}

fn main() {
    for step in std::env::args().skip(1) {
        match &*step {
            "builder" => tickscope::builder().machine(false).apply().unwrap(),
            "leak" => leak(),
            "heap" => heap(),
            "pools" => pools(),
            "pause" => {
                tickscope::set_enabled(false);
                let block = black_box(Box::new(0));
                tickscope::set_enabled(true);
                drop(block);
            }
            "pause-for-good" => {
                let _block = (
                    {
                        zone!("early");
                        black_box(Box::new(0))
                    },
                    tickscope::set_enabled(false),
                );
            }
            "contend" => contend(false),
            "deadlock" => contend(true),
            "lock-api" => lock_api(),
            "device" => device(),
            "flows" => flows(),
            other => panic!("unknown step {other}"),
        }
    }
}
