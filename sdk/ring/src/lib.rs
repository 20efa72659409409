//! Lock-free per-thread rings in one flat [`Arena`] of atomic words, and the [`Drain`] and [`Packer`]s
//! that turn their records into chunks. No I/O, no threads.
//!
//! The arena holds offsets and no pointers. So the same code reads it in a living program and,
//! where it was backed by a file, in the collector after that program was killed.
//!
//! This crate is a part of tickscope's implementation. Its Rust API is not stable.

mod arena;
mod batch;
pub mod blackbox;
mod claim;
mod consumer;
mod drain;
mod fast_path;
mod fold;
mod keys;
mod locks;
mod new_zones;
mod open_spans;
mod open_zones;
mod output;
mod packer;
mod pool;
mod producer;
pub mod record;
mod thread;
mod ticks;
mod timebase;
mod zones;

pub use arena::{Arena, Layout};
pub use consumer::{Consumer, Cursor};
pub use drain::{Checkpoint, Drain};
pub use fast_path::FastPath;
pub use fold::{Folders, Folding, NameKeys};
pub use packer::{Packed, Packer, Sealed, Task};
pub use producer::{Host, Priority, Producer};
pub use ticks::Ticks;
pub use timebase::{Reading, Timebase};

/// Marks its branch as rare. `std::hint::cold_path` needs a newer Rust than the SDK asks for.
#[cold]
#[inline(always)]
pub fn cold_path() {}

/// The unit that an arena is made of.
#[cfg(not(loom))]
pub type Word = std::sync::atomic::AtomicU64;
/// The unit that an arena is made of.
#[cfg(loom)]
pub type Word = loom::sync::atomic::AtomicU64;
