//! Makes new `.tick` files.

pub(super) mod chunk_file;
pub(super) mod in_place;
pub(super) mod recompress;
pub(super) mod writer;
