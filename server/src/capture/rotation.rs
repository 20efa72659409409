//! Writes all of a capture, into one file or into one after another.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tickscope_trace::Format;
use tickscope_trace::index::Watcher;
use tickscope_wire::meta::{self, Position, Program};
use tickscope_wire::{ChunkKind, Header};

use super::Options;
use super::arrival::Arrival;
use super::outputs::{OpenFile, Outputs, SHARES_OF_TOTAL};
use super::quota::export_bytes_per_event;
use crate::units;

struct RotatedStream {
    /// Knows what is open, where a later file must tell of that.
    watcher: Watcher,
    /// Kept only where a later file will need them again.
    definitions: Vec<Vec<u8>>,
    /// The number of the last file that it was introduced in.
    introduced_in: Option<u64>,
}

impl RotatedStream {
    /// Writes what a file needs to open alone: the program, its names, and all that it has open.
    fn introduce(&self, id: u64, program: &Program, file: &mut OpenFile) -> Result<()> {
        let Position { sequence, zones, time } = program.delivered;
        let next = Header {
            sequence,
            zones_before: zones,
            start: time,
            ..Header::new(ChunkKind::EVENTS, id)
        };
        let opening = self.watcher.open_events_before(&next);
        let sequence = opening.as_ref().map_or(sequence, |(header, _)| header.sequence);
        let program = Program { delivered: Position { sequence, zones, time }, ..program.clone() };
        file.append(&meta::chunk(ChunkKind::PROGRAM, id, &program))?;
        let opening = opening.iter().map(|(_, chunk)| chunk);
        self.definitions.iter().chain(opening).try_for_each(|chunk| file.append(chunk))
    }
}

struct Current {
    file: OpenFile,
    opened: Instant,
    has_events: bool,
    zones: u64,
    /// The bytes that only repeat earlier files.
    repeated_bytes: u64,
    /// What its export is expected to take, where that counts towards its size.
    export_bytes: u64,
}

pub(super) struct Rotation {
    size: Option<u64>,
    /// Zero unless `size` is a share of the total, which exports count towards.
    export_bytes_per_event: u64,
    period: Option<Duration>,
    current: Option<Current>,
    /// Whether the capture has had a file.
    has_begun: bool,
    streams: HashMap<u64, RotatedStream>,
}

impl Rotation {
    pub(super) fn new(options: &Options) -> Result<Rotation> {
        let Options { rotate_size, max_total, .. } = *options;
        ensure!(
            rotate_size.zip(max_total).is_none_or(|(size, total)| size <= total / 2),
            "--max-total must be at least twice --rotate-size"
        );
        Ok(Rotation {
            size: rotate_size.or(max_total.map(|total| total / SHARES_OF_TOTAL)),
            export_bytes_per_event: match rotate_size {
                None => export_bytes_per_event(Format::of_name(&options.output)?),
                Some(_) => 0,
            },
            period: options.rotate_every.map(|nanos| Duration::from_nanos(nanos as u64)),
            current: None,
            has_begun: false,
            streams: HashMap::new(),
        })
    }

    pub(super) fn rotates(&self) -> bool {
        self.size.is_some() || self.period.is_some()
    }

    /// What the open file takes at most, if there is a limit.
    pub(super) fn open_bytes(&self) -> u64 {
        self.size.unwrap_or(0)
    }

    pub(super) fn status(&self) -> Option<String> {
        let Current { file, opened, zones, .. } = self.current.as_ref()?;
        Some(format!(
            "{}, {}, {} in {}",
            indicatif::FormattedDuration(opened.elapsed()),
            units::counted(*zones, "zone"),
            units::size(file.written()),
            file.paths.tick.display(),
        ))
    }

    /// Appends a chunk. `program` tells how far its stream had come before it.
    pub(super) fn add(
        &mut self,
        program: &Program,
        arrival: &mut Arrival,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let (header, chunk, rotates) = (arrival.header, arrival.take_bytes()?, self.rotates());
        let is_events = header.kind == ChunkKind::EVENTS;
        if is_events && self.is_due() {
            self.close(outputs);
        }
        let current = match &mut self.current {
            Some(current) => current,
            none => none.insert(Current {
                file: outputs.open(std::mem::replace(&mut self.has_begun, true))?,
                opened: Instant::now(),
                has_events: false,
                zones: 0,
                repeated_bytes: 0,
                export_bytes: 0,
            }),
        };
        let stream = self.streams.entry(header.stream).or_insert_with(|| RotatedStream {
            watcher: Watcher::new([].into()),
            definitions: Vec::new(),
            introduced_in: None,
        });
        if stream.introduced_in.replace(outputs.opened) != Some(outputs.opened) {
            let before = current.file.written();
            stream.introduce(header.stream, program, &mut current.file)?;
            current.repeated_bytes += current.file.written() - before;
        }
        if let Some(events) = arrival.watched() {
            stream.watcher.look(&header, events);
        }
        current.file.append(&chunk)?;
        if is_events {
            let zones = header.zones_after.saturating_sub(header.zones_before);
            (current.has_events, current.zones) = (true, current.zones.saturating_add(zones));
            current.export_bytes += u64::from(header.events) * self.export_bytes_per_event;
        } else if rotates {
            stream.definitions.push(chunk);
        }
        Ok(())
    }

    pub(super) fn forget(&mut self, stream: u64) {
        self.streams.remove(&stream);
    }

    fn is_due(&self) -> bool {
        self.current.as_ref().filter(|current| current.has_events).is_some_and(|current| {
            // However much is open, at most half of a full file repeats the one before.
            let is_full = |size: u64| {
                current.file.written() + current.export_bytes
                    >= size.max(2 * current.repeated_bytes)
            };
            self.size.is_some_and(is_full)
                || self.period.is_some_and(|period| current.opened.elapsed() >= period)
        })
    }

    fn close(&mut self, outputs: &mut Outputs) {
        if let Some(current) = self.current.take() {
            outputs.close(current.file);
        }
    }

    pub(super) fn end_capture(&mut self, outputs: &mut Outputs) {
        self.close(outputs);
        (self.streams, self.has_begun) = Default::default();
    }
}
