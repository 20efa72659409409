//! Writes the files that [`tickscope_ring::blackbox`] describes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use tickscope_ring::blackbox::{self, Handover, JOURNALS, Shape};
use tickscope_ring::{Drain, Layout};
use tickscope_wire::{ChunkKind, Header, meta, preamble};

use super::backlog::{Backlog, Identity};
use crate::on::state::runtime::Runtime;
use crate::on::sys::{self, Descriptor, Holder, Mapping};

/// A box in memory changes journals from this size on, once the collector has written all that the next holds.
const SMALL_JOURNAL: usize = 256 << 10;

#[derive(Default)]
pub(crate) struct BlackBox {
    /// `None` for a box in memory.
    folder: Option<PathBuf>,
    /// The journals, and then the program's file. Empty while the thread that wrote them has closed them.
    files: Vec<Descriptor<File>>,
    /// The journal that is being written, and its bytes: at its start, of events, and of later checkpoints.
    journal: usize,
    start_bytes: usize,
    event_bytes: usize,
    checkpoint_bytes: usize,
    /// For each journal, the number after its last chunk.
    journal_ends: [u64; JOURNALS],
}

/// The paths of [`BlackBox::files`].
fn paths(folder: &Path) -> [PathBuf; JOURNALS + 1] {
    std::array::from_fn(|number| match number {
        JOURNALS => folder.join(blackbox::PROGRAM),
        _ => folder.join(format!("{}{number}", blackbox::JOURNAL)),
    })
}

impl BlackBox {
    /// Makes this process's folder in `parent`, and the memory for its rings.
    pub(crate) fn create(
        parent: &Path,
        identity: &Identity,
        layout: Layout,
    ) -> io::Result<(BlackBox, Mapping)> {
        let (pid, stream) = (identity.program.pid, identity.stream);
        let folder = parent.join(format!("{}{pid}-{stream:016x}", blackbox::FOLDER));
        sys::create_private_folder(&folder)?;
        let map = || {
            let rings = sys::create_private_file(&folder.join(blackbox::RINGS))?;
            rings.lock()?;
            paths(&folder).iter().try_for_each(|path| sys::create_private_file(path).map(drop))?;
            Mapping::of_file(rings, layout.words() as usize)
        };
        let memory = map().inspect_err(|_| remove_folder(&folder))?;
        Ok((BlackBox { folder: Some(folder), ..BlackBox::default() }, memory))
    }

