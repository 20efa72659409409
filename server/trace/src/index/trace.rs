use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};
use tickscope_wire::Header;
use tickscope_wire::columns::{Section, Table};

use super::contents::{ChunkEntry, Index, Totals, kind_bit};
use super::devices::Devices;
use super::field_values::KnownCrossings;
use super::identities::Identities;
use super::lookup::ChunkOrder;
use super::names::StreamMapping;
use super::parts::take_parts;
use super::summary_store::SummaryStore;
use crate::io::codec;
use crate::model::catalog::{Attachment, Id, Process};
use crate::store::derived_chunks::{ChunkAddress, FILE_SHIFT};
use crate::store::scan::{Found, Scanner};
use crate::store::upgrade;
use crate::{Batch, Catalog, Compression, Flags, Kind, Nanos, Observer, Window};

/// An open trace. It keeps the catalog and the list of chunks in memory, and no events.
#[derive(Clone)]
pub struct Trace {
    pub(super) file: Arc<File>,
    pub(super) len: u64,
    pub(super) index: Arc<Index>,
    scratch: Option<Arc<File>>,
    /// The files before `file`. They are not held open, since rotation may delete them to make room.
    pub(super) earlier: Arc<[PathBuf]>,
    /// Where the trace begins in `file`, which it may share with others.
    pub(super) base: u64,
    order: Arc<OnceLock<ChunkOrder>>,
    identities: Arc<OnceLock<Identities>>,
    devices: Arc<OnceLock<Devices>>,
    pub(super) summaries: Arc<OnceLock<SummaryStore>>,
    pub(super) crossings: Arc<KnownCrossings>,
    /// The file that outlasts the process, if summaries are to be kept in one.
    pub(super) summary_file: Option<Arc<Path>>,
    observer: Arc<dyn Observer>,
    reported_damage: Arc<Mutex<BTreeSet<u64>>>,
}

/// Buffers that one thread reuses from chunk to chunk.
#[derive(Default)]
pub struct Decoder {
    scanner: Scanner,
    raw: Vec<u8>,
    pub(super) table: Table,
    /// The bits of the kinds to leave out.
    pub(super) skipped: u32,
}

impl Decoder {
    /// Decompresses the chunk at `offset`, unless it is damaged.
    fn read(&mut self, file: &File, offset: u64) -> Result<Option<Header>> {
        self.scanner.seek(offset);
        let Some((_, Found::Chunk(header))) = self.scanner.next(file, file.metadata()?.len())?
        else {
            return Ok(None);
        };
        Ok(codec::decompress(&header, self.scanner.stored(), &mut self.raw)
            .is_ok()
            .then_some(header))
    }
}

impl Trace {
    pub(super) fn new(
        file: Arc<File>,
        scratch: Option<Arc<File>>,
        index: Index,
        observer: Arc<dyn Observer>,
    ) -> Result<Trace> {
        index.compression.map(|(codec, level)| Compression::from_id(codec, level)).transpose()?;
        let len = file.metadata()?.len();
        Ok(Trace {
            file,
            len,
            index: Arc::new(index),
            scratch,
            earlier: Arc::default(),
            base: 0,
            order: Arc::default(),
            identities: Arc::default(),
            devices: Arc::default(),
            summaries: Arc::default(),
            crossings: Arc::default(),
            summary_file: None,
            observer,
            reported_damage: Arc::default(),
        })
    }

    /// Completes a fresh index with what only its last chunk revealed.
    pub(super) fn from_scan(
        (earlier, file): (Arc<[PathBuf]>, Arc<File>),
        scratch: Option<Arc<File>>,
        index: Index,
        observer: Arc<dyn Observer>,
    ) -> Result<Trace> {
        let mut trace = Trace { earlier, ..Trace::new(file, scratch, index, observer)? };
        let (mut decoder, mut unwound) = (Decoder::default(), 0);
        for (number, stream) in trace.index.streams.iter().enumerate() {
            let Some((thread, own_time)) = stream.fatal_panic else { continue };
            let time = stream.time(own_time).unwrap_or_default();
            for chunk in trace.chunks_in(Window::new(time, time + 1)) {
                if chunk.stream as usize == number && trace.decode(&chunk.place, 0, &mut decoder)? {
                    let sections = decoder.table.sections.iter();
                    let zones =
                        sections.filter(|zones| (zones.kind, zones.thread) == (Kind::Zone, thread));
                    unwound += zones
                        .flat_map(|zones| (0..zones.rows()).map(|row| zones.event(row)))
                        .filter(|zone| !zone.flags.any(Flags::UNFINISHED))
                        .filter(|zone| (zone.start..zone.end()).contains(&own_time))
                        .count();
                }
            }
        }
        Arc::make_mut(&mut trace.index).totals.unfinished_zones += unwound as u64;
        Ok(trace)
    }

