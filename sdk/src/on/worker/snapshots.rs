//! Saves the snapshots that the program has asked for, a part at a time, between sweeps.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_channel::Receiver;

use super::backlog::Backlog;
use crate::on::state::control::Control;
use crate::on::state::runtime::{Chunk, SnapshotRequest};
use crate::on::sys::Descriptor;

/// About what is written before the rings get their next turn.
const BYTES_AT_ONCE: usize = 1 << 20;

struct Saving {
    request: Arc<SnapshotRequest>,
    parts: VecDeque<Chunk>,
    /// The file that is being written. It lies beside the wanted path until it is whole, so that a
    /// failure leaves an earlier snapshot intact.
    partial: PathBuf,
    file: Option<Descriptor<File>>,
}

pub(super) struct Snapshots {
    requests: Receiver<Arc<SnapshotRequest>>,
    /// The requests that the current sweep serves.
    accepted: Vec<Arc<SnapshotRequest>>,
    saving: VecDeque<Saving>,
}

impl Snapshots {
    pub(super) fn new(requests: Receiver<Arc<SnapshotRequest>>) -> Snapshots {
        Snapshots { requests, accepted: Vec::new(), saving: VecDeque::new() }
    }

    /// Takes the requests so far. Returns whether any waits for a sweep.
    pub(super) fn accept(&mut self) -> bool {
        self.accepted.extend(self.requests.try_iter());
        !self.accepted.is_empty()
    }

    /// Whether any request waits for a sweep, or for its end.
    pub(super) fn are_wanted(&self) -> bool {
        !(self.accepted.is_empty() && self.requests.is_empty())
    }

    /// Gives the accepted requests the history as it is now.
    pub(super) fn fill(&mut self, backlog: &Backlog) {
        self.saving.extend(self.accepted.drain(..).map(|request| Saving {
            parts: backlog.history(request.since),
            partial: request.path.with_added_extension(format!("{}.partial", std::process::id())),
            request,
            file: None,
        }));
    }

    /// Writes a part of the oldest unsaved snapshot. Returns false if there is none.
    pub(super) fn advance(&mut self, control: &Control) -> bool {
        let Some(saving) = self.saving.front_mut() else { return false };
        let written = saving.write();
        if written.is_err() || saving.parts.is_empty() {
            saving.file = None;
            let outcome = written.and_then(|()| fs::rename(&saving.partial, &saving.request.path));
            if outcome.is_err() {
                let _ = fs::remove_file(&saving.partial);
            }
            control.unsaved.fetch_sub(1, SeqCst);
            let _ = saving.request.outcome.set(outcome);
            self.saving.pop_front();
        }
        true
    }
}

impl Saving {
    fn write(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Descriptor::new(File::create(&self.partial)?)?),
        };
        let mut written = 0;
        while written < BYTES_AT_ONCE
            && let Some(part) = self.parts.pop_front()
        {
            file.get()?.write_all(&part)?;
            written += part.len();
        }
        Ok(())
    }
}