    /// Connects to the socket for boxes of the collector at an address of this machine.
    pub(super) fn find_holder(collector: SocketAddr) -> Option<Holder> {
        let hosts: [IpAddr; _] =
            [collector.ip(), Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
        let names = hosts.map(|host| blackbox::socket_name((host, collector.port()).into()));
        names.iter().find_map(|name| Holder::connect(name).ok())
    }

    /// Makes a box in memory of `rings` and of what no collector has written yet, and hands it over in place of
    /// the `previous` one.
    pub(super) fn hand_over(
        (holder, previous): (Holder, Option<BlackBox>),
        rings: &File,
        runtime: &Runtime,
        backlog: &Backlog,
        drain: &Drain<'_>,
    ) -> io::Result<BlackBox> {
        let mut black_box = BlackBox::default();
        let files = (0..=JOURNALS).map(|_| Descriptor::new(sys::create_memory_file()?));
        let described = files.collect::<io::Result<_>>().and_then(|files| {
            black_box.files = files;
            black_box.describe(runtime, backlog, drain)
        });
        if let Some(previous) = previous {
            previous.remove(runtime);
        }
        described?;
        let (Identity { stream, program }, edition) = (&backlog.identity, runtime.arena.edition());
        let message = Handover::new(program.pid, *stream, edition, &runtime.settings.token);
        let files = [Ok(rings)].into_iter().chain(black_box.files.iter().map(Descriptor::get));
        holder.send(&meta::encode(&message), &files.collect::<io::Result<Vec<_>>>()?)?;
        Ok(black_box)
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }

    /// Opens the files in its folder, if it has one.
    pub(super) fn open(&mut self) -> io::Result<()> {
        for path in self.folder.as_deref().into_iter().flat_map(paths) {
            self.files.push(Descriptor::new(sys::open_at_end(&path)?)?);
        }
        Ok(())
    }

    /// Closes the files, as a thread of the program must before it goes on.
    pub(super) fn close(&mut self) {
        self.files.clear();
    }

    /// Writes what a recovery needs beside the rings.
    pub(super) fn describe(
        &mut self,
        runtime: &Runtime,
        backlog: &Backlog,
        drain: &Drain<'_>,
    ) -> io::Result<()> {
        let shape = Shape { version: Shape::VERSION, layout: runtime.arena.layout() };
        let mut description = backlog.identity.file_start(Some(backlog.written()));
        description.extend(meta::chunk(ChunkKind::CHECKPOINT, backlog.identity.stream, &shape));
        description.extend(backlog.definitions().iter().flat_map(|chunk| chunk.iter()));
        self.file(JOURNALS)?.write_all(&description)?;
        self.begin_journal(backlog.written().sequence, drain, backlog)?;
        backlog.unwritten().try_for_each(|(_, chunk)| self.append(chunk, drain, backlog))
    }

    /// Gives the box up, and frees its room unless a sandbox may forbid that.
    pub(super) fn remove(self, runtime: &Runtime) {
        runtime.arena.begin_edition();
        for file in self.files.into_iter().filter(|_| self.folder.is_none()) {
            let _ = file.get().and_then(sys::empty_file);
        }
        if let Some(folder) = self.folder.filter(|_| !sys::is_newly_sandboxed()) {
            remove_folder(&folder);
        }
    }

    fn file(&self, number: usize) -> io::Result<&File> {
        self.files.get(number).ok_or(io::ErrorKind::NotFound)?.get()
    }

    pub(super) fn add_definitions(&self, chunk: &[u8]) -> io::Result<()> {
        // What is defined before the files are open goes into the description.
        if self.files.is_empty() { Ok(()) } else { self.file(JOURNALS)?.write_all(chunk) }
    }

    /// Journals the chunk that `drain` has just sealed.
    pub(super) fn add_events(
        &mut self,
        chunk: &[u8],
        drain: &Drain<'_>,
        backlog: &Backlog,
    ) -> io::Result<()> {
        self.append(chunk, drain, backlog)?;
        let (bytes, next) =
            (self.event_bytes.max(self.checkpoint_bytes), (self.journal + 1) % JOURNALS);
        let is_next_spare = self.folder.is_none()
            && self.journal_ends[next] <= backlog.written().sequence
            && bytes > SMALL_JOURNAL.max(8 * self.start_bytes);
        if is_next_spare || bytes > backlog.limit() / (JOURNALS - 1) {
            self.journal = next;
            sys::empty_file(self.file(next)?)?;
            self.begin_journal(drain.position().sequence, drain, backlog)?;
        }
        Ok(())
    }

    fn append(&mut self, chunk: &[u8], drain: &Drain<'_>, backlog: &Backlog) -> io::Result<()> {
        let stream = backlog.identity.stream;
        let checkpoint = meta::chunk(ChunkKind::CHECKPOINT, stream, &drain.checkpoint(false));
        let mut journal = self.file(self.journal)?;
        journal.write_all(chunk)?;
        journal.write_all(&checkpoint)?;
        self.event_bytes += chunk.len();
        self.checkpoint_bytes += checkpoint.len();
        self.journal_ends[self.journal] = drain.position().sequence;
        Ok(())
    }

    /// Begins the current journal, whose first chunk will have the number `sequence`.
    fn begin_journal(
        &mut self,
        sequence: u64,
        drain: &Drain<'_>,
        backlog: &Backlog,
    ) -> io::Result<()> {
        let header =
            Header { sequence, ..Header::new(ChunkKind::CHECKPOINT, backlog.identity.stream) };
        let checkpoint = header.seal_plain(&meta::encode(&drain.checkpoint(true)));
        (self.start_bytes, self.event_bytes, self.checkpoint_bytes) = (checkpoint.len(), 0, 0);
        self.file(self.journal)?.write_all(&[&preamble::bytes(), &*checkpoint].concat())
    }
}

/// On Windows a deleted file keeps its name, and so its folder, unless it has been closed.
fn remove_folder(folder: &Path) {
    for path in paths(folder) {
        let _ = fs::remove_file(path);
    }
    let _ = sys::remove_mapped_file(&folder.join(blackbox::RINGS));
    let _ = fs::remove_dir(folder);
}
