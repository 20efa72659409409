//! Programs that would notice a careless profiler: `host NAME`. Each prints what it has seen.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod descriptors;
mod processes;
mod sandboxes;
mod signals;
mod threads;

use std::time::Duration;

#[global_allocator]
static ALLOCATOR: tickscope::Allocator<processes::Locked> =
    tickscope::Allocator::new(processes::Locked);

/// One zone a millisecond.
fn work(zones: u64) {
    for _ in 0..zones {
        tickscope::zone!("work");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Waits until the process handles `signal`, which it never does while it is not recording.
fn await_handler(signal: i32) {
    let is_default = || signals::action(signal).sa_sigaction == libc::SIG_DFL;
    let is_recording =
        std::env::var_os("TICKSCOPE").is_none() && std::env::var_os("TICKSCOPE_BLACKBOX").is_none();
    work(1);
    while is_recording && is_default() {
        work(1);
    }
}

fn main() {
    let name = std::env::args().nth(1).unwrap();
    // `signals` records before it looks at the name, so it comes last.
    let all = [descriptors::run, processes::run, sandboxes::run, threads::run, signals::run];
    assert!(all.iter().any(|run| run(&name)), "there is no host {name}");
}
