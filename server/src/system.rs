//! What the collector asks of the operating system beside files and sockets.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Metadata};
use std::hash::Hash;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tickscope_trace::Nanos;
use tickscope_wire::meta::{self, Program};

/// Each program or input takes a descriptor, and the usual soft limit is below our own. A command
/// that is to inherit the user's limit must be started before this.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}

/// The clock that programs on this machine record by.
pub fn monotonic_now() -> Nanos {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec * 1_000_000_000 + now.tv_nsec
}

/// Lowers the calling thread's priority, so that it takes no core from a program or from receiving.
pub fn yield_to_others() {
    // Only Linux keeps a priority for each thread.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}

/// What changes whenever a file is written or replaced, even if its date is set back.
pub fn file_stamp(file: &Metadata) -> impl Hash + use<> {
    (file.len(), file.ino(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}

/// A folder for what can be made again, which only this user can read.
pub fn cache_folder() -> Option<PathBuf> {
    let own =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = own.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("tickscope");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok().map(|()| folder)
}

/// The id and the name of each process that was started with this variable. Only Linux tells.
pub fn processes_with_variable(name: &str, value: &OsStr) -> Vec<(u32, String)> {
    let wanted = [name.as_bytes(), b"=", value.as_encoded_bytes()].concat();
    let described = |process: fs::DirEntry| {
        let pid = process.file_name().to_str()?.parse().ok()?;
        let variables = fs::read(process.path().join("environ")).ok()?;
        variables.split(|&byte| byte == 0).find(|variable| *variable == wanted)?;
        Some((pid, fs::read_to_string(process.path().join("comm")).ok()?.trim().to_owned()))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(described).collect()
}

/// Whether a program is known to have run on this machine and to have ended. Only Linux tells.
pub fn has_ended(program: &Program) -> bool {
    static OWN: LazyLock<String> = LazyLock::new(|| meta::system_identity("self"));
    let is_gone = || match fs::read_to_string(format!("/proc/{}/status", program.pid)) {
        Ok(status) => status.contains("State:\tZ") && status.contains("Threads:\t1\n"),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    };
    !OWN.is_empty() && program.boot_id == *OWN && is_gone()
}
