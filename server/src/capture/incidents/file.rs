//! The file of one incident. It is written as the chunks come, so that it outlasts the collector.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::Result;
use tickscope_trace::Nanos;
use tickscope_wire::incident::{Incident, MAX_LISTED, Trigger, TriggerKind};
use tickscope_wire::meta::{self, Definition, Position, Program};
use tickscope_wire::{ChunkKind, Header};

use super::history::{Chunk, History, StreamHistory};
use crate::capture::outputs::{OpenFile, Outputs};

/// How much of a stream the file has.
#[derive(Default)]
struct Progress {
    definitions: usize,
    next_sequence: u64,
}

/// The triggers of one stream.
#[derive(Default)]
struct Reasons {
    incident: Incident,
    /// How many of its triggers the file tells of.
    told: usize,
    /// The chunk with the trigger that the file was begun for. The file has it, whatever its size.
    sequence: Option<u64>,
}

pub(super) struct IncidentFile {
    pub file: OpenFile,
    /// The stretch to keep, on the wall clock.
    pub from: Nanos,
    pub until: Nanos,
    /// No later trigger moves `until` past this.
    pub latest: Nanos,
    /// By then all its chunks have arrived, and no trigger can overlap it any more.
    pub deadline: Instant,
    max_bytes: u64,
    /// Some of its time had no room within `max_bytes`.
    pub is_cut: bool,
    progress: HashMap<u64, Progress>,
    reasons: HashMap<u64, Reasons>,
}

impl IncidentFile {
    pub(super) fn new(file: OpenFile, from: Nanos, latest: Nanos, max_bytes: u64) -> IncidentFile {
        let (until, deadline) = (from, Instant::now());
        IncidentFile {
            file,
            from,
            until,
            latest,
            deadline,
            max_bytes,
            is_cut: Default::default(),
            progress: Default::default(),
            reasons: Default::default(),
        }
    }

    /// Takes a trigger that was found in the chunk `sequence` of a stream, after `skipped` that got no
    /// file. Returns whether it is one of those that are described.
    pub(super) fn note(
        &mut self,
        (stream, sequence): (u64, u64),
        trigger: &Trigger,
        skipped: u64,
    ) -> bool {
        let listed: usize = self.reasons.values().map(|it| it.incident.triggers.len()).sum();
        let reasons = self.reasons.entry(stream).or_default();
        reasons.incident.skipped += skipped;
        let is_listed =
            listed < MAX_LISTED || trigger.kind == TriggerKind::Crash && listed < 2 * MAX_LISTED;
        if is_listed {
            reasons.incident.triggers.push(trigger.clone());
        } else {
            reasons.incident.unlisted += 1;
        }
        if listed == 0 {
            reasons.sequence = Some(sequence);
        }
        is_listed
    }

    /// Begins anew, with an earlier start.
    pub(super) fn rewind(&mut self, from: Nanos, outputs: &mut Outputs) -> Result<()> {
        self.from = from;
        self.progress.clear();
        self.reasons.values_mut().for_each(|reasons| reasons.told = 0);
        outputs.empty(&mut self.file)
    }

    /// Writes what all streams have of its time. Those with triggers come first, in case room runs out.
    pub(super) fn fill(&mut self, history: &History, outputs: &mut Outputs) -> Result<()> {
        let mut streams: Vec<_> = history.streams.iter().collect();
        streams.sort_by_key(|(id, stream)| {
            (!self.reasons.contains_key(id), stream.program.started_wall)
        });
        streams.into_iter().try_for_each(|(&id, stream)| self.fill_from(id, stream, outputs))
    }

    /// The same for one stream. It leaves no hole between the chunks that it writes.
    pub(super) fn fill_from(
        &mut self,
        id: u64,
        stream: &StreamHistory,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let needed = self.reasons.get(&id).and_then(|reasons| reasons.sequence);
        let is_needed = |chunk: &Chunk| Some(chunk.header.sequence) == needed;
        let first = match self.progress.get(&id) {
            Some(it) => Some(
                stream.chunks.partition_point(|chunk| chunk.header.sequence < it.next_sequence),
            ),
            None => {
                stream.chunks.iter().position(|chunk| chunk.until >= self.from || is_needed(chunk))
            }
        };
        let Some(chunks) = first.map(|first| stream.chunks.range(first..)) else { return Ok(()) };
        let last = chunks.clone().rposition(|chunk| chunk.from <= self.until || is_needed(chunk));
        for chunk in chunks.take(last.map_or(0, |last| last + 1)) {
            if self.file.written() + chunk.bytes() > self.max_bytes
                && Some(chunk.header.sequence) > needed
            {
                self.is_cut = true;
                break;
            }
            self.write(stream, chunk, outputs)?;
        }
        self.tell_triggers(id)
    }

    fn write(
        &mut self,
        stream: &StreamHistory,
        Chunk { header, stored, .. }: &Chunk,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let mut opening = None;
        if !self.progress.contains_key(&header.stream) {
            opening = stream.watcher.open_events_before(header);
            let sequence = opening.as_ref().map_or(header, |(own, _)| own).sequence;
            let delivered = Position { sequence, zones: header.zones_before, time: header.start };
            let program = Program { delivered, ..stream.program.clone() };
            self.file.append(&meta::chunk(ChunkKind::PROGRAM, header.stream, &program))?;
        }
        let progress = self.progress.entry(header.stream).or_default();
        for (header, stored) in stream.definitions.iter().skip(progress.definitions) {
            self.file.append(&outputs.sealed(header, stored)?)?;
        }
        *progress = Progress {
            definitions: stream.definitions.len(),
            next_sequence: header.sequence.saturating_add(1),
        };
        opening.into_iter().try_for_each(|(_, chunk)| self.file.append(&chunk))?;
        self.file.append(&outputs.sealed(header, stored)?)
    }

    fn tell_triggers(&mut self, id: u64) -> Result<()> {
        let Some(Reasons { incident, told, .. }) = self.reasons.get_mut(&id) else { return Ok(()) };
        let triggers = incident.triggers[*told..].to_vec();
        if triggers.is_empty() || !self.progress.contains_key(&id) {
            return Ok(());
        }
        *told = incident.triggers.len();
        self.file.append(&definition(id, Incident { triggers, ..Incident::default() }))
    }

    /// Adds the counts of triggers, which are known only at the end.
    pub(super) fn end(&mut self) -> Result<()> {
        for (&id, Reasons { incident, .. }) in &self.reasons {
            if incident.unlisted + incident.skipped > 0 && self.progress.contains_key(&id) {
                self.file
                    .append(&definition(id, Incident { triggers: Vec::new(), ..*incident }))?;
            }
        }
        Ok(())
    }
}

fn definition(stream: u64, incident: Incident) -> Vec<u8> {
    let items = meta::encode_items([Definition::Incident(incident)]);
    Header::new(ChunkKind::DEFINITIONS, stream).seal_plain(&items)
}
