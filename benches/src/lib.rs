//! What the benchmark's driver and its load programs share. They measure through Unix's system calls.
#![cfg(unix)]

pub mod executor;
pub mod jobs;
pub mod loads;
pub mod meter;
pub mod system;
pub mod tracy_sink;
pub mod trees;
