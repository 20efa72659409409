//! Lists, counts and summarises the chunks of whole events that the indexer finds or makes.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use tickscope_wire::extra::{self, Value};

use tickscope_wire::meta::MACHINE_CATEGORY;

use super::index::{ChunkEntry, ThreadTotals, Totals, kind_bit};
use super::names::Names;
use super::pyramid::{Node, NodeSink, Pyramid};
use super::shelf::{Place, Shelf};
use super::{DERIVED, FRAME_TIME};
use crate::catalog::{is_further_key, phase};
use crate::{Batch, Event, Flags, Kind, Nanos};

/// A derived chunk is written at this many events, or bytes of extras.
const DERIVED_EVENTS: usize = 4096;
const DERIVED_EXTRAS: usize = 1 << 20;

/// Chunks of one stream that follow each other in time, and so make one tree of summaries.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    /// As they lie in the file. A program has one such series, and a sorted file several.
    Stored(u8),
    /// Events made whole, by the magnitude of their duration. Mixing long ones with short ones
    /// would give every derived chunk a long time range.
    Joined(u32),
    FrameTimes,
}

/// What one pass over a chunk's events finds. The times are in its stream's own terms.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub start: Nanos,
    pub last_start: Nanos,
    pub end: Nanos,
    unfinished_zones: u64,
}

impl Extent {
    pub const EMPTY: Extent =
        Extent { start: Nanos::MAX, last_start: Nanos::MIN, end: Nanos::MIN, unfinished_zones: 0 };

    #[inline]
    pub fn with(self, event: &Event) -> Extent {
        let (start, last_start) = (self.start.min(event.start), self.last_start.max(event.start));
        let is_unfinished = event.kind == Kind::ZONE && event.flags.any(Flags::UNFINISHED);
        let unfinished_zones = self.unfinished_zones + u64::from(is_unfinished);
        Extent { start, last_start, end: self.end.max(event.end()), unfinished_zones }
    }
}

#[derive(Clone)]
pub(super) struct Tally {
    pub shelf: Shelf,
    pub chunks: Vec<ChunkEntry>,
    pub nodes: Vec<Node>,
    pub totals: Totals,
    pyramids: BTreeMap<(usize, Series), Pyramid>,
    /// Derived events that wait for their chunk to fill.
    derived: BTreeMap<(usize, Series), Batch>,
    /// The last mark of each series of frames, by process and name.
    last_frames: FxHashMap<(u32, String), Event>,
}

impl Tally {
    pub fn new(shelf: Shelf) -> Tally {
        Tally {
            shelf,
            chunks: Vec::new(),
            nodes: Vec::new(),
            totals: Totals::default(),
            pyramids: BTreeMap::new(),
            derived: BTreeMap::new(),
            last_frames: FxHashMap::default(),
        }
    }

    /// Takes a chunk of the file, less the rows that are not whole.
    pub fn add_stored(
        &mut self,
        names: &mut Names,
        (stream, series): (usize, u8),
        offset: u64,
        extent: Extent,
        batch: &Batch,
    ) -> Result<()> {
        self.add_chunk(names, (stream, Series::Stored(series)), Place::File(offset), extent, batch)
    }

    /// Takes events that were made whole from several chunks.
    pub fn add_joined(&mut self, names: &mut Names, stream: usize, whole: &Batch) -> Result<()> {
        whole.iter().try_for_each(|(event, extra)| {
            let magnitude = (event.duration | 1 << 24).ilog2() / 4;
            self.derive(names, (stream, Series::Joined(magnitude)), event, extra)
        })
    }

    fn derive(
        &mut self,
        names: &mut Names,
        key: (usize, Series),
        event: &Event,
        extra: &[u8],
    ) -> Result<()> {
        let batch = self.derived.entry(key).or_default();
        batch.push(*event, extra);
        if batch.events.len() < DERIVED_EVENTS && batch.extras.len() < DERIVED_EXTRAS {
            return Ok(());
        }
        let batch = std::mem::take(batch);
        self.write_derived(names, key, batch)
    }

    fn write_derived(
        &mut self,
        names: &mut Names,
        key: (usize, Series),
        mut batch: Batch,
    ) -> Result<()> {
        if batch.events.is_empty() {
            return Ok(());
        }
        batch.events.sort_by_key(|event| (event.thread, event.kind, event.start));
        let place = self.shelf.put(DERIVED, &batch).context("cannot store the index")?;
        self.add_chunk(
            names,
            key,
            place,
            batch.events.iter().fold(Extent::EMPTY, Extent::with),
            &batch,
        )
    }

