//! The functions whose calls tell more than their times. To watch them changes nothing in the program, as patching would.

use std::path::Path;

use pyo3::prelude::*;

use crate::interpreter::COROUTINE;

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
}
