//! Writes the index at the end of a file.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context, Result};
use tickscope_wire::{ChunkKind, Header, meta};

use super::follower::Progress;
use super::indexer::Indexer;
use crate::Observer;
use crate::index::Trace;
use crate::index::contents::INDEX_VERSION;
use crate::model::catalog::Attachment;
use crate::store::derived_chunks::{ChunkAddress, DerivedChunks};
use crate::store::{ATTACHMENT, INDEX, PIECE, SUPPLEMENT};

/// Appends the index to a file of whole chunks, so that it opens at once from then on. If that
/// fails, the file is as it was.
pub(crate) fn finish(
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

pub(crate) fn write_index(mut trace: Trace, mut derived_chunks: DerivedChunks) -> Result<Trace> {
    let mut first_piece = None;
    for piece in meta::encode(&*trace.index).chunks(PIECE) {
        let header = Header { sequence: INDEX_VERSION, ..Header::new(INDEX, 0) };
        let place = derived_chunks.append(header, piece).context("cannot store the index")?;
        first_piece.get_or_insert(place);
    }
    let Some(ChunkAddress::File(sequence)) = first_piece else {
        anyhow::bail!("the index is empty")
    };
    let end = Header { sequence: sequence - derived_chunks.base, ..Header::new(ChunkKind::END, 0) };
    derived_chunks.append(end, &[]).context("cannot store the index")?;
    trace.len = trace.file.metadata()?.len();
    Ok(trace)
}
