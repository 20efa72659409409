//! What is recorded when a function with a role begins or ends.

use std::cell::Cell;

use pyo3::intern;
use pyo3::prelude::*;

use super::roles::Role;
use super::tasks;
use crate::interpreter::{Frame, text};
use crate::{log, names};

#[derive(Clone, Copy)]
pub enum Exit<'a, 'py> {
    Return(&'a Bound<'py, PyAny>),
    Yield,
    Unwind,
}

thread_local! {
    /// Whether the line that is being handled is still to be recorded. Each handler formats it anew.
    static IS_LINE_OWED: Cell<bool> = const { Cell::new(false) };
}

impl Role {
    pub fn on_entry(self, py: Python<'_>) -> PyResult<()> {
        let own_name = || this(py)?.getattr(intern!(py, "_name"));
        match self {
            Role::HandlesLogLine => IS_LINE_OWED.set(true),
            Role::StartsThread => tickscope::set_thread_name(&text(&own_name()?)),
            Role::StartsProcess => tickscope::set_process_name(&text(&own_name()?)),
            _ => {}
        }
        Ok(())
    }

    #[inline(never)]
    pub fn on_exit(self, py: Python<'_>, exit: Exit<'_, '_>) -> PyResult<()> {
        match (self, exit) {
            (Role::SchedulesCallback, Exit::Return(handle)) => tasks::note_scheduled(handle)?,
            (Role::HandlesLogLine, _) => IS_LINE_OWED.set(false),
            (Role::FormatsLogLine, Exit::Return(line)) if IS_LINE_OWED.replace(false) => {
                log::record_line(&this(py)?, line)?;
            }
            (Role::RenamesThread, _) => names::name_thread(py)?,
            _ => {}
        }
        Ok(())
    }
}

/// The `self` of the method that is running.
fn this(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    Frame::current(py).map_or_else(|| Ok(py.None().into_bound(py)), |frame| frame.variable(c"self"))
}
