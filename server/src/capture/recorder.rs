//! The state of a capture: who is connected, how far each has come, and the file.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tickscope_trace::index::ChunkFile;
use tickscope_trace::store::recover::{BlackBox, Death, Recovered};
use tickscope_trace::{Compression, Format};
use tickscope_wire::meta::{self, Position, Program, Reply};
use tickscope_wire::{ChunkKind, Header};

use super::Options;
use super::files::{Namer, Paths, cannot_write};
use super::quota::export_bytes_per_event;
use super::saver::Saver;
use crate::viewer::Subject;
use crate::{terminal, units};

/// How long a program whose connection broke still counts as present.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);

/// Tells a program's current connection from one that it has given up.
#[derive(Clone, Copy, PartialEq)]
pub struct Ticket {
    stream: u64,
    connection: u64,
}

struct Member {
    /// Its `delivered` is how far this capture has the stream.
    program: Program,
    connection: Option<u64>,
    /// It has said that its stream is whole.
    has_ended: bool,
    definitions: u64,
    definition_bytes: u64,
    /// Kept only where a later file will need them again.
    definition_chunks: Vec<Vec<u8>>,
    /// The number of the last file that it was introduced in.
    introduced_in: Option<u64>,
}

struct OpenFile {
    chunks: ChunkFile,
    paths: Paths,
    opened: Instant,
    has_events: bool,
    /// What its export is expected to take, where that counts towards its size.
    export_bytes: u64,
}

pub struct Recorder {
    namer: Namer,
    saver: Saver,
    /// Hears of each new file.
    pub shown: Option<Arc<Subject>>,
    compression: Option<Compression>,
    rotate_size: Option<u64>,
    /// Zero unless `rotate_size` is a share of the total, which exports count towards.
    export_bytes_per_event: u64,
    rotate_every: Option<Duration>,
    file: Option<OpenFile>,
    files_opened: u64,
    members: HashMap<u64, Member>,
    connections_seen: u64,
    connected: usize,
    /// Programs that left without a word, and until when they are expected back.
    expected: HashMap<u64, Instant>,
    zones: u64,
    failure: Option<anyhow::Error>,
    scratch: Vec<u8>,
}

impl Recorder {
    pub fn new(options: &Options) -> Result<Recorder> {
        let rotate_size = match (options.rotate_size, options.max_total) {
            (Some(size), Some(total)) if size > total / 2 => {
                anyhow::bail!("--max-total must be at least twice --rotate-size")
            }
            (size, total) => size.or(total.map(|total| total / 8)),
        };
        let allowance = options.max_total.map(|total| total - rotate_size.unwrap_or(0));
        Ok(Recorder {
            namer: Namer::new(options)?,
            saver: Saver::spawn(allowance, options.source.clone()),
            shown: None,
            compression: options.compression,
            rotate_size,
            export_bytes_per_event: match options.rotate_size {
                None => export_bytes_per_event(Format::of_name(&options.output)?),
                Some(_) => 0,
            },
            rotate_every: options.rotate_every.map(|nanos| Duration::from_nanos(nanos as u64)),
            file: None,
            files_opened: 0,
            members: HashMap::new(),
            connections_seen: 0,
            connected: 0,
            expected: HashMap::new(),
            zones: 0,
            failure: None,
            scratch: Vec::new(),
        })
    }

    pub fn connected(&self) -> usize {
        self.connected
    }

