//! The state of a capture: who is connected, and how far each has come.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tickscope_trace::store::recover::{BlackBox, Death, Recovered};
use tickscope_wire::meta::{self, Position, Program, Reply};
use tickscope_wire::{Batch, Cause, ChunkKind, Event, Header, Kind, columns};

use super::arrival::{Arrival, Preparation};
use super::incidents::IncidentWriter;
use super::outputs::Outputs;
use super::rotation::Rotation;
use super::{KeepOptions, Options};
use crate::viewer::{RunList, Viewer};
use crate::{system, terminal, units};

/// How long a program whose connection broke still counts as present.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);

/// How long the place of such a program in its stream is remembered, so that it need send nothing twice.
const BROKEN_LINK_MEMORY: Duration = Duration::from_secs(600);

/// Tells a program's current connection from one that it has given up.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ticket {
    stream: u64,
    connection: u64,
}

struct Member {
    /// Its `delivered` is how far this capture has the stream.
    program: Program,
    connection: Option<u64>,
    /// It has said that its stream is whole.
    has_ended: bool,
    /// Its black box has been read, so a connection that comes now has waited since before its end.
    is_recovered: bool,
    definitions: u64,
    definition_bytes: u64,
}

/// What of a capture is saved.
enum Storage {
    All(Box<Rotation>),
    Incidents(Box<IncidentWriter>),
}

/// The recorder, for the threads that receive.
#[derive(Clone)]
pub(super) struct SharedRecorder(Arc<Mutex<Recorder>>);

impl SharedRecorder {
    pub(super) fn new(recorder: Recorder) -> SharedRecorder {
        SharedRecorder(Arc::new(recorder.into()))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Recorder> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The recorder, unless another thread still has it.
    pub(super) fn into_inner(self) -> Option<Recorder> {
        Arc::into_inner(self.0)?.into_inner().ok()
    }
}

pub(crate) struct Recorder {
    pub(super) preparation: Preparation,
    outputs: Outputs,
    storage: Storage,
    members: HashMap<u64, Member>,
    /// A program has joined the current capture.
    has_begun: bool,
    has_recorded: bool,
    connections_seen: u64,
    connected: usize,
    /// Programs that left without a word, and until when they are expected back.
    expected: HashMap<u64, Instant>,
    /// Programs that have gone for good, and until when they are remembered.
    gone: HashMap<u64, Instant>,
    failure: Option<anyhow::Error>,
}

impl Recorder {
    pub(crate) fn new(options: &Options, keep: &KeepOptions) -> Result<Recorder> {
        let (open_bytes, storage) = if keep.is_on() {
            let incidents = IncidentWriter::new(keep, options.max_total);
            (incidents.open_bytes(), Storage::Incidents(incidents.into()))
        } else {
            let rotation = Rotation::new(options)?;
            (rotation.open_bytes(), Storage::All(rotation.into()))
        };
        Ok(Recorder {
            preparation: match &storage {
                Storage::All(rotation) => {
                    Preparation { compression: options.compression, is_watched: rotation.rotates() }
                }
                Storage::Incidents(_) => Preparation { compression: None, is_watched: true },
            },
            outputs: Outputs::new(options, open_bytes)?,
            storage,
            members: HashMap::new(),
            has_begun: false,
            has_recorded: false,
            connections_seen: 0,
            connected: 0,
            expected: HashMap::new(),
            gone: HashMap::new(),
            failure: None,
        })
    }

    /// Starts the viewer, if that was asked for.
    pub(crate) fn start_viewer(&mut self, options: &Options) -> Result<()> {
        if !options.view {
            return Ok(());
        }
        let has_incidents = matches!(self.storage, Storage::Incidents(_));
        let run_list = RunList::of_a_capture(options.source.clone(), has_incidents);
        let run_list = self.outputs.shown.insert(run_list.into()).clone();
        Viewer::bind(&options.viewer)?.show(run_list)
    }

    pub(crate) fn connected(&self) -> usize {
        self.connected
    }

    /// Whether a capture has begun and its last program has left.
    pub(super) fn is_over(&self) -> bool {
        self.has_begun && self.connected == 0 && self.expected.is_empty()
    }

    /// Gives an ending to each program of this machine that has died without one, and without a black box. It
    /// is not waited for, so that its next run is a capture of its own.
    pub(super) fn end_the_dead(&mut self, has_box: impl Fn(u64) -> bool) {
        let is_dead = |&stream: &u64, _: &mut _| {
            let member = self.members.get(&stream).filter(|_| !has_box(stream));
            member.is_some_and(|member| system::has_ended(&member.program))
        };
        for (stream, _) in self.expected.extract_if(is_dead).collect::<Vec<_>>() {
            self.note_vanishing(stream);
            self.end_stream(stream, false);
        }
    }

