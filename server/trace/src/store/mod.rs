//! The `.tick` file: a preamble, chunks as programs sent them, and an index derived from those.
//!
//! A file that was imported or cut has a catalog and sorted chunks in place of the programs' own.
//!
//! A file is valid up to its last whole chunk. Finishing it appends derived chunks, the index, and
//! an end chunk that points at the index. Without those, opening scans the file.

mod accountant;
mod catalog_items;
mod chunk_file;
mod crossing;
mod cursor;
mod finish;
mod fold;
mod follower;
mod index;
mod indexer;
mod lookup;
mod names;
mod overview;
mod pyramid;
mod rank;
mod runs;
mod scan;
mod shelf;
mod tally;
mod trace;
mod writer;

pub(crate) use catalog_items::CatalogItem;
pub use chunk_file::ChunkFile;
pub use cursor::{Cursor, Window};
pub(crate) use finish::recompress;
pub use fold::{Cell, Detail, Lane};
pub use follower::Follower;
pub use index::{ChunkEntry, ThreadTotals, Totals};
pub use overview::Overview;
pub(crate) use scan::{Found, Scanner, check_preamble};
use tickscope_wire::ChunkKind;
pub use trace::{Decoder, Trace};
pub use writer::Writer;

/// Events that the indexer made whole from several chunks, or the cells of a summary.
const DERIVED: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND);
/// A piece of the index.
const INDEX: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 1);

/// A piece of a catalog. `sequence` counts the pieces that follow.
pub(crate) const CATALOG: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 2);
/// Whole events in the catalog's own numbers. Chunks of one `sequence` follow each other in time.
pub(crate) const SORTED: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 3);
/// A piece of the attachment whose number is in `sequence`.
const ATTACHMENT: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 4);

/// Describes an attachment that was added later. Its pieces follow, with the number `u64::MAX`.
const SUPPLEMENT: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 5);

/// The most that a catalog or an index may decompress to.
const MAX_MESSAGE: usize = 1 << 30;
/// The length of the pieces that a long message is stored in.
const PIECE: usize = 4 << 20;
