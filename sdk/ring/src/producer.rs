//! Everything a thread does that the fast path cannot: taking a slot, changing or folding blocks,
//! counting what it loses. None of it allocates or locks.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::arena::header;
use crate::arena::slot::{self, BUSY, EXCHANGING};
use crate::claim::claim;
use crate::fold::{Context, Job, Outcome};
use crate::pool::Pool;
use crate::record::{Code, Record, Token};
use crate::{Arena, Folders, Folding, Ticks, Word};

/// A thread takes small blocks until it has filled this many.
const QUIET_BLOCKS: u32 = 16;
/// A thread that needed the reserve keeps this many times the room for ends. Otherwise a deep stack
/// would take a block of the reserve each time that the rings fill.
const DEEP_TAIL: usize = 4;
/// A thread hands a table of this many nanoseconds on if it can. A range of time that cuts through a
/// table gets only an estimate.
const LONGEST_TABLE: u64 = 100_000_000;

/// What the rings need from the program around them.
pub trait Host {
    /// Reads the raw clock.
    fn now(&self) -> Ticks;
    /// Whether the fast path may be used, which it may only if it reads the same clock as `now`.
    fn allows_fast_path(&self) -> bool;
    /// A block was taken; the arena's pressure is now `pressure`.
    fn took_block(&self, pressure: u64);
    /// No block is free. Returns whether to try again, after waiting.
    fn wait_for_room(&self) -> bool;
    /// What threads fold with, unless they are not to fold.
    fn folders(&self) -> Option<&Folders>;
}

/// How hard to try when the rings are full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    /// Something new, which can be dropped whole.
    Begin,
    /// The end of something already recorded. It may use the room that is kept for ends.
    End,
}

/// The writing end of one thread's ring.
#[derive(Clone, Copy)]
pub struct Producer<'a> {
    arena: &'a Arena<'a>,
    slot: usize,
    stays_on_its_thread: PhantomData<*const ()>,
}

