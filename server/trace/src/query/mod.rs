//! Questions about a trace, answered in one pass and in bounded memory.

pub mod code;
mod describe;
mod diff;
mod durations;
mod interner;
mod locks;
mod memory;
mod report;
mod running;
mod samples;
mod tree;

pub use describe::Description;
pub use diff::{Change, PERCENTILES, diff};
pub use durations::Durations;
pub(crate) use interner::Interner;
pub(crate) use locks::blocks;
pub use locks::{Blocker, LockRow, locks};
pub use memory::{MemoryReport, MemoryRow, memory};
pub use report::{FrameRow, PlotRow, Report, ZoneRow, report};
pub use samples::{FunctionRow, functions, sample_tree};
pub use tree::{CallTree, TreeNode, call_tree};

use crate::{Event, Flags, Window};

/// The part of a zone that lies in the window. If that is not all of it, its duration is only a
/// lower bound, like that of an unfinished zone.
#[inline]
fn clip(zone: Event, window: Window) -> Event {
    if zone.start >= window.from && zone.end() <= window.to {
        return zone;
    }
    let start = zone.start.max(window.from);
    Event { start, duration: zone.end().min(window.to) - start, flags: Flags::UNFINISHED, ..zone }
}
