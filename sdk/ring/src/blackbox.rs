//! The files of a black box: one folder for each process.
//!
//! | File | Holds |
//! |---|---|
//! | [`RINGS`] | The arena. It is locked for as long as the process lives. |
//! | [`PROGRAM`] | A preamble, the program, its [`Shape`] in a checkpoint chunk, then definitions. |
//! | [`JOURNAL`] and a number | A preamble, a checkpoint of every thread, then events chunks, each followed by a checkpoint of what it changed. The first checkpoint's header has the number of the next chunk, which orders the journals. |
//!
//! Blocks are reused only after the checkpoint that covers them is written. So whenever the
//! process dies, the last checkpoint and the rings together hold each later event exactly once.

use bincode::{Decode, Encode};

use crate::Layout;

/// What the name of a process's folder begins with.
pub const FOLDER: &str = "tickscope-box-";
/// The name of the file behind the arena.
pub const RINGS: &str = "rings";
/// The name of the file that describes the process.
pub const PROGRAM: &str = "program";
/// What the name of each journal begins with.
pub const JOURNAL: &str = "journal-";

/// How to read [`RINGS`].
#[derive(Clone, Copy, Encode, Decode)]
pub struct Shape {
    /// The version of the arena's words and of its records.
    pub version: u32,
    /// The sizes of its parts.
    pub layout: Layout,
}

impl Shape {
    /// The version that this build writes.
    pub const VERSION: u32 = 3;
}
