//! Builds the index by reading a file once from the front. It can go on as the file grows.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Context, Result};
use tickscope_wire::extra::{self, Value};
use tickscope_wire::meta::{self, Definition, Position, Program};
use tickscope_wire::{ChunkKind, Header, columns};

use super::crossing::Crossing;
use super::index::{ChunkEntry, Index, ThreadTotals, Totals};
use super::names::Names;
use super::scan::{Found, Scanner};
use super::shelf::{Place, Shelf};
use crate::{Batch, Compression, Event, Flags, Kind, Nanos, Observer, codec};

/// A derived chunk is written at this many events, or bytes of extras.
const DERIVED_EVENTS: usize = 4096;
const DERIVED_EXTRAS: usize = 1 << 20;

/// Whether a row is an event as it stands, and not a part of one or a description of something.
#[inline]
pub(super) fn is_whole(event: &Event) -> bool {
    !event.flags.any(Flags::OPEN | Flags::CARRIED)
        && !matches!(event.kind, Kind::THREAD | Kind::ENDING)
}

#[derive(Clone)]
pub(super) struct Indexer {
    pub shelf: Shelf,
    /// Keep derived chunks in memory: this is a copy, finished early to look at a growing file.
    pub is_provisional: bool,
    scanner: Scanner,
    names: Names,
    crossings: Vec<Crossing>,
    /// Events made whole, by stream and by the magnitude of their duration. Mixing long ones with
    /// short ones would give every derived chunk a long time range.
    derived: BTreeMap<(usize, u32), Batch>,
    chunks: Vec<ChunkEntry>,
    totals: Totals,
    compression: Option<Compression>,
    /// The number of damaged places, and the offset of the first.
    damage: Option<(u64, u64)>,
    has_end: bool,
    raw: Vec<u8>,
}

impl Indexer {
    pub fn new(shelf: Shelf) -> Indexer {
        Indexer {
            shelf,
            is_provisional: false,
            scanner: Scanner::new(),
            names: Names::default(),
            crossings: Vec::new(),
            derived: BTreeMap::new(),
            chunks: Vec::new(),
            totals: Totals::default(),
            compression: None,
            damage: None,
            has_end: false,
            raw: Vec::new(),
        }
    }

    pub fn compression(&self) -> Compression {
        self.compression.unwrap_or(Compression::LZ4)
    }

    /// Whether the first `len` bytes, once read, end as a whole file does.
    pub fn reached_end(&self, len: u64) -> bool {
        self.has_end && self.scanner.offset() == len
    }

    pub fn offset(&self) -> u64 {
        self.scanner.offset()
    }

    /// Takes in every whole chunk within the first `len` bytes that it has not seen yet.
    pub fn read(&mut self, file: &File, len: u64, observer: &dyn Observer) -> Result<()> {
        let mut batch = Batch::default();
        while let Some((offset, found)) = self.scanner.next(file, len)? {
            let is_sound = match found {
                Found::Chunk(header) => self.take_chunk(offset, &header, &mut batch)?,
                Found::Damage => false,
            };
            if !is_sound {
                self.damage.get_or_insert((0, offset)).0 += 1;
            }
            observer.advance(self.scanner.offset() - offset);
        }
        Ok(())
    }

    /// Returns false if the chunk makes no sense.
    fn take_chunk(&mut self, offset: u64, header: &Header, batch: &mut Batch) -> Result<bool> {
        self.has_end = header.kind == ChunkKind::END;
        if !matches!(header.kind, ChunkKind::PROGRAM | ChunkKind::DEFINITIONS | ChunkKind::EVENTS) {
            return Ok(true);
        }
        let compression = Compression::from_id(header.codec, header.level)?;
        if codec::decompress(header, self.scanner.stored(), &mut self.raw).is_err() {
            return Ok(false);
        }
        match header.kind {
            ChunkKind::PROGRAM => {
                let Ok(program) = meta::decode::<Program>(&self.raw) else { return Ok(false) };
                self.stream(header, Some(&program));
            }
            ChunkKind::DEFINITIONS => {
                let Ok(definitions) = meta::decode::<Vec<Definition>>(&self.raw) else {
                    return Ok(false);
                };
                let stream = self.stream(header, None);
                definitions
                    .into_iter()
                    .for_each(|definition| self.names.define(stream, definition));
            }
            _ => {
                if columns::decode(&self.raw, batch).is_err() {
                    return Ok(false);
                }
                self.compression.get_or_insert(compression);
                return self.take_events(offset, header, batch);
            }
        }
        Ok(true)
    }

