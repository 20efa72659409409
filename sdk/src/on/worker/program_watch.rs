//! What the worker does for the program as time passes: it installs the late handlers, and sees when the
//! program has no thread left.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::pace::SWEEP_INTERVAL;
use crate::on::state::runtime::Runtime;
use crate::on::sys::{self, ProgramThreads};

/// The program has this long to install its own handlers for SIGINT and its kin.
const HANDLER_DELAY: Duration = Duration::from_millis(1500);
/// The number of the SDK's threads in a quiet program: the worker and its helper.
const OWN_THREADS: usize = 2;

pub(super) struct ProgramWatch {
    /// The program's own threads. It is `None` once they have all ended, or where that cannot be told.
    threads: Option<ProgramThreads>,
    /// Installs the handlers that are to come after [`HANDLER_DELAY`].
    late_handlers: Option<fn()>,
    began: Instant,
    last_look: Instant,
}

impl ProgramWatch {
    pub(super) fn new(late_handlers: Option<fn()>) -> ProgramWatch {
        let now = Instant::now();
        ProgramWatch { threads: None, late_handlers, began: now, last_look: now }
    }

    pub(super) fn open(&mut self) {
        (self.threads, self.began) = (ProgramThreads::open(), Instant::now());
    }

    /// Whether no more handlers are to come.
    pub(super) fn is_guarded(&self) -> bool {
        self.late_handlers.is_none()
    }

    /// Does what is due. Returns false if it has looked only a moment ago.
    pub(super) fn look(&mut self, runtime: &Runtime) -> bool {
        let now = Instant::now();
        if now < self.last_look + SWEEP_INTERVAL / 2 {
            return false;
        }
        self.last_look = now;
        if let Some(install) = self.late_handlers.take_if(|_| now >= self.began + HANDLER_DELAY)
            && !sys::is_newly_sandboxed()
        {
            install();
        }
        if self.threads.take_if(|threads| threads.have_all_ended(OWN_THREADS)).is_some() {
            runtime.control.is_abandoned.store(true, SeqCst);
            runtime.helper_jobs.wake_helper();
        }
        true
    }
}
