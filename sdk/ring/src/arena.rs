//! Where everything lies: a header, one slot for each thread, three pools of blocks, and the keys
//! of fields.
//!
//! A thread's ring is a chain of blocks. A block's first word is written when the thread moves
//! on: the next block in its upper half, the end of this block's records in its lower half.

use bincode::{Decode, Encode};

use crate::Word;
use crate::pool::Pool;
use crate::record::MAX_SITE;

/// The most words in a block.
pub(crate) const LARGE_WORDS: usize = 8192;

/// The words of a slot.
pub(crate) mod slot {
    /// The head up to which the drain may be reading, in the lower half. A thread folds only blocks that
    /// lie beyond that. The upper half is odd while the thread exchanges a block, and grows by two with
    /// each exchange. While the slot is free, this word belongs to the pool of slots.
    pub const READ: usize = 0;
    /// Where the next record goes, counted from the slot, plus [`BUSY`] during a write.
    pub const HEAD: usize = 1;
    /// The fast path writes below this index, counted from the slot. Zero closes the fast path.
    pub const LIMIT: usize = 2;
    /// The upper half of the clock, as the ring last recorded it.
    pub const EPOCH: usize = 3;
    /// The current block, and in the upper half the one before it.
    pub const BLOCK: usize = 4;
    pub const FIRST_BLOCK: usize = 5;
    /// The number of blocks so far, and in the upper half the end of what is not worth folding again.
    pub const BLOCKS_TAKEN: usize = 6;
    pub const STATE: usize = 7;
    /// The system's thread id in the upper half, our own never-reused number in the lower.
    pub const IDENTITY: usize = 8;
    pub const LOST_ZONES: usize = 9;
    pub const LOST_OTHERS: usize = 10;
    /// The clock at the first loss that the drain has not seen yet, or zero.
    pub const FIRST_LOSS: usize = 11;
    pub const LAST_LOSS: usize = 12;
    /// The code and the clock of the last end of a zone that found no room. It is written ahead of
    /// the thread's next record.
    pub const OWED_END: usize = 13;
    pub const OWED_TIME: usize = 14;
    /// The words that this thread keeps for ends in each block.
    pub const TAIL: usize = 15;
    pub const WORDS: usize = 16;

    pub const FREE: u64 = 0;
    pub const LIVE: u64 = 1;
    pub const ENDED: u64 = 2;

    /// Tells a signal handler that it interrupted a write on its own thread.
    pub const BUSY: u64 = 1 << 40;
    /// One step of the upper half of [`READ`].
    pub const EXCHANGING: u64 = 1 << 32;
}

/// The words of the header, a cache line apart. The pools' control words follow.
pub(crate) mod header {
    /// Words handed to threads since the drain last looked.
    pub const PRESSURE: usize = 0;
    pub const THREADS_SEEN: usize = 8;
    /// Slots whose threads have ended, and which the drain will free.
    pub const ENDED_SLOTS: usize = 9;
    /// The words that keys have taken.
    pub const KEY_WORDS: usize = 10;
    /// Counts the sets of journals that have been given up.
    pub const EDITION: usize = 11;
    pub const POOLS: usize = 16;
    /// A slot that counts the losses of threads that found no slot of their own.
    pub const SLOTLESS: usize = 48;
    pub const WORDS: usize = 64;
}

/// How many of each thing an arena has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Layout {
    /// Threads that can record at once.
    pub slots: u32,
    /// The number and the length in words of the blocks for quiet threads.
    pub small: (u32, u32),
    /// The number and the length of the blocks for busy threads, which would spend too long
    /// changing small blocks.
    pub large: (u32, u32),
    /// The number and the length of the blocks that hold only the ends of zones, once all other
    /// blocks are taken.
    pub reserve: (u32, u32),
    /// Words at the end of each block that are kept for the ends of zones, at first.
    pub tail: u32,
    /// Words for the keys of fields.
    pub keys: u32,
}

impl Layout {
    /// The most bytes that [`Layout::within`] lays out: offsets have 32 bits.
    pub const MAX_BYTES: u64 = 16 << 30;

    /// Divides up to `bytes` among slots and blocks.
    pub fn within(bytes: u64) -> Layout {
        let words = (bytes.min(Self::MAX_BYTES) / 8) as u32;
        // Some hundred large blocks let dozens of threads fold.
        let large_words = (words / 640).next_power_of_two().clamp(512, LARGE_WORDS as u32);
        let small_words = 128;
        let slots = words / 16 * 5 / small_words;
        // However many threads sit idle on a small block, some are left for those that write. A busy
        // thread can use small blocks too, but it can fold only a large one.
        let small = slots / 2 * 3;
        let reserve = words / 40 / small_words;
        let keys = (words / 128).min(MAX_SITE);
        let used = header::WORDS as u32 + slots * slot::WORDS as u32 + keys;
        let large = words.saturating_sub(used + (small + reserve) * small_words) / large_words;
        Layout {
            slots,
            small: (small, small_words),
            large: (large, large_words),
            reserve: (reserve, small_words),
            tail: 16,
            keys,
        }
    }

