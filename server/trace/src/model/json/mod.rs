//! JSON text. Imported events keep their arguments in that form, and every event's are shown in it.

mod arguments;
pub(crate) mod clang;
pub(crate) mod scan;
pub(crate) mod text;
pub(crate) mod torch;

pub use arguments::arguments;
pub(crate) use arguments::{
    ARGS, MOVED_LEVEL, UNFINISHED_ARGUMENT, fields_beside, folded_calls, write_arguments,
};
