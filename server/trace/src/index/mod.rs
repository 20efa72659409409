//! A file as a [`Trace`]: its zones joined across chunks, its chunks found by time, and the cells
//! that a timeline draws.

pub(crate) mod breaks;
mod chunk_file;
mod chunk_index;
mod contents;
mod cursor;
mod finish;
mod fold;
mod follower;
mod indexer;
mod joiner;
mod late_names;
mod live_bytes;
mod lookup;
mod names;
mod open;
mod ordered;
mod overview;
mod parts;
mod pyramid;
mod rank;
mod recompress;
mod runs;
mod slices;
mod summary_store;
mod trace;
mod watcher;
mod writer;

pub use chunk_file::ChunkFile;
pub use contents::{ChunkEntry, ThreadTotals, Totals};
pub use cursor::Cursor;
pub(crate) use cursor::Spans;
pub use fold::{Cell, Detail, Lane};
pub use follower::Follower;
pub(crate) use ordered::Visitor;
pub use overview::Overview;
pub(crate) use recompress::recompress;
pub(crate) use summary_store::SummaryStore;
pub use trace::{Decoder, Trace};
pub use watcher::{ChunkTriggers, Limit, WatchedChunk, Watcher};
pub use writer::Writer;
