//! Builds the index by reading a file once from the front. It can go on as the file grows.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tickscope_wire::columns::{Section, Table};
use tickscope_wire::meta::{self, Definition, Position, Program};
use tickscope_wire::{ChunkKind, Header, Level, extra};

use super::chunk_index::{ChunkIndex, Extent};
use super::joiner::Joiner;
use super::live_bytes::LiveBytesPlotter;
use crate::index::contents::Index;
use crate::index::names::Names;
use crate::index::parts::take_parts;
use crate::index::{JoinedFile, Trace};
use crate::io::codec;
use crate::store::derived_chunks::{DerivedChunks, FILE_SHIFT};
use crate::store::scan::{Found, Scanner};
use crate::store::{ATTACHMENT, CATALOG, MAX_MESSAGE, SORTED, SUPPLEMENT, catalog_items, upgrade};
use crate::{Batch, Compression, Kind, Nanos, Observer};

#[derive(Clone)]
pub(crate) struct Indexer {
    pub chunk_index: ChunkIndex,
    /// The files of a rotating capture that were read before the current one.
    pub earlier: Vec<PathBuf>,
    /// For a folder, those files and the current one.
    pub files: Vec<JoinedFile>,
    scanner: Scanner,
    names: Names,
    joiners: Vec<Joiner>,
    /// The number of damaged places, and the offset of the first.
    damage: Option<(u64, u64)>,
    has_end: bool,
    /// The pieces of the catalog so far.
    catalog: Vec<u8>,
    attachments: BTreeMap<u64, Vec<u64>>,
    raw: Vec<u8>,
}

impl Indexer {
    pub(crate) fn new(derived_chunks: DerivedChunks) -> Indexer {
        Indexer {
            chunk_index: ChunkIndex::new(derived_chunks),
            earlier: Vec::new(),
            files: Vec::new(),
            scanner: Scanner::new(),
            names: Names::default(),
            joiners: Vec::new(),
            damage: None,
            has_end: false,
            catalog: Vec::new(),
            attachments: BTreeMap::new(),
            raw: Vec::new(),
        }
    }

    /// Whether the first `len` bytes, once read, end as a whole file does.
    pub(crate) fn reached_end(&self, len: u64) -> bool {
        self.has_end && self.scanner.offset() == len
    }

    pub(crate) fn offset(&self) -> u64 {
        self.scanner.offset()
    }

    /// Goes on to the next file of a rotating capture. `path` names the file that is left.
    pub(crate) fn leave_file(&mut self, path: PathBuf) {
        self.earlier.push(path);
        self.scanner = Scanner::new();
    }

    /// Takes in every whole chunk within the first `len` bytes that it has not seen yet.
    pub(crate) fn read(&mut self, file: &File, len: u64, observer: &dyn Observer) -> Result<()> {
        let (mut table, base) = (Table::default(), (self.earlier.len() as u64) << FILE_SHIFT);
        while let Some((offset, found)) = self.scanner.next(file, len)? {
            let is_sound = match found {
                Found::Chunk(header) => self.take_chunk(base + offset, &header, &mut table)?,
                Found::Damage => false,
            };
            if !is_sound {
                self.damage.get_or_insert((0, offset)).0 += 1;
            }
            observer.advance(self.scanner.offset() - offset);
        }
        Ok(())
    }

