//! A zone for every call, through `sys.monitoring`.
//!
//! A frame evaluator would be cheaper. But each call would then take C stack, and `torch.compile` needs the same hook.

mod c_functions;
mod callbacks;
mod functions;
mod role_events;
mod roles;
mod stack;
mod tasks;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;

static IS_TRACING: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_tracing() -> bool {
    IS_TRACING.load(Relaxed)
}

/// Takes one of the two ids that are not set aside for debuggers, coverage, `cProfile` and optimisers.
fn become_tool(monitoring: &Bound<'_, PyAny>) -> PyResult<u8> {
    let py = monitoring.py();
    let is_ours = |&id: &u8| monitoring.call_method1("use_tool_id", (id, "tickscope")).is_ok();
    let Some(tool) = [4, 3].into_iter().find(is_ours) else {
        return Err(PyRuntimeError::new_err(
            "calls are not traced: other tools have taken sys.monitoring",
        ));
    };
    functions::forget_freed_code(py)?;
    for (event, callback) in callbacks::all(py)? {
        monitoring
            .call_method1("register_callback", (tool, events(monitoring, &[event])?, callback))?;
    }
    Ok(tool)
}

fn events(monitoring: &Bound<'_, PyAny>, names: &[&str]) -> PyResult<u32> {
    let all = monitoring.getattr("events")?;
    names.iter().try_fold(0, |set, name| Ok(set | all.getattr(name)?.extract::<u32>()?))
}

/// Makes a zone of every Python call on every thread, or stops that. With `c_calls`, calls into C are zones too.
#[pyfunction]
#[pyo3(signature = (enabled, *, c_calls = false))]
pub fn trace_calls(py: Python<'_>, enabled: bool, c_calls: bool) -> PyResult<()> {
    static TOOL: PyOnceLock<u8> = PyOnceLock::new();
    if !enabled && !is_tracing() {
        return Ok(());
    }
    let sys = py.import("sys")?;
    let monitoring = sys.getattr("monitoring")?;
    let tool = *TOOL.get_or_try_init(py, || become_tool(&monitoring))?;
    // Python reports the first group for single functions too, and the second only for all.
    let of_frames = events(&monitoring, &["PY_START", "PY_RESUME", "PY_RETURN", "PY_YIELD"])?;
    let of_exceptions = events(&monitoring, &["PY_THROW", "PY_UNWIND"])?;
    let of_c = events(&monitoring, &["CALL"])?;

    // The calls that are open when tracing stops or narrows are followed to their ends.
    let before: u32 = monitoring.call_method1("get_events", (tool,))?.extract()?;
    let wanted = if enabled { of_frames | if c_calls { of_c } else { 0 } } else { 0 };
    let ending = before & (of_frames | of_c) & !wanted;
    if ending != 0 {
        for mut frame in sys.call_method0("_current_frames")?.cast_into::<PyDict>()?.values() {
            while !frame.is_none() {
                monitoring
                    .call_method1("set_local_events", (tool, frame.getattr("f_code")?, ending))?;
                frame = frame.getattr("f_back")?;
            }
        }
    }
    c_functions::ARE_TRACED.store(enabled && c_calls, Relaxed);
    IS_TRACING.store(enabled, Relaxed);
    if enabled {
        crate::names::meet_thread(py);
    }
    monitoring.call_method1("set_events", (tool, wanted | of_exceptions)).map(drop)
}
