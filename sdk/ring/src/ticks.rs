//! The raw clock has a type of its own, so that its readings cannot be taken for nanoseconds.

use bincode::{Decode, Encode};

/// A reading of the raw clock, or the distance between two. Only a [`Timebase`](crate::Timebase)
/// turns it into nanoseconds. The C header has its layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
#[repr(transparent)]
pub struct Ticks(pub u64);

impl Ticks {
    /// The ticks from `earlier` to this reading. The result wraps if `earlier` is the later one.
    #[inline(always)]
    pub fn since(self, earlier: Ticks) -> Ticks {
        Ticks(self.0.wrapping_sub(earlier.0))
    }
}
