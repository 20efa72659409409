//! The names that Python has for its threads and processes, which the system does not know.

use std::cell::Cell;
use std::path::Path;

use pyo3::prelude::*;

use crate::interpreter::text;

/// Prepares a thread for its first event.
#[inline]
pub fn meet_thread(py: Python<'_>) {
    thread_local!(static IS_MET: Cell<bool> = const { Cell::new(false) });
    if !IS_MET.replace(true) {
        let _ = name_thread(py);
        crate::hooks::install(py);
    }
}

/// A module that the program has imported. To import it ourselves would change the program.
fn loaded<'py>(py: Python<'py>, module: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("sys")?.getattr("modules")?.get_item(module)
}

#[cold]
pub fn name_thread(py: Python<'_>) -> PyResult<()> {
    let threading = loaded(py, "threading")?;
    // `current_thread` would add a thread that Python has not started to the program's list.
    let thread = threading.getattr("_active")?.get_item(threading.call_method0("get_ident")?)?;
    let name = thread.getattr("_name")?;
    // It is `main` already, also in a program that has no `threading`.
    if text(&name) != "MainThread" {
        tickscope::set_thread_name(&text(&name));
    }
    Ok(())
}

/// Names the process after its script or its module, since all would be `python` otherwise.
pub fn name_process_after_script(py: Python<'_>) -> Option<()> {
    let sys = py.import("sys").ok()?;
    let words = |list: &str| sys.getattr(list).ok()?.extract::<Vec<std::ffi::OsString>>().ok();
    let (whole, own) = (words("orig_argv")?, words("argv")?);
    // The program's own words are the last ones, and the first of those is the script, the module or the code.
    let script = whole.get(whole.len().checked_sub(own.len()).filter(|&at| at > 0)?)?;
    let is_named = !["-c", "-", ""].map(std::ffi::OsStr::new).contains(&&**own.first()?);
    let name = Path::new(script).file_name().filter(|_| is_named)?;
    tickscope::set_process_name(&name.to_string_lossy());
    Some(())
}