    /// The length of an arena with this layout.
    pub fn words(&self) -> u64 {
        let size = |(items, words): (u32, u32)| u64::from(items) * u64::from(words);
        let pools = [(self.slots, slot::WORDS as u32), self.small, self.large, self.reserve];
        pools
            .map(size)
            .into_iter()
            .fold(header::WORDS as u64 + u64::from(self.keys), u64::saturating_add)
    }
}

/// All the rings of one process.
#[derive(Clone, Copy)]
pub struct Arena<'a> {
    pub(crate) words: &'a [Word],
    pub(crate) slots: Pool,
    pub(crate) small: Pool,
    pub(crate) large: Pool,
    pub(crate) reserve: Pool,
    pub(crate) tail: usize,
    pub(crate) keys: &'a [Word],
}

impl<'a> Arena<'a> {
    /// The length of the header, which comes first.
    pub const HEADER_WORDS: usize = header::WORDS;

    /// Views `words`, which are zero at first, as an arena. `None` if the layout does not fit.
    pub fn new(words: &'a [Word], layout: Layout) -> Option<Arena<'a>> {
        let blocks = [layout.small, layout.large, layout.reserve];
        if layout.words() > (words.len() as u64).min(u32::MAX.into())
            || blocks.iter().any(|&(_, words)| words <= layout.tail)
        {
            return None;
        }
        let (mut control, mut first) = (header::POOLS, header::WORDS);
        let mut pool = |(items, item_words): (u32, u32)| {
            let (items, item_words) = (items as usize, item_words as usize);
            let pool = Pool { control, first, item_words, items };
            (control, first) = (control + 8, pool.end());
            pool
        };
        let slots = pool((layout.slots, slot::WORDS as u32));
        let [small, large, reserve] = blocks.map(pool);
        let keys = &words[reserve.end()..][..layout.keys as usize];
        Some(Arena { words, slots, small, large, reserve, tail: layout.tail as usize, keys })
    }

    /// The layout that the arena was made with.
    pub fn layout(&self) -> Layout {
        let [small, large, reserve] = [self.small, self.large, self.reserve]
            .map(|pool| (pool.items as u32, pool.item_words as u32));
        let [slots, tail, keys] =
            [self.slots.items, self.tail, self.keys.len()].map(|it| it as u32);
        Layout { slots, small, large, reserve, tail, keys }
    }

    /// Words handed to threads since the last sweep began.
    pub fn pressure(&self) -> u64 {
        self.words[header::PRESSURE].load(std::sync::atomic::Ordering::Relaxed)
    }

    /// The words that have ever been used, as the header tells. All others are still zero.
    pub fn used_words(&self) -> [std::ops::Range<usize>; 5] {
        let used = |pool: Pool| pool.first..pool.item(pool.touched(self.words));
        let keys = self.reserve.end()..self.reserve.end() + self.keys.len();
        [used(self.slots), used(self.small), used(self.large), used(self.reserve), keys]
    }

    /// The number of the only set of journals that fits the rings, in a [black box](crate::blackbox).
    pub fn edition(&self) -> u64 {
        self.words[header::EDITION].load(std::sync::atomic::Ordering::Relaxed)
    }

    /// Gives up the journals so far. Ones that miss a chunk would have wrong events recovered.
    pub fn begin_edition(&self) {
        self.words[header::EDITION].fetch_add(1, std::sync::atomic::Ordering::SeqCst);
    }

    /// Where in an arena's file its edition lies, in bytes.
    pub const EDITION_OFFSET: u64 = header::EDITION as u64 * 8;

    /// Whether a slot was free just now.
    pub fn has_free_slot(&self) -> bool {
        self.slots.has_free(self.words)
    }

    /// Whether draining would free a slot.
    pub fn has_ended_threads(&self) -> bool {
        self.words[header::ENDED_SLOTS].load(std::sync::atomic::Ordering::Relaxed) != 0
    }

    pub(crate) fn pool_of(&self, block: usize) -> Option<&Pool> {
        [&self.large, &self.small, &self.reserve].into_iter().find(|pool| pool.holds(block))
    }

    pub(crate) fn blocks(&self) -> usize {
        self.small.items + self.large.items + self.reserve.items
    }
}
