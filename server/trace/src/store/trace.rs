use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Result, ensure};
use tickscope_wire::columns;

use super::cursor::{Cursor, Window};
use super::finish::read_index;
use super::index::{ChunkEntry, Index, Totals, kind_bit};
use super::indexer::{Indexer, is_whole};
use super::lookup::ChunkOrder;
use super::scan::{Found, Scanner, check_preamble};
use super::shelf::{Place, Shelf};
use crate::catalog::{Attachment, Id};
use crate::{Batch, Catalog, Compression, Flags, Kind, Observer, codec};

/// Opening checks every checksum of a file up to this size. Damage in a larger one is found by
/// whatever reads the damaged chunk.
const VERIFY_UP_TO: u64 = 16 << 20;

/// An open trace. It keeps the catalog and the list of chunks in memory, and no events.
#[derive(Clone)]
pub struct Trace {
    pub(super) file: Arc<File>,
    pub(super) len: u64,
    pub(super) index: Arc<Index>,
    scratch: Option<Arc<File>>,
    order: Arc<OnceLock<ChunkOrder>>,
    observer: Arc<dyn Observer>,
    reported_damage: Arc<Mutex<BTreeSet<u64>>>,
}

/// Buffers that one thread reuses from chunk to chunk.
#[derive(Default)]
pub struct Decoder {
    scanner: Scanner,
    raw: Vec<u8>,
    /// The bits of the kinds to leave out.
    pub(super) skipped: u32,
}

impl Decoder {
    /// Decompresses the chunk at `offset`. Returns false if it is damaged.
    fn read(&mut self, file: &File, offset: u64) -> Result<bool> {
        self.scanner.seek(offset);
        let Some((_, Found::Chunk(header))) = self.scanner.next(file, file.metadata()?.len())?
        else {
            return Ok(false);
        };
        Ok(codec::decompress(&header, self.scanner.stored(), &mut self.raw).is_ok())
    }
}

impl Trace {
    /// Opens a `.tick` file. One that is cut short or damaged opens with what is left of it, and
    /// a warning to the observer.
    pub fn from_file(file: File, observer: Arc<dyn Observer>) -> Result<Trace> {
        check_preamble(&file)?;
        let (len, file) = (file.metadata()?.len(), Arc::new(file));
        let trace = match read_index(&file, len)? {
            Some(index) if len > VERIFY_UP_TO || is_intact(&file, len)? => {
                Trace::new(file, None, index, observer)?
            }
            _ => Trace::scan(file, len, observer)?,
        };
        trace.index.warnings.iter().for_each(|warning| trace.observer.warn(warning));
        Ok(trace)
    }

    fn scan(file: Arc<File>, len: u64, observer: Arc<dyn Observer>) -> Result<Trace> {
        observer.begin("indexing", len);
        let mut indexer = Indexer::new(Shelf::default());
        indexer.read(&file, len, &*observer)?;
        let cut = (!indexer.reached_end(len)).then(|| indexer.offset().min(len));
        indexer.account(&mut Default::default(), &file, None, &observer)?;
        let (mut index, shelf) = indexer.finish()?;
        index.warnings.extend(cut.map(|whole| {
            format!("the file is cut off or still being written; its first {whole} bytes are whole, and were read")
        }));
        Trace::from_scan(file, shelf.scratch, index, observer)
    }

