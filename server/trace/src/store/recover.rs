//! Reads the black box of a process that has ended, however it ended.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use tickscope_ring::blackbox::{self, Handover, Shape};
use tickscope_ring::{Arena, Drain, Reading, Ticks, Timebase, Word};
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::meta::{self, Program};
use tickscope_wire::{ChunkKind, Header, preamble};

use crate::io::positioned::FileExt;
use crate::store::scan::{Found, Scanner, check_preamble};
use crate::store::upgrade;
use crate::{Cause, Event, Nanos};

const CHUNK_EVENTS: usize = 16_384;
const PIECE_WORDS: usize = 1 << 16;

/// The files that one process has left, or will leave.
pub enum BlackBox {
    /// They lie in this folder.
    Folder(PathBuf),
    /// The process has handed them over, in the order that [`Handover`] gives.
    Handed(Handover, [File; blackbox::JOURNALS + 2]),
}

/// How a process ended, as its parent saw it.
pub struct Death {
    /// The process's id.
    pub pid: u32,
    /// When the process ended, on the monotonic clock.
    pub time: Nanos,
    /// Why the process ended.
    pub cause: Cause,
}

/// What [`BlackBox::replay`] hands on.
pub enum Recovered<'a> {
    /// The stream's id and its program, which come first.
    Program(u64, &'a Program),
    /// Definitions or events, as the program would have sent them.
    Chunk(&'a Header, &'a [u8]),
}

impl BlackBox {
    /// The folders of the black boxes in `folder`, or the one that it is.
    pub fn find(folder: &Path) -> Result<Vec<PathBuf>> {
        if folder.join(blackbox::RINGS).is_file() {
            return Ok(vec![folder.to_owned()]);
        }
        entries(folder, blackbox::FOLDER)
            .with_context(|| format!("cannot read {}", folder.display()))
    }

    fn rings(&self) -> io::Result<File> {
        match self {
            BlackBox::Folder(folder) => File::open(folder.join(blackbox::RINGS)),
            BlackBox::Handed(_, [rings, ..]) => rings.try_clone(),
        }
    }

    fn program(&self) -> io::Result<File> {
        match self {
            BlackBox::Folder(folder) => File::open(folder.join(blackbox::PROGRAM)),
            BlackBox::Handed(_, [.., program]) => program.try_clone(),
        }
    }