    fn stream(&mut self, header: &Header, program: Option<&Program>) -> usize {
        self.names.find(header.stream).unwrap_or_else(|| {
            let unknown = Position { time: header.start, ..Position::default() };
            self.crossings
                .push(Crossing::new(program.map_or(unknown, |program| program.delivered)));
            self.names.add(header.stream, program, header.start)
        })
    }

    fn take_events(&mut self, offset: u64, header: &Header, batch: &mut Batch) -> Result<bool> {
        let stream = self.stream(header, None);
        if self.crossings[stream].has(header) {
            return Ok(true);
        }
        self.totals.raw_bytes += u64::from(header.raw_len);

        let (mut start, mut last_start, mut end) = (Nanos::MAX, Nanos::MIN, Nanos::MIN);
        let mut parts = Vec::new();
        batch.events.retain(|event| {
            if is_whole(event) {
                (start, last_start) = (start.min(event.start), last_start.max(event.start));
                end = end.max(event.end());
                return true;
            }
            parts.push(*event);
            false
        });
        let own_times = (!batch.events.is_empty()).then_some([start, last_start, end]);
        let part_times = parts.iter().flat_map(|part| [part.start, part.end()]);
        let mut all_times = part_times.chain(own_times.into_iter().flatten()).chain([header.end]);
        if all_times.any(|time| self.names.streams[stream].time(time).is_none()) {
            return Ok(false);
        }

        self.crossings[stream].enter(header, start.min(header.end));
        // Threads first, so that they are known by their own ids before any event names them.
        parts.sort_by_key(|part| part.kind != Kind::THREAD);
        let mut whole = Batch::default();
        for part in &parts {
            let extra = batch.extra(part);
            match part.kind {
                Kind::THREAD => {
                    let thread = self.names.thread(stream, part.thread, part.value as u32);
                    if let Some(name) = extra::name(extra) {
                        name.clone_into(&mut self.names.catalog.threads[thread as usize].name);
                    }
                }
                Kind::ENDING => self.crossings[stream].watch(part, extra),
                _ => self.crossings[stream].join(part, extra, &mut whole),
            }
        }
        if let Some(times) = own_times {
            self.add_chunk(stream, Place::File(offset), times, batch)?;
        }
        self.add_derived(stream, &whole)?;
        Ok(true)
    }

    /// Lists and counts a chunk of whole events. `times` are in the stream's own terms.
    fn add_chunk(
        &mut self,
        stream: usize,
        place: Place,
        times: [Nanos; 3],
        batch: &Batch,
    ) -> Result<()> {
        let [Some(start), Some(last_start), Some(end)] =
            times.map(|time| self.names.streams[stream].time(time))
        else {
            return Ok(());
        };
        let (events, is_first) = (u32::try_from(batch.events.len())?, self.chunks.is_empty());
        self.chunks.push(ChunkEntry {
            place,
            stream: stream as u32,
            events,
            start,
            last_start,
            end,
        });
        self.totals.start = if is_first { start } else { self.totals.start.min(start) };
        self.totals.end = if is_first { end } else { self.totals.end.max(end) };

        for section in batch.events.chunk_by(|a, b| (a.thread, a.kind) == (b.thread, b.kind)) {
            self.count(stream, section, batch);
        }
        Ok(())
    }