impl<'a> Producer<'a> {
    /// Takes a slot for the calling thread, whose system id is `tid`.
    pub fn attach(arena: &'a Arena<'a>, tid: u32) -> Option<Producer<'a>> {
        let producer = Producer::at(arena, arena.slots.take(arena.words)?);
        let seen = arena.words[header::THREADS_SEEN].fetch_add(1, Relaxed);
        let serial = seen % u64::from(tickscope_wire::Event::TRACK - 1) + 1;
        for field in slot::READ..slot::TAIL {
            producer.field(field).store(0, Relaxed);
        }
        producer.field(slot::TAIL).store(arena.tail as u64, Relaxed);
        producer.field(slot::EPOCH).store(u64::MAX, Relaxed);
        producer.field(slot::IDENTITY).store(u64::from(tid) << 32 | serial, Relaxed);
        producer.field(slot::STATE).store(slot::LIVE, Release);
        arena.words[header::PRESSURE].fetch_add(arena.small.item_words as u64, Relaxed);
        Some(producer)
    }

    /// Counts a zone, or another event, that a thread without a slot could not record.
    pub fn lose_without_slot(arena: &Arena<'_>, is_zone: bool, now: Ticks) {
        Producer::at(arena, header::SLOTLESS).lose(is_zone, now);
    }

    /// Where its slot lies in the arena, which is never at zero.
    pub fn slot(&self) -> usize {
        self.slot
    }

    /// The producer that has this [`slot`](Self::slot). Only its own thread may ask.
    pub fn at(arena: &'a Arena<'a>, slot: usize) -> Producer<'a> {
        Producer { arena, slot, stays_on_its_thread: PhantomData }
    }

    #[inline]
    fn field(&self, index: usize) -> &'a Word {
        &self.arena.words[self.slot + index]
    }

    /// The arena from this thread's slot on.
    pub(crate) fn words(&self) -> &'a [Word] {
        &self.arena.words[self.slot..]
    }

    /// The thread's number within its process.
    #[inline]
    pub fn serial(&self) -> u32 {
        self.field(slot::IDENTITY).load(Relaxed) as u32
    }

    /// Gives the slot up. No copy of this producer or of its fast path may be used afterwards.
    pub fn detach(self) {
        self.field(slot::LIMIT).store(0, Relaxed);
        self.arena.words[header::ENDED_SLOTS].fetch_add(1, Relaxed);
        self.field(slot::STATE).store(slot::ENDED, Release);
    }

    /// Counts a zone, or another event, that could not be recorded.
    pub fn lose(&self, is_zone: bool, now: Ticks) {
        if self.field(slot::FIRST_LOSS).load(Relaxed) == 0 {
            self.field(slot::FIRST_LOSS).store(now.0, Relaxed);
        }
        self.field(slot::LAST_LOSS).store(now.0, Relaxed);
        self.field(if is_zone { slot::LOST_ZONES } else { slot::LOST_OTHERS })
            .fetch_add(1, Release);
    }

    /// Writes a record, changing blocks if need be. `None` if there is no room, or if this
    /// interrupted another write on the same thread.
    pub fn write(&self, record: Record<'_>, priority: Priority, host: &impl Host) -> Option<Token> {
        // Finding room is not the zone's own time: an end is timed before it, all else after.
        let ended = (priority == Priority::End).then(|| host.now());
        let head = claim(self.field(slot::HEAD));
        let owed = Token::from_bits(self.field(slot::OWED_END).load(Relaxed) as u32);
        // Each record may need an epoch before it.
        let needed = record.rest_len() + if owed.is_some() { 4 } else { 2 };
        let room = if head < BUSY { self.find_room(head, needed, priority, host) } else { None };
        let Some(mut at) = room else {
            if let Some(time) = ended.filter(|_| head < BUSY && record.code.is_end()) {
                self.field(slot::OWED_END).store(record.code.0.into(), Relaxed);
                self.field(slot::OWED_TIME).store(time.0, Relaxed);
            }
            // A fold may have moved the head.
            self.field(slot::HEAD).store(self.field(slot::HEAD).load(Relaxed) - BUSY, Release);
            return None;
        };

        if let Some(token) = owed {
            self.field(slot::OWED_END).store(0, Relaxed);
            let time = Ticks(self.field(slot::OWED_TIME).load(Relaxed));
            self.put(&mut at, Record::bare(Code::end(token)), Some(time));
        }
        let time = record.code.is_timed().then(|| ended.unwrap_or_else(|| host.now()));
        let token = self.put(&mut at, record, time);
        self.field(slot::HEAD).store((at - self.slot) as u64, Release);
        Some(token)
    }

    /// Stores a record at the index `at`, and advances `at` past it.
    fn put(&self, at: &mut usize, record: Record<'_>, time: Option<Ticks>) -> Token {
        if let Some(epoch) = time.map(|time| time.0 >> 32)
            && epoch != self.field(slot::EPOCH).load(Relaxed)
        {
            self.field(slot::EPOCH).store(epoch, Relaxed);
            self.arena.words[*at].store(Code::EPOCH.word(epoch as u32), Relaxed);
            *at += 1;
        }
        let low = time.map_or(0, |time| time.0) as u32;
        let token = Token::new(low, (*at - self.slot) as u32);
        for word in std::iter::once(record.code.word(low)).chain(record.rest()) {
            self.arena.words[*at].store(word, Relaxed);
            *at += 1;
        }
        token
    }

    /// The index at which `needed` words fit, in the current block or in a new one.
    fn find_room(
        &self,
        head: u64,
        needed: usize,
        priority: Priority,
        host: &impl Host,
    ) -> Option<usize> {
        let (arena, mut at) = (self.arena, self.slot + head as usize);
        let tail = self.field(slot::TAIL).load(Relaxed) as usize;
        if self.has_room(at, needed + tail) {
            return Some(at);
        }
        // Moves on to a new block, if the pool has more than `kept_back`.
        let take = |pool: &Pool, kept_back: usize, at: usize| {
            let is_allowed = needed + tail < pool.item_words
                && (kept_back == 0 || pool.free(arena.words) > kept_back);
            let next = is_allowed.then(|| pool.take(arena.words))??;
            let words = pool.item_words as u64;
            host.took_block(arena.words[header::PRESSURE].fetch_add(words, Relaxed) + words);
            self.move_to(next, at, self.limit(next + pool.item_words, host));
            Some(next + 1)
        };
        if (self.field(slot::BLOCKS_TAKEN).load(Relaxed) as u32) < QUIET_BLOCKS
            && let Some(at) = take(&arena.small, 0, at)
        {
            return Some(at);
        }
        // Each thread that folds needs two or three large blocks, and quiet threads need small ones.
        let for_folding = (arena.large.items * 2 / 3).min(arena.large.items / 8 + 192);
        let mut context = Context::NONE;
        if let Some(folders) = host.folders() {
            // Each change between folding and not folding leaves tables behind, so it waits for a margin.
            let has_folded = self.folded_until() > self.block();
            let margin = |pool: &Pool, share: usize| usize::from(has_folded) * pool.items / share;
            let kept_small = arena.small.items / 4 + margin(&arena.small, 4);
            let spare = take(&arena.large, for_folding + margin(&arena.large, 8), at);
            if let Some(at) = spare.or_else(|| take(&arena.small, kept_small, at)) {
                return Some(at);
            }
            let shortage = 1.0 - arena.large.free(arena.words) as f32 / for_folding as f32;
            let is_worth_it = at - self.folded_until() > arena.large.item_words / 8;
            let foldings =
                [Some(Folding::for_shortage(shortage)), Folding::as_last_resort(shortage)];
            for folding in foldings.into_iter().flatten().filter(|_| is_worth_it) {
                let Some(outcome) = self.fold(&mut at, folding, folders, host) else { break };
                let is_roomy = self.left(at) >= (needed + tail).max(arena.large.item_words / 4);
                if is_roomy && (outcome.stretch < LONGEST_TABLE || shortage >= 0.5) {
                    return Some(at);
                }
                context = outcome.context;
                if is_roomy {
                    break;
                }
            }
        }
        // A fold writes into a new block before it gives back the old one.
        let for_exchanges = host.folders().map_or(0, |_| for_folding.div_ceil(8));
        loop {
            let large = take(&arena.large, for_exchanges, at);
            let large = large.map(|at| self.put_context(at, context.record(), needed + tail));
            let next = large.or_else(|| take(&arena.small, 0, at));
            let fits_here = || match priority {
                Priority::Begin => self.has_room(at, needed + tail),
                Priority::End => needed <= self.left(at),
            };
            if let Some(at) = next.or_else(|| fits_here().then_some(at)) {
                return Some(at);
            }
            if !host.wait_for_room() {
                break;
            }
        }
        if priority == Priority::Begin || needed >= arena.reserve.item_words {
            return None;
        }
        let deep_tail = (DEEP_TAIL * arena.tail).min(arena.small.item_words / 2).max(tail);
        self.field(slot::TAIL).store(deep_tail as u64, Relaxed);
        let next = arena.reserve.take(arena.words)?;
        self.move_to(next, at, 0);
        Some(next + 1)
    }

    /// Begins a block with a context, if that leaves `needed` words. Returns the index behind it.
    fn put_context(&self, at: usize, context: &[u64], needed: usize) -> usize {
        let context = if self.has_room(at, context.len() + needed) { context } else { &[] };
        self.arena.words[at..].iter().zip(context).for_each(|(room, &it)| room.store(it, Relaxed));
        at + context.len()
    }

    fn folded_until(&self) -> usize {
        (self.field(slot::BLOCKS_TAKEN).load(Relaxed) >> 32) as usize
    }

    fn block(&self) -> usize {
        self.field(slot::BLOCK).load(Relaxed) as u32 as usize
    }

    /// The words of the current block from the index `at` on.
    fn left(&self, at: usize) -> usize {
        self.arena.pool_of(self.block()).map_or(0, |pool| self.block() + pool.item_words - at)
    }

    /// Whether anything may use so many words from the index `at` on.
    fn has_room(&self, at: usize, words: usize) -> bool {
        words <= self.left(at) && !self.arena.reserve.holds(self.block())
    }

    /// The limit of the fast path in a block that ends at this index.
    fn limit(&self, block_end: usize, host: &impl Host) -> u64 {
        let kept = self.slot as u64 + self.field(slot::TAIL).load(Relaxed);
        if host.allows_fast_path() { block_end as u64 - kept } else { 0 }
    }

    /// Links `next` behind the current block, whose records end at `end`. The drain follows the
    /// link once it sees a head in another block.
    fn move_to(&self, next: usize, end: usize, limit: u64) {
        let block = self.block();
        match block {
            0 => self.field(slot::FIRST_BLOCK).store(next as u64, Relaxed),
            _ => self.arena.words[block].store(halves(next, end), Relaxed),
        }
        self.field(slot::BLOCK).store(halves(block, next), Relaxed);
        self.field(slot::LIMIT).store(limit, Relaxed);
        let taken = (self.field(slot::BLOCKS_TAKEN).load(Relaxed) as u32).saturating_add(1);
        self.field(slot::BLOCKS_TAKEN).store(halves(next, taken as usize), Relaxed);
        if self.arena.large.holds(next) {
            // A fold sees one block, which must tell the clock's upper half itself.
            self.field(slot::EPOCH).store(u64::MAX, Relaxed);
        }
    }

    /// Replaces the current block, whose records end at `end`, with one that has them folded, and
    /// moves `end` there.
    ///
    /// The old block does not change. So if the drain comes for it meanwhile, or the process is killed,
    /// the fold is just not used.
    fn fold(
        &self,
        end: &mut usize,
        folding: Folding,
        folders: &Folders,
        host: &impl Host,
    ) -> Option<Outcome> {
        let (Arena { words, large, .. }, block) = (self.arena, self.block());
        let previous = (self.field(slot::BLOCK).load(Relaxed) >> 32) as usize;
        let (read, taken) = (self.field(slot::READ), self.field(slot::BLOCKS_TAKEN));
        let was_read = read.load(Acquire);
        let is_being_read = (block + 1..=*end).contains(&(self.slot + was_read as u32 as usize));
        if !large.holds(block) || previous == 0 || is_being_read {
            return None;
        }
        let remember = |end| taken.store(halves(end, taken.load(Relaxed) as u32 as usize), Relaxed);
        let (new, input) = (large.take(words)?, &words[block + 1..*end]);
        let job = Job {
            input,
            place: (block + 1 - self.slot) as u32,
            epoch: 0,
            // The last word is for the place of the next record.
            output: &words[new + 1..new + input.len()],
            folding,
            slope: folders.slope(),
            names: folders.names(),
            seen: Ticks(0),
            max_held: 0,
            max_rows: large.item_words / 16,
        };
        let outcome = folders.lend(|folder| folder.fold(job)).inspect(|_| remember(*end)).flatten();
        let begin_exchange =
            || read.compare_exchange(was_read, was_read + EXCHANGING, AcqRel, Relaxed);
        let Some(len) = outcome.and_then(|it| it.len).filter(|_| begin_exchange().is_ok()) else {
            large.give(words, new);
            return outcome;
        };
        *end = new + len + 2;
        let head = (*end - self.slot) as u64;
        words[*end - 1].store(Code::PLACE.word(head as u32), Relaxed);
        // The chain is whole after each of these stores, and the head says which block counts.
        words[block].store(halves(new, block + 1), Release);
        self.field(slot::HEAD).store(head + BUSY, Release);
        words[previous].store(halves(new, words[previous].load(Relaxed) as u32 as usize), Release);
        read.store(was_read.wrapping_add(2 * EXCHANGING), Release);

        self.field(slot::BLOCK).store(halves(previous, new), Relaxed);
        self.field(slot::LIMIT).store(self.limit(new + large.item_words, host), Relaxed);
        remember(*end);
        large.give(words, block);
        outcome
    }
}

fn halves(upper: usize, lower: usize) -> u64 {
    (upper as u64) << 32 | lower as u64
}
