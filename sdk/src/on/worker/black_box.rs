//! Writes the files that [`tickscope_ring::blackbox`] describes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tickscope_ring::blackbox::{self, Shape};
use tickscope_ring::{Drain, Layout};
use tickscope_wire::{ChunkKind, Header, meta, preamble};

use super::backlog::{Backlog, Identity};
use crate::on::sys::{self, Descriptor, Mapping};

/// The journals take turns, so that no file is opened later. All but one hold as much as the backlog.
const JOURNALS: usize = 3;

pub(crate) struct BlackBox {
    folder: PathBuf,
    stream: u64,
    layout: Layout,
    /// The journals, and then the program's file. Empty until the worker has opened them.
    files: Vec<Descriptor<File>>,
    /// The journal that is being written, and its bytes of events and of checkpoints.
    journal: usize,
    event_bytes: usize,
    checkpoint_bytes: usize,
}

impl BlackBox {
    /// Makes this process's folder in `parent`, and the memory for its rings.
    pub(crate) fn create(
        parent: &Path,
        identity: &Identity,
        layout: Layout,
    ) -> io::Result<(BlackBox, Mapping)> {
        let stream = identity.stream;
        let folder =
            parent.join(format!("{}{}-{stream:016x}", blackbox::FOLDER, identity.program.pid));
        sys::create_private_folder(&folder)?;
        let (files, journal, event_bytes, checkpoint_bytes) = Default::default();
        let black_box =
            BlackBox { folder, stream, layout, files, journal, event_bytes, checkpoint_bytes };
        let memory =
            sys::create_private_file(&black_box.folder.join(blackbox::RINGS)).and_then(|rings| {
                rings.lock()?;
                Mapping::of_file(rings, layout.words() as usize)
            });
        match memory {
            Ok(memory) => Ok((black_box, memory)),
            Err(error) => {
                black_box.remove();
                Err(error)
            }
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The paths of [`BlackBox::files`].
    fn paths(&self) -> [PathBuf; JOURNALS + 1] {
        std::array::from_fn(|number| match number {
            JOURNALS => self.folder.join(blackbox::PROGRAM),
            _ => self.folder.join(format!("{}{number}", blackbox::JOURNAL)),
        })
    }

    /// Writes what a recovery needs beside the rings, and leaves no file open.
    pub(crate) fn describe(&self, backlog: &Backlog, drain: &Drain<'_>) -> io::Result<()> {
        let shape = Shape { version: Shape::VERSION, layout: self.layout };
        let mut description = backlog.identity.file_start(None);
        description.extend(meta::chunk(ChunkKind::CHECKPOINT, self.stream, &shape));
        backlog.definitions().iter().for_each(|chunk| description.extend_from_slice(chunk));
        let [journal, .., program] = self.paths();
        sys::create_private_file(&program)?.write_all(&description)?;
        sys::create_private_file(&journal)?.write_all(&self.journal_start(drain))
    }

    /// Opens the files for writing. The worker calls this, since it has descriptors of its own.
    pub(crate) fn open(&mut self) -> io::Result<()> {
        for path in self.paths() {
            if !path.exists() {
                sys::create_private_file(&path)?;
            }
            self.files.push(Descriptor::new(sys::open_at_end(&path)?)?);
        }
        Ok(())
    }

    /// Deletes the box, unless a sandbox may forbid that.
    pub(crate) fn remove(mut self) {
        if !sys::is_newly_sandboxed() {
            // On Windows a deleted file may keep its name, and so its folder, for as long as it is open.
            self.files.clear();
            self.paths().into_iter().for_each(|path| drop(fs::remove_file(path)));
            let _ = sys::remove_mapped_file(&self.folder.join(blackbox::RINGS));
            let _ = fs::remove_dir(&self.folder);
        }
    }

    /// Makes the box unreadable, and deletes it. One that has missed a write would recover wrong events.
    pub(crate) fn discard(self) {
        let _ = self.file(JOURNALS).and_then(|program| program.set_len(0));
        self.remove();
    }

    fn file(&self, number: usize) -> io::Result<&File> {
        self.files.get(number).ok_or(io::ErrorKind::NotFound)?.get()
    }

    pub(crate) fn add_definitions(&self, chunk: &[u8]) -> io::Result<()> {
        // What is defined before the files are open goes into the description.
        if self.files.is_empty() { Ok(()) } else { self.file(JOURNALS)?.write_all(chunk) }
    }

    /// Journals the chunk that `drain` has just sealed.
    pub(crate) fn add_events(
        &mut self,
        chunk: &[u8],
        drain: &Drain<'_>,
        backlog: &Backlog,
    ) -> io::Result<()> {
        let checkpoint = meta::chunk(ChunkKind::CHECKPOINT, self.stream, &drain.checkpoint(false));
        let mut journal = self.file(self.journal)?;
        journal.write_all(chunk)?;
        journal.write_all(&checkpoint)?;
        self.event_bytes += chunk.len();
        self.checkpoint_bytes += checkpoint.len();
        if self.event_bytes.max(self.checkpoint_bytes) > backlog.limit() / (JOURNALS - 1) {
            self.journal = (self.journal + 1) % JOURNALS;
            (self.event_bytes, self.checkpoint_bytes) = (0, 0);
            let mut journal = self.file(self.journal)?;
            sys::empty_file(journal)?;
            journal.write_all(&self.journal_start(drain))?;
        }
        Ok(())
    }

    fn journal_start(&self, drain: &Drain<'_>) -> Vec<u8> {
        let sequence = drain.position().sequence;
        let header = Header { sequence, ..Header::new(ChunkKind::CHECKPOINT, self.stream) };
        [&preamble::bytes(), &*header.seal_plain(&meta::encode(&drain.checkpoint(true)))].concat()
    }
}
