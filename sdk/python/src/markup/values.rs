//! Python's objects as the values of fields and plots. One that cannot be converted never fails the program.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyString, PyTuple, PyType};
use tickscope::__private::foreign::{Fields, Value};

use crate::interpreter::{call, text, unseen};

/// Calls `kind(object)`, which may run the program's code. Only Ctrl-C and its like are errors.
fn convert<'py>(
    kind: Bound<'py, PyType>,
    object: &Bound<'py, PyAny>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    let py = object.py();
    match unseen(py, || call(&kind, &PyTuple::new(py, [object])?, None)) {
        Err(error) if error.is_instance_of::<PyException>(py) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub fn number(object: &Bound<'_, PyAny>) -> PyResult<Option<f64>> {
    if let Ok(float) = object.cast::<PyFloat>() {
        return Ok(Some(float.value()));
    }
    convert(object.py().get_type::<PyFloat>(), object)?.map(|float| float.extract()).transpose()
}

pub fn shown(object: &Bound<'_, PyAny>) -> PyResult<String> {
    Ok(match convert(object.py().get_type::<PyString>(), object)? {
        Some(string) => text(&string).into(),
        None => format!("<{}>", object.get_type().name()?),
    })
}

pub fn add_fields(fields: &mut Fields, given: &Bound<'_, PyDict>) -> PyResult<()> {
    for (key, object) in given {
        let mut add = |value: Value<'_>| fields.add(&text(&key), value);
        if let Ok(truth) = object.cast::<PyBool>() {
            add(Value::Bool(truth.is_true()));
        } else if let Ok(float) = object.cast::<PyFloat>() {
            add(Value::Float(float.value()));
        } else if let Ok(string) = object.cast::<PyString>() {
            add(Value::Text(&string.to_string_lossy()));
        } else if let Some(whole) =
            object.cast_exact::<PyInt>().ok().and_then(|it| it.extract().ok())
        {
            add(Value::Signed(whole));
        } else {
            // The numbers of NumPy and their like show as numbers do.
            let shown = shown(&object)?;
            let is_number = object.get_type().hasattr("__float__")?;
            let number = (shown.parse().map(Value::Signed).ok())
                .or_else(|| shown.parse().map(Value::Unsigned).ok())
                .or_else(|| shown.parse().map(Value::Float).ok());
            add(number.filter(|_| is_number).unwrap_or(Value::Text(&shown)));
        }
    }
    Ok(())
}
