//! Linux and macOS.

use std::fs::{DirBuilder, File, Metadata};
use std::hash::Hash;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickscope_trace::{Cause, Nanos};

/// Each program or input takes a descriptor, and the usual soft limit is below our own. A command
/// that is to inherit the user's limit must be started before this.
pub(crate) fn raise_descriptor_limit() {
    /// macOS may state no hard limit, and yet refuse a soft one above this.
    const OPEN_MAX: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raise = |current| setrlimit(Resource::Nofile, Rlimit { current, maximum });
    if raise(maximum).is_err() && current.is_some_and(|current| current < OPEN_MAX) {
        let _ = raise(Some(OPEN_MAX));
    }
}

/// Reads the clock that programs on this machine record by.
#[cfg(not(target_vendor = "apple"))]
pub(crate) fn monotonic_now() -> Nanos {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// Reads the clock that programs on this machine record by.
#[cfg(target_vendor = "apple")]
#[allow(unsafe_code)]
pub(crate) fn monotonic_now() -> Nanos {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for the call.
    unsafe { libc::clock_gettime(libc::CLOCK_UPTIME_RAW, &mut now) };
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// Lowers the calling thread's priority, so that it takes no core from a program or from receiving.
pub(crate) fn yield_to_others() {
    // Only Linux keeps a priority for each thread.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}

/// What changes whenever a file is written or replaced, even if its date is set back.
pub(crate) fn file_stamp(file: &Metadata) -> impl Hash + use<> {
    (file.len(), file.ino(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}

/// A number that tells a file from one that has replaced it.
pub(crate) fn file_id(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.ino())
}

/// Whether stdout and stderr lead to the same terminal, pipe or file.
pub(crate) fn is_stdout_stderr() -> bool {
    let place = |stream| rustix::fs::fstat(stream).ok().map(|file| (file.st_dev, file.st_ino));
    place(rustix::stdio::stdout()) == place(rustix::stdio::stderr())
}

pub(super) fn usual_cache_home() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".cache"))
}

pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Why a command has ended, in the words that the SDK uses for the endings that it sees itself.
pub(crate) fn cause_of(status: ExitStatus) -> Cause {
    let Some(signal) = status.signal() else {
        return status.code().map_or(Cause::EXIT, Cause::status);
    };
    let name = signal_hook::low_level::signal_name(signal);
    name.and_then(Cause::signal_named).unwrap_or(Cause::signal(signal as u32))
}

/// The code with which the collector passes on a command's status, as a shell would.
pub(crate) fn exit_like(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.unwrap_or(1) as u8)
}
