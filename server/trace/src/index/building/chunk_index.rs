//! Lists and counts the chunks of whole events that the indexer finds or makes, and folds them into
//! cells.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::columns::{self, Section, Table};
use tickscope_wire::extra::{self, Value};
use tickscope_wire::meta::MACHINE_CATEGORY;
use tickscope_wire::vector::widest;

use crate::index::breaks::Framing;
use crate::index::cells::pyramid::{Node, NodeSink, Pyramid};
use crate::index::contents::{ChunkEntry, ThreadTotals, Totals, kind_bit};
use crate::index::names::Names;
use crate::model::catalog::{is_further_key, phase};
use crate::model::field::KeyFilter;
use crate::store::derived_chunks::{ChunkAddress, DerivedChunks};
use crate::{Batch, Event, Flags, Kind, Nanos};
use tickscope_wire::gap::{self, Missing};

/// A derived chunk is written at this many events, or bytes of extras.
const DERIVED_EVENTS: usize = 4096;
const DERIVED_EXTRAS: usize = 1 << 20;

/// Chunks of one stream that follow each other in time, and so make one tree of cells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    /// Chunks as they lie in the file. A program has one such series, and a sorted file several.
    Stored(u8),
    /// Events that were joined across chunks, grouped by the magnitude of their duration. Mixing
    /// long events with short ones would give every derived chunk a long time range.
    Joined(u32),
    FrameTimes,
}

/// The times of a chunk's events, in its stream's own terms.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub start: Nanos,
    pub last_start: Nanos,
    pub end: Nanos,
}

impl Extent {
    pub(super) fn of(sections: &[Section]) -> Extent {
        let mut extent = Extent { start: Nanos::MAX, last_start: Nanos::MIN, end: Nanos::MIN };
        for section in sections {
            widest(
                &mut extent,
                #[inline(always)]
                |extent| {
                    for (&start, &end) in section.starts.iter().zip(&section.ends) {
                        let (last_start, end) = (extent.last_start.max(start), extent.end.max(end));
                        *extent = Extent { start: extent.start.min(start), last_start, end };
                    }
                },
            );
        }
        extent
    }
}

#[derive(Clone)]
pub(crate) struct ChunkIndex {
    pub derived_chunks: DerivedChunks,
    pub chunks: Vec<ChunkEntry>,
    pub nodes: Vec<Node>,
    pub totals: Totals,
    pyramids: BTreeMap<(usize, Series), Pyramid>,
    /// Derived events that wait for their chunk to fill.
    derived: BTreeMap<(usize, Series), Batch>,
    /// The last mark of each series of frames, by process and name.
    last_frames: FxHashMap<(u32, String), Event>,
}

impl ChunkIndex {
    pub(super) fn new(derived_chunks: DerivedChunks) -> ChunkIndex {
        ChunkIndex {
            derived_chunks,
            chunks: Vec::new(),
            nodes: Vec::new(),
            totals: Totals::default(),
            pyramids: BTreeMap::new(),
            derived: BTreeMap::new(),
            last_frames: FxHashMap::default(),
        }
    }

    /// Moves the derived chunks so far to just after the first `len` bytes of `file`, where all
    /// later ones will go too.
    pub(super) fn move_behind(&mut self, file: &Arc<File>, len: u64) -> Result<()> {
        let chunks = self.chunks.iter_mut().map(|chunk| &mut chunk.place);
        for place in chunks.chain(self.nodes.iter_mut().map(|node| &mut node.place)) {
            if let ChunkAddress::Scratch(offset) = *place {
                *place = ChunkAddress::File(len + offset);
            }
        }
        self.derived_chunks.move_behind(file, len)
    }

    /// Takes a chunk of the file, less the rows that are not whole.
    pub(super) fn add_stored(
        &mut self,
        names: &mut Names,
        (stream, series): (usize, u8),
        offset: u64,
        extent: Extent,
        sections: &[Section],
    ) -> Result<()> {
        self.add_chunk(
            names,
            (stream, Series::Stored(series)),
            ChunkAddress::File(offset),
            extent,
            sections,
        )
    }

