//! The index at the end of a file: writing it, and finding it again.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::{ChunkKind, Header, meta};

use super::contents::{INDEX_VERSION, Index};
use super::follower::Progress;
use super::indexer::Indexer;
use super::{ChunkFile, Trace};
use crate::io::{codec, parallel};
use crate::model::catalog::Attachment;
use crate::store::derived_chunks::{DerivedChunks, Place};
use crate::store::scan::{Found, Scanner};
use crate::store::{ATTACHMENT, DERIVED, INDEX, MAX_MESSAGE, PIECE, SUPPLEMENT};
use crate::{Compression, Observer};

/// Appends the index to a file of whole chunks, so that it opens at once from then on. If that
/// fails, the file is as it was.
pub(super) fn finish(
    file: File,
    progress: Option<Progress>,
    observer: Arc<dyn Observer>,
) -> Result<Trace> {
    let (len, file) = (file.metadata()?.len(), Arc::new(file));
    append_index(&file, len, progress, observer).inspect_err(|_| drop(file.set_len(len)))
}

fn append_index(
    file: &Arc<File>,
    len: u64,
    progress: Option<Progress>,
    observer: Arc<dyn Observer>,
) -> Result<Trace> {
    let indexer = match progress.and_then(|progress| progress.complete(file, len, &observer)) {
        Some(mut indexer) => {
            indexer.chunk_index.move_behind(file, len).context("cannot store the index")?;
            indexer
        }
        None => {
            observer.begin("indexing", len);
            let mut indexer = Indexer::new(DerivedChunks::behind(file.clone(), len));
            indexer.read(file, len, &*observer)?;
            indexer.plot_live_bytes(&mut Default::default(), file, None, &observer)?;
            indexer
        }
    };
    let (index, derived_chunks) = indexer.finish()?;
    write_index(
        Trace::from_scan((Arc::default(), file.clone()), None, index, observer)?,
        derived_chunks,
    )
}

impl Trace {
    /// Adds an attachment to a trace that was just written, and a new index behind it.
    pub(crate) fn attach(mut self, key: &str, value: &[u8]) -> Result<Trace> {
        let mut derived_chunks = DerivedChunks::behind(self.file.clone(), self.len);
        derived_chunks.compression = Some(self.compression());
        let attachment = Attachment {
            key: key.into(),
            len: value.len() as u64,
            checksum: crc32fast::hash(value),
        };
        derived_chunks.append(Header::new(SUPPLEMENT, 0), &meta::encode(&attachment))?;
        let header = Header { sequence: u64::MAX, ..Header::new(ATTACHMENT, 0) };
        let pieces = value
            .chunks(PIECE)
            .map(|piece| derived_chunks.append(header, piece).map(|place| place.offset()));
        let index = Arc::make_mut(&mut self.index);
        index
            .attachments
            .insert(index.catalog.attachments.len() as u64, pieces.collect::<Result<_>>()?);
        index.catalog.attachments.push(attachment);
        write_index(self, derived_chunks)
    }
}

fn write_index(mut trace: Trace, mut derived_chunks: DerivedChunks) -> Result<Trace> {
    let mut first_piece = None;
    for piece in meta::encode(&*trace.index).chunks(PIECE) {
        let header = Header { sequence: INDEX_VERSION, ..Header::new(INDEX, 0) };
        let place = derived_chunks.append(header, piece).context("cannot store the index")?;
        first_piece.get_or_insert(place);
    }
    let Some(Place::File(sequence)) = first_piece else { anyhow::bail!("the index is empty") };
    let end = Header { sequence, ..Header::new(ChunkKind::END, 0) };
    derived_chunks.append(end, &[]).context("cannot store the index")?;
    trace.len = trace.file.metadata()?.len();
    Ok(trace)
}

/// Where the index begins, if the file is finished.
pub(super) fn index_offset(file: &File, len: u64) -> Result<Option<u64>> {
    let Some(last) = len.checked_sub(HEADER_LEN as u64) else { return Ok(None) };
    Ok(match Scanner::at(last).next(file, len)? {
        Some((_, Found::Chunk(end))) if end.kind == ChunkKind::END && end.sequence != 0 => {
            Some(end.sequence)
        }
        _ => None,
    })
}

/// The index of a finished file. `None` if there is none, or it is damaged or of another version.
pub(super) fn read_index(file: &File, len: u64) -> Result<Option<Index>> {
    let Some(offset) = index_offset(file, len)? else { return Ok(None) };
    let (mut scanner, last) = (Scanner::at(offset), len - HEADER_LEN as u64);
    let (mut bytes, mut piece) = (Vec::new(), Vec::new());
    while let Some((_, found)) = scanner.next(file, last)? {
        let Found::Chunk(header) = found else { return Ok(None) };
        if (header.kind, header.sequence) != (INDEX, INDEX_VERSION)
            || bytes.len() > MAX_MESSAGE
            || codec::decompress(&header, scanner.stored(), &mut piece).is_err()
        {
            return Ok(None);
        }
        bytes.append(&mut piece);
    }
    Ok(Index::decode(&bytes))
}

/// Copies traces chunk by chunk into one file, in any compression. That keeps a capture what it is,
/// so chunks that are in two of them count once. Only captures can be joined this way.
pub(crate) fn recompress(traces: &[&Trace], file: File, compression: Compression) -> Result<Trace> {
    let observer = traces[0].observer();
    observer.begin("writing", traces.iter().map(|trace| trace.len).sum());
    let mut copy = ChunkFile::new(file)?;
    parallel::map_ordered(
        traces.iter().flat_map(|trace| own_chunks(trace)),
        |raw: &mut Vec<u8>, (header, stored)| compression.reseal(&header, &stored, raw),
        |chunk| Ok(copy.append(&chunk)?),
    )?;
    copy.finish(observer.clone())
}

/// The chunks of a file that are not derived from others.
fn own_chunks(trace: &Trace) -> impl Iterator<Item = Result<(Header, Vec<u8>)>> {
    let mut scanner = Scanner::new();
    let mut next = move || {
        while let Some((offset, found)) = scanner.next(&trace.file, trace.len)? {
            trace.observer().advance(scanner.offset() - offset);
            match found {
                Found::Chunk(Header { kind: DERIVED | INDEX | ChunkKind::END, .. }) => {}
                Found::Chunk(header) => return Ok(Some((header, scanner.stored().to_vec()))),
                Found::Damage => trace.report_damage(offset),
            }
        }
        Ok(None)
    };
    std::iter::from_fn(move || next().transpose())
}
