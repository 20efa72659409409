//! Calls into C: built-in functions and methods, and NumPy's `ufunc`s.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::types::{PyModule, PyType};
use pyo3::{ffi, intern};
use tickscope::__private::foreign::{Loss, Place, SiteId};

use super::roles::Role;
use super::{functions, stack};
use crate::interpreter::{in_callback, text};

pub static ARE_TRACED: AtomicBool = AtomicBool::new(false);

unsafe extern "C" {
    static mut PyMethod_Type: ffi::PyTypeObject;
    fn PyMethod_Function(method: *mut ffi::PyObject) -> *mut ffi::PyObject;
}

/// An address that stands for the C function behind a callable, if there is one.
#[inline]
fn identify(callable: &Bound<'_, PyAny>) -> Option<usize> {
    let mut object = callable.as_ptr();
    // SAFETY: each object is read as the type that it was found to have.
    unsafe {
        // pybind11's methods are C functions within Python's bound methods.
        if ffi::Py_TYPE(object) == &raw mut PyMethod_Type {
            object = PyMethod_Function(object);
        }
        let class = ffi::Py_TYPE(object);
        if class == &raw mut ffi::PyFunction_Type {
            None
        } else if class == &raw mut ffi::PyMethodDescr_Type {
            Some((*object.cast::<ffi::PyMethodDescrObject>()).d_method.addr())
        } else if ffi::PyCFunction_Check(object) != 0 {
            Some((*object.cast::<ffi::PyCFunctionObject>()).m_ml.addr())
        } else {
            (CStr::from_ptr((*class).tp_name) == c"numpy.ufunc").then(|| object.addr())
        }
    }
}

pub fn enter(callable: &Bound<'_, PyAny>) {
    let Some(function) = identify(callable) else { return };
    let describe = || (Role::Plain, in_callback(callable.py(), || site(callable)).flatten());
    let site = ARE_TRACED.load(Relaxed).then(|| functions::find(function, describe).1).flatten();
    stack::push(callable.py(), function, Role::Plain, site);
}

pub fn leave(callable: &Bound<'_, PyAny>) {
    identify(callable).map(stack::pop);
}

/// A function is named with its module, as `time.sleep`, and a method with the class that defines it, as `list.append`.
#[cold]
fn site(callable: &Bound<'_, PyAny>) -> PyResult<Option<SiteId>> {
    let py = callable.py();
    let name = callable.getattr(intern!(py, "__name__"))?;
    let owner = callable.getattr("__objclass__").or_else(|_| callable.getattr("__self__")).ok();
    let (module, class) = match owner {
        Some(module) if module.is_instance_of::<PyModule>() => (module.getattr("__name__")?, None),
        Some(owner) if !owner.is_none() => {
            let class = owner.cast::<PyType>().cloned().unwrap_or_else(|_| owner.get_type());
            let defines = |class: &Bound<'_, PyAny>| {
                class.getattr("__dict__").and_then(|own| own.contains(&name)).unwrap_or(false)
            };
            let defining = class.mro().iter().find(defines);
            let module = defining.as_ref().unwrap_or(&class).getattr("__module__")?;
            (module, defining.map(|class| class.getattr("__name__")).transpose()?)
        }
        _ => (callable.getattr("__module__").unwrap_or_else(|_| py.None().into_bound(py)), None),
    };
    // A zone around our own `__exit__` would outlive the zone that it ends.
    if text(&module).split('.').next() == Some("tickscope") {
        return Ok(None);
    }
    let name = match text(class.as_ref().unwrap_or(&module)) {
        prefix if prefix.is_empty() || prefix == "builtins" => text(&name).into(),
        prefix => format!("{prefix}.{}", text(&name)),
    };
    Ok(Place { name: name.as_bytes(), category: b"C", ..Place::default() }.find(Loss::Zone))
}