    /// Takes events that were made whole from several chunks.
    pub(super) fn add_joined(
        &mut self,
        names: &mut Names,
        stream: usize,
        whole: &Batch,
    ) -> Result<()> {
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
        let place = self.derived_chunks.put(&mut columns::encode(&batch), batch.events.len())?;
        let mut table = Table::default();
        table.decode(&columns::encode(&batch).take_bytes(), |_| true)?;
        self.add_chunk(names, key, place, Extent::of(&table.sections), &table.sections)
    }

    fn add_chunk(
        &mut self,
        names: &mut Names,
        key: (usize, Series),
        place: ChunkAddress,
        extent: Extent,
        sections: &[Section],
    ) -> Result<()> {
        let (stream, is_for_views) = (key.0, key.1 == Series::FrameTimes);
        let times = [extent.start, extent.last_start, extent.end]
            .map(|time| names.streams[stream].time(time));
        let [Some(start), Some(last_start), Some(end)] = times else { return Ok(()) };
        let events = sections.iter().map(Section::rows).sum::<usize>() as u32;
        let number = u32::try_from(self.chunks.len())?;
        self.chunks.push(ChunkEntry {
            place,
            stream: stream as u32,
            is_for_views,
            kinds: 0,
            keys: sections
                .iter()
                .map(KeyFilter::of_section)
                .fold(KeyFilter::default(), KeyFilter::with),
            events,
            start,
            last_start,
            end,
        });
        self.totals.start = if number == 0 { start } else { self.totals.start.min(start) };
        self.totals.end = if number == 0 { end } else { self.totals.end.max(end) };

        let mut frames = Vec::new();
        for section in sections {
            self.chunks[number as usize].kinds |= kind_bit(section.kind);
            self.pyramids.entry(key).or_default().add_section(section);
            if !is_for_views {
                self.count(names, stream, section);
            }
            if section.kind == Kind::Gap {
                for row in 0..section.rows() {
                    self.add_break(names, stream, &section.event(row), &section.extra(row));
                }
            }
            if section.kind == Kind::Frame {
                frames.extend((0..section.rows()).map(|row| section.event(row)));
            }
        }
        let mut sink = NodeSink {
            stream: stream as u32,
            nodes: &mut self.nodes,
            derived_chunks: &mut self.derived_chunks,
        };
        let (open_trees, pyramid) =
            (self.pyramids.len().max(1), self.pyramids.entry(key).or_default());
        pyramid.end_chunk(number, &mut sink)?;
        pyramid.share_memory(open_trees);

        frames.sort_by_key(|mark: &Event| mark.start);
        frames.into_iter().try_for_each(|mark| self.end_frame(names, stream, mark))
    }

    /// Derives the frame that this mark ends. The frame's value is its number in its series.
    fn end_frame(&mut self, names: &mut Names, stream: usize, mark: Event) -> Result<()> {
        let first = Event { kind: Kind::FrameTime, value: 0, flags: Flags::default(), ..mark };
        let thread = names.thread(stream, mark.thread, 0) as usize;
        let process = names.catalog.threads[thread].process;
        let last = self
            .last_frames
            .entry((process, names.site(stream, mark.site).name.clone()))
            .or_insert(first);
        if mark.start <= last.start {
            return Ok(());
        }
        let frame = Event { duration: mark.start - last.start, ..*last };
        (last.start, last.value) = (mark.start, last.value + 1);
        let owner = (process, names.thread(stream, frame.thread, 0));
        let times = names.streams[stream].times([frame.start, frame.end()]);
        if times.is_some_and(|times| self.totals.breaks.cut(Framing::Marks, owner, times)) {
            return Ok(());
        }
        self.derive(names, (stream, Series::FrameTimes), &frame, &[])
    }

    /// Takes note of a gap. It must come before the mark that ends the frame which it lies in.
    pub(super) fn add_break(
        &mut self,
        names: &mut Names,
        stream: usize,
        row: &Event,
        extra: &[u8],
    ) {
        let thread = names.thread(stream, row.thread, 0);
        let owner = (names.catalog.process_number(thread), thread);
        if let Some(times) = names.streams[stream].times([row.start, row.end()]) {
            self.totals.breaks.add(Missing::of(row.value, extra), owner, times);
        }
    }

