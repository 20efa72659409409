//! The files of a black box. They lie in a folder for each process, or in memory: then the process hands them
//! to a collector on its machine, which holds them open.
//!
//! | File | Holds |
//! |---|---|
//! | [`RINGS`] | The arena. It is locked for as long as the process lives. |
//! | [`PROGRAM`] | A preamble, the program, its [`Shape`] in a checkpoint chunk, then definitions. |
//! | [`JOURNAL`] and a number | A preamble, a checkpoint of every thread, then events chunks, each followed by a checkpoint of what it changed. The first checkpoint's header has the number of the next chunk, which orders the journals. |
//!
//! Blocks are reused only after the checkpoint that covers them is written. So whenever the
//! process dies, the last checkpoint and the rings together hold each later event exactly once.

use std::net::SocketAddr;

use bincode::{Decode, Encode};
use tickscope_wire::proof::{Challenges, Prover};

use crate::Layout;

/// What the name of a process's folder begins with.
pub const FOLDER: &str = "tickscope-box-";
/// The name of the file behind the arena.
pub const RINGS: &str = "rings";
/// The name of the file that describes the process.
pub const PROGRAM: &str = "program";
/// What the name of each journal begins with.
pub const JOURNAL: &str = "journal-";
/// The journals take turns, so that no file is opened later. All but one hold as much as the backlog.
pub const JOURNALS: usize = 3;

/// The name of the abstract Unix socket at which the collector with this address takes boxes.
pub fn socket_name(collector: SocketAddr) -> String {
    format!("tickscope-boxes-{}-{}", collector.ip().to_canonical(), collector.port())
}

/// The one message on that socket. The descriptors of the rings, the journals and the program's file come
/// with it, in that order. It replaces an earlier box of its stream.
#[derive(Clone, Copy, Encode, Decode)]
pub struct Handover {
    /// The id of the process.
    pub pid: u32,
    /// The id of its stream.
    pub stream: u64,
    /// The [`Arena::edition`](crate::Arena::edition) that the journals belong to.
    pub edition: u64,
    proof: [u8; 32],
}

impl Handover {
    /// The message of a program with this token, which may be empty.
    pub fn new(pid: u32, stream: u64, edition: u64, token: &str) -> Handover {
        let proof = Self::challenges(&stream.to_string()).proof(Prover::Program, token);
        Handover { pid, stream, edition, proof }
    }

    /// Whether the program knows this token.
    pub fn proves(&self, token: &str) -> bool {
        Self::challenges(&self.stream.to_string()).accepts(Prover::Program, token, &self.proof)
    }

    fn challenges(stream: &str) -> Challenges<'_> {
        Challenges { program: stream, collector: "a black box" }
    }
}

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
