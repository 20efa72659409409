//! The names, and the newest chunks: what a new connection or a snapshot is made from.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::SystemTime;

use tickscope_wire::meta::{self, Definition, Position, Program};
use tickscope_wire::{ChunkKind, Header, Nanos, preamble};

use crate::on::state::runtime::Chunk;
use crate::on::state::{MAX_LABEL, prefix};
use crate::on::sys;

/// What keeping a chunk costs besides its bytes.
const CHUNK_OVERHEAD: usize = 160;

/// Who this process is in a trace.
#[derive(Clone)]
pub(crate) struct Identity {
    pub stream: u64,
    pub program: Program,
}

impl Identity {
    pub(crate) fn new(started: Nanos) -> Identity {
        let wall = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |wall| wall.as_nanos() as i64);
        let started_wall = wall - (sys::monotonic() - started);
        let executable = std::env::current_exe().unwrap_or_default();
        let name = executable.file_name().unwrap_or_default().to_string_lossy();
        let program = Program {
            pid: std::process::id(),
            name: prefix(&name, MAX_LABEL).to_owned(),
            boot_id: meta::system_identity("self"),
            started,
            started_wall,
            delivered: Position { time: started, ..Position::default() },
            is_sampled: false,
        };
        // A forked child inherits the hasher's keys, so the process and the time go in too.
        let stream = RandomState::new().hash_one((program.pid, started_wall)) | 1;
        Identity { stream, program }
    }

    /// How a `.tick` file of this program begins. What lies before `from` is not missing from it.
    pub(crate) fn file_start(&self, from: Option<Position>) -> Vec<u8> {
        let delivered = from.unwrap_or(self.program.delivered);
        let program = Program { delivered, ..self.program.clone() };
        [&preamble::bytes(), &*meta::chunk(ChunkKind::PROGRAM, self.stream, &program)].concat()
    }

    /// A chunk of definitions with this number.
    pub(crate) fn definitions_chunk(&self, sequence: u64, definitions: &[Definition]) -> Vec<u8> {
        let header = Header { sequence, ..Header::new(ChunkKind::DEFINITIONS, self.stream) };
        header.seal_lz4(&meta::encode_items(definitions))
    }

    pub(crate) fn end_chunk(&self) -> Vec<u8> {
        Header::new(ChunkKind::END, self.stream).seal_plain(&[])
    }
}

pub(crate) struct Backlog {
    pub identity: Identity,
    definitions: Vec<Chunk>,
    /// Consecutive chunks. Written ones stay for as long as there is room, for snapshots.
    chunks: VecDeque<(Position, Chunk)>,
    /// The place before the oldest of `chunks`.
    start: Position,
    bytes: usize,
    limit: usize,
    written: Position,
    /// Whether a chunk was dropped before anybody had written it.
    pub has_lost: bool,
}

impl Backlog {
    pub(crate) fn new(identity: Identity, limit: usize) -> Backlog {
        let written = identity.program.delivered;
        Backlog {
            identity,
            definitions: Vec::new(),
            chunks: VecDeque::new(),
            start: written,
            bytes: 0,
            limit,
            written,
            has_lost: false,
        }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    /// The place up to which a collector or the file has the stream.
    pub(crate) fn written(&self) -> Position {
        self.written
    }

    /// The place before the first chunk that is kept and reaches `time`.
    pub(crate) fn position_at(&self, time: Nanos) -> Position {
        let earlier = self.chunks.partition_point(|(after, _)| after.time < time);
        self.chunks.get(earlier.wrapping_sub(1)).map_or(self.start, |&(after, _)| after)
    }

    pub(crate) fn define(&mut self, definitions: &[Definition]) -> Chunk {
        let sequence = self.definitions.len() as u64;
        let chunk = Arc::new(self.identity.definitions_chunk(sequence, definitions));
        self.definitions.push(chunk.clone());
        chunk
    }

    pub(crate) fn definitions(&self) -> &[Chunk] {
        &self.definitions
    }

    /// The first chunk numbered `sequence` or later, and the number after it.
    pub(crate) fn events_from(&self, sequence: u64) -> Option<(u64, &Chunk)> {
        let index = usize::try_from(sequence.saturating_sub(self.start.sequence)).ok()?;
        self.chunks.get(index).map(|(after, chunk)| (after.sequence, chunk))
    }

    /// Adds a chunk, and forgets the oldest ones past the limit.
    pub(crate) fn push(&mut self, header: Header, chunk: Vec<u8>, keep_unwritten: bool) {
        self.bytes += chunk.len() + CHUNK_OVERHEAD;
        self.chunks.push_back((Position::after(&header), Arc::new(chunk)));
        while self.bytes > self.limit
            && self.chunks.len() > 1
            && !(keep_unwritten && self.is_full_of_unwritten())
            && let Some((after, oldest)) = self.chunks.pop_front()
        {
            self.has_lost |= after.sequence > self.written.sequence;
            (self.start, self.bytes) = (after, self.bytes - oldest.len() - CHUNK_OVERHEAD);
        }
    }

    pub(crate) fn unwritten(&self) -> impl Iterator<Item = &(Position, Chunk)> {
        let written = self.written.sequence.saturating_sub(self.start.sequence);
        self.chunks.range((written as usize).min(self.chunks.len())..)
    }

    /// How much of the limit the chunks take that are not written yet.
    pub(crate) fn unwritten_share(&self) -> f32 {
        let bytes = self.unwritten().map(|(_, chunk)| chunk.len() + CHUNK_OVERHEAD);
        bytes.sum::<usize>() as f32 / self.limit as f32
    }

    /// When the oldest of those was sealed.
    pub(crate) fn oldest_unwritten(&self) -> Option<Nanos> {
        self.unwritten().next().map(|(after, _)| after.time)
    }

    pub(crate) fn is_full_of_unwritten(&self) -> bool {
        self.bytes > self.limit && self.start.sequence >= self.written.sequence
    }

    /// Notes that every chunk numbered below `sequence` is written.
    pub(crate) fn acknowledge(&mut self, sequence: u64) {
        let known = self.chunks.partition_point(|(after, _)| after.sequence <= sequence);
        if let Some(&(after, _)) = self.chunks.get(known.wrapping_sub(1))
            && after.sequence > self.written.sequence
        {
            self.written = after;
        }
    }

    /// The parts of a `.tick` file with the time from `since` on, or with all that is kept.
    pub(crate) fn history(&self, since: Option<Nanos>) -> VecDeque<Chunk> {
        let from = since.map(|time| self.position_at(time));
        let mut progress = Progress::from(from);
        let middle = std::iter::from_fn(|| progress.next(self));
        let [start, end] =
            [self.identity.file_start(from), self.identity.end_chunk()].map(Arc::new);
        [start].into_iter().chain(middle).chain([end]).collect()
    }
}

/// How much of a backlog a connection or a file has been handed.
pub(super) struct Progress {
    pub definitions: u64,
    pub events: u64,
}

impl Progress {
    /// The progress of a receiver that has no definitions, and has the events before `position`.
    pub(super) fn from(position: Option<Position>) -> Progress {
        Progress { definitions: 0, events: position.unwrap_or_default().sequence }
    }

    /// The next chunk to hand over. Names go ahead of the events that use them.
    pub(super) fn next(&mut self, backlog: &Backlog) -> Option<Chunk> {
        if let Some(chunk) = backlog.definitions().get(self.definitions as usize) {
            self.definitions += 1;
            return Some(chunk.clone());
        }
        let (after, chunk) = backlog.events_from(self.events)?;
        self.events = after;
        Some(chunk.clone())
    }
}
