//! JSON text. Imported events keep their arguments in that form, and every event's are shown in it.

mod arguments;
pub mod clang;
pub mod scan;
pub mod text;

pub use arguments::{ARGS, MOVED_LEVEL, UNFINISHED_ARGUMENT, arguments, fields, write_arguments};
