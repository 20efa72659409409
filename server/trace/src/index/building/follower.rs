//! Indexes a file while it grows, and hands that work on to whoever finishes the file.

use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::indexer::Indexer;
use super::live_bytes::LiveBytesPlotter;
use super::open::index_offset;
use crate::index::Trace;
use crate::store::derived_chunks::DerivedChunks;
use crate::store::scan::check_preamble;
use crate::{Nanos, Observer, Silent};

/// Events this much older than the newest are taken to have arrived from every thread.
const LAG: Nanos = 300_000_000;

/// An index that is partly built, in a scratch file.
pub(crate) struct Progress {
    indexer: Indexer,
    plotter: LiveBytesPlotter,
    /// Whether a step failed or was cancelled halfway.
    is_spoiled: bool,
}

/// The index that a follower and its file share. It is empty until the follower reads, and again
/// once the file is being finished.
pub(crate) type SharedProgress = Arc<Mutex<Option<Progress>>>;

impl Progress {
    fn new() -> Progress {
        let indexer = Indexer::new(DerivedChunks::default());
        Progress { indexer, plotter: LiveBytesPlotter::default(), is_spoiled: false }
    }

    fn advance(
        &mut self,
        file: &Arc<File>,
        len: u64,
        lag: Option<Nanos>,
        observer: &Arc<dyn Observer>,
    ) -> Result<()> {
        observer.begin("indexing", len.saturating_sub(self.indexer.offset()));
        let read = self.indexer.read(file, len, &**observer);
        read.and_then(|()| self.indexer.plot_live_bytes(&mut self.plotter, file, lag, observer))
            .inspect_err(|_| self.is_spoiled = true)
    }

    /// Reads on to the end of the file. Returns `None` if the result may differ from that of a
    /// fresh start.
    pub(crate) fn complete(
        mut self,
        file: &Arc<File>,
        len: u64,
        observer: &Arc<dyn Observer>,
    ) -> Option<Indexer> {
        let is_exact =
            |progress: &Self| !progress.is_spoiled && !progress.plotter.has_missed_events;
        (is_exact(&self) && self.advance(file, len, None, observer).is_ok() && is_exact(&self))
            .then_some(self.indexer)
    }
}

/// Indexes the first `len` bytes of a file, so that whoever finishes it need not.
pub(crate) fn index_ahead(shared: &SharedProgress, file: &Arc<File>, len: u64) -> Result<()> {
    let (mut progress, silent) =
        (shared.lock().unwrap_or_else(PoisonError::into_inner), Arc::new(Silent) as _);
    progress.get_or_insert_with(Progress::new).advance(file, len, None, &silent)
}

/// Reads a `.tick` file while it is being written, each byte once.
pub struct Follower {
    file: Arc<File>,
    progress: SharedProgress,
    has_begun: bool,
    is_finished: bool,
    has_earlier_files: bool,
    seen: Option<u64>,
}

impl Follower {
    /// A follower of `file`, which has read nothing yet.
    pub fn new(file: File) -> Follower {
        Follower::sharing(file, SharedProgress::default())
    }

    pub(crate) fn sharing(file: File, progress: SharedProgress) -> Follower {
        Follower {
            file: Arc::new(file),
            progress,
            has_begun: false,
            is_finished: false,
            has_earlier_files: false,
            seen: None,
        }
    }

    /// Whether the file has its index, and so gets no more events.
    pub fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Goes on to the next file of a rotating capture, which continues the same trace. `path` names
    /// the file that is left.
    pub fn go_on(&mut self, path: PathBuf, next: File, observer: &Arc<dyn Observer>) -> Result<()> {
        // An index over several files is of no use to whoever finishes one of them.
        let so_far = self.progress.lock().ok().and_then(|mut progress| progress.take());
        let mut progress = so_far.unwrap_or_else(Progress::new);
        progress.indexer.read(&self.file, self.file.metadata()?.len(), &**observer)?;
        progress.indexer.leave_file(path);
        let progress = Arc::new(Mutex::new(Some(progress)));
        *self = Follower {
            has_begun: true,
            has_earlier_files: true,
            ..Follower::sharing(next, progress)
        };
        Ok(())
    }

    /// The trace as it is now, if that has changed. What is still open in it counts as unfinished.
    pub fn refresh(&mut self, observer: Arc<dyn Observer>) -> Result<Option<Trace>> {
        let len = self.file.metadata()?.len();
        if self.seen == Some(len) {
            return Ok(None);
        }
        check_preamble(&self.file)?;
        self.seen = Some(len);
        // A finished file may yet get its source code, and another index.
        let has_index = index_offset(&self.file, len)?.is_some();
        self.is_finished |= has_index;
        if has_index && !self.has_earlier_files {
            self.progress = SharedProgress::default();
            return Trace::from_file(self.file.try_clone()?, observer).map(Some);
        }
        let Ok(mut progress) = self.progress.lock() else { return Ok(None) };
        if !std::mem::replace(&mut self.has_begun, true) && !self.is_finished {
            *progress = Some(Progress::new());
        }
        let Some(progress) = &mut *progress else { return Ok(None) };
        progress.advance(&self.file, len, Some(LAG).filter(|_| !has_index), &observer)?;
        progress.indexer.trace_so_far(&self.file, observer).map(Some)
    }
}
