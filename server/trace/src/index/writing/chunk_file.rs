use std::fs::File;
use std::io;
use std::sync::Arc;

use anyhow::Result;
use tickscope_wire::preamble;

use crate::Observer;
use crate::index::building::follower::{SharedProgress, index_ahead};
use crate::index::{Follower, Trace};
use crate::io::parallel::Stage;
use crate::io::positioned::FileExt;

/// A `.tick` file that whole chunks are appended to. It can be opened at any moment.
pub struct ChunkFile {
    file: File,
    len: u64,
    progress: SharedProgress,
}

impl ChunkFile {
    /// Begins a trace in an empty file that is open for reading and writing.
    pub fn new(file: File) -> io::Result<ChunkFile> {
        let mut new = ChunkFile { file, len: 0, progress: SharedProgress::default() };
        new.append(&preamble::bytes())?;
        Ok(new)
    }

    /// Appends a chunk. If that fails, the file ends with the previous chunk.
    pub fn append(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.file
            .write_all_at(chunk, self.len)
            .inspect_err(|_| drop(self.file.set_len(self.len)))?;
        self.len += chunk.len() as u64;
        Ok(())
    }

    /// The bytes written so far.
    pub fn written(&self) -> u64 {
        self.len
    }

    /// A follower of this file. What the follower has indexed is not indexed again when the file is
    /// finished.
    pub fn follower(&self) -> io::Result<Follower> {
        Ok(Follower::sharing(self.file.try_clone()?, self.progress.clone()))
    }

    /// What indexes the file up to each length that it is given, on another core.
    pub(super) fn indexing(&self) -> io::Result<Stage<u64, ()>> {
        let (file, progress) = (Arc::new(self.file.try_clone()?), self.progress.clone());
        Ok(Stage::new(move |(), len| index_ahead(&progress, &file, len)))
    }

    /// Appends the index, and opens the trace.
    pub fn finish(self, observer: Arc<dyn Observer>) -> Result<Trace> {
        let progress = self.progress.lock().ok().and_then(|mut progress| progress.take());
        crate::index::building::finish::finish(self.file, progress, observer)
    }
}
