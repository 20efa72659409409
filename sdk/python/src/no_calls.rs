//! Python before 3.12 has no `sys.monitoring`.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

pub fn is_tracing() -> bool {
    false
}

#[pyfunction]
#[pyo3(signature = (enabled, *, c_calls = false))]
pub fn trace_calls(enabled: bool, c_calls: bool) -> PyResult<()> {
    match enabled || c_calls {
        true => Err(PyRuntimeError::new_err("tracing calls needs Python 3.12 or later")),
        false => Ok(()),
    }
}