    /// Whether the black box's process is still running.
    pub fn is_in_use(&self) -> bool {
        self.rings()
            .is_ok_and(|rings| matches!(rings.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Whether the black box's process has recorded, and has then ended or called `exec`.
    pub fn is_abandoned(&self) -> bool {
        // A process takes the lock before it writes a journal.
        let has_begun = matches!(self, BlackBox::Handed(..))
            || self.journals().is_ok_and(|journals| !journals.is_empty());
        has_begun && !self.is_in_use()
    }

    /// Whether the process has given the box up, because all is delivered or a journal has failed.
    pub fn is_void(&self) -> bool {
        let own = if let BlackBox::Handed(handover, _) = self { handover.edition } else { 0 };
        let mut edition = [0; 8];
        let read = |rings: File| rings.read_exact_at(&mut edition, Arena::EDITION_OFFSET);
        self.rings().and_then(read).is_ok() && u64::from_ne_bytes(edition) != own
    }

    /// The id of the black box's process, and that of its stream.
    pub fn owner(&self) -> Option<(u32, u64)> {
        let folder = match self {
            BlackBox::Folder(folder) => folder,
            BlackBox::Handed(handover, _) => return Some((handover.pid, handover.stream)),
        };
        let name = folder.file_name()?.to_str()?.strip_prefix(blackbox::FOLDER)?;
        let (pid, stream) = name.split_once('-')?;
        Some((pid.parse().ok()?, u64::from_str_radix(stream, 16).ok()?))
    }

    /// Hands on the journal, and then what was still in the rings. `death` is recorded if it is
    /// this process's.
    pub fn replay(
        &self,
        death: Option<&Death>,
        mut take: impl FnMut(Recovered<'_>) -> Result<()>,
    ) -> Result<()> {
        let (mut program, mut shape, mut next_definitions) = (None, None, 0);
        ensure!(!self.is_void(), "its program has given it up");
        each_chunk(&self.program()?, "its description", |header, stored| {
            match header.kind {
                ChunkKind::PROGRAM => {
                    let (stream, program) =
                        program.insert((header.stream, meta::decode::<Program>(stored)?));
                    take(Recovered::Program(*stream, program))?;
                }
                ChunkKind::CHECKPOINT => {
                    shape = Some(meta::decode::<Shape>(&upgrade::shape(header, stored)?)?)
                }
                ChunkKind::DEFINITIONS if program.is_some() => {
                    next_definitions = header.sequence.saturating_add(1);
                    take(Recovered::Chunk(header, stored))?;
                }
                _ => {}
            }
            Ok(())
        })?;
        let (Some((stream, program)), Some(shape)) = (program, shape) else {
            bail!("its description is damaged")
        };
        ensure!(
            shape.version <= Shape::VERSION,
            "it has version {}, but this build reads version {}",
            shape.version,
            Shape::VERSION
        );
        ensure!((0..Event::MAX_TIME / 2).contains(&program.started), "its description is damaged");

        let words = self.read_rings(&shape)?;
        let arena = Arena::new(&words, shape.layout).context("its layout is damaged")?;
        let timebase = Timebase::new(Reading { ticks: Ticks(0), nanos: program.started }, 0);
        let mut drain = Drain::new(arena, stream, timebase);
        self.replay_journals(shape.version, &mut drain, &mut take)?;

        if let Some(death) = death.filter(|death| death.pid == program.pid) {
            drain.note_ending(death.time, death.cause, None);
        }
        drain.begin_sweep(true, true);
        let mut packer = drain.packer(CHUNK_EVENTS);
        while let Some(sealed) = drain.next_chunk(&mut packer) {
            for definitions in sealed.definitions.chunks(256) {
                let header = Header {
                    sequence: next_definitions,
                    ..Header::new(ChunkKind::DEFINITIONS, stream)
                };
                hand_on(&header.seal_lz4(&meta::encode_items(definitions)), &mut take)?;
                next_definitions = next_definitions.saturating_add(1);
            }
            hand_on(&sealed.bytes, &mut take)?;
        }
        Ok(())
    }

    fn read_rings(&self, shape: &Shape) -> Result<Vec<Word>> {
        let file = self.rings()?;
        let words = shape.layout.words();
        ensure!(
            words <= (file.metadata()?.len() / 8).min(u32::MAX.into()),
            "its rings are cut short"
        );
        // Most programs touch little of their rings, and the rest then takes no time and no memory.
        let rings: Vec<Word> = bytemuck::zeroed_vec(words as usize);
        let read = |range: std::ops::Range<usize>| {
            for (number, words) in rings[range.clone()].chunks(PIECE_WORDS).enumerate() {
                let mut bytes = vec![[0; 8]; words.len()];
                let offset = (range.start + number * PIECE_WORDS) * 8;
                file.read_exact_at(bytes.as_flattened_mut(), offset as u64)?;
                // A hole in the file takes no memory here either.
                for (word, bytes) in words.iter().zip(bytes).filter(|(_, bytes)| *bytes != [0; 8]) {
                    word.store(u64::from_ne_bytes(bytes), Relaxed);
                }
            }
            anyhow::Ok(())
        };
        let arena = Arena::new(&rings, shape.layout).context("its layout is damaged")?;
        read(0..Arena::HEADER_WORDS)?;
        arena.used_words().into_iter().try_for_each(read)?;
        Ok(rings)
    }

    /// The journals that hold anything, the oldest first.
    fn journals(&self) -> Result<Vec<File>> {
        let files: io::Result<Vec<_>> = match self {
            BlackBox::Folder(folder) => {
                entries(folder, blackbox::JOURNAL)?.iter().map(File::open).collect()
            }
            BlackBox::Handed(_, [_, journals @ .., _]) => {
                journals.iter().map(File::try_clone).collect()
            }
        };
        let mut journals = Vec::new();
        for file in files? {
            let len = file.metadata()?.len();
            if len > preamble::LEN as u64 {
                let first = match Scanner::new().next(&file, len)? {
                    Some((_, Found::Chunk(header))) => header.sequence,
                    _ => 0,
                };
                journals.push((first, file));
            }
        }
        journals.sort_by_key(|&(first, _)| first);
        Ok(journals.into_iter().map(|(_, file)| file).collect())
    }

    fn replay_journals(
        &self,
        version: u32,
        drain: &mut Drain<'_>,
        take: &mut impl FnMut(Recovered<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut has_checkpoint = false;
        for journal in self.journals()? {
            // A chunk counts only once its checkpoint follows. Until then the rings still hold it.
            let mut unconfirmed: Option<(Header, Vec<u8>)> = None;
            each_chunk(&journal, "a journal", |header, stored| {
                if header.kind == ChunkKind::EVENTS {
                    unconfirmed = Some((*header, stored.to_vec()));
                } else if header.kind == ChunkKind::CHECKPOINT {
                    drain.restore(meta::decode(&upgrade::checkpoint(version, stored)?)?);
                    has_checkpoint = true;
                    unconfirmed.take().map_or(Ok(()), |(header, stored)| {
                        take(Recovered::Chunk(&header, &stored))
                    })?;
                }
                Ok(())
            })?;
        }
        ensure!(has_checkpoint, "it has no journal");
        Ok(())
    }
}

fn hand_on(chunk: &[u8], take: &mut impl FnMut(Recovered<'_>) -> Result<()>) -> Result<()> {
    let (header, stored) =
        chunk.split_first_chunk::<HEADER_LEN>().context("a chunk has no header")?;
    take(Recovered::Chunk(&Header::parse(header, u32::MAX)?, stored))
}

/// The paths in `folder` whose names begin with `prefix`, in order.
fn entries(folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// Visits the whole chunks of a file. A cut is what a death leaves; other damage is an error, since
/// the rings could then not be read at the right place.
fn each_chunk(
    file: &File,
    what: &str,
    mut visit: impl FnMut(&Header, &[u8]) -> Result<()>,
) -> Result<()> {
    check_preamble(file)?;
    let (mut scanner, len) = (Scanner::new(), file.metadata()?.len());
    while let Some((offset, found)) = scanner.next(file, len)? {
        match found {
            Found::Chunk(header) => visit(&header, scanner.stored())?,
            Found::Damage => bail!("{what} is damaged at byte {offset}"),
        }
    }
    Ok(())
}
