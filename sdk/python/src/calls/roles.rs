//! The functions whose calls tell more than their times. To watch them changes nothing in the program, as patching would.

use std::cell::Cell;
use std::path::Path;

use pyo3::intern;
use pyo3::prelude::*;

use super::tasks;
use crate::interpreter::{COROUTINE, Frame, text};
use crate::{log, names};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Plain,
    Coroutine,
    SchedulesCallback,
    HandlesLogLine,
    FormatsLogLine,
    StartsThread,
    RenamesThread,
    StartsProcess,
}

const OF_LIBRARY: [(&str, &str, Role); 6] = [
    ("BaseEventLoop._call_soon", "asyncio/base_events.py", Role::SchedulesCallback),
    ("Logger.callHandlers", "logging/__init__.py", Role::HandlesLogLine),
    ("LogRecord.getMessage", "logging/__init__.py", Role::FormatsLogLine),
    ("Thread._bootstrap_inner", "threading.py", Role::StartsThread),
    ("Thread.name", "threading.py", Role::RenamesThread),
    ("BaseProcess._bootstrap", "multiprocessing/process.py", Role::StartsProcess),
];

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
    #[inline(always)]
    pub fn from_number(number: u8) -> Role {
        match number {
            0 => Role::Plain,
            1 => Role::Coroutine,
            _ => OF_LIBRARY.get(usize::from(number) - 2).map_or(Role::Plain, |row| row.2),
        }
    }

    pub fn of(code: &Bound<'_, PyAny>, name: &str, file: &str) -> PyResult<Role> {
        let number = |attribute: &str| code.getattr(attribute)?.extract::<u32>();
        let row = OF_LIBRARY.iter().find(|row| row.0 == name && Path::new(file).ends_with(row.1));
        Ok(match row {
            // The property's getter has the same name.
            Some((.., Role::RenamesThread)) if number("co_argcount")? == 1 => Role::Plain,
            Some(&(.., role)) => role,
            None if number("co_flags")? & COROUTINE != 0 => Role::Coroutine,
            None => Role::Plain,
        })
    }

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