    /// Whether a capture has begun and its last program has left.
    pub fn is_over(&mut self) -> bool {
        self.expected.retain(|_, until| Instant::now() < *until);
        !self.members.is_empty() && self.connected == 0 && self.expected.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Why nothing more can be recorded.
    pub fn failure(&self) -> Option<String> {
        self.failure.as_ref().map(|failure| format!("{failure:#}"))
    }

    pub fn is_connected(&self, stream: u64) -> bool {
        self.members.get(&stream).is_some_and(|member| member.connection.is_some())
    }

    pub fn status(&self) -> String {
        let Some(file) = &self.file else { return "waiting for a program".into() };
        format!(
            "recording {}: {}, {}, {} in {}",
            units::counted(self.connected as u64, "program"),
            indicatif::FormattedDuration(file.opened.elapsed()),
            units::counted(self.zones, "zone"),
            units::size(file.chunks.written()),
            file.paths.tick.display(),
        )
    }

    /// Takes a program in, or back in, and tells it where to go on.
    pub fn join(&mut self, stream: u64, program: Program) -> (Ticket, Reply) {
        self.connections_seen += 1;
        self.expected.remove(&stream);
        let member = self.members.entry(stream).or_insert(Member {
            program,
            connection: None,
            has_ended: false,
            definitions: 0,
            definition_bytes: 0,
            definition_chunks: Vec::new(),
            introduced_in: None,
        });
        self.connected += usize::from(member.connection.replace(self.connections_seen).is_none());
        let welcome = Reply::Welcome {
            definitions: member.definitions,
            events: member.program.delivered.sequence,
            revision: meta::REVISION,
        };
        (Ticket { stream, connection: self.connections_seen }, welcome)
    }

    pub fn is_current(&self, ticket: Ticket) -> bool {
        self.members
            .get(&ticket.stream)
            .is_some_and(|member| member.connection == Some(ticket.connection))
    }

    /// A program has gone: `for_good`, or perhaps only its connection.
    pub fn leave(&mut self, ticket: Ticket, for_good: bool) {
        if self.is_current(ticket)
            && let Some(member) = self.members.get_mut(&ticket.stream)
        {
            (member.connection, member.has_ended) = (None, for_good);
            self.connected -= 1;
            if !for_good {
                self.expected.insert(ticket.stream, Instant::now() + RECONNECT_GRACE);
            }
        }
    }

    /// The bytes of names that a program has sent.
    pub fn definition_bytes(&self, ticket: Ticket) -> u64 {
        self.members.get(&ticket.stream).map_or(0, |member| member.definition_bytes)
    }

    /// Writes a checked chunk, unless it is here already, and returns the number of the next
    /// events chunk. `None` once the file has failed.
    pub fn append(&mut self, ticket: Ticket, header: &Header, stored: &[u8]) -> Option<u64> {
        if self.failure.is_none() {
            self.failure = self.write(ticket.stream, header, stored).err();
        }
        let member = self.members.get(&ticket.stream).filter(|_| self.failure.is_none())?;
        Some(member.program.delivered.sequence)
    }

    fn write(&mut self, stream: u64, header: &Header, stored: &[u8]) -> Result<()> {
        let is_events = header.kind == ChunkKind::EVENTS;
        if is_events && self.is_due_to_rotate() {
            self.close_file();
        }
        let member = self.members.get_mut(&stream).context("an unknown program")?;
        if header.sequence
            < if is_events { member.program.delivered.sequence } else { member.definitions }
        {
            return Ok(());
        }
        let chunk = match self.compression {
            Some(compression) => compression.reseal(header, stored, &mut self.scratch)?,
            None => [&header.to_bytes(), stored].concat(),
        };

        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let (file, paths) = self.namer.create()?;
                let chunks = ChunkFile::new(file).with_context(|| cannot_write(&paths.tick))?;
                self.files_opened += 1;
                if let Some(subject) = &self.shown {
                    subject.follow(&paths.tick, chunks.follower()?);
                }
                none.insert(OpenFile {
                    chunks,
                    paths,
                    opened: Instant::now(),
                    has_events: false,
                    export_bytes: 0,
                })
            }
        };
        let mut append = |chunk: &[u8]| {
            file.chunks.append(chunk).map_err(|error| {
                anyhow::anyhow!(
                    "{}: {error}; what it holds so far is kept, and opens as it is",
                    cannot_write(&file.paths.tick)
                )
            })
        };
        if member.introduced_in.replace(self.files_opened) != Some(self.files_opened) {
            append(&meta::chunk(ChunkKind::PROGRAM, stream, &member.program))?;
            member.definition_chunks.iter().try_for_each(|chunk| append(chunk))?;
        }
        append(&chunk)?;

        if is_events {
            self.zones =
                self.zones.saturating_add(header.zones_after.saturating_sub(header.zones_before));
            member.program.delivered = Position::after(header);
            file.has_events = true;
            file.export_bytes += u64::from(header.events) * self.export_bytes_per_event;
        } else {
            member.definitions = header.sequence.saturating_add(1);
            member.definition_bytes += u64::from(header.raw_len.max(header.stored_len));
            if self.rotate_size.is_some() || self.rotate_every.is_some() {
                member.definition_chunks.push(chunk);
            }
        }
        Ok(())
    }

    /// Adds what a dead program's black box holds beyond what it delivered.
    pub fn recover(&mut self, black_box: &BlackBox, death: Option<&Death>) -> Result<()> {
        let mut ticket = None;
        let replayed = black_box.replay(death, |part| {
            match part {
                Recovered::Program(stream, program) => {
                    ticket = Some(self.join(stream, program.clone()).0)
                }
                Recovered::Chunk(header, stored) => {
                    _ = ticket.and_then(|ticket| self.append(ticket, header, stored))
                }
            }
            Ok(())
        });
        ticket.into_iter().for_each(|ticket| self.leave(ticket, true));
        replayed
    }

    /// Writes a whole chunk of a stream that the collector makes itself.
    pub fn append_own(&mut self, program: &Program, chunk: &[u8]) {
        let Some((Ok(header), stored)) = chunk
            .split_first_chunk()
            .map(|(header, stored)| (Header::parse(header, u32::MAX), stored))
        else {
            return;
        };
        let ticket = self.join(header.stream, program.clone()).0;
        self.append(ticket, &header, stored);
        self.leave(ticket, true);
    }

    fn is_due_to_rotate(&self) -> bool {
        self.file.as_ref().filter(|file| file.has_events).is_some_and(|file| {
            self.rotate_size.is_some_and(|size| file.chunks.written() + file.export_bytes >= size)
                || self.rotate_every.is_some_and(|period| file.opened.elapsed() >= period)
        })
    }

    fn close_file(&mut self) {
        self.zones = 0;
        if let Some(file) = self.file.take() {
            self.saver.save(file.chunks, file.paths);
        }
    }

    /// Ends the capture, and has it saved in the background.
    pub fn end_capture(&mut self) {
        let is_cut_off = |member: &&Member| member.connection.is_none() && !member.has_ended;
        let mut cut_off = self.members.values().filter(is_cut_off);
        if let Some(Member { program: Program { name, pid, .. }, .. }) = cut_off.next() {
            let others = Some(cut_off.count() as u64).filter(|&count| count > 0);
            let others =
                others.map(|count| format!(" and of {}", units::counted(count, "other program")));
            terminal::note(format_args!(
                "warning: the end of {name} ({pid}){} is missing, as after a kill or an `exec`; `collector run` keeps it",
                others.unwrap_or_default()
            ));
        }
        self.close_file();
        (self.members, self.expected, self.connected) = (HashMap::new(), HashMap::new(), 0);
    }

    /// Ends the capture and waits until all is saved. Returns whether anything was recorded.
    pub fn finish(mut self) -> Result<bool> {
        if let Some(failure) = self.failure.take() {
            let _ = self.saver.wait();
            return Err(failure);
        }
        self.end_capture();
        self.saver.wait().map(|()| self.files_opened > 0)
    }
}
