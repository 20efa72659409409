//! The generators and coroutines of instrumented functions, which run a step at a time.

use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use tickscope::__private::foreign::{self, Loss, OpenZone, Place, Registration, SiteId, Task};

use crate::interpreter::{self, ASYNC_GENERATOR, COROUTINE, ITERABLE_COROUTINE};

/// The name and the place of an instrumented function.
pub struct Function {
    registration: Registration,
    name: String,
    file: String,
    line: u32,
}

impl Function {
    pub fn new(name: String, file: String, line: u32) -> Function {
        Function { registration: Registration::new(), name, file, line }
    }

    #[inline]
    pub fn site(&self, loss: Loss) -> Option<SiteId> {
        let (name, file) = (self.name.as_bytes(), self.file.as_bytes());
        let place = Place { name, file, line: self.line, ..Place::default() };
        foreign::site_id(&self.registration, loss, |register| register(place))
    }
}

/// Wraps what a call of the function gave.
pub fn wrap(
    inner: Bound<'_, PyAny>,
    function: Arc<Function>,
    flags: u32,
) -> PyResult<Bound<'_, PyAny>> {
    let py = inner.py();
    let is_task = flags & (COROUTINE | ITERABLE_COROUTINE) != 0;
    let task = function.site(Loss::Other).filter(|_| is_task).map(Task::made);
    let proxy =
        PyClassInitializer::from(Proxy { inner: inner.unbind(), function, task: task.into() });
    Ok(if flags & ASYNC_GENERATOR != 0 {
        Bound::new(py, proxy.add_subclass(AsyncGenerator))?.into_any()
    } else if is_task {
        Bound::new(py, proxy.add_subclass(Generator).add_subclass(Coroutine))?.into_any()
    } else {
        Bound::new(py, proxy.add_subclass(Generator))?.into_any()
    })
}

/// It passes for the object within.
#[pyclass(frozen, subclass, weakref, module = "tickscope")]
struct Proxy {
    inner: Py<PyAny>,
    function: Arc<Function>,
    /// A coroutine's span, until it ends.
    task: Mutex<Option<Task>>,
}

impl Proxy {
    fn call<'py>(
        &self,
        method: &Bound<'py, PyString>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        interpreter::call(&self.inner.bind(method.py()).getattr(method)?, arguments, None)
    }

    /// Calls a method that runs the body. Whatever it raises, also `StopIteration`, is the end of that.
    fn step<'py>(
        &self,
        method: &Bound<'py, PyString>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let site = self.function.site(Loss::Zone);
        let Some(mut task) = self.task.lock().ok().and_then(|mut task| task.take()) else {
            let zone = OpenZone::begin(site);
            let result = self.call(method, arguments);
            zone.end();
            return result;
        };
        let poll = site.map(|site| task.poll(site));
        let result = self.call(method, arguments);
        drop(poll);
        if let (Ok(_), Ok(mut place)) = (&result, self.task.lock()) {
            *place = Some(task);
        }
        result
    }
}

#[pymethods]
impl Proxy {
    fn __getattr__<'py>(&self, name: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
        self.inner.bind(name.py()).getattr(name)
    }

    #[getter]
    fn __class__<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        self.inner.bind(py).get_type().into_any()
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        self.inner.bind(py).repr()
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.inner)
    }
}

#[pyclass(frozen, subclass, extends = Proxy, module = "tickscope")]
struct Generator;

#[pymethods]
impl Generator {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        Generator::send(this, &this.py().None().into_bound(this.py()))
    }

    fn send<'py>(
        this: &Bound<'py, Self>,
        value: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.as_super().get().step(intern!(this.py(), "send"), &PyTuple::new(this.py(), [value])?)
    }

    #[pyo3(signature = (*error))]
    fn throw<'py>(
        this: &Bound<'py, Self>,
        error: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.as_super().get().step(intern!(this.py(), "throw"), error)
    }

    fn close<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        let proxy = this.as_super().get();
        let result = proxy.call(intern!(this.py(), "close"), &PyTuple::empty(this.py()));
        if let Ok(mut task) = proxy.task.lock() {
            *task = None;
        }
        result
    }
}

#[pyclass(frozen, extends = Generator, module = "tickscope")]
struct Coroutine;

#[pymethods]
impl Coroutine {
    fn __await__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }
}

/// Each item that is awaited from it is a span.
#[pyclass(frozen, extends = Proxy, module = "tickscope")]
struct AsyncGenerator;

impl AsyncGenerator {
    fn item<'py>(
        this: &Bound<'py, Self>,
        method: &Bound<'py, PyString>,
        arguments: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let proxy = this.as_super().get();
        wrap(proxy.call(method, arguments)?, proxy.function.clone(), COROUTINE)
    }
}

#[pymethods]
impl AsyncGenerator {
    fn __aiter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __anext__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        AsyncGenerator::item(this, intern!(this.py(), "__anext__"), &PyTuple::empty(this.py()))
    }

    #[pyo3(signature = (*value))]
    fn asend<'py>(
        this: &Bound<'py, Self>,
        value: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        AsyncGenerator::item(this, intern!(this.py(), "asend"), value)
    }

    #[pyo3(signature = (*error))]
    fn athrow<'py>(
        this: &Bound<'py, Self>,
        error: &Bound<'py, PyTuple>,
    ) -> PyResult<Bound<'py, PyAny>> {
        AsyncGenerator::item(this, intern!(this.py(), "athrow"), error)
    }

    fn aclose<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyAny>> {
        this.as_super().get().call(intern!(this.py(), "aclose"), &PyTuple::empty(this.py()))
    }
}
