//! Everything a thread does that the fast lane cannot: taking a slot, changing blocks, counting
//! what it loses. None of it allocates or locks.

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::arena::header;
use crate::arena::slot::{self, BUSY};
use crate::fast_lane::claim;
use crate::record::{Code, Record, Token};
use crate::{Arena, Ticks, Word};

/// A thread takes small blocks until it has filled this many.
const QUIET_BLOCKS: u64 = 16;

/// What the rings need from the program around them.
pub trait Host {
    /// Reads the raw clock.
    fn now(&self) -> Ticks;
    /// Whether the fast lane reads the same clock, and so may be used.
    fn has_fast_clock(&self) -> bool;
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
        for field in slot::HEAD..=slot::LAST_LOSS {
            producer.field(field).store(0, Relaxed);
        }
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

    fn field(&self, index: usize) -> &'a Word {
        &self.arena.words[self.slot + index]
    }

    /// The arena from this thread's slot on.
    pub(crate) fn words(&self) -> &'a [Word] {
        &self.arena.words[self.slot..]
    }

    /// The thread's number within its process.
    pub fn serial(&self) -> u32 {
        self.field(slot::IDENTITY).load(Relaxed) as u32
    }

    /// Gives the slot up. No copy of this producer or of its fast lane may be used afterwards.
    pub fn detach(self) {
        self.arena.words[header::ENDED_SLOTS].fetch_add(1, Relaxed);
        self.field(slot::STATE).store(slot::ENDED, Release);
    }

    /// Counts a zone, or another event, that could not be recorded.
    pub fn lose(&self, is_zone: bool, now: Ticks) {
        if self.field(slot::FIRST_LOSS).load(Relaxed) == 0 {
            self.field(slot::FIRST_LOSS).store(now, Relaxed);
        }
        self.field(slot::LAST_LOSS).store(now, Relaxed);
        self.field(if is_zone { slot::LOST_ZONES } else { slot::LOST_OTHERS })
            .fetch_add(1, Release);
    }

    /// Writes a record, changing blocks if need be. `None` if there is no room, or if this
    /// interrupted another write on the same thread.
    pub fn write(&self, record: Record<'_>, priority: Priority, host: &impl Host) -> Option<Token> {
        // Finding room is not the zone's own time: an end is timed before it, all else after.
        let ended = (priority == Priority::End).then(|| host.now());
        let head = claim(self.field(slot::HEAD));
        let room = if head < BUSY { self.find_room(head, record, priority, host) } else { None };
        let Some(mut at) = room else {
            self.field(slot::HEAD).store(head, Release);
            return None;
        };

        let mut low = 0;
        if record.code.is_timed() {
            let now = ended.unwrap_or_else(|| host.now());
            low = now as u32;
            if now >> 32 != self.field(slot::EPOCH).load(Relaxed) {
                self.field(slot::EPOCH).store(now >> 32, Relaxed);
                self.arena.words[at].store(Code::EPOCH.word((now >> 32) as u32), Relaxed);
                at += 1;
            }
        }
        let token = Token::new(low, (at - self.slot) as u32);
        for word in std::iter::once(record.code.word(low)).chain(record.rest()) {
            self.arena.words[at].store(word, Relaxed);
            at += 1;
        }
        self.field(slot::HEAD).store((at - self.slot) as u64, Release);
        Some(token)
    }

    /// The index from which the record fits, with an epoch before it.
    fn find_room(
        &self,
        head: u64,
        record: Record<'_>,
        priority: Priority,
        host: &impl Host,
    ) -> Option<usize> {
        let arena = self.arena;
        let at = self.slot + head as usize;
        let needed = record.rest_len() + 2;
        let block = self.field(slot::BLOCK).load(Relaxed) as usize;
        let left = arena.pool_of(block).map_or(0, |pool| block + pool.item_words - at);
        if needed + arena.tail <= left && !arena.reserve.holds(block) {
            return Some(at);
        }
        let pools = match self.field(slot::BLOCKS_TAKEN).load(Relaxed) {
            ..QUIET_BLOCKS => [&arena.small, &arena.large],
            _ => [&arena.large, &arena.small],
        };
        loop {
            for pool in pools.into_iter().filter(|pool| needed + arena.tail < pool.item_words) {
                if let Some(next) = pool.take(arena.words) {
                    let limit = next + pool.item_words - arena.tail - self.slot;
                    let words = pool.item_words as u64;
                    host.took_block(
                        arena.words[header::PRESSURE].fetch_add(words, Relaxed) + words,
                    );
                    return Some(self.move_to(
                        next,
                        at,
                        if host.has_fast_clock() { limit } else { 0 },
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
        let may_use_reserve = priority == Priority::End && needed < arena.reserve.item_words;
        let next = may_use_reserve.then(|| arena.reserve.take(arena.words))??;
        Some(self.move_to(next, at, 0))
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
