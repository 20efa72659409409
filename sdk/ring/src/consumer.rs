//! The reading end of the rings. It trusts nothing in the arena, which may come from a file.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use bincode::{Decode, Encode};

use crate::arena::{header, slot};
use crate::{Arena, Ticks, Word};

/// How far one ring has been read.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Cursor {
    block: u32,
    at: u32,
}

/// What a thread's slot held at one moment.
#[derive(Clone, Copy)]
pub struct SlotState {
    pub slot: usize,
    pub serial: u32,
    pub tid: u32,
    /// Whether the thread has ended, in which case `head` is final.
    pub ended: bool,
    /// The index behind the last record, or `slot` if there is none.
    pub head: usize,
    pub lost_zones: u64,
    pub lost_others: u64,
}

/// Reads rings, and holds on to what it has read until [`Consumer::release`].
pub struct Consumer<'a> {
    arena: Arena<'a>,
    read_blocks: Vec<usize>,
    read_slots: Vec<usize>,
}

impl<'a> Consumer<'a> {
    /// A consumer of `arena`. Only one consumer at a time may read a ring.
    pub fn new(arena: Arena<'a>) -> Consumer<'a> {
        Consumer { arena, read_blocks: Vec::new(), read_slots: Vec::new() }
    }

    /// Slots below this number may be in use. Slot 0 counts the losses of threads without one.
    pub fn slots(&self) -> usize {
        self.arena.slots.touched(self.arena.words) + 1
    }

    pub(crate) fn arena(&self) -> &Arena<'a> {
        &self.arena
    }

    pub(crate) fn reset_pressure(&self) {
        self.arena.words[header::PRESSURE].store(0, Relaxed);
    }

    /// Looks at the slot with this number, unless it is free.
    pub fn slot_state(&self, number: usize) -> Option<SlotState> {
        let slot =
            number.checked_sub(1).map_or(header::SLOTLESS, |item| self.arena.slots.item(item));
        let field = |index: usize| self.arena.words[slot + index].load(Acquire);
        let state = field(slot::STATE);
        if state == slot::FREE && number != 0 {
            return None;
        }
        let identity = field(slot::IDENTITY);
        Some(SlotState {
            slot,
            serial: identity as u32,
            tid: (identity >> 32) as u32,
            ended: state == slot::ENDED && number != 0,
            head: slot.wrapping_add(field(slot::HEAD) as u32 as usize),
            lost_zones: field(slot::LOST_ZONES),
            lost_others: field(slot::LOST_OTHERS),
        })
    }

    /// Takes the slot's head anew, and keeps its thread from folding any block up to there. A consumer
    /// of a living thread must do so before it reads. Returns false if the thread is exchanging a block,
    /// which takes a few instructions.
    pub fn reserve(&self, slot_state: &mut SlotState) -> bool {
        let field = |index: usize| &self.arena.words[slot_state.slot + index];
        loop {
            let read = field(slot::READ).load(Acquire);
            let is_exchanging = read & slot::EXCHANGING != 0;
            let head = if is_exchanging { read } else { field(slot::HEAD).load(Acquire) } as u32;
            let reserved = read >> 32 << 32 | u64::from(head);
            if reserved == read
                || field(slot::READ).compare_exchange(read, reserved, AcqRel, Relaxed).is_ok()
            {
                slot_state.head = slot_state.slot + head as usize;
                return !is_exchanging;
            }
        }
    }

    /// The clock at the first and at the last loss of this thread since the previous call.
    pub(crate) fn take_loss_times(&self, slot_state: &SlotState) -> (Ticks, Ticks) {
        let first = self.arena.words[slot_state.slot + slot::FIRST_LOSS].swap(0, Relaxed);
        let last = self.arena.words[slot_state.slot + slot::LAST_LOSS].load(Relaxed);
        (Ticks(if first == 0 { last } else { first }), Ticks(last))
    }

    /// The next run of whole records before the slot's head, and the run's distance from the slot.
    pub fn read(
        &mut self,
        slot_state: &SlotState,
        cursor: &mut Cursor,
    ) -> Option<(&'a [Word], u32)> {
        let words = self.arena.words;
        if cursor.has_reached(slot_state) {
            return None;
        }
        if cursor.block == 0 {
            *cursor = Cursor::at_start_of(words[slot_state.slot + slot::FIRST_BLOCK].load(Relaxed));
        }
        let (block, at) = (cursor.block as usize, cursor.at as usize);
        let block_end = block + self.arena.pool_of(block)?.item_words;
        let end = if (block + 1..=block_end).contains(&slot_state.head) {
            cursor.at = slot_state.head as u32;
            slot_state.head
        } else {
            // More blocks than there are means a loop, in a damaged file.
            if self.read_blocks.len() >= self.arena.blocks() {
                return None;
            }
            let link = words[block].load(Relaxed);
            self.read_blocks.push(block);
            *cursor = Cursor::at_start_of(link >> 32);
            link as u32 as usize
        };
        Some((words.get(at..end.min(block_end))?, at.wrapping_sub(slot_state.slot) as u32))
    }

    /// Marks the slot of an ended thread, read to its end, for release.
    pub fn retire(&mut self, slot_state: &SlotState, cursor: &Cursor) {
        self.read_blocks.extend((cursor.block != 0).then_some(cursor.block as usize));
        self.read_slots.push(slot_state.slot);
    }

    /// Hands what has been read back to the threads.
    pub fn release(&mut self) {
        let Arena { words, slots, .. } = self.arena;
        for block in self.read_blocks.drain(..) {
            if let Some(pool) = self.arena.pool_of(block) {
                pool.give(words, block);
            }
        }
        for slot in self.read_slots.drain(..) {
            words[slot + slot::STATE].store(slot::FREE, Relaxed);
            slots.give(words, slot);
            words[header::ENDED_SLOTS].fetch_sub(1, Relaxed);
        }
    }
}

impl Cursor {
    pub(crate) fn has_reached(&self, slot_state: &SlotState) -> bool {
        slot_state.head == slot_state.slot || slot_state.head == self.at as usize
    }

    fn at_start_of(block: u64) -> Cursor {
        Cursor { block: block as u32, at: (block as u32).wrapping_add(1) }
    }
}
