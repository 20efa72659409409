//! What is known of each function that has been called, by the address of its code.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::{ffi, intern};
use tickscope::__private::foreign::{self, Loss, Place, SiteId};

use super::roles::Role;
use crate::interpreter::{in_callback, text};

/// An entry has the rest of the address, a role in 8 bits, and a site in 24. Near addresses have near entries, so few
/// of the pages are touched. Two functions that share an entry are only looked up more often.
static KNOWN: [AtomicU64; 1 << 19] = [const { AtomicU64::new(0) }; _];

/// The entry of something that takes at least 32 bytes, and the upper half that marks it as its own.
#[inline(always)]
fn entry(address: usize) -> (&'static AtomicU64, u64) {
    let place = address / 32;
    (&KNOWN[place % KNOWN.len()], (place / KNOWN.len()) as u32 as u64 + 1)
}

/// The role of the function at this address and, while recording is on, its site. `describe` is called at its first use.
#[inline(always)]
pub fn find(
    address: usize,
    describe: impl FnOnce() -> (Role, Option<SiteId>),
) -> (Role, Option<SiteId>) {
    let (entry, mark) = entry(address);
    let known = entry.load(Relaxed);
    let site = SiteId::if_current(known as u32 & 0xff_ffff);
    if known >> 32 == mark && (site.is_some() || !foreign::is_enabled()) {
        return (Role::from_number((known >> 24) as u8), site);
    }
    let (role, site) = describe();
    entry.store(
        mark << 32 | (role as u64) << 24 | u64::from(site.map_or(0, SiteId::number)),
        Relaxed,
    );
    (role, site)
}

#[inline(always)]
pub fn of_code(code: &Bound<'_, PyAny>) -> (Role, Option<SiteId>) {
    find(code.as_ptr().addr(), || {
        in_callback(code.py(), || describe(code)).unwrap_or((Role::Plain, None))
    })
}

#[cold]
#[inline(never)]
fn describe(code: &Bound<'_, PyAny>) -> PyResult<(Role, Option<SiteId>)> {
    let py = code.py();
    let (name, file) =
        (code.getattr(intern!(py, "co_qualname"))?, code.getattr(intern!(py, "co_filename"))?);
    let (name, file) = (text(&name), text(&file));
    let line = code.getattr(intern!(py, "co_firstlineno"))?.extract().unwrap_or(0);
    let place = Place { name: name.as_bytes(), file: file.as_bytes(), line, ..Place::default() };
    Ok((Role::of(code, &name, &file)?, place.find(Loss::Zone)))
}

/// Has Python tell us when it frees a code object, whose address another may get.
pub fn forget_freed_code(py: Python<'_>) -> PyResult<()> {
    type Watcher = extern "C" fn(c_int, *mut ffi::PyObject) -> c_int;
    extern "C" fn forget(_created_or_freed: c_int, code: *mut ffi::PyObject) -> c_int {
        let (entry, mark) = entry(code.addr());
        if entry.load(Relaxed) >> 32 == mark {
            entry.store(0, Relaxed);
        }
        0
    }
    unsafe extern "C" {
        fn PyCode_AddWatcher(watcher: Watcher) -> c_int;
    }
    // SAFETY: the thread is attached, and the watcher uses nothing of Python's.
    if unsafe { PyCode_AddWatcher(forget) } < 0 { Err(PyErr::fetch(py)) } else { Ok(()) }
}
