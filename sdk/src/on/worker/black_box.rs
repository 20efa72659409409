//! Writes the files that [`tickscope_ring::blackbox`] describes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tickscope_ring::blackbox::{self, Shape};
use tickscope_ring::{Drain, Layout};
use tickscope_wire::{ChunkKind, meta, preamble};

use super::backlog::{Backlog, Identity};
use crate::on::sys::{self, Mapping};

/// A journal is closed at this share of the backlog, and at most twice as many are kept.
const JOURNALS_IN_BACKLOG: usize = 4;

pub struct BlackBox {
    folder: PathBuf,
    stream: u64,
    program: File,
    /// The open journal and its length.
    journal: Option<(File, usize)>,
    /// The number of the first chunk of each journal, which is also its name.
    journals: VecDeque<u64>,
}

impl BlackBox {
    /// Makes this process's folder in `parent`, and the memory for its rings.
    pub fn create(
        parent: &Path,
        identity: &Identity,
        layout: Layout,
    ) -> io::Result<(BlackBox, Mapping)> {
        let stream = identity.stream;
        let folder =
            parent.join(format!("{}{}-{stream:016x}", blackbox::FOLDER, identity.program.pid));
        sys::create_private_folder(&folder)?;
        let fill = || {
            let rings = sys::create_private_file(&folder.join(blackbox::RINGS))?;
            rings.lock()?;
            let memory = Mapping::of_file(&rings, layout.words() as usize)?;
            let mut program = sys::create_private_file(&folder.join(blackbox::PROGRAM))?;
            let shape = meta::chunk(
                ChunkKind::CHECKPOINT,
                stream,
                &Shape { version: Shape::VERSION, layout },
            );
            program.write_all(&[identity.file_start(), shape].concat())?;
            io::Result::Ok((program, memory))
        };
        let (program, memory) = fill().inspect_err(|_| drop(std::fs::remove_dir_all(&folder)))?;
        Ok((BlackBox { folder, stream, program, journal: None, journals: VecDeque::new() }, memory))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }

    pub fn add_definitions(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.program.write_all(chunk)
    }

    /// Journals the chunk that `drain` has just sealed.
    pub fn add_events(
        &mut self,
        chunk: &[u8],
        drain: &Drain<'_>,
        backlog: &Backlog,
    ) -> io::Result<()> {
        let checkpoint = meta::chunk(ChunkKind::CHECKPOINT, self.stream, &drain.checkpoint(false));
        let Some((file, len)) = &mut self.journal else { return Ok(()) };
        file.write_all(chunk)?;
        file.write_all(&checkpoint)?;
        *len += chunk.len() + checkpoint.len();
        if *len > backlog.limit() / JOURNALS_IN_BACKLOG {
            self.begin_journal(drain)?;
        }
        while let Some(&next) = self.journals.get(1)
            && (next <= backlog.oldest() || self.journals.len() > 2 * JOURNALS_IN_BACKLOG)
        {
            std::fs::remove_file(self.journal_path(self.journals[0]))?;
            self.journals.pop_front();
        }
        Ok(())
    }

    pub fn begin_journal(&mut self, drain: &Drain<'_>) -> io::Result<()> {
        let sequence = drain.position().sequence;
        let mut file = sys::create_private_file(&self.journal_path(sequence))?;
        let checkpoint = meta::chunk(ChunkKind::CHECKPOINT, self.stream, &drain.checkpoint(true));
        file.write_all(&[&preamble::bytes(), &*checkpoint].concat())?;
        self.journal = Some((file, 0));
        self.journals.push_back(sequence);
        Ok(())
    }

    /// Padded, so that the names sort in order.
    fn journal_path(&self, first_sequence: u64) -> PathBuf {
        self.folder.join(format!("{}{first_sequence:020}", blackbox::JOURNAL))
    }
}