    /// Ends a stream with an event that says that its program is gone. An earlier ending goes before that one.
    fn note_vanishing(&mut self, stream: u64) {
        let Some(member) = self.members.get(&stream) else { return };
        let Position { sequence, zones, time } = member.program.delivered;
        let ending =
            Event { kind: Kind::Ending, start: time, value: Cause::VANISHED.0, ..Event::default() };
        let header = Header {
            sequence,
            zones_before: zones,
            zones_after: zones,
            start: time,
            end: time,
            events: 1,
            ..Header::new(ChunkKind::EVENTS, stream)
        };
        let chunk =
            columns::encode(&Batch { events: vec![ending], ..Batch::default() }).seal_lz4(header);
        if let Some(header) = Header::of_own_chunk(&chunk).filter(|_| sequence > 0) {
            self.append(self.preparation.apply(header, chunk));
        }
    }

    /// Does what is due with the passing of time.
    pub(super) fn tidy(&mut self) {
        let gone: Vec<_> = self.expected.extract_if(|_, until| *until <= Instant::now()).collect();
        for (stream, _) in gone {
            self.end_stream(stream, false);
        }
        let forgotten = match &mut self.storage {
            Storage::Incidents(incidents) => incidents.tidy(&mut self.outputs),
            Storage::All(rotation) => {
                let due = self.gone.extract_if(|_, until| *until <= Instant::now());
                due.map(|(stream, _)| stream).inspect(|&stream| rotation.forget(stream)).collect()
            }
        };
        for stream in forgotten {
            self.members.remove(&stream);
        }
    }

