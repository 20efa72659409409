//! Opens a `.tick` file: by the index at its end if that is sound, and otherwise by a scan.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tickscope_wire::ChunkKind;
use tickscope_wire::chunk::HEADER_LEN;

use super::indexer::Indexer;
use crate::Observer;
use crate::index::Trace;
use crate::index::contents::{INDEX_VERSION, Index};
use crate::io::codec;
use crate::store::derived_chunks::DerivedChunks;
use crate::store::scan::{Found, Scanner, check_preamble};
use crate::store::{INDEX, MAX_MESSAGE};

/// Opening checks every checksum of a file up to this size. Damage in a larger one is found by
/// whatever reads the damaged chunk.
const VERIFY_UP_TO: u64 = 16 << 20;

impl Trace {
    /// Opens a `.tick` file. One that is cut short or damaged opens with what is left of it, and
    /// a warning to the observer.
    pub(crate) fn from_file(file: File, observer: Arc<dyn Observer>) -> Result<Trace> {
        check_preamble(&file)?;
        let (len, file) = (file.metadata()?.len(), Arc::new(file));
        let trace = match read_index(&file, len)? {
            Some(index)
                if index.files.is_empty() && (len > VERIFY_UP_TO || is_intact(&file, len)?) =>
            {
                Trace::new(file, None, index, observer)?
            }
            _ => Trace::scan(file, len, observer)?,
        };
        trace.warnings().iter().for_each(|warning| trace.observer().warn(warning));
        Ok(trace)
    }

    /// Opens a `.tick` file if that takes no scan.
    pub fn if_indexed(file: File) -> Option<Trace> {
        let index = read_index(&file, file.metadata().ok()?.len()).ok()??;
        let is_its_own = index.files.is_empty();
        Trace::new(file.into(), None, index, Arc::new(crate::Silent)).ok().filter(|_| is_its_own)
    }

    /// Opens a file that a cache has kept, unless anything is wrong with it. `paths` are those that it may be the
    /// index of.
    pub fn from_kept(file: File, paths: &[PathBuf], observer: Arc<dyn Observer>) -> Option<Trace> {
        check_preamble(&file).ok()?;
        let len = file.metadata().ok()?.len();
        let index =
            read_index(&file, len).ok()?.filter(|_| is_intact(&file, len).unwrap_or(false))?;
        let earlier = index
            .files
            .iter()
            .map(|file| paths.get(file.number as usize).cloned())
            .collect::<Option<_>>()?;
        let mut trace = Trace::new(file.into(), None, index, observer).ok()?;
        trace.earlier = earlier;
        trace.warnings().iter().for_each(|warning| trace.observer().warn(warning));
        Some(trace)
    }

    fn scan(file: Arc<File>, len: u64, observer: Arc<dyn Observer>) -> Result<Trace> {
        observer.begin("indexing", len);
        let mut indexer = Indexer::new(DerivedChunks::default());
        indexer.read(&file, len, &*observer)?;
        let cut = (!indexer.reached_end(len)).then(|| indexer.offset().min(len));
        indexer.plot_live_bytes(&mut Default::default(), &file, None, &observer)?;
        let (mut index, derived_chunks) = indexer.finish()?;
        index.warnings.extend(cut.map(|whole| {
            format!("the file is cut off or still being written; its first {whole} bytes are whole, and were read")
        }));
        Trace::from_scan((Arc::default(), file), derived_chunks.scratch, index, observer)
    }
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
fn read_index(file: &File, len: u64) -> Result<Option<Index>> {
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

fn is_intact(file: &File, len: u64) -> Result<bool> {
    let mut scanner = Scanner::new();
    while let Some((_, found)) = scanner.next(file, len)? {
        if let Found::Damage = found {
            return Ok(false);
        }
    }
    Ok(true)
}