    /// Indexes the chunk that the scanner has just read. Returns false if the chunk makes no sense.
    fn take_chunk(&mut self, offset: u64, header: &Header, table: &mut Table) -> Result<bool> {
        self.has_end = header.kind == ChunkKind::END;
        // The parts of one trace have one catalog, and the first has all that is attached to it.
        if !self.earlier.is_empty() && self.names.find(0).is_some() && header.kind != SORTED {
            return Ok(true);
        }
        if header.kind == ATTACHMENT {
            let newest = self.names.catalog.attachments.len().saturating_sub(1) as u64;
            let number = if header.sequence == u64::MAX { newest } else { header.sequence };
            self.attachments.entry(number).or_default().push(offset);
        }
        let known = [
            ChunkKind::PROGRAM,
            ChunkKind::DEFINITIONS,
            ChunkKind::EVENTS,
            CATALOG,
            SORTED,
            SUPPLEMENT,
        ];
        if !known.contains(&header.kind) {
            return Ok(true);
        }
        // Stream zero is that of the catalog, and of no program.
        if (header.stream == 0) != matches!(header.kind, CATALOG | SORTED | SUPPLEMENT) {
            return Ok(false);
        }
        let compression = Compression::from_id(header.codec, header.level)?;
        if codec::decompress(header, self.scanner.stored(), &mut self.raw).is_err() {
            return Ok(false);
        }
        match header.kind {
            ChunkKind::PROGRAM => {
                let Ok(program) = meta::decode::<Program>(&self.raw) else { return Ok(false) };
                let stream = self.stream(header, Some(&program));
                self.joiners[stream].begin_file(program.delivered);
            }
            ChunkKind::DEFINITIONS => {
                let definitions: Result<Vec<Definition>, _> = upgrade::message(header, &self.raw)
                    .and_then(|payload| meta::decode_items(&payload).collect());
                let Ok(definitions) = definitions else { return Ok(false) };
                let stream = self.stream(header, None);
                definitions
                    .into_iter()
                    .for_each(|definition| self.names.define(stream, definition));
            }
            SUPPLEMENT => {
                let Ok(attachment) = meta::decode(&self.raw) else { return Ok(false) };
                self.names.catalog.attachments.push(attachment);
            }
            CATALOG => {
                self.chunk_index.derived_chunks.compression.get_or_insert(compression);
                return Ok(self.take_catalog(header));
            }
            _ => {
                let payload = upgrade::message(header, &self.raw);
                if payload.and_then(|payload| table.decode(&payload, |_| true)).is_err() {
                    return Ok(false);
                }
                self.chunk_index.derived_chunks.compression.get_or_insert(compression);
                self.chunk_index.totals.raw_bytes += u64::from(header.raw_len);
                return match header.kind {
                    SORTED => self.take_sorted(offset, header, table),
                    _ => self.take_events(offset, header, table),
                };
            }
        }
        Ok(true)
    }

    fn stream(&mut self, header: &Header, program: Option<&Program>) -> usize {
        self.names.find(header.stream).unwrap_or_else(|| {
            let unknown = Position { time: header.start, ..Position::default() };
            self.joiners.push(Joiner::new(program.map_or(unknown, |program| program.delivered)));
            self.names.add(header.stream, program, header.start)
        })
    }

    fn take_catalog(&mut self, piece: &Header) -> bool {
        if !self.names.streams.is_empty() || self.catalog.len() > MAX_MESSAGE {
            return false;
        }
        self.catalog.append(&mut self.raw);
        if piece.sequence == 0 {
            let stored = std::mem::take(&mut self.catalog);
            let items = upgrade::message(piece, &stored).ok();
            let Some(catalog) = items.and_then(|items| catalog_items::decode(&items)) else {
                return false;
            };
            (self.names, self.joiners) = (Names::of(catalog), vec![Joiner::default()]);
        }
        true
    }

    /// Indexes a sorted chunk. If the catalog was damaged, its events are kept without their names.
    fn take_sorted(&mut self, offset: u64, header: &Header, table: &mut Table) -> Result<bool> {
        let stream = self.stream(header, None);
        take_parts(table, |_, _| {});
        let terms = &self.names.streams[stream];
        let is_wrong =
            |section: &mut Section| terms.direct.is_some() && terms.translate(section).is_none();
        if table.sections.is_empty() || table.sections.iter_mut().any(is_wrong) {
            return Ok(false);
        }
        if let Some(file) = self.files.last() {
            file.take_repeated(table);
        }
        if table.sections.is_empty() {
            return Ok(true);
        }
        let (series, sections) = ((stream, header.sequence as u8), &table.sections);
        self.chunk_index.add_stored(
            &mut self.names,
            series,
            offset,
            Extent::of(sections),
            sections,
        )?;
        Ok(true)
    }

