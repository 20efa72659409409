//! One of each event that a program can record. `tests/v1` and `tests/v2` were recorded from it.

use std::hint::black_box;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use tickscope::sync::{Access, LockTracker};
use tickscope::{
    FutureExt, Pool, Track, TrackZone, flow, frame, message, open_zone, open_zone_fmt, plot,
    plot_config, zone, zone_site,
};

fn main() {
    static POOL: Pool = Pool::new("pool");
    tickscope::set_process_name("every event");
    plot_config!("level", unit = Bytes, step = true, color = 0x33aaff);
    std::mem::forget(open_zone!("unfinished"));
    zone!("fields", signed = -1, unsigned = 2_u8, float = 0.5, yes = true, no = false, text = "é");
    drop(open_zone_fmt!("named {}", 7));
    frame!();
    plot!("level", 1024);
    message!("hello");
    frame!();
    let _ = std::pin::pin!(async {}.in_zone(zone_site!("future")))
        .poll(&mut Context::from_waker(Waker::noop()));
    POOL.alloc(16, 100);
    POOL.free(16);
    POOL.free(16);
    POOL.clear();

    let lock = LockTracker::named("lock");
    drop(lock.waiting(Access::Shared));
    let (_holding, flow) = (lock.holding(Access::Exclusive), flow!("flow"));
    tickscope::flush(Duration::from_secs(1));
    std::thread::spawn(|| flow.arrive()).join().unwrap();

    let mut track = Track::new("device", 1.0);
    // Before the calibration it is dropped, which makes a gap.
    track.record(&mut [TrackZone::new(zone_site!("dropped"), 0, 1)]);
    track.calibrate(0, Instant::now());
    track.record(&mut [TrackZone::new(zone_site!("kernel"), 10, 500)]);
    (0..300_000).for_each(|step| _ = black_box(step));
    std::thread::sleep(Duration::from_millis(120));
}
