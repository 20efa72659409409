//! Chunks with right checksums and any content, through the indexer and every way of reading.
#![no_main]

use std::sync::Arc;

use tickscope_trace::index::ChunkFile;
use tickscope_trace::output::scratch_file;
use tickscope_trace::{Selection, Silent, Window, query};
use tickscope_wire::{ChunkKind, Header};

/// Kind, codec, whether it is of version 1, stream, sequence, two times, two counts of zones, and the payload.
type Chunk<'a> = (u8, bool, bool, bool, u8, [i64; 2], [u64; 2], &'a [u8]);

libfuzzer_sys::fuzz_target!(|chunks: Vec<Chunk<'_>>| {
    let mut file = ChunkFile::new(scratch_file().unwrap()).unwrap();
    for (
        kind,
        is_lz4,
        is_old,
        stream,
        sequence,
        [start, end],
        [zones_before, zones_after],
        stored,
    ) in chunks
    {
        let header = Header::new(ChunkKind(kind), stream.into());
        let header = if is_old { Header { version: 0, ..header } } else { header };
        let (codec, sequence) = (is_lz4.into(), sequence.into());
        let header = Header { codec, sequence, start, end, zones_before, zones_after, ..header };
        file.append(&header.frame(stored.len() << codec, stored, &[])).unwrap();
    }
    let Ok(trace) = file.finish(Arc::new(Silent)) else { return };
    let _ = query::report(&trace, &query::Question::about(Selection::ALL));
    let half = Selection::within(Window { from: trace.totals().end / 2, ..Window::ALL });
    let _ = query::report(&trace, &query::Question::about(half.clone()));
    let _ = query::folded(&trace, &half);
    let _ = query::call_tree(&trace, &half);
    let _ = query::memory(&trace, &Selection::ALL, Some("bytes"));
    let _ = query::locks(&trace, &Selection::ALL, None);
    let _ = query::Stacks::of(&trace, &Selection::ALL, query::StackQuestion::SAMPLES)
        .map(query::Stacks::into_tree);
    let _ = tickscope_trace::view::Layout::of(&trace);
    let _ = trace.overview(Window::ALL, 1000);
    let _ = trace.plots_before(trace.totals().end);
});
