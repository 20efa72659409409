//! The chunk format that serves both the socket and the `.tick` file. No sockets, no threads.
//!
//! A stream is a [`preamble`] and then chunks. A chunk is a [`Header`] and a payload, which holds
//! either events in [`columns`] or one of the messages of [`meta`].
//!
//! This crate is a part of tickscope's implementation. The bytes are stable; the Rust API is not.

pub mod buckets;
mod cause;
pub mod chunk;
pub mod columns;
mod duration;
mod error;
mod event;
pub mod extra;
pub mod folded;
pub mod gap;
pub mod incident;
mod kind;
pub mod meta;
mod packed;
pub mod preamble;
pub mod proof;
pub mod varint;
pub mod vector;
pub mod wait;

pub use cause::Cause;
pub use chunk::{ChunkKind, Header};
pub use duration::{format_duration, parse_duration};
pub use error::Error;
pub use event::{Batch, Event, Flags, Level, Nanos};
pub use kind::{Kind, LaneKey, Pairing, Traits};

/// The format version that this build writes.
pub const VERSION: u32 = 2;
