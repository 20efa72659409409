//! Makes new `.tick` files.

pub(super) mod chunk_file;
pub(super) mod recompress;
pub(super) mod writer;
