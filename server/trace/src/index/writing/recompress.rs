//! Copies traces chunk by chunk, without decoding their events.

use std::fs::File;

use anyhow::Result;
use tickscope_wire::{ChunkKind, Header};

use crate::index::{ChunkFile, Trace, Writer};
use crate::io::parallel;
use crate::store::derived_chunks::FILE_SHIFT;
use crate::store::scan::{Found, Scanner};
use crate::store::{DERIVED, INDEX};
use crate::{Compression, Window};

/// Copies a trace into one file, in any compression.
pub(crate) fn copy(trace: &Trace, file: File, compression: Compression) -> Result<Trace> {
    if trace.is_capture() || trace.index.files.is_empty() {
        return recompress(&[trace], file, compression);
    }
    // The chunks of parts repeat each other's events.
    let mut writer = Writer::new(file, trace.catalog(), compression)?;
    for (number, _) in trace.attachments(|_| true) {
        trace.read_attachment(number, |piece| writer.attach(number, piece))?;
    }
    let mut events = trace.events(Window::ALL).with_progress("writing");
    while let Some((event, extra)) = events.next_event()? {
        writer.push(&event, extra)?;
    }
    writer.finish(trace.observer().clone())
}

/// Copies traces chunk by chunk into one file, in any compression. That keeps a capture what it is,
/// so chunks that are in two of them count once. Only captures can be joined this way.
pub(crate) fn recompress(traces: &[&Trace], file: File, compression: Compression) -> Result<Trace> {
    let observer = traces[0].observer();
    observer.begin("writing", traces.iter().map(|trace| trace.file_len()).sum());
    let mut copy = ChunkFile::new(file)?;
    parallel::map_ordered(
        traces.iter().flat_map(|trace| {
            (0..trace.earlier.len().max(1)).flat_map(|file| own_chunks(trace, file))
        }),
        |raw: &mut Vec<u8>, (header, stored)| compression.reseal(&header, &stored, raw),
        |chunk| Ok(copy.append(&chunk)?),
    )?;
    copy.finish(observer.clone())
}

/// The chunks of one of a trace's files that are not derived from others.
fn own_chunks(trace: &Trace, number: usize) -> impl Iterator<Item = Result<(Header, Vec<u8>)>> {
    let (opened, base) = (trace.earlier.get(number).map(File::open), (number as u64) << FILE_SHIFT);
    let mut scanner = Scanner::at(trace.base + Scanner::new().offset());
    let mut next = move || {
        let (file, len) = match &opened {
            Some(Ok(file)) => (file, file.metadata()?.len()),
            Some(Err(_)) => {
                trace.report_damage(base);
                return Ok(None);
            }
            None => (&*trace.file, trace.base + trace.len),
        };
        while let Some((offset, found)) = scanner.next(file, len)? {
            trace.observer().advance(scanner.offset() - offset);
            match found {
                Found::Chunk(Header { kind: DERIVED | INDEX | ChunkKind::END, .. }) => {}
                Found::Chunk(header) => return Ok(Some((header, scanner.stored().to_vec()))),
                Found::Damage => trace.report_damage(base + offset),
            }
        }
        Ok(None)
    };
    std::iter::from_fn(move || next().transpose())
}
