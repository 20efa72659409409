//! Each thread's open calls.

use std::cell::RefCell;

use pyo3::prelude::*;
use tickscope::__private::foreign::{OpenZone, SiteId};

use super::roles::{Exit, Role};
use super::{functions, is_tracing, tasks};

#[derive(Clone, Copy)]
struct Call {
    /// The address of what was called.
    function: usize,
    zone: OpenZone,
    role: Role,
}

thread_local! {
    static CALLS: RefCell<Vec<Call>> = const { RefCell::new(Vec::new()) };
}

#[inline(always)]
fn with_calls<T>(work: impl FnOnce(&mut Vec<Call>) -> Option<T>) -> Option<T> {
    CALLS.try_with(|calls| work(&mut *calls.try_borrow_mut().ok()?)).ok()?
}

#[inline(always)]
pub fn push(py: Python<'_>, function: usize, role: Role, site: Option<SiteId>) {
    let is_first = with_calls(|calls| {
        let is_first = calls.capacity() == 0;
        calls.push(Call { function, zone: OpenZone::begin(site), role });
        Some(is_first)
    });
    if is_first == Some(true) {
        crate::names::meet_thread(py);
    }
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
    // After tracing has stopped, a new call must not be taken for an open one of the same function.
    if !is_tracing() {
        return push(py, function, Role::Untraced, None);
    }
    let (role, site) = functions::of_code(code);
    if role == Role::Plain {
        return push(py, function, role, site);
    }
    enter_with_role(py, function, role, site);
}

#[inline(never)]
fn enter_with_role(py: Python<'_>, function: usize, role: Role, site: Option<SiteId>) {
    if role == Role::Coroutine {
        push(py, function, role, None);
        tasks::begin_poll(py, site);
    } else {
        push(py, function, role, site);
        let _ = role.on_entry(py);
    }
}

#[inline(always)]
pub fn leave(code: &Bound<'_, PyAny>, exit: Exit<'_, '_>) {
    if let Some(role) = pop(code.as_ptr().addr()).filter(|&role| role != Role::Plain) {
        let _ = role.on_exit(code.py(), exit);
    }
}
