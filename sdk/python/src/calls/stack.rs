//! Each thread's open calls.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use pyo3::prelude::*;
use tickscope::__private::foreign::{OpenZone, SiteId};

use super::role_events::Exit;
use super::roles::Role;
use super::{functions, is_tracing, tasks};
use crate::interpreter::in_callback;

#[derive(Clone, Copy)]
struct Call {
    /// The address of what was called.
    function: usize,
    zone: OpenZone,
    role: Role,
}

/// A thread's calls. It has no destructor, whose check at each use would cost a tenth of a call.
type Calls = RefCell<ManuallyDrop<Vec<Call>>>;

/// Frees those as the thread ends.
struct Owner;

impl Drop for Owner {
    fn drop(&mut self) {
        with_calls(|calls| Some(std::mem::take(calls)));
    }
}

thread_local! {
    static CALLS: Calls = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    static OWNER: Owner = const { Owner };
}

#[inline(always)]
fn with_calls<T>(work: impl FnOnce(&mut Vec<Call>) -> Option<T>) -> Option<T> {
    CALLS.with(|calls| work(&mut *calls.try_borrow_mut().ok()?))
}

#[inline(always)]
pub fn push(py: Python<'_>, function: usize, role: Role, site: Option<SiteId>) {
    let call = Call { function, zone: OpenZone::begin(site), role };
    if with_calls(|calls| (calls.len() < calls.capacity()).then(|| calls.push(call))).is_none() {
        grow_and_push(py, call);
    }
}

#[cold]
fn grow_and_push(py: Python<'_>, call: Call) {
    let _ = OWNER.try_with(|_| ());
    with_calls(|calls| {
        calls.reserve(1024);
        calls.push(call);
        Some(())
    });
    in_callback(py, || {
        crate::names::meet_thread(py);
        Ok(())
    });
}

/// Ends the innermost call of this function, and gives its role. A call that began before tracing has none.
#[inline(always)]
pub fn pop(function: usize) -> Option<Role> {
    let call = with_calls(|calls| {
        calls.pop_if(|call| call.function == function).or_else(|| take_buried(calls, function))
    })?;
    call.zone.end();
    Some(call.role)
}

/// A library that switches stacks, as greenlet does, ends calls out of their order.
#[cold]
fn take_buried(calls: &mut Vec<Call>, function: usize) -> Option<Call> {
    calls.iter().rposition(|call| call.function == function).map(|at| calls.remove(at))
}

#[inline(always)]
pub fn enter(code: &Bound<'_, PyAny>) {
    let (py, function) = (code.py(), code.as_ptr().addr());
    if !is_tracing() {
        return enter_untraced(py, function);
    }
    let (role, site) = functions::of_code(code);
    if role == Role::Plain {
        return push(py, function, role, site);
    }
    enter_with_role(py, function, role, site);
}

/// After tracing has stopped, the end of a new call must not be taken for that of an open one of the same function. Only
/// such functions still report their ends.
#[cold]
fn enter_untraced(py: Python<'_>, function: usize) {
    if with_calls(|calls| calls.iter().rposition(|call| call.function == function)).is_some() {
        push(py, function, Role::Plain, None);
    }
}

#[inline(never)]
fn enter_with_role(py: Python<'_>, function: usize, role: Role, site: Option<SiteId>) {
    if role == Role::Coroutine {
        push(py, function, role, None);
        tasks::begin_poll(py, site);
    } else {
        push(py, function, role, site);
        in_callback(py, || role.on_entry(py));
    }
}

#[inline(always)]
pub fn leave(code: &Bound<'_, PyAny>, exit: Exit<'_, '_>) {
    match pop(code.as_ptr().addr()) {
        None | Some(Role::Plain) => {}
        Some(Role::Coroutine) => tasks::end_poll(!matches!(exit, Exit::Yield)),
        Some(role) => _ = in_callback(code.py(), || role.on_exit(code.py(), exit)),
    }
}
