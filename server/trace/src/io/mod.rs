//! Compression, output files, progress and threads. Nothing here knows what a trace means.

pub mod codec;
pub mod observer;
pub mod output;
pub mod parallel;
pub(crate) mod positioned;
