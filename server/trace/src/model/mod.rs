//! What events refer to, how they nest, and which of them a question is about.

pub mod catalog;
pub mod condition;
pub mod field;
pub mod json;
pub mod live_allocations;
pub mod nesting;
pub mod open_spans;
pub mod selection;
pub mod window;
