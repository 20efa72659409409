//! Questions about a trace, answered in bounded memory.

mod buckets;
pub mod code;
mod describe;
mod diff;
mod durations;
mod frames;
mod interner;
mod keys;
mod lanes;
mod locks;
mod memory;
mod plots;
mod report;
mod rows;
mod running;
mod samples;
mod slowest;
mod summaries;
mod tree;

pub(crate) use buckets::{BIN_SHIFT, least_in};
pub use describe::Description;
pub use diff::{Change, Limits, Regression, Subject, diff};
pub use durations::{Durations, PERCENTILES};
pub(crate) use interner::Interner;
pub use keys::{check_keys, known_keys};
pub(crate) use locks::blocks;
pub use locks::{Blocker, LockRow, locks};
pub use memory::{MemoryReport, MemoryRow, memory};
pub use plots::PlotRow;
pub use report::{Question, Report, report};
pub use rows::Row;
pub use samples::{FunctionRow, functions, sample_tree};
pub use slowest::{Call, slowest};
pub use tree::{CallTree, TreeNode, call_tree};
