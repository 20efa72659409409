//! Goes through a file or a live stream once, and makes its index.

pub(super) mod chunk_index;
pub(super) mod finish;
pub(super) mod follower;
pub(super) mod indexer;
pub(super) mod joiner;
pub(super) mod live_bytes;
pub(super) mod open;
pub(super) mod watcher;
