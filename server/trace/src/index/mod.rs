//! A file as a [`Trace`]: its zones joined across chunks, its chunks found by time, and the cells
//! that a timeline draws.

pub(crate) mod breaks;
mod building;
mod cells;
mod contents;
mod context;
mod devices;
mod field_values;
pub(crate) mod identities;
mod joined_file;
mod late_names;
mod lookup;
mod names;
mod parts;
mod reading;
mod summary_store;
mod trace;
mod writing;

pub use building::follower::Follower;
pub use building::watcher::{ChunkTriggers, Limit, WatchedChunk, Watcher};
pub use cells::fold::{Cell, Detail, Lane};
pub use contents::{ChunkEntry, ThreadTotals, Totals};
pub use devices::Devices;
pub(crate) use devices::{Role, Team};
pub(crate) use field_values::{NO_VALUE, Values};
pub(crate) use joined_file::JoinedFile;
pub use reading::cursor::Cursor;
pub(crate) use reading::cursor::Spans;
pub use reading::matcher::Matcher;
pub(crate) use reading::matcher::Matches;
pub(crate) use reading::ordered::Visitor;
pub use reading::overview::Overview;
pub(crate) use summary_store::SummaryStore;
pub use trace::{Decoder, Trace};
pub use writing::chunk_file::ChunkFile;
pub use writing::in_place::Parking;
pub(crate) use writing::recompress::{copy, recompress};
pub use writing::writer::Writer;
