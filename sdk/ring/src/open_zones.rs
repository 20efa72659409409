//! The stack of the open zones that began in the chunk being built. The worker's loop touches it for
//! every edge, so a zone is one word, and no index needs a check.

use crate::record::END_BIT;

/// The most zones that a thread has open.
pub(crate) const MAX_DEPTH: usize = 16_384;

/// A zone's token in the upper half, as the record of its end has it, and its row in the lower.
#[derive(Clone, Copy)]
pub(crate) struct OpenZone(u64);

/// The place and the row that a zone would get if it began now, laid out as in [`OpenZone`].
#[derive(Clone, Copy)]
pub(crate) struct NextZone(u64);

impl OpenZone {
    pub(crate) fn new(token: u32, row: u32) -> OpenZone {
        OpenZone(u64::from(token) << 32 | u64::from(row))
    }

    #[inline(always)]
    pub(crate) fn next(place: u32, row: u32) -> NextZone {
        NextZone(OpenZone::new(place, row).0)
    }

    #[inline(always)]
    pub(crate) fn token(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub(crate) fn row(self) -> u32 {
        self.0 as u32
    }

    /// A number whose upper half is zero if `word` is this zone's end.
    #[inline(always)]
    pub(crate) fn mismatch(self, word: u64) -> u64 {
        self.0 ^ word
    }
}

impl NextZone {
    /// The zone that `word` begins. Its token is made as [`Token`](crate::record::Token)'s are.
    #[inline(always)]
    pub(crate) fn begun_by(self, word: u64) -> OpenZone {
        OpenZone((word << 32).wrapping_add(self.0) | u64::from(END_BIT) << 32)
    }

    #[inline(always)]
    pub(crate) fn further(self, words: usize) -> NextZone {
        NextZone(self.0.wrapping_add((words as u64) << 32))
    }

    /// The next after one edge. `if_end` is minus one for an end, and zero for a beginning.
    #[inline(always)]
    pub(crate) fn after(self, if_end: i64) -> NextZone {
        NextZone(self.further(1).0.wrapping_add_signed(1 + if_end))
    }
}

pub(crate) struct OpenZones {
    /// The open zones lie at the indices 1 to `level`, and the next has the one that ended last.
    /// Index 0 has a sentinel that no token ends.
    stack: Box<[u64; MAX_DEPTH + 2]>,
    pub level: usize,
}

impl Default for OpenZones {
    fn default() -> OpenZones {
        // Zeroed memory costs nothing until a deep stack touches it.
        let stack = vec![0; MAX_DEPTH + 2].try_into();
        OpenZones { stack: stack.unwrap_or_else(|_| Box::new([0; _])), level: 0 }
    }
}

impl OpenZones {
    /// The zone at a level below [`MAX_DEPTH`].
    #[inline(always)]
    pub(crate) fn at(&self, level: usize) -> OpenZone {
        OpenZone(self.stack[level % MAX_DEPTH])
    }

    /// Puts a zone right above a level below [`MAX_DEPTH`].
    #[inline(always)]
    pub(crate) fn put_above(&mut self, level: usize, zone: OpenZone) {
        self.stack[level % MAX_DEPTH + 1] = zone.0;
    }

    pub(crate) fn push(&mut self, zone: OpenZone) {
        self.put_above(self.level, zone);
        self.level += 1;
    }

    /// The open zones, the outermost first.
    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = OpenZone> + ExactSizeIterator {
        self.stack[1..=self.level].iter().map(|&zone| OpenZone(zone))
    }

    /// The open zone with so many around it.
    pub(crate) fn get(&self, outer: usize) -> OpenZone {
        OpenZone(self.stack[outer + 1])
    }

    /// The zone that has ended last, if none has begun since.
    pub(crate) fn ended(&self) -> OpenZone {
        self.get(self.level)
    }
}
