use std::fs::File;
use std::sync::Arc;

use anyhow::Result;

use super::accountant::Accountant;
use super::finish::read_index;
use super::indexer::Indexer;
use super::shelf::Shelf;
use super::{Trace, check_preamble};
use crate::{Nanos, Observer};

/// Events this much older than the newest are taken to have arrived from every thread.
const LAG: Nanos = 300_000_000;

/// Reads a `.tick` file while it is being written, each byte once.
pub struct Follower {
    file: Arc<File>,
    /// `None` once the file is finished.
    indexer: Option<Indexer>,
    accountant: Accountant,
    seen: Option<u64>,
}

impl Follower {
    /// Reads nothing yet.
    pub fn new(file: File) -> Follower {
        Follower {
            file: Arc::new(file),
            indexer: Some(Indexer::new(Shelf::default())),
            accountant: Accountant::default(),
            seen: None,
        }
    }

    /// Whether the file has its index, and so gets no more events.
    pub fn is_finished(&self) -> bool {
        self.indexer.is_none()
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
        if read_index(&self.file, len)?.is_some() {
            self.indexer = None;
            return Trace::from_file(self.file.try_clone()?, observer).map(Some);
        }
        let Some(indexer) = &mut self.indexer else { return Ok(None) };
        observer.begin("indexing", len.saturating_sub(indexer.offset()));
        indexer.read(&self.file, len, &*observer)?;
        indexer.account(&mut self.accountant, &self.file, Some(LAG), &observer)?;
        indexer.snapshot(&self.file, observer).map(Some)
    }
}