    fn add_chunk(
        &mut self,
        names: &mut Names,
        key: (usize, Series),
        place: Place,
        extent: Extent,
        batch: &Batch,
    ) -> Result<()> {
        let (stream, is_for_views) = (key.0, key.1 == Series::FrameTimes);
        let times = [extent.start, extent.last_start, extent.end]
            .map(|time| names.streams[stream].time(time));
        let [Some(start), Some(last_start), Some(end)] = times else { return Ok(()) };
        let (events, number) = (batch.events.len() as u32, u32::try_from(self.chunks.len())?);
        self.chunks.push(ChunkEntry {
            place,
            stream: stream as u32,
            is_for_views,
            kinds: 0,
            events,
            start,
            last_start,
            end,
        });
        self.totals.start = if number == 0 { start } else { self.totals.start.min(start) };
        self.totals.end = if number == 0 { end } else { self.totals.end.max(end) };

        self.totals.unfinished_zones += extent.unfinished_zones;

        let mut frames = Vec::new();
        for section in batch.sections() {
            self.chunks[number as usize].kinds |= kind_bit(section[0].kind);
            self.pyramids.entry(key).or_default().add_section(section, batch);
            if !is_for_views {
                self.count(names, stream, section, batch);
            }
            frames.extend(section.iter().take_while(|event| event.kind == Kind::FRAME));
        }
        let put = |batch: &Batch| self.shelf.put(DERIVED, batch).context("cannot store the index");
        let mut sink = NodeSink { stream: stream as u32, nodes: &mut self.nodes, put };
        self.pyramids.entry(key).or_default().end_chunk(number, &mut sink)?;

        frames.sort_by_key(|mark: &Event| mark.start);
        frames.into_iter().try_for_each(|mark| self.end_frame(names, stream, mark))
    }

    /// Derives the frame that this mark ends. Its value is its number.
    fn end_frame(&mut self, names: &mut Names, stream: usize, mark: Event) -> Result<()> {
        let first =
            Event { kind: FRAME_TIME, value: 0, extra_len: 0, flags: Flags::default(), ..mark };
        let thread = names.thread(stream, mark.thread, 0) as usize;
        let last = self
            .last_frames
            .entry((
                names.catalog.threads[thread].process,
                names.site(stream, mark.site).name.clone(),
            ))
            .or_insert(first);
        if mark.start <= last.start {
            return Ok(());
        }
        let frame = Event { duration: mark.start - last.start, ..*last };
        (last.start, last.value) = (mark.start, last.value + 1);
        self.derive(names, (stream, Series::FrameTimes), &frame, &[])
    }

    fn count(&mut self, names: &mut Names, stream: usize, section: &[Event], batch: &Batch) {
        let (kind, count) = (section[0].kind, section.len() as u64);
        let thread = names.thread(stream, section[0].thread, 0) as usize;
        let totals = &mut self.totals;
        totals.threads.resize(names.catalog.threads.len(), ThreadTotals::default());
        *totals.by_kind.entry(kind.0).or_default() += count;
        count_phases(&mut totals.by_phase, section, batch);
        let thread = &mut totals.threads[thread];
        thread.events += count;
        match kind {
            Kind::ZONE => thread.zones += count,
            Kind::RUNNING => thread.is_scheduled = true,
            Kind::PLOT => {
                let is_automatic = |samples: &&[Event]| {
                    names.site(stream, samples[0].site).category == MACHINE_CATEGORY
                };
                let runs = section.chunk_by(|a, b| a.site == b.site);
                totals.automatic_samples +=
                    runs.filter(is_automatic).map(|samples| samples.len() as u64).sum::<u64>();
            }
            Kind::GAP => {
                for gap in section {
                    thread.dropped_zones = thread.dropped_zones.saturating_add(gap.value);
                    totals.dropped_zones = totals.dropped_zones.saturating_add(gap.value);
                    for (key, total) in [
                        ("dropped_others", &mut totals.dropped_others),
                        ("lost_samples", &mut totals.lost_samples),
                    ] {
                        if let Some(Value::Unsigned(count)) = extra::field(batch.extra(gap), key) {
                            *total = total.saturating_add(count);
                        }
                    }
                }
            }
            _ => {}
        }
    }

    /// Writes all that still waits.
    pub fn finish(&mut self, names: &mut Names) -> Result<()> {
        while let Some((key, batch)) = self.derived.pop_first() {
            self.write_derived(names, key, batch)?;
        }
        for ((stream, _), pyramid) in std::mem::take(&mut self.pyramids) {
            let put =
                |batch: &Batch| self.shelf.put(DERIVED, batch).context("cannot store the index");
            pyramid.finish(&mut NodeSink { stream: stream as u32, nodes: &mut self.nodes, put })?;
        }
        self.totals.threads.resize(names.catalog.threads.len(), ThreadTotals::default());
        Ok(())
    }
}

fn count_phases(phases: &mut BTreeMap<u8, u64>, section: &[Event], batch: &Batch) {
    let mut add = |phase: u8, count: usize| *phases.entry(phase).or_default() += count as u64;
    match section[0].kind {
        _ if section[0].kind != Kind::FOREIGN && phase(&section[0]) == b'b' => {
            b"be".iter().for_each(|&phase| add(phase, section.len()))
        }
        Kind::SAMPLE => {}
        Kind::FLOW => b"sf".iter().for_each(|&phase| add(phase, section.len())),
        Kind::PLOT => {
            add(b'C', section.iter().filter(|sample| !is_further_key(batch.extra(sample))).count())
        }
        Kind::FOREIGN => section.iter().for_each(|event| add(phase(event), 1)),
        _ => add(phase(&section[0]), section.len()),
    }
}
