//! The few things that PyO3 has no safe form of.
#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ptr::null_mut;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};
use pyo3::{ffi, intern};
use tickscope::__private::foreign::{self, Keeper, Loss, Place, SiteId};

/// The flags of a code object that say what a call of it gives.
pub const GENERATOR: u32 = 0x20;
pub const COROUTINE: u32 = 0x80;
pub const ITERABLE_COROUTINE: u32 = 0x100;
pub const ASYNC_GENERATOR: u32 = 0x200;

/// Other copies of the SDK in the process look for this name, and record through us.
#[unsafe(no_mangle)]
static tickscope_keeper: &Keeper = &foreign::KEEPER;

pub fn take_charge_of_process() {
    foreign::become_keeper();
    // After Ctrl-C, Python ends by a signal that no handler sees, and runs no exit handlers of C.
    extern "C" fn deliver() {
        foreign::deliver_before_signal();
    }
    // SAFETY: the function uses nothing of Python's.
    unsafe { ffi::Py_AtExit(Some(deliver)) };
}

/// Calls the program's own code.
///
/// Before 3.14, an exiting Python ends its daemon threads by unwinding them, which would abort in Rust's frames. Such a
/// thread sleeps here instead, as it does in later releases.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    type Object = *mut ffi::PyObject;
    struct Sleeper;
    impl Drop for Sleeper {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    type Call = unsafe extern "C-unwind" fn(Object, Object, Object) -> Object;
    // SAFETY: it is the same function, which may unwind. The arguments have the types that it asks for.
    unsafe {
        // Hidden from the optimiser, which takes PyO3's declaration to say that it never unwinds.
        let call =
            std::mem::transmute::<*const (), Call>(std::hint::black_box(ffi::PyObject_Call as _));
        let sleeper = Sleeper;
        let keywords = keywords.map_or(null_mut(), Bound::as_ptr);
        let result = call(function.as_ptr(), arguments.as_ptr(), keywords);
        std::mem::forget(sleeper);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// Runs work of our own, whose Python calls no tracer, debugger or profiler sees.
pub fn unseen<T>(_attached: Python<'_>, work: impl FnOnce() -> T) -> T {
    #[cfg(Py_3_11)]
    // SAFETY: the thread is attached.
    unsafe {
        ffi::PyThreadState_EnterTracing(ffi::PyThreadState_Get())
    };
    let result = work();
    #[cfg(Py_3_11)]
    // SAFETY: as above.
    unsafe {
        ffi::PyThreadState_LeaveTracing(ffi::PyThreadState_Get())
    };
    result
}

/// Runs the rarer work of a callback that PyO3 has not called. Otherwise PyO3 would put off freeing what that work drops,
/// such as an error that holds one of the program's objects.
#[cfg(Py_3_12)]
pub fn in_callback<T>(_attached: Python<'_>, work: impl FnOnce() -> PyResult<T>) -> Option<T> {
    // SAFETY: the thread is attached already.
    unsafe { Python::attach_unchecked(|_| work().ok()) }
}

/// The innermost Python frame of the calling thread.
pub struct Frame<'py>(pub Bound<'py, PyAny>);

impl<'py> Frame<'py> {
    pub fn current(py: Python<'py>) -> Option<Frame<'py>> {
        // SAFETY: it gives a borrowed frame, or null.
        unsafe { Bound::from_borrowed_ptr_or_opt(py, ffi::PyEval_GetFrame().cast()).map(Frame) }
    }

    pub fn code(&self) -> Bound<'py, PyAny> {
        // SAFETY: this is a frame, and each has its code.
        unsafe {
            Bound::from_owned_ptr(self.0.py(), ffi::PyFrame_GetCode(self.0.as_ptr().cast()).cast())
        }
    }

    pub fn line(&self) -> u32 {
        // SAFETY: this is a frame.
        unsafe { ffi::PyFrame_GetLineNumber(self.0.as_ptr().cast()) }.try_into().unwrap_or(0)
    }

    #[cfg(Py_3_12)]
    pub fn variable(&self, name: &std::ffi::CStr) -> PyResult<Bound<'py, PyAny>> {
        // SAFETY: this is a frame, and the name is only read.
        unsafe {
            let found = ffi::PyFrame_GetVarString(self.0.as_ptr().cast(), name.as_ptr().cast_mut());
            Bound::from_owned_ptr_or_err(self.0.py(), found)
        }
    }

    /// The site with this name at the line that is running.
    pub fn site(&self, name: &str, loss: Loss) -> Option<SiteId> {
        let file = self.code().getattr(intern!(self.0.py(), "co_filename")).ok()?;
        let file = text(&file);
        let (name, file) = (name.as_bytes(), file.as_bytes());
        Place { name, file, line: self.line(), ..Place::default() }.find(loss)
    }
}

/// The text of a `str`, and nothing for any other object.
pub fn text<'a>(string: &'a Bound<'_, PyAny>) -> Cow<'a, str> {
    string.cast::<PyString>().map_or("".into(), |string| string.to_string_lossy())
}
