//! Copies traces chunk by chunk, without decoding their events.

use std::fs::File;

use anyhow::Result;
use tickscope_wire::{ChunkKind, Header};

use super::{ChunkFile, Trace};
use crate::Compression;
use crate::io::parallel;
use crate::store::scan::{Found, Scanner};
use crate::store::{DERIVED, INDEX};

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
