//! Windows.

use std::fs::{self, File, Metadata};
use std::hash::Hash;
use std::io::{self, IsTerminal};
use std::os::windows::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};

use tickscope_trace::{Cause, Nanos};
use winapi_util::{HandleRef, file};
use windows_sys::Win32::Foundation as codes;
use windows_sys::Win32::System::{Performance, Threading};

/// Windows has no such limit.
pub(crate) fn raise_descriptor_limit() {}

/// Reads the clock that programs on this machine record by.
#[allow(unsafe_code)]
pub(crate) fn monotonic_now() -> Nanos {
    let (mut ticks, mut frequency) = (0, 1);
    // SAFETY: both places are valid for the calls.
    unsafe {
        Performance::QueryPerformanceCounter(&mut ticks);
        Performance::QueryPerformanceFrequency(&mut frequency);
    }
    (i128::from(ticks) * 1_000_000_000 / i128::from(frequency.max(1))) as Nanos
}

/// Lowers the calling thread's priority, so that it takes no core from a program or from receiving.
#[allow(unsafe_code)]
pub(crate) fn yield_to_others() {
    // SAFETY: the handle stands for the calling thread, and is always valid.
    unsafe {
        Threading::SetThreadPriority(
            Threading::GetCurrentThread(),
            Threading::THREAD_PRIORITY_LOWEST,
        )
    };
}

/// What changes whenever a file is written or replaced, unless its dates are set back.
pub(crate) fn file_stamp(file: &Metadata) -> impl Hash + use<> {
    (file.len(), file.creation_time(), file.last_write_time())
}

/// A number that tells a file from one that has replaced it.
pub(crate) fn file_id(file: &File) -> io::Result<u64> {
    Ok(file::information(file)?.file_index())
}

/// Whether stdout and stderr lead to the same terminal or file. Of pipes, Windows does not tell.
pub(crate) fn is_stdout_stderr() -> bool {
    let place = |stream: HandleRef| {
        let file = file::typ(&stream)
            .ok()
            .filter(file::Type::is_disk)
            .and(file::information(&stream).ok())?;
        Some((file.volume_serial_number(), file.file_index()))
    };
    io::stdout().is_terminal() && io::stderr().is_terminal()
        || place(HandleRef::stdout()).is_some_and(|file| Some(file) == place(HandleRef::stderr()))
}

pub(super) fn usual_cache_home() -> Option<PathBuf> {
    std::env::var_os("LOCALAPPDATA").map(PathBuf::from)
}

/// The folder is as private as its parent, whose access list it inherits.
pub(super) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Why a command has ended, in the words that the SDK uses for the endings that it sees itself. A
/// process that an exception ends has the exception's code as its status.
pub(crate) fn cause_of(status: ExitStatus) -> Cause {
    /// The upper half of the codes of the system's own errors.
    const SYSTEM_ERROR: u32 = 0xc000;
    match status.code() {
        None => Cause::EXIT,
        // `__fastfail` reports this code, and Rust aborts through that.
        Some(codes::STATUS_STACK_BUFFER_OVERRUN) => Cause::ABORT,
        Some(codes::STATUS_STACK_OVERFLOW) => Cause::STACK_OVERFLOW,
        Some(codes::STATUS_CONTROL_C_EXIT) => Cause::CONSOLE_EVENT,
        Some(code) if code as u32 >> 16 == SYSTEM_ERROR || code == codes::STATUS_BREAKPOINT => {
            Cause::EXCEPTION
        }
        Some(code) => Cause::status(code),
    }
}

/// Ends the collector with a command's status, whose 32 bits an `ExitCode` cannot hold.
pub(crate) fn exit_like(status: ExitStatus) -> ExitCode {
    std::process::exit(status.code().unwrap_or(1))
}
