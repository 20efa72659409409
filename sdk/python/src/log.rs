//! The lines of `logging`, as messages.

use pyo3::intern;
use pyo3::prelude::*;
use tickscope::__private::foreign::{self, Level, Loss, Place};

use crate::interpreter::text;

pub fn record_line(record: &Bound<'_, PyAny>, line: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = record.py();
    let level = match record.getattr(intern!(py, "levelno"))?.extract::<i64>()? {
        ..10 => Level::Trace,
        10..20 => Level::Debug,
        20..30 => Level::Info,
        30..40 => Level::Warn,
        40.. => Level::Error,
    };
    let (logger, file) =
        (record.getattr(intern!(py, "name"))?, record.getattr(intern!(py, "pathname"))?);
    let (logger, file) = (text(&logger), text(&file));
    let place = Place {
        category: logger.as_bytes(),
        file: file.as_bytes(),
        line: record.getattr(intern!(py, "lineno"))?.extract().unwrap_or(0),
        ..Place::default()
    };
    if let Some(site) = place.find(Loss::Other) {
        foreign::message(site, level, text(line), None, 0);
    }
    Ok(())
}
