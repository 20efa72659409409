//! Any text through the importer. Where it is cut into blocks must not matter.
#![no_main]

use std::sync::Arc;

use tickscope_trace::json::{Budget, import};
use tickscope_trace::output::scratch_file;
use tickscope_trace::{Compression, Silent};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let read = |block: usize| {
        let budget = Budget { block, ..Budget::default() };
        let trace =
            import(text, scratch_file().unwrap(), Compression::LZ4, budget, Arc::new(Silent));
        trace.ok().map(|trace| (trace.phases(), trace.totals().events(), trace.totals().end))
    };
    assert_eq!(read(1 << 16), read(8 + text.len() % 64));
});
