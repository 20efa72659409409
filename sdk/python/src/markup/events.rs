//! Events that have no duration, and the switches.

use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyString;
use tickscope::__private::foreign::{self, Loss, SiteId};

use super::values;
use crate::interpreter::Frame;
use crate::names::meet_thread;

fn site(py: Python<'_>, name: &str, loss: Loss) -> Option<SiteId> {
    foreign::is_enabled().then(|| meet_thread(py))?;
    match Frame::current(py) {
        Some(frame) => frame.site(name, loss),
        None => foreign::Place { name: name.as_bytes(), ..Default::default() }.find(loss),
    }
}

/// Records a value of a plot. It is converted only while recording is on, so a tensor is not fetched for nothing.
#[pyfunction]
pub fn plot(name: &Bound<'_, PyString>, value: &Bound<'_, PyAny>) -> PyResult<()> {
    if foreign::is_enabled()
        && let Some(site) = site(name.py(), &name.to_string_lossy(), Loss::Other)
    {
        match values::number(value)? {
            Some(value) => tickscope::__private::plot(site, value),
            None => foreign::lose(Loss::Other),
        }
    }
    Ok(())
}

/// Marks the boundary between two frames, such as two steps of training.
#[pyfunction]
#[pyo3(signature = (name = "frame"))]
pub fn frame(py: Python<'_>, name: &str) {
    tickscope::__private::frame(site(py, name, Loss::Other));
}

/// Records a line of text.
#[pyfunction]
pub fn message(text: &Bound<'_, PyAny>) -> PyResult<()> {
    if let Some(site) = site(text.py(), "", Loss::Other) {
        tickscope::__private::message(site, format_args!("{}", values::shown(text)?));
    }
    Ok(())
}

/// Records a message, and has the time around it kept as an incident.
#[pyfunction]
pub fn trigger(text: &Bound<'_, PyAny>) -> PyResult<()> {
    if let Some(site) = site(text.py(), "", Loss::Trigger) {
        tickscope::__private::trigger(site, format_args!("{}", values::shown(text)?));
    }
    Ok(())
}

/// Waits up to `timeout` seconds until the collector has written all events so far, and returns whether it has.
#[pyfunction]
#[pyo3(signature = (timeout = 5.0))]
pub fn flush(py: Python<'_>, timeout: f64) -> bool {
    let timeout = Duration::try_from_secs_f64(timeout.max(0.0)).unwrap_or(Duration::MAX);
    py.detach(|| tickscope::flush(timeout))
}

/// Switches recording on or off. Zones that are open still get their ends.
#[pyfunction]
pub fn set_enabled(enabled: bool) {
    tickscope::set_enabled(enabled);
}

/// Names this process in the trace, in place of its script.
#[pyfunction]
pub fn set_process_name(name: &str) {
    tickscope::set_process_name(name);
}

/// Records a line for `tickscope.logging.Handler`. While calls are traced, every line is recorded without it.
#[pyfunction]
pub fn log(record: &Bound<'_, PyAny>, text: &Bound<'_, PyAny>) -> PyResult<()> {
    if foreign::is_enabled() && !crate::calls::is_tracing() {
        meet_thread(record.py());
        crate::log::record_line(record, text)?;
    }
    Ok(())
}
