//! The signals that were ignored when the collector started, as under `nohup`.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tokio::process::Command;

/// A bit for each signal.
static IGNORED: AtomicU32 = AtomicU32::new(0);
const SIGNALS: std::ops::Range<c_int> = 1..32;

/// Runs before `main`, by which time Rust has chosen to ignore SIGPIPE.
#[used]
#[cfg_attr(target_os = "linux", unsafe(link_section = ".init_array"))]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn note_ignored() {
        // SAFETY: all zeros is a valid action, and the call only asks.
        let is_ignored = |&signal: &c_int| unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        };
        IGNORED.store(SIGNALS.filter(is_ignored).map(|signal| 1 << signal).sum(), Relaxed);
    }
    note_ignored
};

pub(super) fn was_ignored(signal: c_int) -> bool {
    IGNORED.load(Relaxed) & 1 << signal != 0
}

/// Has `command` begin with the same signals ignored, whatever the collector does with them.
pub(crate) fn prepare_command(command: &mut Command) {
    // SAFETY: `signal` is async-signal-safe, and neither action is a handler.
    unsafe {
        // While SIGCHLD is ignored, a child's exit status is thrown away.
        if was_ignored(libc::SIGCHLD) {
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        }
        command.pre_exec(|| {
            for signal in SIGNALS.filter(|&signal| was_ignored(signal)) {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(())
        });
    }
}
