//! `flush` and `snapshot`: the program asks for what it has recorded so far.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::threads;
use crate::on::state::control::wait_until;
use crate::on::state::runtime::{Chunk, Runtime};
use crate::on::state::{process, thread};
use crate::on::sys;

const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(10);

fn runtime_with_worker() -> Option<&'static Runtime> {
    process::runtime().inspect(|runtime| threads::start_deferred(runtime))
}

pub fn flush(timeout: Duration) -> bool {
    runtime_with_worker().is_none_or(|runtime| runtime.control.deliver(Some(timeout), false))
}

pub fn snapshot(path: &Path) -> io::Result<()> {
    let runtime =
        runtime_with_worker().ok_or_else(|| io::Error::other("tickscope has recorded nothing"))?;
    let saved = thread::ignoring(|| {
        let (reply, history) = crossbeam_channel::bounded(1);
        let _ = runtime.snapshots.send(reply);
        runtime.control.wake();
        // A blocking `recv` would register a thread-local destructor, and so pin a library.
        wait_until(SNAPSHOT_PATIENCE, || {
            history.is_full() || runtime.control.has_stopped.load(SeqCst)
        });
        let parts = history.try_recv();
        save(&parts.map_err(|_| io::Error::other("tickscope's worker did not answer"))?, path)
    });
    // The program frees the error, so the program must have allocated it.
    saved.map_err(|own| {
        let error = io::Error::new(own.kind(), own.to_string());
        thread::as_own(|| drop(own));
        error
    })
}

/// Writes beside `path` and renames, so that a failure leaves an earlier snapshot whole.
fn save(parts: &[Chunk], path: &Path) -> io::Result<()> {
    let partial = path.with_added_extension(format!("{}.partial", sys::thread_id()));
    let mut file = io::BufWriter::new(File::create(&partial)?);
    let written =
        parts.iter().try_for_each(|part| file.write_all(part)).and_then(|()| file.flush());
    drop(file);
    written.and_then(|()| std::fs::rename(&partial, path)).inspect_err(|_| {
        let _ = std::fs::remove_file(&partial);
    })
}
