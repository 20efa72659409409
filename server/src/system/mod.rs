//! What the collector asks of the operating system beside files and sockets. Each system has a module
//! with the same functions.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod native;

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use tickscope_wire::meta::{self, Program};

pub(crate) use self::native::*;

/// A folder for what can be made again, which only this user can read.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    let chosen =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = chosen.or_else(usual_cache_home)?.join("tickscope");
    create_private_folder(&folder).ok().map(|()| folder)
}

/// The id and the name of each process that was started with this variable. Only Linux tells.
pub(crate) fn processes_with_variable(name: &str, value: &OsStr) -> Vec<(u32, String)> {
    if !cfg!(target_os = "linux") {
        return Vec::new();
    }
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
pub(crate) fn has_ended(program: &Program) -> bool {
    static OWN: LazyLock<String> = LazyLock::new(|| meta::system_identity("self"));
    let is_gone = || match fs::read_to_string(format!("/proc/{}/status", program.pid)) {
        Ok(status) => status.contains("State:\tZ") && status.contains("Threads:\t1\n"),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    };
    !OWN.is_empty() && program.boot_id == *OWN && is_gone()
}
