//! Does what its arguments say, one step after another: `program zones=1000 open abort`.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod api;
#[cfg(target_os = "linux")]
mod contexts;
#[cfg(target_os = "linux")]
mod endings;
mod incidents;
mod jobs;

use std::time::Duration;

use tickscope::{open_zone, zone};

fn zones(count: u64) {
    for _ in 0..count {
        zone!("work");
    }
}

fn descend(depth: u64) {
    zone!("level");
    if depth > 1 {
        descend(depth - 1);
    }
}

fn request(number: u64) {
    zone!(
        "request",
        route = ["/a", "/b", "/c"][number as usize % 3],
        status = 200 + number % 7 * 50
    );
    descend(1 + number % 4);
}

fn pass_on(job: u64) {
    zone!("send");
    if job < 10 {
        tickscope::flow!("job").arrive();
    }
}

fn main() {
    let (mut open, mut threads) = (Vec::new(), 1);
    for step in std::env::args().skip(1) {
        let (name, value) = step.split_once('=').unwrap_or((&step, ""));
        let number = || value.parse::<u64>().unwrap();
        match name {
            "zones" => zones(number()),
            "trees" => (0..number()).for_each(|_| descend(40)),
            "job-threads" => threads = number(),
            "jobs" => jobs::run(threads, number()),
            "nested" => jobs::nested(number()),
            "swollen-frame" => jobs::swollen_frame(),
            "descend" => descend(number()),
            "requests" => (0..number()).for_each(request),
            "flow-pairs" => (0..number()).for_each(pass_on),
            "last" => drop(open_zone!("last")),
            "open" => open.push(open_zone!("open", held = true)),
            "close" => drop(open.pop()),
            "say" => println!("ready"),
            "hear" => drop(std::io::stdin().lines().next()),
            "sleep" => std::thread::sleep(Duration::from_millis(number())),
            "flush" => println!("{}", tickscope::flush(Duration::from_millis(number()))),
            "snapshot" => tickscope::snapshot(value).unwrap(),
            "enable" => tickscope::set_enabled(value == "true"),
            "builder" => tickscope::builder().address(value).memory(1 << 20).apply().unwrap(),
            "builder-incidents" => {
                let (builder, margin) =
                    (tickscope::builder().file(value), Duration::from_millis(1));
                builder.keep_before(margin).keep_after(margin).max_total(1000).apply().unwrap();
            }
            "builder-choices" => tickscope::builder()
                .on_demand()
                .on_full(tickscope::OnFull::Wait)
                .exit_wait(Duration::MAX)
                .min_duration(Duration::from_secs(1))
                .fault_handlers_only()
                .system_clock(true)
                .apply()
                .unwrap(),
            "late-builder" => assert!(tickscope::builder().apply().is_err()),
            "status" => {
                let status = std::fs::read_to_string("/proc/self/status").unwrap();
                let line = status.lines().find(|line| line.starts_with(value)).unwrap();
                println!("{}", line.split_whitespace().nth(1).unwrap());
            }
            _ => {
                let is_known = api::step(name) || incidents::step(name, value);
                #[cfg(target_os = "linux")]
                let is_known = is_known || contexts::step(name, value) || endings::step(name);
                assert!(is_known, "unknown step {step}");
            }
        }
    }
    while open.pop().is_some() {}
}
