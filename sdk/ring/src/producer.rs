//! Everything a thread does that the fast path cannot: taking a slot, changing blocks, counting
//! what it loses. None of it allocates or locks.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::arena::header;
use crate::arena::slot::{self, BUSY};
use crate::claim::claim;
use crate::record::{Code, Record, Token};
use crate::{Arena, Ticks, Word};

/// A thread takes small blocks until it has filled this many.
const QUIET_BLOCKS: u64 = 16;
/// A thread that needed the reserve keeps this many times the room for ends. Otherwise a deep stack
/// would take a block of the reserve each time that the rings fill.
const DEEP_TAIL: usize = 4;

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
        for field in slot::HEAD..slot::TAIL {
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

    fn at(arena: &'a Arena<'a>, slot: usize) -> Producer<'a> {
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
            self.field(slot::HEAD).store(head, Release);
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
        let arena = self.arena;
        let at = self.slot + head as usize;
        let tail = self.field(slot::TAIL).load(Relaxed) as usize;
        let block = self.field(slot::BLOCK).load(Relaxed) as usize;
        let left = arena.pool_of(block).map_or(0, |pool| block + pool.item_words - at);
        if needed + tail <= left && !arena.reserve.holds(block) {
            return Some(at);
        }
        let pools = match self.field(slot::BLOCKS_TAKEN).load(Relaxed) {
            ..QUIET_BLOCKS => [&arena.small, &arena.large],
            _ => [&arena.large, &arena.small],
        };
        loop {
            for pool in pools.into_iter().filter(|pool| needed + tail < pool.item_words) {
                if let Some(next) = pool.take(arena.words) {
                    let limit = next + pool.item_words - tail - self.slot;
                    let words = pool.item_words as u64;
                    host.took_block(
                        arena.words[header::PRESSURE].fetch_add(words, Relaxed) + words,
                    );
                    return Some(self.move_to(
                        next,
                        at,
                        if host.allows_fast_path() { limit } else { 0 },
                    ));
                }
            }
            if priority == Priority::End && needed <= left {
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
        Some(self.move_to(arena.reserve.take(arena.words)?, at, 0))
    }

    /// Links `next` behind the current block, whose records end at `end`. The drain follows the
    /// link once it sees a head in another block.
    fn move_to(&self, next: usize, end: usize, limit: usize) -> usize {
        match self.field(slot::BLOCK).load(Relaxed) as usize {
            0 => self.field(slot::FIRST_BLOCK).store(next as u64, Relaxed),
            block => self.arena.words[block].store((next as u64) << 32 | end as u64, Relaxed),
        }
        self.field(slot::BLOCK).store(next as u64, Relaxed);
        self.field(slot::LIMIT).store(limit as u64, Relaxed);
        let taken = self.field(slot::BLOCKS_TAKEN);
        taken.store(taken.load(Relaxed) + 1, Relaxed);
        next + 1
    }
}
