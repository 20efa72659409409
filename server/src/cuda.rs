//! Has CUDA and NVTX load our library into a command.

use std::env;
use std::path::Path;

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::terminal;

const LIBRARY: &str = "libtickscope_cuda.so";
const VARIABLES: [&str; 2] = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"];
/// A machine with NVIDIA's driver has one of these: on Linux, under WSL, or on a Jetson.
const DEVICES: [&str; 3] = ["/dev/nvidiactl", "/dev/dxg", "/dev/nvmap"];

pub(crate) fn prepare(command: &mut Command) -> Result<()> {
    let (own, searched) = (env::current_exe()?, env::var_os("LD_LIBRARY_PATH").unwrap_or_default());
    let folders = [own.with_file_name(""), own.with_file_name("../lib")]
        .into_iter()
        .chain(env::split_paths(&searched));
    let library =
        folders.map(|folder| folder.join(LIBRARY)).find_map(|path| path.canonicalize().ok());
    let library = library.with_context(|| {
        format!("--cuda needs {LIBRARY} beside the collector or in LD_LIBRARY_PATH; the Python wheel and the CMake build have it")
    })?;
    let is_taken = |variable: &&&str| {
        env::var_os(variable).is_some_and(|path| !Path::new(&path).ends_with(LIBRARY))
    };
    if let Some(variable) = VARIABLES.iter().find(is_taken) {
        terminal::note(format_args!(
            "warning: CUDA is not recorded: another profiler has set {variable}"
        ));
        return Ok(());
    }
    if !DEVICES.iter().any(|device| Path::new(device).exists()) {
        terminal::note(
            "warning: this machine has no GPU of NVIDIA's, so --cuda may record only NVTX's ranges",
        );
    }
    command.envs(VARIABLES.map(|variable| (variable, &library)));
    Ok(())
}
