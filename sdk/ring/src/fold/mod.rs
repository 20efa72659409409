//! Folding rewrites records as fewer records. Short zones give up their places, and keep their counts
//! and times. A thread folds its own block when blocks are scarce, and a packer folds what it reads when
//! the link is behind or the user asks for that.
//!
//! A fold leaves all that the next one needs in its records, and reads those of an earlier one. So a thread can fold the same block
//! over and over, and a fold that is interrupted has changed nothing. It leaves these records, of which
//! all but the first have the number of their further words in place of the clock. Moments are whole
//! readings of the clock, and durations are nanoseconds.
//!
//! | Record | Tells | Further words |
//! |---|---|---|
//! | `PLACE` | Where the next word was written, so that a beginning that has moved keeps its token | |
//! | `FOLDED` | Of folded zones that follow each other in the innermost open zone | First and last moment, the time within them, their number |
//! | `TABLE` | The folded zones by name | First and last moment, [rows](table::TableRow) |
//! | `CONTEXT` | The innermost zones that are open. It counts only at the front of a fold's input | For each its token and its name's key |
//! | `SHED` | Of plot samples, allocations and locks that were dropped | First and last moment, their number |
//!
//! A total counts a zone within another of its name once, but of the zones that began before its input a
//! fold knows only those in its context. So a table ends wherever an unknown one ends, and it comes ahead
//! of all zones that began in its time. In place of a site it has the number of the open zones that it
//! knew. A reader finds the others open at the table's start.

mod context;
mod folders;
mod kept;
mod names;
mod pairing;
mod staging;
pub(crate) mod table;

pub(crate) use context::Context;
pub use folders::Folders;
pub use names::NameKeys;
pub(crate) use staging::Staging;

use crate::{Ticks, Word};

/// How much a fold gives up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Folding {
    /// Zones that take fewer nanoseconds than this are folded.
    pub below: u32,
    /// Whether plot samples, allocations and locks are dropped, so that all else has room.
    pub sheds: bool,
    /// Whether to fold also where that takes more room, as for zones that each have a name of their own.
    pub insists: bool,
}

impl Folding {
    /// What fits a shortage, which is zero where it begins and one where no room is left. Every zone of
    /// 100 µs is kept, also if the clock's rate is not known well yet.
    pub fn for_shortage(shortage: f32) -> Folding {
        let below = match shortage {
            ..0.15 => 2_000,
            ..0.3 => 16_000,
            _ => 95_000,
        };
        Folding { below, ..Folding::default() }
    }

    /// What a thread does if that has left its block full, and it would soon have to drop all that comes.
    pub(crate) fn as_last_resort(shortage: f32) -> Option<Folding> {
        let below = if shortage < 0.5 { 95_000 } else { 2_000_000 };
        (shortage >= 0.4).then_some(Folding { below, sheds: true, insists: false })
    }
}

/// What is to be folded, and how.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub input: &'a [Word],
    /// The distance from the thread's slot at which the input's first word was written.
    pub place: u32,
    /// The clock's upper half before the input.
    pub epoch: u32,
    pub output: &'a [Word],
    pub folding: Folding,
    /// Nanoseconds in 2^32 ticks.
    pub slope: u64,
    pub names: &'a NameKeys,
    /// A moment at which the input was all that the thread had recorded, or zero.
    pub seen: Ticks,
    /// The most words that may be left unsettled.
    pub max_held: usize,
    /// The most rows in a table, of which each takes almost a kilobyte while it is filled.
    pub max_rows: usize,
}

/// What a fold has written.
#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    /// `None` if the output had no room.
    pub len: Option<usize>,
    /// The words at its end from the outermost open zone that may yet turn out short.
    pub held: usize,
    /// The zones that are open before those words.
    pub context: Context,
    /// The nanoseconds that its last table covers.
    pub stretch: u64,
}
