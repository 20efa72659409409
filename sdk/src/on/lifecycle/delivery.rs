//! `flush` and snapshots: the program asks for what it has recorded so far.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use once_cell::sync::OnceCell;
use tickscope_wire::Nanos;

use super::threads;
use crate::on::state::control::wait_until;
use crate::on::state::own_memory::as_own;
use crate::on::state::runtime::{Runtime, SnapshotRequest};
use crate::on::state::{keeper, late_events};
use crate::on::sys;

/// Snapshots that nobody waits for must not pile up: each holds on to its history.
const MAX_UNSAVED: usize = 16;

fn runtime_with_worker() -> Option<&'static Runtime> {
    Runtime::current().inspect(|runtime| threads::start_deferred(runtime))
}

pub(crate) fn flush(timeout: Duration) -> bool {
    if let Some(keeper) = keeper::find() {
        return (keeper.flush)(timeout.as_micros().try_into().unwrap_or(u64::MAX));
    }
    late_events::fetch(false);
    runtime_with_worker().is_none_or(|runtime| runtime.control.deliver(Some(timeout), false))
}

pub(crate) enum Snapshot {
    /// The request is there until this is dropped.
    Asked(&'static Runtime, Option<Arc<SnapshotRequest>>),
    Refused(&'static str),
}

impl Snapshot {
    /// Asks for the `last` stretch of history, or for all. It does not wake the worker, which could then
    /// take the caller's processor.
    pub(crate) fn request(path: &Path, last: Option<Duration>) -> Snapshot {
        if keeper::find().is_some() {
            return Snapshot::Refused("tickscope's Python package keeps this recording");
        }
        let Some(runtime) = runtime_with_worker() else {
            return Snapshot::Refused("tickscope has recorded nothing");
        };
        if last.is_some() && runtime.control.unsaved.load(SeqCst) >= MAX_UNSAVED {
            return Snapshot::Refused("too many snapshots are waiting to be saved");
        }
        let since = last.map(|last| {
            sys::monotonic().saturating_sub(last.as_nanos().try_into().unwrap_or(Nanos::MAX))
        });
        as_own(|| {
            // The program may change its directory before the file is written.
            let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
            let request = Arc::new(SnapshotRequest { path, since, outcome: OnceCell::new() });
            runtime.control.unsaved.fetch_add(1, SeqCst);
            let _ = runtime.snapshots.send(request.clone());
            Snapshot::Asked(runtime, Some(request))
        })
    }

    pub(crate) fn is_done(&self) -> bool {
        let Snapshot::Asked(runtime, Some(request)) = self else { return true };
        request.outcome.get().is_some()
            || runtime.control.has_stopped.load(SeqCst)
            || !runtime.is_of_this_process()
    }

    pub(crate) fn wait(self) -> io::Result<()> {
        let (runtime, request) = match &self {
            Snapshot::Asked(runtime, request) => (runtime, request),
            Snapshot::Refused(reason) => return Err(io::Error::other(*reason)),
        };
        runtime.control.wake();
        wait_until(Duration::MAX, || self.is_done());
        match request.as_ref().and_then(|request| request.outcome.get()) {
            Some(Ok(())) => Ok(()),
            // The program frees the error, so the program must have allocated it.
            Some(Err(own)) => Err(io::Error::new(own.kind(), own.to_string())),
            None => Err(io::Error::other("tickscope's worker did not answer")),
        }
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        if let Snapshot::Asked(_, request) = self {
            as_own(|| *request = None);
        }
    }
}
