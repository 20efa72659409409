//! Any bytes behind the magic of a zip, through the opening of a file.
#![no_main]

use std::io::{Seek, Write};
use std::sync::Arc;

use tickscope_trace::output::scratch_file;
use tickscope_trace::{Silent, Source};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = scratch_file().unwrap();
    file.write_all(&[b"PK\x03\x04", bytes].concat()).unwrap();
    file.rewind().unwrap();
    let _ = Source::of_file(file, "t.zip".as_ref(), Arc::new(Silent)).and_then(Source::into_trace);
});
