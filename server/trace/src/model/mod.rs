//! What events refer to, how they nest, and which of them a question is about.

pub mod catalog;
pub(crate) mod condition;
pub(crate) mod field;
pub(crate) mod folded;
pub(crate) mod gpu;
pub(crate) mod heads;
pub(crate) mod json;
pub(crate) mod live_allocations;
pub(crate) mod nesting;
pub(crate) mod open_spans;
pub(crate) mod origin;
pub(crate) mod sample_age;
pub(crate) mod selection;
pub(crate) mod window;