    fn count(&mut self, stream: usize, section: &[Event], batch: &Batch) {
        let (kind, count) = (section[0].kind, section.len() as u64);
        let thread = self.names.thread(stream, section[0].thread, 0) as usize;
        let totals = &mut self.totals;
        totals.threads.resize(self.names.catalog.threads.len(), ThreadTotals::default());
        *totals.by_kind.entry(kind.0).or_default() += count;
        let thread = &mut totals.threads[thread];
        thread.events += count;
        match kind {
            Kind::ZONE => {
                thread.zones += count;
                let unfinished = section.iter().filter(|zone| zone.flags.any(Flags::UNFINISHED));
                totals.unfinished_zones += unfinished.count() as u64;
            }
            Kind::GAP => {
                for gap in section {
                    thread.dropped_zones = thread.dropped_zones.saturating_add(gap.value);
                    totals.dropped_zones = totals.dropped_zones.saturating_add(gap.value);
                    if let Some(Value::Unsigned(others)) =
                        extra::field(batch.extra(gap), "dropped_others")
                    {
                        totals.dropped_others = totals.dropped_others.saturating_add(others);
                    }
                }
            }
            Kind::MESSAGE => {
                section.iter().for_each(|message| {
                    self.crossings[stream].watch(message, batch.extra(message))
                });
            }
            _ => {}
        }
    }

    fn add_derived(&mut self, stream: usize, whole: &Batch) -> Result<()> {
        for (event, extra) in whole.iter() {
            let key = (stream, (event.duration | 1 << 24).ilog2() / 4);
            let batch = self.derived.entry(key).or_default();
            batch.push(*event, extra);
            if batch.events.len() >= DERIVED_EVENTS || batch.extras.len() >= DERIVED_EXTRAS {
                let batch = std::mem::take(batch);
                self.write_derived(stream, batch)?;
            }
        }
        Ok(())
    }

    fn write_derived(&mut self, stream: usize, mut batch: Batch) -> Result<()> {
        let starts = || batch.events.iter().map(|event| event.start);
        let ends = batch.events.iter().map(Event::end);
        let (Some(start), Some(last_start), Some(end)) =
            (starts().min(), starts().max(), ends.max())
        else {
            return Ok(());
        };
        batch.events.sort_by_key(|event| (event.thread, event.kind, event.start));
        let stored =
            self.shelf.put(super::DERIVED, &batch, self.compression(), self.is_provisional);
        self.add_chunk(
            stream,
            stored.context("cannot store the index")?,
            [start, last_start, end],
            &batch,
        )
    }

    /// Ends what is still open, and returns the index with the shelf that holds its chunks.
    pub fn finish(mut self) -> Result<(Index, Shelf)> {
        for stream in 0..self.crossings.len() {
            let mut whole = Batch::default();
            let ending = std::mem::take(&mut self.crossings[stream]).finish(&mut whole);
            self.add_derived(stream, &whole)?;
            let stream = &mut self.names.streams[stream];
            stream.fatal_panic = ending.fatal_panic;
            let process = &mut self.names.catalog.processes[stream.process as usize];
            process.ending = ending.cause.or(process.ending.take());
        }
        for ((stream, _), batch) in std::mem::take(&mut self.derived) {
            self.write_derived(stream, batch)?;
        }
        let Names { catalog, streams, .. } = self.names;
        self.totals.threads.resize(catalog.threads.len(), ThreadTotals::default());
        let warnings = self.damage.map(|(count, offset)| match count {
            1 => format!("1 damaged chunk was skipped, at byte {offset}"),
            _ => format!("{count} damaged chunks were skipped, the first at byte {offset}"),
        });
        let compression = self.compression.map(|compression| compression.to_id());
        let (chunks, totals, warnings) = (self.chunks, self.totals, warnings.into_iter().collect());
        Ok((Index { catalog, streams, chunks, totals, compression, warnings }, self.shelf))
    }
}
