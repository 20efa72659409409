//! The chunk format that serves both the socket and the `.tick` file. No I/O, no threads.
//!
//! A stream is a [`preamble`] and then chunks. A chunk is a [`Header`] and a payload, which holds
//! either events in [`columns`] or one of the messages of [`meta`].
//!
//! This crate is a part of tickscope's implementation. The bytes are stable; the Rust API is not.

pub mod chunk;
pub mod columns;
mod error;
mod event;
pub mod extra;
pub mod meta;
pub mod preamble;
mod varint;

pub use chunk::{ChunkKind, Header};
pub use error::Error;
pub use event::{Batch, Event, Flags, Kind, Level, Nanos};
