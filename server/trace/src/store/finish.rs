//! The index at the end of a file: writing it, and finding it again.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::{ChunkKind, Header, meta};

use super::index::{INDEX_VERSION, Index};
use super::indexer::Indexer;
use super::scan::{Found, Scanner};
use super::shelf::{Place, Shelf};
use super::{ChunkFile, DERIVED, INDEX, PIECE, Trace};
use crate::{Compression, Observer, codec, parallel};

/// The most that an index may decompress to.
const MAX_INDEX: usize = 1 << 30;

/// Appends the index to a file of whole chunks, so that it opens at once from then on. If that
/// fails, the file is as it was.
pub(super) fn finish(file: File, observer: Arc<dyn Observer>) -> Result<Trace> {
    let (len, file) = (file.metadata()?.len(), Arc::new(file));
    append_index(&file, len, observer).inspect_err(|_| drop(file.set_len(len)))
}

fn append_index(file: &Arc<File>, len: u64, observer: Arc<dyn Observer>) -> Result<Trace> {
    observer.begin("indexing", len);
    let mut indexer = Indexer::new(Shelf::behind(file.clone(), len));
    indexer.read(file, len, &*observer)?;
    let (index, mut shelf) = indexer.finish()?;
    let mut trace = Trace::from_scan(file.clone(), None, index, observer)?;

    let mut first_piece = None;
    for piece in meta::encode(&trace.index).chunks(PIECE) {
        let header = Header { sequence: INDEX_VERSION, ..Header::new(INDEX, 0) };
        let place = shelf.append(header, piece).context("cannot store the index")?;
        first_piece.get_or_insert(place);
    }
    let Some(Place::File(sequence)) = first_piece else { anyhow::bail!("the index is empty") };
    let end = Header { sequence, ..Header::new(ChunkKind::END, 0) };
    shelf.append(end, &[]).context("cannot store the index")?;
    trace.len = file.metadata()?.len();
    Ok(trace)
}

/// The index of a finished file. `None` if there is none, or it is damaged or of another version.
pub(super) fn read_index(file: &File, len: u64) -> Result<Option<Index>> {
    let Some(last) = len.checked_sub(HEADER_LEN as u64) else { return Ok(None) };
    let mut scanner = Scanner::at(last);
    match scanner.next(file, len)? {
        Some((_, Found::Chunk(end))) if end.kind == ChunkKind::END && end.sequence != 0 => {
            scanner.seek(end.sequence);
        }
        _ => return Ok(None),
    }
    let (mut bytes, mut piece) = (Vec::new(), Vec::new());
    while let Some((_, found)) = scanner.next(file, last)? {
        let Found::Chunk(header) = found else { return Ok(None) };
        if (header.kind, header.sequence) != (INDEX, INDEX_VERSION)
            || bytes.len() > MAX_INDEX
            || codec::decompress(&header, scanner.stored(), &mut piece).is_err()
        {
            return Ok(None);
        }
        bytes.append(&mut piece);
    }
    Ok(Index::decode(&bytes))
}

/// Copies a trace chunk by chunk into another compression, which keeps it what it is: a capture
/// can still be merged exactly with another part of itself.
pub(crate) fn recompress(trace: &Trace, file: &File, compression: Compression) -> Result<()> {
    let observer = trace.observer();
    observer.begin("writing", trace.len);
    let mut scanner = Scanner::new();
    let chunks = std::iter::from_fn(|| {
        loop {
            let (offset, found) = match scanner.next(&trace.file, trace.len).transpose()? {
                Ok(next) => next,
                Err(error) => return Some(Err(error)),
            };
            observer.advance(scanner.offset() - offset);
            match found {
                Found::Chunk(header) if matches!(header.kind, DERIVED | INDEX | ChunkKind::END) => {
                }
                Found::Chunk(header) => return Some(Ok((header, scanner.stored().to_vec()))),
                Found::Damage => trace.report_damage(offset),
            }
        }
    });
    let mut copy = ChunkFile::new(file.try_clone()?)?;
    parallel::map_ordered(
        chunks,
        |raw: &mut Vec<u8>, (header, stored)| compression.reseal(&header, &stored, raw),
        |chunk| Ok(copy.append(&chunk)?),
    )?;
    copy.finish(observer.clone()).map(drop)
}
