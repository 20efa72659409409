//! `with tickscope.zone(…)`.

use std::sync::Mutex;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple};
use tickscope::__private::foreign::{self, ChildSpan, Fields, Loss, OpenZone};

use super::values::add_fields;
use crate::interpreter::{self, ASYNC_GENERATOR, COROUTINE, Frame, GENERATOR};
use crate::names::meet_thread;

/// The zone of a `with` block.
#[pyclass(frozen, module = "tickscope")]
pub struct Zone {
    name: Py<PyString>,
    given: Option<Py<PyDict>>,
    /// Each with the address of the frame that entered it. Threads and tasks may share this object.
    open: Mutex<Vec<(usize, Open)>>,
}

enum Open {
    Zone(OpenZone),
    Span(Box<ChildSpan>),
}

/// A zone for a `with` block, whose keywords are its fields. A block with an `await` or a `yield` is a span.
#[pyfunction]
#[pyo3(signature = (name, /, **fields))]
pub fn zone(name: Py<PyString>, fields: Option<Py<PyDict>>) -> Zone {
    Zone { name, given: fields, open: Mutex::default() }
}

fn can_suspend(frame: &Frame<'_>, code: &Bound<'_, PyAny>) -> PyResult<bool> {
    static CAN_SUSPEND: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = code.py();
    let flags: u32 = code.getattr(intern!(py, "co_flags"))?.extract()?;
    if flags & (GENERATOR | COROUTINE | ASYNC_GENERATOR) == 0 {
        return Ok(false);
    }
    let arguments = PyTuple::new(py, [code, &frame.0.getattr(intern!(py, "f_lasti"))?])?;
    interpreter::unseen(py, || {
        let ask = CAN_SUSPEND.import(py, "tickscope._blocks", "can_suspend")?;
        interpreter::call(ask, &arguments, None)?.extract()
    })
}

impl Zone {
    /// Lends the open zones, and the place of the caller's own. That is the last one, unless its frame has entered another.
    fn with_own<T>(
        &self,
        py: Python<'_>,
        lend: impl FnOnce(&mut Vec<(usize, Open)>, usize) -> T,
    ) -> Option<T> {
        let count = self.open.lock().ok()?.len();
        let frame =
            (count > 1).then(|| Frame::current(py)).flatten().map(|it| it.0.as_ptr().addr());
        let mut all = self.open.lock().ok()?;
        let at = all.iter().rposition(|open| Some(open.0) == frame).or(all.len().checked_sub(1))?;
        Some(lend(&mut all, at))
    }

    fn begin(&self, frame: &Frame<'_>) -> PyResult<Open> {
        let (py, code) = (frame.0.py(), frame.code());
        let (name, mut fields) = (self.name.bind(py).to_string_lossy(), Fields::default());
        // A name that is made at run time goes with its zone, or such names would use up the memory for sites.
        let constants = code.getattr(intern!(py, "co_consts"))?.cast_into::<PyTuple>()?;
        let is_literal = constants.iter_borrowed().any(|constant| constant.is(&self.name));
        if !is_literal {
            fields.set_name(&name);
        }
        if let Some(given) = &self.given {
            add_fields(&mut fields, given.bind(py))?;
        }
        let can_suspend = match can_suspend(frame, &code) {
            Err(error) if error.is_instance_of::<pyo3::exceptions::PyException>(py) => true,
            answer => answer?,
        };
        let site = frame.site(if is_literal { &name } else { "" }, Loss::Zone);
        if can_suspend {
            return Ok(Open::Span(Box::new(ChildSpan::begin(site, fields))));
        }
        let zone = OpenZone::begin(site);
        zone.add_all(&fields);
        Ok(Open::Zone(zone))
    }
}

#[pymethods]
impl Zone {
    fn __enter__(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        if foreign::is_enabled()
            && let Some(frame) = Frame::current(this.py())
        {
            meet_thread(this.py());
            let open = this.get().begin(&frame)?;
            if let Ok(mut all) = this.get().open.lock() {
                all.push((frame.0.as_ptr().addr(), open));
            }
        }
        Ok(this)
    }

    fn __exit__(&self, kind: &Bound<'_, PyAny>, _error: &Bound<'_, PyAny>, _at: &Bound<'_, PyAny>) {
        // A span ends as it is dropped.
        if let Some((_, Open::Zone(zone))) = self.with_own(kind.py(), |all, at| all.remove(at)) {
            zone.end();
        }
    }

    /// Adds fields that are known only within the block.
    #[pyo3(signature = (**fields))]
    fn set(&self, fields: Option<&Bound<'_, PyDict>>) -> PyResult<()> {
        let is_open = self.open.lock().is_ok_and(|all| !all.is_empty());
        let Some(given) = fields.filter(|_| is_open) else { return Ok(()) };
        let mut fields = Fields::default();
        add_fields(&mut fields, given)?;
        self.with_own(given.py(), |all, at| match &mut all[at].1 {
            Open::Zone(zone) => zone.add_all(&fields),
            Open::Span(span) => span.add_all(&fields),
        });
        Ok(())
    }
}
