//! Each coroutine is a span, and each of its turns a poll. asyncio's queue of callbacks tells of spawns and wakes.

use std::cell::RefCell;
use std::sync::Mutex;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCFunction;
use rustc_hash::{FxBuildHasher, FxHashMap};
use tickscope::__private::foreign::{Poll, SiteId, Task};

use super::functions;
use crate::interpreter::{Frame, text};

/// The coroutines that have not ended, by the address of their frame. No Python code runs while it is locked.
static TASKS: Mutex<FxHashMap<usize, Task>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));

thread_local! {
    /// The frames of the coroutines that the thread is within.
    static POLLS: RefCell<Vec<(usize, Option<Poll>)>> = const { RefCell::new(Vec::new()) };
}

pub fn begin_poll(py: Python<'_>, site: Option<SiteId>) {
    let frame = Frame::current(py).map_or(0, |frame| frame.0.as_ptr().addr());
    let poll = site.zip(TASKS.lock().ok()).map(|(site, mut tasks)| {
        // A task that was destroyed before it ran has left its entry, and a frame may get its address.
        let task = tasks.entry(frame).or_insert_with(Task::awaited);
        if !task.may_be_of(site) {
            *task = Task::awaited();
        }
        task.poll(site)
    });
    let _ = POLLS.try_with(|polls| polls.borrow_mut().push((frame, poll)));
}

pub fn end_poll(is_last: bool) {
    let Ok(Some((frame, poll))) = POLLS.try_with(|polls| polls.borrow_mut().pop()) else { return };
    drop(poll);
    if is_last && let Ok(mut tasks) = TASKS.lock() {
        tasks.remove(&frame);
    }
}

/// Notes a spawn or a wake, if this handle's callback is the next step of a task.
pub fn note_scheduled(handle: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = handle.py();
    let callback = handle.getattr(intern!(py, "_callback"))?;
    // Asking anything else for an attribute could run the program's code.
    let is_step = match callback.is_instance_of::<PyCFunction>() {
        true => text(&callback.getattr(intern!(py, "__name__"))?) == "task_wakeup",
        false => callback.get_type().name()? == "TaskStepMethWrapper",
    };
    if !is_step {
        return Ok(());
    }
    let coroutine =
        callback.getattr(intern!(py, "__self__"))?.call_method0(intern!(py, "get_coro"))?;
    let frame = coroutine.getattr(intern!(py, "cr_frame"))?;
    let (_, site) = functions::of_code(&frame.getattr(intern!(py, "f_code"))?);
    if let Some((site, mut tasks)) = site.zip(TASKS.lock().ok()) {
        match tasks.get_mut(&frame.as_ptr().addr()).filter(|task| task.has_begun()) {
            Some(task) => task.wake(),
            None => drop(tasks.insert(frame.as_ptr().addr(), Task::spawned(site))),
        }
    }
    Ok(())
}
