//! Steady work, and the moments in it that are worth keeping.

use std::pin::pin;
use std::task::{Context, Waker};
use std::thread::sleep;
use std::time::Duration;

use tickscope::{FutureExt, frame, zone, zone_site};

fn update(more: impl FnOnce()) {
    frame!();
    zone!("update");
    drop((tickscope::open_zone!("physics"), sleep(Duration::from_millis(10))));
    more();
}

fn request(wait: impl FnOnce()) {
    let mut request = pin!(std::future::pending::<()>().in_zone(zone_site!("request")));
    let _ = request.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    wait();
}

fn hang() {
    println!("stuck");
    drop(std::io::stdin().lines().next());
}

/// Triggers at the very moment that a zone finds no room, before the worker has made some.
fn trigger_in_overload() {
    zone!("overload");
    // Messages cannot be folded, so they fill the memory.
    while tickscope::open_zone!("work").__is_recorded() {
        tickscope::message!("working");
    }
    tickscope::trigger!("no room");
}

pub fn step(name: &str, value: &str) -> bool {
    let number = || value.parse::<u64>().unwrap();
    let wait = || sleep(Duration::from_millis(number()));
    match name {
        "updates" => (0..number()).for_each(|_| update(|| {})),
        "hitch" => update(|| drop((tickscope::open_zone!("save"), wait()))),
        "hang" => update(|| drop((tickscope::open_zone!("deadlock"), hang()))),
        "quiet-update" => update(|| {
            tickscope::set_enabled(false);
            wait();
            tickscope::set_enabled(true);
        }),
        "stuck-between-frames" => drop((tickscope::open_zone!("deadlock"), hang())),
        "slow-request" => request(wait),
        "forgotten-request" => {
            let mut request =
                Box::pin(std::future::pending::<()>().in_zone(zone_site!("forgotten")));
            let _ = request.as_mut().poll(&mut Context::from_waker(Waker::noop()));
            std::mem::forget(request);
        }
        "hung-request" => request(hang),
        "slow-level" => drop((tickscope::open_zone_fmt!("level {}", 7), wait())),
        "trigger" => tickscope::trigger!("queue {value} is full"),
        "trigger-in-overload" => trigger_in_overload(),
        "storm" => (0..number()).for_each(|count| tickscope::trigger!("storm {count}")),
        "snapshot-last" | "await-snapshot-last" => {
            let (file, millis) = value.split_once(':').unwrap();
            let last = Duration::from_millis(millis.parse().unwrap());
            let saving = tickscope::snapshot_last(file, last);
            if name != "snapshot-last" {
                println!("{:?}", saving.wait().map_err(|error| error.kind()));
            }
        }
        _ => return false,
    }
    true
}
