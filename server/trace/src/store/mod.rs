//! The `.tick` file: a preamble, chunks as programs sent them, and an index derived from those.
//!
//! A file that was imported or cut has a catalog and sorted chunks in place of the programs' own.
//!
//! A file is valid up to its last whole chunk. Finishing it appends derived chunks, the index, and
//! an end chunk that points at the index. Without those, opening scans the file.

pub(crate) mod catalog_items;
pub(crate) mod derived_chunks;
pub mod recover;
pub(crate) mod scan;
pub(crate) mod upgrade;

use tickscope_wire::ChunkKind;

pub use crate::model::window::Window;

/// Events that the indexer joined from several chunks, or a node of cells.
pub(crate) const DERIVED: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND);
/// A piece of the index.
pub(crate) const INDEX: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 1);

/// A piece of a catalog. `sequence` counts the pieces that follow.
pub(crate) const CATALOG: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 2);
/// Whole events in the catalog's own numbers. Chunks of one `sequence` follow each other in time.
pub(crate) const SORTED: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 3);
/// A piece of the attachment whose number is in `sequence`.
pub(crate) const ATTACHMENT: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 4);

/// Describes an attachment that was added later. Its pieces follow, with the number `u64::MAX`.
pub(crate) const SUPPLEMENT: ChunkKind = ChunkKind(ChunkKind::FIRST_STORE_KIND + 5);

/// The most that a catalog or an index may decompress to.
pub(crate) const MAX_MESSAGE: usize = 1 << 30;
/// The length of the pieces that a long message is stored in.
pub(crate) const PIECE: usize = 4 << 20;