    fn new(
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
            order: Arc::default(),
            observer,
            reported_damage: Arc::default(),
        })
    }

    /// Completes a fresh index with what only its last chunk revealed.
    pub(super) fn from_scan(
        file: Arc<File>,
        scratch: Option<Arc<File>>,
        index: Index,
        observer: Arc<dyn Observer>,
    ) -> Result<Trace> {
        let mut trace = Trace::new(file, scratch, index, observer)?;
        let (mut decoder, mut batch) = (Decoder::default(), Batch::default());
        let mut unwound = 0;
        for (number, stream) in trace.index.streams.iter().enumerate() {
            let Some((thread, own_time)) = stream.fatal_panic else { continue };
            let time = stream.time(own_time).unwrap_or_default();
            for chunk in trace.chunks_in(Window::new(time, time + 1)) {
                if chunk.stream as usize == number
                    && trace.decode(&chunk.place, &mut decoder, &mut batch)?
                {
                    let zones = batch
                        .events
                        .iter()
                        .filter(|zone| (zone.kind, zone.thread) == (Kind::ZONE, thread));
                    let finished =
                        zones.filter(|zone| is_whole(zone) && !zone.flags.any(Flags::UNFINISHED));
                    unwound += finished
                        .filter(|zone| (zone.start..zone.end()).contains(&own_time))
                        .count();
                }
            }
        }
        Arc::make_mut(&mut trace.index).totals.unfinished_zones += unwound as u64;
        Ok(trace)
    }

    /// Its processes, threads and sites.
    pub fn catalog(&self) -> &Catalog {
        &self.index.catalog
    }

    /// Its counts and its time range.
    pub fn totals(&self) -> &Totals {
        &self.index.totals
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

    /// Its events by their phase in JSON: that of its source, if it was imported.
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

    /// How its events are compressed.
    pub fn compression(&self) -> Compression {
        let stored = self
            .index
            .compression
            .and_then(|(codec, level)| Compression::from_id(codec, level).ok());
        stored.unwrap_or(Compression::LZ4)
    }

    /// The length of its file.
    pub fn file_len(&self) -> u64 {
        self.len
    }

    /// What was found wrong with the file when it was opened.
    pub fn warnings(&self) -> &[String] {
        &self.index.warnings
    }

    pub(crate) fn with_warnings(mut self, warnings: Vec<String>) -> Trace {
        Arc::make_mut(&mut self.index).warnings.extend(warnings);
        self
    }

    /// Who hears of progress and of damage.
    pub fn observer(&self) -> &Arc<dyn Observer> {
        &self.observer
    }

    /// The same trace, for work that `observer` is to hear of. This copies nothing.
    pub fn observed_by(&self, observer: Arc<dyn Observer>) -> Trace {
        Trace { observer, ..self.clone() }
    }

    /// Whether it holds chunks as programs sent them, and was not imported or cut.
    pub(crate) fn is_capture(&self) -> bool {
        self.index.streams.iter().all(|stream| stream.id != 0)
    }

    /// Hands on the JSON value of one of [`Catalog::attachments`], piece by piece.
    pub fn read_attachment(
        &self,
        number: usize,
        mut take: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut decoder, mut len) = (Decoder::default(), 0);
        for &offset in self.index.attachments.get(&(number as u64)).into_iter().flatten() {
            if decoder.read(&self.file, offset)? {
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

    /// The events of a window, in the order of their starts.
    pub fn events(&self, window: Window) -> Cursor<'_> {
        Cursor::new(self, window)
    }

    /// Replaces `batch` with a chunk's events, grouped by thread and kind. A damaged chunk is
    /// reported to the observer, and has none.
    pub fn load(&self, chunk: &ChunkEntry, decoder: &mut Decoder, batch: &mut Batch) -> Result<()> {
        self.load_at(&chunk.place, chunk.stream, decoder, batch)
    }

    pub(super) fn load_at(
        &self,
        place: &Place,
        stream: u32,
        decoder: &mut Decoder,
        batch: &mut Batch,
    ) -> Result<()> {
        ensure!(!self.observer.is_cancelled(), "cancelled");
        let is_decoded = self.decode(place, decoder, batch)?;
        batch.events.retain(is_whole);
        if !is_decoded || self.index.streams[stream as usize].translate(&mut batch.events).is_none()
        {
            batch.clear();
            self.report_damage(place.offset());
        }
        Ok(())
    }

    /// Returns false if the chunk is damaged.
    fn decode(&self, place: &Place, decoder: &mut Decoder, batch: &mut Batch) -> Result<bool> {
        let skipped = decoder.skipped;
        let mut decode = |payload: &[u8]| {
            columns::decode_kinds(payload, batch, |kind| kind_bit(kind) & skipped == 0).is_ok()
        };
        let (file, offset) = match (place, &self.scratch) {
            (Place::Memory(payload), _) => return Ok(decode(payload)),
            (Place::Scratch(offset), Some(scratch)) => (scratch, *offset),
            (Place::File(offset) | Place::Scratch(offset), _) => (&self.file, *offset),
        };
        Ok(decoder.read(file, offset)? && decode(&decoder.raw))
    }

    pub(super) fn report_damage(&self, offset: u64) {
        let is_new = self.reported_damage.lock().is_ok_and(|mut reported| reported.insert(offset));
        if is_new && self.index.warnings.is_empty() {
            self.observer.warn(&format!("a damaged chunk was skipped, at byte {offset}"));
        }
    }
}

fn is_intact(file: &File, len: u64) -> Result<bool> {
    let mut scanner = Scanner::new();
    while let Some((_, found)) = scanner.next(file, len)? {
        if let Found::Damage = found {
            return Ok(false);
        }
    }
    Ok(true)
}
