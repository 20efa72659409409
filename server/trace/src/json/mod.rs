//! Chrome's Trace Event format.

mod export;
mod own_keys;
mod text;
mod write_event;

pub use export::export;

/// Categories by which tickscope's own kinds of event are known again when they are read back.
const MESSAGE_CATEGORY: &str = "tickscope.message";
const FRAME_CATEGORY: &str = "tickscope.frame";
const GAP_CATEGORY: &str = "tickscope.gap";
const LIFETIME_CATEGORY: &str = "async";
/// The first member of the `args` of an unfinished zone.
const UNFINISHED_ARGUMENT: &str = r#""unfinished":true"#;
