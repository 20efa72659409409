//! The library that `collector run --cuda` has CUDA and NVTX load into a program.
//!
//! `session` drives CUPTI, which `cupti` finds and declares. `records` reads its buffers, and `recorder` puts those on
//! tracks. `nvtx` needs no GPU.
#![cfg(all(feature = "tracing-enabled", target_os = "linux", target_pointer_width = "64"))]

mod cupti;
mod nvtx;
mod recorder;
mod records;
mod session;
