//! Makes new traces from others. None of these knows a format: each reads events in time order,
//! and writes them to whatever its output's name asks for.

mod alignment;
mod dropped_fields;
mod filter;
mod folder;
mod frames;
mod input;
mod last_values;
mod lineage;
mod memory_dumps;
mod merge;
mod split;
mod union;
mod viztracer;

pub use dropped_fields::check_dropped;
pub use filter::{Thinning, filter, filtered};
pub use folder::Folder;
pub use frames::with_frames_at;
pub use input::Input;
pub use merge::{merge, merge_same_pids};
pub use split::{Cut, Part, split};
