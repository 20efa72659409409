//! Compression, output files, progress and threads. Nothing here knows what a trace means.

pub mod codec;
pub(crate) mod observer;
pub mod output;
pub(crate) mod parallel;
pub(crate) mod positioned;