    fn count(&mut self, names: &mut Names, stream: usize, section: &Section) {
        let (kind, count) = (section.kind, section.rows() as u64);
        let number = names.thread(stream, section.thread, 0) as usize;
        let totals = &mut self.totals;
        totals.threads.resize(names.catalog.threads.len(), ThreadTotals::default());
        *totals.by_kind.entry(kind.number()).or_default() += count;
        count_phases(&mut totals.by_phase, section);
        totals.overlaps.extend(
            section.rows_with(Flags::OVERLAPS).map(|row| (number as u32, section.depths[row])),
        );
        let thread = &mut totals.threads[number];
        thread.events += count;
        match kind {
            Kind::Zone => {
                thread.zones = thread.zones.saturating_add(count);
                thread.is_device |= names.are_on_device(stream, section);
                totals.unfinished_zones += section.rows_with(Flags::UNFINISHED).count() as u64;
            }
            Kind::FoldedCalls => {
                let folded = section.values.iter().fold(0, |sum: u64, &it| sum.saturating_add(it));
                thread.zones = thread.zones.saturating_add(folded);
                totals.folded_zones = totals.folded_zones.saturating_add(folded);
            }
            Kind::Running | Kind::Wait => thread.is_scheduled = true,
            Kind::Plot => {
                let is_automatic =
                    |sites: &&[u32]| names.site(stream, sites[0]).category == MACHINE_CATEGORY;
                let runs = section.sites.chunk_by(|a, b| a == b);
                totals.automatic_samples +=
                    runs.filter(is_automatic).map(|samples| samples.len() as u64).sum::<u64>();
            }
            Kind::Gap => count_losses(totals, number, section),
            _ => {}
        }
    }

    /// Writes the derived events and the nodes of cells that are still in memory.
    pub(super) fn finish(&mut self, names: &mut Names) -> Result<()> {
        while let Some((key, batch)) = self.derived.pop_first() {
            self.write_derived(names, key, batch)?;
        }
        for ((stream, _), pyramid) in std::mem::take(&mut self.pyramids) {
            let (nodes, derived_chunks) = (&mut self.nodes, &mut self.derived_chunks);
            pyramid.finish(&mut NodeSink { stream: stream as u32, nodes, derived_chunks })?;
        }
        self.totals.threads.resize(names.catalog.threads.len(), ThreadTotals::default());
        Ok(())
    }
}

/// Adds up what the gaps of one thread have lost.
fn count_losses(totals: &mut Totals, thread: usize, gaps: &Section) {
    let thread = &mut totals.threads[thread];
    for row in 0..gaps.rows() {
        thread.dropped_zones = thread.dropped_zones.saturating_add(gaps.value(row));
        totals.dropped_zones = totals.dropped_zones.saturating_add(gaps.value(row));
        for (key, total) in
            [(gap::OTHERS, &mut totals.dropped_others), (gap::SAMPLES, &mut totals.lost_samples)]
        {
            if let Some(Value::Unsigned(count)) = extra::field(&gaps.extra(row), key) {
                *total = total.saturating_add(count);
            }
        }
    }
}

fn count_phases(phases: &mut BTreeMap<u8, u64>, section: &Section) {
    let mut add = |phase: u8, count: usize| *phases.entry(phase).or_default() += count as u64;
    let rows = 0..section.rows();
    match section.kind {
        Kind::Other => rows.for_each(|row| add(phase(&section.event(row)), 1)),
        Kind::Plot if section.has_names() => {
            add(b'C', rows.filter(|&row| !is_further_key(&section.extra(row))).count())
        }
        // A flow that was derived from imported events is not counted, because those events are.
        Kind::Flow => {
            let is_derived = |&row: &usize| {
                let extra = section.extra(row);
                let imported = crate::extra::imported(&extra);
                !imported.members.is_empty() && imported.end_members.is_empty()
            };
            let count = rows.len() - rows.filter(is_derived).count();
            let own = Kind::Flow.traits().phases.iter().filter(|_| count > 0);
            own.for_each(|&phase| add(phase, count))
        }
        kind => kind.traits().phases.iter().for_each(|&phase| add(phase, rows.len())),
    }
}