    fn take_events(&mut self, offset: u64, header: &Header, table: &mut Table) -> Result<bool> {
        let stream = self.stream(header, None);
        if self.joiners[stream].has(header) {
            return Ok(true);
        }
        let mut parts = Batch::default();
        let mut keep = |section: &Section, row| parts.push(section.event(row), &section.extra(row));
        take_parts(table, &mut keep);
        // A panic's message stays where it is, and also tells how the program ended.
        for messages in table.sections.iter().filter(|section| section.kind == Kind::Message) {
            let panics =
                (0..messages.rows()).filter(|&row| messages.value(row) == Level::Panic as u64);
            panics.for_each(|row| keep(messages, row));
        }
        let (sections, extent) = (&table.sections, Extent::of(&table.sections));
        let own_times = if sections.is_empty() { vec![] } else { vec![extent.start, extent.end] };
        let part_times = parts.events.iter().flat_map(|part| [part.start, part.end()]);
        if part_times
            .chain(own_times)
            .chain([header.end])
            .any(|time| self.names.streams[stream].time(time).is_none())
        {
            return Ok(false);
        }

        self.joiners[stream].enter(header, extent.start.min(header.end));
        // Threads first, so that they are known by their own ids before any event names them.
        parts.events.sort_by_key(|part| part.kind != Kind::Thread);
        let mut whole = Batch::default();
        for (part, extra) in parts.iter() {
            match part.kind {
                Kind::Thread => self.names.describe_thread(
                    stream,
                    part.thread,
                    part.value as u32,
                    extra::name(extra),
                ),
                Kind::Ending | Kind::Message => self.joiners[stream].watch(part, extra),
                _ => self.joiners[stream].join(part, extra, &mut whole),
            }
        }
        for gap in self.joiners[stream].new_gaps() {
            self.chunk_index.add_break(&mut self.names, stream, &gap, &[]);
        }
        if !sections.is_empty() {
            self.chunk_index.add_stored(&mut self.names, (stream, 0), offset, extent, sections)?;
        }
        self.chunk_index.add_joined(&mut self.names, stream, &whole)?;
        Ok(true)
    }

    /// The trace so far, in which all that is open counts as unfinished.
    pub(crate) fn trace_so_far(
        &self,
        file: &Arc<File>,
        observer: Arc<dyn Observer>,
    ) -> Result<Trace> {
        let mut copy = self.clone();
        copy.chunk_index.derived_chunks.is_provisional = true;
        let (index, derived_chunks) = copy.finish()?;
        Trace::from_scan(
            (self.earlier[..].into(), file.clone()),
            derived_chunks.scratch,
            index,
            observer,
        )
    }

    /// Has `plotter` derive live bytes up to `lag` before the last event, or with no lag, to the
    /// end.
    pub(crate) fn plot_live_bytes(
        &mut self,
        plotter: &mut LiveBytesPlotter,
        file: &Arc<File>,
        lag: Option<Nanos>,
        observer: &Arc<dyn Observer>,
    ) -> Result<()> {
        let totals = &self.chunk_index.totals;
        // A file that was imported or cut has the plots of live bytes among its own events.
        if totals.count(Kind::Alloc) + totals.count(Kind::Free) == 0 || self.names.find(0).is_some()
        {
            return Ok(());
        }
        let until = lag.map_or(Nanos::MAX, |lag| totals.end - lag);
        plotter.advance(
            &self.trace_so_far(file, observer.clone())?,
            until,
            &mut self.names,
            &mut self.chunk_index,
        )
    }

    /// Ends what is still open, and returns the index with its derived chunks.
    pub(crate) fn finish(mut self) -> Result<(Index, DerivedChunks)> {
        for stream in 0..self.joiners.len() {
            let mut whole = Batch::default();
            let outcome = std::mem::take(&mut self.joiners[stream]).finish(&mut whole);
            self.chunk_index.add_joined(&mut self.names, stream, &whole)?;
            let stream = &mut self.names.streams[stream];
            stream.fatal_panic = outcome.fatal_panic;
            if outcome.ending.is_some() {
                self.names.catalog.processes[stream.process as usize].ending = outcome.ending;
            }
        }
        self.chunk_index.finish(&mut self.names)?;
        self.names.tell_functions_apart();
        let Names { catalog, streams, .. } = self.names;
        let ChunkIndex { derived_chunks, chunks, nodes, totals, .. } = self.chunk_index;
        let warnings = self.damage.map(|(count, offset)| match count {
            1 => format!("1 damaged chunk was skipped, at byte {offset}"),
            _ => format!("{count} damaged chunks were skipped, the first at byte {offset}"),
        });
        let (compression, warnings) =
            (derived_chunks.compression.map(Compression::to_id), warnings.into_iter().collect());
        let (attachments, files) = (self.attachments, self.files);
        Ok((
            Index {
                catalog,
                streams,
                chunks,
                nodes,
                totals,
                attachments,
                compression,
                files,
                warnings,
            },
            derived_chunks,
        ))
    }
}
