//! The objects that `sys.monitoring` calls. Each is a bare `vectorcall`, since PyO3's checks would double a call's cost.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::mem::offset_of;

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;

use super::role_events::Exit;
use super::{c_functions, stack};

#[repr(C)]
struct Callback {
    header: PyObject,
    call: ffi::vectorcallfunc,
}

/// Makes a `vectorcall` of a function that takes the event's code and its third argument. Where an event has none, that
/// is the code again.
macro_rules! callback {
    ($handle:expr) => {{
        unsafe extern "C" fn call(
            _callback: *mut PyObject,
            arguments: *const *mut PyObject,
            count: usize,
            _keywords: *mut PyObject,
        ) -> *mut PyObject {
            let handle: for<'py> fn(&Bound<'py, PyAny>, &Bound<'py, PyAny>) = $handle;
            // SAFETY: Python calls this while attached, with that many live objects.
            unsafe {
                let (py, count) = (Python::assume_attached(), ffi::PyVectorcall_NARGS(count));
                let argument = |at| Borrowed::from_ptr(py, *arguments.add(at));
                if count >= 2 {
                    handle(&argument(0), &argument(if count > 2 { 2 } else { 0 }));
                }
                // From 3.12 on, `None` counts no references.
                ffi::Py_None()
            }
        }
        call as ffi::vectorcallfunc
    }};
}

/// The name of each event, with its callback.
pub fn all(py: Python<'_>) -> PyResult<Vec<(&'static str, Bound<'_, PyAny>)>> {
    let calls = [
        ("PY_START", callback!(|code, _| stack::enter(code))),
        ("PY_RESUME", callback!(|code, _| stack::enter(code))),
        ("PY_THROW", callback!(|code, _| stack::enter(code))),
        ("PY_RETURN", callback!(|code, value| stack::leave(code, Exit::Return(value)))),
        ("PY_YIELD", callback!(|code, _| stack::leave(code, Exit::Yield))),
        ("PY_UNWIND", callback!(|code, _| stack::leave(code, Exit::Unwind))),
        ("CALL", callback!(|_, callable| c_functions::enter(callable))),
        ("C_RETURN", callback!(|_, callable| c_functions::leave(callable))),
        ("C_RAISE", callback!(|_, callable| c_functions::leave(callable))),
    ];
    let offset = ffi::PyMemberDef {
        name: c"__vectorcalloffset__".as_ptr(),
        type_code: ffi::Py_T_PYSSIZET,
        offset: offset_of!(Callback, call) as _,
        flags: ffi::Py_READONLY,
        doc: std::ptr::null(),
    };
    let mut members = [offset, Default::default()];
    let mut slots = [
        ffi::PyType_Slot { slot: ffi::Py_tp_call, pfunc: ffi::PyVectorcall_Call as *mut c_void },
        ffi::PyType_Slot { slot: ffi::Py_tp_members, pfunc: members.as_mut_ptr().cast() },
        Default::default(),
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"tickscope.Callback".as_ptr(),
        basicsize: size_of::<Callback>() as _,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_HAVE_VECTORCALL | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: the lists end in zeros, and Python copies them.
    let class = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpec(&mut spec))? };
    let make = |(event, call)| {
        // SAFETY: an object of this class is a `Callback`.
        unsafe {
            let object = ffi::PyType_GenericAlloc(class.as_ptr().cast(), 0);
            let callback = Bound::from_owned_ptr_or_err(py, object)?;
            (&raw mut (*object.cast::<Callback>()).call).write(call);
            Ok((event, callback))
        }
    };
    calls.into_iter().map(make).collect()
}