    /// Whether allocations may have call stacks.
    pub fn has_allocation_stacks(&self) -> bool {
        self.catalog().has_call_stacks() && self.totals().count(Kind::Alloc) > 0
    }

    /// The trace's processes, threads and sites.
    pub fn catalog(&self) -> &Catalog {
        &self.index.catalog
    }

    /// The trace's counts and its time range.
    pub fn totals(&self) -> &Totals {
        &self.index.totals
    }

    /// The trace's devices.
    pub fn devices(&self) -> &Devices {
        self.devices.get_or_init(|| Devices::of(self.catalog(), &self.totals().threads))
    }

    pub(crate) fn identities(&self) -> &Identities {
        self.identities.get_or_init(|| Identities::of(self.catalog()))
    }

    /// The identity of the thread with this place in the catalog.
    pub fn thread_identity(&self, thread: u32) -> u32 {
        self.identities().threads[thread as usize]
    }

    /// The inverse of [`Trace::thread_identity`].
    pub fn thread_with_identity(&self, identity: u32) -> Result<u32> {
        let found = self.identities().threads.iter().position(|&known| known == identity);
        found.map(|at| at as u32).ok_or_else(|| anyhow::anyhow!("this trace has no such thread"))
    }

    /// The number of threads that have events.
    pub fn active_threads(&self) -> usize {
        let threads = self.catalog().threads.iter().zip(&self.totals().threads);
        threads
            .filter(|(thread, totals)| {
                totals.zones > 0
                    || totals.events > 0 && !matches!(thread.tid, Id::Missing | Id::Number(..0))
            })
            .count()
    }

    /// The processes that were recorded or have events. PyTorch describes GPUs that are not even there.
    pub fn active_processes(&self) -> impl Iterator<Item = &Process> {
        let threads = self.catalog().threads.iter().zip(&self.totals().threads);
        let active = BTreeSet::from_iter(
            threads.filter(|(_, it)| it.events > 0).map(|(thread, _)| thread.process),
        );
        let is_active = move |(number, it): &(u32, &Process)| {
            active.contains(number) || it.origin != 0 || it.ending.is_some()
        };
        (0..).zip(&self.catalog().processes).filter(is_active).map(|(_, process)| process)
    }

    /// The number of events by their phase in JSON. For an imported trace, these are the counts of
    /// its source.
    pub fn phases(&self) -> BTreeMap<u8, u64> {
        let catalog = self.catalog();
        if !catalog.source_phases.is_empty() {
            return catalog.source_phases.clone();
        }
        let mut phases = self.totals().by_phase.clone();
        let timeless = catalog.metadata.iter().map(|event| event.phase);
        timeless
            .chain(catalog.unstated_names().map(|_| b'M'))
            .for_each(|phase| *phases.entry(phase).or_default() += 1);
        phases
    }

    /// How the trace's events are compressed.
    pub fn compression(&self) -> Compression {
        let stored = self
            .index
            .compression
            .and_then(|(codec, level)| Compression::from_id(codec, level).ok());
        stored.unwrap_or(Compression::LZ4)
    }

    pub(crate) fn own_file(&self) -> &File {
        &self.file
    }

    /// The length of the trace's file, or of all its files.
    pub fn file_len(&self) -> u64 {
        let lens = self.earlier.iter().filter_map(|path| Some(path.metadata().ok()?.len()));
        lens.reduce(|sum, len| sum + len).unwrap_or(self.len)
    }

