//! The `.tick` file: a preamble, chunks as programs sent them, and an index derived from those.
//!
//! A file is valid up to its last whole chunk. Finishing it appends derived chunks, the index, and
//! an end chunk that points at the index. Without those, opening scans the file.

mod chunk_file;
mod crossing;
mod cursor;
mod finish;
mod index;
mod indexer;
mod lookup;
mod names;
mod scan;
mod shelf;
mod trace;

pub use chunk_file::ChunkFile;
pub use cursor::{Cursor, Window};
pub(crate) use finish::recompress;
pub use index::{ChunkEntry, ThreadTotals, Totals};
pub(crate) use scan::{Found, Scanner, check_preamble};
use tickscope_wire::ChunkKind;
pub use trace::{Decoder, Trace};

/// Events that the indexer made whole from several chunks.
const DERIVED: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND);
/// A piece of the index.
const INDEX: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 1);

/// The length of the pieces that a long message is stored in.
const PIECE: usize = 4 << 20;
