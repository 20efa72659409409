//! Any bytes through the importer of Perfetto's protobuf. Where they are cut into blocks must not matter,
//! and what was read must be written as a file that is read again.
#![no_main]

use std::sync::Arc;

use tickscope_trace::json::Budget;
use tickscope_trace::output::scratch_file;
use tickscope_trace::{Compression, Format, Silent, Trace, export, perfetto};

fn read(bytes: &[u8], block: usize) -> Option<Trace> {
    let (file, budget) = (scratch_file().unwrap(), Budget { block, ..Budget::default() });
    perfetto::import(|| Ok(bytes), file, Compression::LZ4, budget, Arc::new(Silent)).ok()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let summary = |trace: &Trace| (trace.phases(), trace.totals().end, trace.warnings().to_vec());
    let [whole, cut] = [1 << 16, 1 + bytes.len() % 64].map(|block| read(bytes, block));
    assert_eq!(whole.as_ref().map(summary), cut.as_ref().map(summary));
    if let Some(trace) = whole {
        let mut written = Vec::new();
        export(&trace, Format::Pftrace, "none".parse().unwrap(), &mut written).unwrap();
        assert!(read(&written, 1 << 16).is_some());
    }
});