    /// What was found wrong with the file when it was opened.
    pub fn warnings(&self) -> &[String] {
        &self.index.warnings
    }

    pub(crate) fn with_warnings(mut self, warnings: Vec<String>) -> Trace {
        Arc::make_mut(&mut self.index).warnings.extend(warnings);
        self
    }

    /// The observer, which hears of progress and of damage.
    pub fn observer(&self) -> &Arc<dyn Observer> {
        &self.observer
    }

    /// The same trace, for work that `observer` is to hear of. This copies nothing.
    pub fn observed_by(&self, observer: Arc<dyn Observer>) -> Trace {
        Trace { observer, ..self.clone() }
    }

    /// Whether the trace holds chunks as programs sent them, and was not imported or cut.
    pub(crate) fn is_capture(&self) -> bool {
        self.index.streams.iter().all(|stream| stream.id != 0)
    }

    /// The id of each stream in the trace, with the number of that stream's first chunk here.
    pub(crate) fn stream_starts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.index.streams.iter().map(|stream| (stream.id, stream.first_sequence))
    }

    /// Hands on the JSON value of one of [`Catalog::attachments`], piece by piece.
    pub(crate) fn read_attachment(
        &self,
        number: usize,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut decoder, mut len) = (Decoder::default(), 0);
        for &offset in self.index.attachments.get(&(number as u64)).into_iter().flatten() {
            if self.read(offset, &mut decoder)?.is_some() {
                len += decoder.raw.len() as u64;
                take(&decoder.raw)?;
            }
        }
        let attachment = &self.catalog().attachments[number];
        ensure!(len == attachment.len, "the value of the key `{}` is damaged", attachment.key);
        Ok(())
    }

    /// The `wanted` attachments, with their numbers. A damaged one is reported and left out.
    pub fn attachments(
        &self,
        wanted: impl Fn(&Attachment) -> bool,
    ) -> impl Iterator<Item = (usize, &Attachment)> {
        let all = self.catalog().attachments.iter().enumerate();
        all.filter(move |(_, attachment)| wanted(attachment)).filter(|&(number, _)| {
            let checked = self.read_attachment(number, |_| Ok(()));
            checked
                .inspect_err(|error| self.observer.warn(&format!("{error}, and is left out")))
                .is_ok()
        })
    }

    pub(super) fn order(&self) -> &ChunkOrder {
        self.order.get_or_init(|| ChunkOrder::new(&self.index.chunks))
    }

    /// The chunks that may hold an event of the window, by their first event's start. Finding each
    /// takes logarithmic time.
    pub fn chunks_in(&self, window: Window) -> impl Iterator<Item = &ChunkEntry> + Send {
        self.order().overlapping(window).map(|number| &self.index.chunks[number])
    }

    /// The number of events in the chunks that a query of the window reads.
    pub fn events_to_read(&self, window: Window) -> u64 {
        self.chunks_in(window).map(|chunk| u64::from(chunk.events)).sum()
    }

    /// Replaces `batch` with the events of [`Trace::sections`].
    pub fn load(&self, chunk: &ChunkEntry, decoder: &mut Decoder, batch: &mut Batch) -> Result<()> {
        batch.clear();
        self.sections(chunk, decoder)?.iter().for_each(|section| section.append_to(batch));
        Ok(())
    }

    /// A chunk's events as columns. A damaged chunk is reported to the observer, and has none.
    pub fn sections<'a>(
        &self,
        chunk: &ChunkEntry,
        decoder: &'a mut Decoder,
    ) -> Result<&'a [Section]> {
        self.sections_within(chunk, Window::ALL, decoder).map(|sections| &*sections)
    }

    /// A chunk's events as columns, less the events that `window` does not hold.
    pub(super) fn sections_within<'a>(
        &self,
        chunk: &ChunkEntry,
        window: Window,
        decoder: &'a mut Decoder,
    ) -> Result<&'a mut [Section]> {
        let sections =
            self.sections_at((&chunk.place, chunk.stream), StreamMapping::translate, decoder)?;
        if chunk.start < window.from || chunk.last_start >= window.to {
            for section in &mut *sections {
                let outside = (0..section.rows()).filter(|&row| !window.holds(&section.event(row)));
                section.remove(&outside.collect::<Vec<_>>());
            }
        }
        Ok(sections)
    }

    pub(super) fn sections_at<'a>(
        &self,
        (place, stream): (&ChunkAddress, u32),
        translate: fn(&StreamMapping, &mut Section) -> Option<()>,
        decoder: &'a mut Decoder,
    ) -> Result<&'a mut [Section]> {
        ensure!(!self.observer.is_cancelled(), "cancelled");
        let stream = &self.index.streams[stream as usize];
        let is_decoded = self.decode(place, stream.offset, decoder)?;
        let sections = &mut decoder.table.sections;
        if !is_decoded
            || sections.iter_mut().try_for_each(|section| translate(stream, section)).is_none()
        {
            sections.clear();
            self.report_damage(place.offset());
        }
        Ok(sections)
    }

    /// Fills the decoder's table with a chunk's whole events, in its stream's own numbers, and with
    /// `offset` added to their times. Returns false if the chunk is damaged.
    fn decode(&self, place: &ChunkAddress, offset: Nanos, decoder: &mut Decoder) -> Result<bool> {
        decoder.table.offset = offset;
        let payload = match (place, self.scratch.as_ref()) {
            (ChunkAddress::Memory(payload), _) => Some(payload[..].into()),
            (ChunkAddress::File(offset) | ChunkAddress::Scratch(offset), scratch) => {
                let header = match scratch.filter(|_| matches!(place, ChunkAddress::Scratch(_))) {
                    Some(scratch) => decoder.read(scratch, *offset)?,
                    None => self.read(*offset, decoder)?,
                };
                header.and_then(|header| upgrade::message(&header, &decoder.raw).ok())
            }
        };
        let is_wanted = |kind| kind_bit(kind) & decoder.skipped == 0;
        let is_sound =
            payload.is_some_and(|payload| decoder.table.decode(&payload, is_wanted).is_ok());
        take_parts(&mut decoder.table, |_, _| {});
        if let Some(file) = self.index.files.get((place.offset() >> FILE_SHIFT) as usize) {
            file.take_repeated(&mut decoder.table);
        }
        Ok(is_sound)
    }

    /// Decompresses the chunk at `offset`, unless it is damaged or its file is gone.
    fn read(&self, offset: u64, decoder: &mut Decoder) -> Result<Option<Header>> {
        let within = offset % (1 << FILE_SHIFT);
        match self.earlier.get((offset >> FILE_SHIFT) as usize) {
            Some(path) => File::open(path).map_or(Ok(None), |file| decoder.read(&file, within)),
            None => decoder.read(&self.file, self.base + within),
        }
    }

    /// Whether a query has met a damaged chunk.
    pub(crate) fn has_met_damage(&self) -> bool {
        self.reported_damage.lock().is_ok_and(|reported| !reported.is_empty())
    }

    /// The same trace with another catalog, which must have the same threads and sites.
    pub(crate) fn with_catalog(mut self, catalog: Catalog) -> Trace {
        Arc::make_mut(&mut self.index).catalog = catalog;
        self
    }

    pub(super) fn report_damage(&self, offset: u64) {
        // A file that is gone is reported once.
        let is_gone =
            self.earlier.get((offset >> FILE_SHIFT) as usize).is_some_and(|path| !path.exists());
        let offset = if is_gone { offset >> FILE_SHIFT << FILE_SHIFT } else { offset };
        let is_new = self.reported_damage.lock().is_ok_and(|mut reported| reported.insert(offset));
        if is_new && (is_gone || self.index.warnings.is_empty()) {
            let (path, within) =
                (self.earlier.get((offset >> FILE_SHIFT) as usize), offset % (1 << FILE_SHIFT));
            self.observer.warn(&match path.map(|path| path.display()) {
                Some(path) if is_gone => {
                    format!("{path} was deleted meanwhile, and its events are left out")
                }
                Some(path) => format!("a damaged chunk was skipped, at byte {within} of {path}"),
                None => format!("a damaged chunk was skipped, at byte {within}"),
            });
        }
    }
}
