//! The functions that `tickscope.h` declares. None of them panics.
//!
//! # Safety
//!
//! A site, a key or a lock is one that the header's macros made. Any other pointer to text is null,
//! or ends in a zero byte, or comes with its size.
#![cfg(feature = "tracing-enabled")]
#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

mod control;
mod events;
mod function_name;
mod gpu;
mod locks;
mod named_spans;
mod site;
mod text;
mod threads;
mod tracks;
mod zones;