    fn end_stream(&mut self, stream: u64, is_whole: bool) {
        match &mut self.storage {
            Storage::Incidents(incidents) => {
                incidents.end_stream(stream, is_whole, &mut self.outputs)
            }
            Storage::All(_) => {
                let memory = if is_whole { RECONNECT_GRACE } else { BROKEN_LINK_MEMORY };
                self.gone.insert(stream, Instant::now() + memory);
            }
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Why nothing more can be recorded.
    pub(crate) fn failure(&self) -> Option<String> {
        self.failure.as_ref().map(|failure| format!("{failure:#}"))
    }

    pub(super) fn is_connected(&self, stream: u64) -> bool {
        self.members.get(&stream).is_some_and(|member| member.connection.is_some())
    }

    pub(super) fn is_recovered(&self, stream: u64) -> bool {
        self.members.get(&stream).is_some_and(|member| member.is_recovered)
    }

    pub(super) fn status(&self) -> String {
        let details = match &self.storage {
            Storage::All(rotation) => rotation.status(),
            Storage::Incidents(incidents) => {
                self.has_begun.then(|| incidents.status(&self.outputs))
            }
        };
        details.map_or("waiting for a program".into(), |details| {
            format!("recording {}: {details}", units::counted(self.connected as u64, "program"))
        })
    }

    fn member(&mut self, stream: u64, program: &Program) -> &mut Member {
        self.members.entry(stream).or_insert_with(|| Member {
            program: program.clone(),
            connection: None,
            has_ended: false,
            is_recovered: false,
            definitions: 0,
            definition_bytes: 0,
        })
    }

    /// Takes a program in, or back in, and tells it where to go on.
    pub(super) fn join(&mut self, stream: u64, program: &Program) -> (Ticket, Reply) {
        self.connections_seen += 1;
        self.has_begun = true;
        self.expected.remove(&stream);
        self.gone.remove(&stream);
        if let Storage::Incidents(incidents) = &mut self.storage {
            incidents.expect_more(stream);
        }
        let connection = self.connections_seen;
        let member = self.member(stream, program);
        let is_new = member.connection.replace(connection).is_none();
        let welcome = Reply::Welcome {
            definitions: member.definitions,
            events: member.program.delivered.sequence,
            revision: meta::REVISION,
        };
        self.connected += usize::from(is_new);
        (Ticket { stream, connection }, welcome)
    }

    pub(super) fn is_current(&self, ticket: Ticket) -> bool {
        self.members
            .get(&ticket.stream)
            .is_some_and(|member| member.connection == Some(ticket.connection))
    }

    /// A program has gone: `for_good`, or perhaps only its connection.
    pub(super) fn leave(&mut self, ticket: Ticket, for_good: bool) {
        if self.is_current(ticket)
            && let Some(member) = self.members.get_mut(&ticket.stream)
        {
            (member.connection, member.has_ended) = (None, for_good);
            self.connected -= 1;
            if for_good {
                self.end_stream(ticket.stream, true);
            } else {
                self.expected.insert(ticket.stream, Instant::now() + RECONNECT_GRACE);
            }
        }
    }

    /// The bytes of names that a program has sent.
    pub(super) fn definition_bytes(&self, ticket: Ticket) -> u64 {
        self.members.get(&ticket.stream).map_or(0, |member| member.definition_bytes)
    }

    /// Takes a checked chunk of a member, unless it is here already, and returns the number of the
    /// next events chunk. `None` once the file has failed.
    pub(super) fn append(&mut self, mut arrival: Arrival) -> Option<u64> {
        if self.failure.is_none() {
            self.failure = self.write(&mut arrival).err();
            self.failure.iter().for_each(|failure| self.outputs.show_failure(failure));
        }
        let member = self.members.get(&arrival.header.stream).filter(|_| self.failure.is_none())?;
        Some(member.program.delivered.sequence)
    }

    fn write(&mut self, arrival: &mut Arrival) -> Result<()> {
        let header = &{ arrival.header };
        let member = self.members.get_mut(&header.stream).context("an unknown program")?;
        let is_events = header.kind == ChunkKind::EVENTS;
        let wanted = if is_events { member.program.delivered.sequence } else { member.definitions };
        if header.sequence < wanted {
            return Ok(());
        }
        self.has_recorded = true;
        match &mut self.storage {
            Storage::All(rotation) => rotation.add(&member.program, arrival, &mut self.outputs)?,
            Storage::Incidents(incidents) => {
                incidents.add(&member.program, arrival, &mut self.outputs)?
            }
        }
        if is_events {
            member.program.delivered = Position::after(header);
        } else {
            member.definitions = header.sequence.saturating_add(1);
            member.definition_bytes += u64::from(header.raw_len.max(header.stored_len));
        }
        Ok(())
    }

    /// Adds what a dead program's black box holds beyond what it delivered.
    pub(super) fn recover(&mut self, black_box: &BlackBox, death: Option<&Death>) -> Result<()> {
        let mut ticket = None;
        let replayed = black_box.replay(death, |part| {
            match part {
                Recovered::Program(stream, program) => ticket = Some(self.join(stream, program).0),
                Recovered::Chunk(header, stored) => {
                    self.append(
                        self.preparation.apply(*header, [&header.to_bytes(), stored].concat()),
                    );
                }
            }
            Ok(())
        });
        if let Some(ticket) = ticket {
            self.note_vanishing(ticket.stream);
            self.end_stream(ticket.stream, false);
            self.leave(ticket, true);
            self.members.entry(ticket.stream).and_modify(|member| member.is_recovered = true);
        }
        replayed
    }

    /// Takes a whole chunk of a stream that the collector makes itself.
    pub(crate) fn append_own(&mut self, program: &Program, chunk: Vec<u8>) {
        let Some(header) = Header::of_own_chunk(&chunk) else { return };
        if header.kind == ChunkKind::END {
            return self.end_stream(header.stream, true);
        }
        self.member(header.stream, program).has_ended = true;
        self.append(self.preparation.apply(header, chunk));
    }

    /// Ends the capture, and has it saved in the background.
    pub(crate) fn end_capture(&mut self) {
        let is_cut_off = |member: &&Member| member.connection.is_none() && !member.has_ended;
        let mut cut_off = self.members.values().filter(is_cut_off);
        if let Some(Member { program: Program { name, pid, .. }, .. }) = cut_off.next() {
            let others = Some(cut_off.count() as u64).filter(|&count| count > 0);
            let others =
                others.map(|count| format!(" and of {}", units::counted(count, "other program")));
            terminal::note(format_args!(
                "warning: the end of {name} ({pid}){} is missing, as after a kill or an `exec`",
                others.unwrap_or_default()
            ));
        }
        std::mem::take(&mut self.expected).into_keys().for_each(|it| self.end_stream(it, false));
        match &mut self.storage {
            Storage::All(rotation) => rotation.end_capture(&mut self.outputs),
            Storage::Incidents(incidents) => incidents.end_capture(&mut self.outputs),
        }
        (self.members, self.gone, self.connected, self.has_begun) = Default::default();
    }

    /// Ends the capture and waits until all is saved. Returns whether anything was recorded.
    pub(super) fn finish(mut self) -> Result<bool> {
        if let Some(failure) = self.failure.take() {
            let _ = self.outputs.finish();
            return Err(failure);
        }
        self.end_capture();
        let files = self.outputs.opened;
        self.outputs.finish()?;
        if let Storage::Incidents(incidents) = &self.storage {
            let failures = units::counted(incidents.failures, "incident");
            ensure!(incidents.failures == 0, "{failures} could not be saved in full");
            if files == 0 && self.has_recorded {
                terminal::note("there was no trigger, so nothing was saved");
            }
        }
        Ok(self.has_recorded)
    }
}
