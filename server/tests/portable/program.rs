//! Does what its arguments say, one step after another: `portable-program open zones=1000 abort`.
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::time::Duration;

use tickscope::{open_zone, zone};

fn zones(count: u32) {
    for _ in 0..count {
        zone!("work");
    }
}

fn overflow(depth: u64) -> u64 {
    let frame = std::hint::black_box([depth; 64]);
    if depth == u64::MAX { 0 } else { overflow(depth + 1) + frame[7] }
}

/// Does what Ctrl-C in the terminal of that process would.
#[cfg(unix)]
fn interrupt(group: u32) {
    assert_eq!(unsafe { libc::killpg(group as i32, libc::SIGINT) }, 0);
}

/// Does what Ctrl-C in the console of that process would.
#[cfg(windows)]
fn interrupt(pid: u32) {
    use windows_sys::Win32::System::Console;
    unsafe {
        Console::FreeConsole();
        assert_ne!(Console::AttachConsole(pid), 0);
        ignore_ctrl_c(true);
        assert_ne!(Console::GenerateConsoleCtrlEvent(Console::CTRL_C_EVENT, 0), 0);
    }
}

#[cfg(windows)]
fn ignore_ctrl_c(ignore: bool) {
    unsafe { windows_sys::Win32::System::Console::SetConsoleCtrlHandler(None, ignore.into()) };
}

/// Records the thread's first zone in a fiber, and deletes that fiber within another zone.
#[cfg(windows)]
fn use_a_fiber() {
    use windows_sys::Win32::System::Threading;
    extern "system" fn in_fiber(parent: *mut std::ffi::c_void) {
        zones(1);
        unsafe { Threading::SwitchToFiber(parent) };
    }
    unsafe {
        let parent = Threading::ConvertThreadToFiber(std::ptr::null());
        let fiber = Threading::CreateFiber(0, Some(in_fiber), parent);
        Threading::SwitchToFiber(fiber);
        zone!("deleting");
        Threading::DeleteFiber(fiber);
    }
}

fn main() {
    let mut open = Vec::new();
    for step in std::env::args().skip(1) {
        let (name, value) = step.split_once('=').unwrap_or((&step, ""));
        let number = || value.parse::<u32>().unwrap();
        match name {
            "zones" => zones(number()),
            "open" => open.push(open_zone!("open")),
            "threads" => (0..number()).for_each(|_| {
                std::thread::spawn(|| zones(1)).join().unwrap();
                assert!(tickscope::flush(Duration::from_secs(60)));
            }),
            "flush" => assert!(tickscope::flush(Duration::from_secs(60))),
            "snapshot" => tickscope::snapshot(value).unwrap(),
            "say" => println!("ready"),
            "hear" => drop(std::io::stdin().lines().next()),
            "sleep" => std::thread::sleep(Duration::from_millis(number().into())),
            "exit" => std::process::exit(3),
            "panic" => panic!("the reactor is on fire"),
            "abort" => std::process::abort(),
            "c-abort" => unsafe { libc::abort() },
            "fault" => unsafe { std::ptr::without_provenance_mut::<u8>(16).write_volatile(1) },
            "overflow" => _ = overflow(0),
            "interrupt" => interrupt(number()),
            #[cfg(windows)]
            "ignore-ctrl-c" => ignore_ctrl_c(true),
            #[cfg(windows)]
            "fiber" => use_a_fiber(),
            _ => panic!("unknown step {step}"),
        }
    }
    while open.pop().is_some() {}
}
