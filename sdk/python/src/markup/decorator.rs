//! `@tickscope.instrument_zone`.
//!
//! The wrapper is native, so it adds no frame to tracebacks.

use std::sync::Arc;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple, PyType};
use pyo3::{PyTraverseError, PyVisit};
use tickscope::__private::foreign::{self, Loss, OpenZone};

use super::steps::{self, Function};
use crate::interpreter::{self, ASYNC_GENERATOR, COROUTINE, GENERATOR, text};
use crate::names::meet_thread;

/// A function whose calls are zones. In all else it passes for the function itself.
#[pyclass(frozen, dict, weakref, module = "tickscope")]
pub struct Instrumented {
    inner: Py<PyAny>,
    function: Arc<Function>,
    flags: u32,
    /// Whether `trace_calls` records the same zone.
    is_traceable: bool,
}

/// Makes each call of a function a zone. Each turn of a generator is one, and a coroutine is a span with its polls.
#[pyfunction]
#[pyo3(signature = (function = None, /, *, name = None), pass_module)]
pub fn instrument_zone<'py>(
    module: &Bound<'py, PyModule>,
    function: Option<Bound<'py, PyAny>>,
    name: Option<String>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = module.py();
    let functools = py.import("functools")?;
    let Some(inner) = function else {
        let keywords = PyDict::new(py);
        keywords.set_item("name", name)?;
        return functools.call_method(
            "partial",
            (module.getattr("instrument_zone")?,),
            Some(&keywords),
        );
    };
    let builtins = py.import("builtins")?;
    for kind in [builtins.getattr("classmethod")?, builtins.getattr("staticmethod")?] {
        if inner.is_instance(&kind)? {
            return kind.call1((wrap(inner.getattr("__func__")?, name)?,));
        }
    }
    // A class makes class methods of these, but only if they are real functions.
    let own_name = inner.getattr("__name__").map(|name| text(&name).into_owned());
    let wrapper = wrap(inner, name)?;
    match own_name.as_deref() {
        Ok("__init_subclass__" | "__class_getitem__") => {
            builtins.call_method1("classmethod", (wrapper,))
        }
        _ => Ok(wrapper),
    }
}

fn wrap(inner: Bound<'_, PyAny>, name: Option<String>) -> PyResult<Bound<'_, PyAny>> {
    let (py, functools) = (inner.py(), inner.py().import("functools")?);
    if !inner.is_callable() || inner.is_instance_of::<PyType>() {
        let hint =
            "instrument_zone takes a function; a name goes in `name=`, and @property above it";
        return Err(PyTypeError::new_err(hint));
    }

    let code = inner.getattr("__code__").ok();
    let of_code = |attribute: &str| code.as_ref()?.getattr(attribute).ok();
    let number = |attribute| of_code(attribute).and_then(|it| it.extract().ok()).unwrap_or(0);
    let own_name =
        inner.getattr("__qualname__").or_else(|_| inner.get_type().getattr("__name__"))?;
    let function = Function::new(
        name.clone().unwrap_or_else(|| text(&own_name).into()),
        of_code("co_filename").map(|file| text(&file).into()).unwrap_or_default(),
        number("co_firstlineno"),
    );
    let wrapper = Instrumented {
        inner: inner.clone().unbind(),
        function: Arc::new(function),
        flags: number("co_flags"),
        is_traceable: name.is_none() && code.is_some(),
    };
    interpreter::unseen(py, || functools.call_method1("update_wrapper", (wrapper, inner)))
}

#[pymethods]
impl Instrumented {
    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = arguments.py();
        let call = || interpreter::call(self.inner.bind(py), arguments, keywords);
        if !foreign::is_enabled() || self.is_traceable && crate::calls::is_tracing() {
            return call();
        }
        meet_thread(py);
        if self.flags & (GENERATOR | COROUTINE | ASYNC_GENERATOR) != 0 {
            return steps::wrap(call()?, self.function.clone(), self.flags);
        }
        let zone = OpenZone::begin(self.function.site(Loss::Zone));
        let result = call();
        zone.end();
        result
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<&Bound<'py, PyAny>>,
        _class: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static METHOD: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        match instance {
            Some(instance) => {
                METHOD.import(this.py(), "types", "MethodType")?.call1((this, instance))
            }
            None => Ok(this.into_any()),
        }
    }

    fn __getattr__<'py>(
        &self,
        name: &Bound<'py, pyo3::types::PyString>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.inner.bind(name.py()).getattr(name)
    }

    #[getter]
    fn __class__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.inner.bind(py).getattr("__class__")
    }

    /// A function is pickled by its name.
    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.getattr("__qualname__")
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, pyo3::types::PyString>> {
        self.inner.bind(py).repr()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.inner)
    }
}
