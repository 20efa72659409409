//! What `functions.rs` offers, for the systems on which the collector reads no binaries.

use tickscope_trace::catalog::Module;

pub(crate) fn allocation_namer() -> impl FnMut(&Module, u64) -> Vec<String> {
    |_, _| Vec::new()
}

pub(crate) fn with_late_names(trace: tickscope_trace::Trace) -> tickscope_trace::Trace {
    trace
}
