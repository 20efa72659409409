//! The fast path: a write into the current block, with no bounds check and no locked instruction.
//!
//! `sdk/c/include/tickscope.h` does the same in C, and must change with it.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::arena::slot::{EPOCH, HEAD, LIMIT};
use crate::claim::claim;
use crate::record::{Record, Token};
use crate::{Producer, Word};

/// One thread's fast path into its ring. It is neither `Send` nor `Sync`: a ring has one writer.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct FastPath<'a> {
    /// Points at a slot, and may reach all of the arena behind it.
    slot: *const Word,
    arena: PhantomData<&'a [Word]>,
}

#[cfg(not(loom))]
impl FastPath<'static> {
    /// A fast path that refuses every record, for a thread that has no ring.
    pub const CLOSED: Self = {
        static NO_SLOT: [Word; crate::arena::slot::WORDS] = [const { Word::new(0) }; _];
        FastPath { slot: NO_SLOT.as_ptr(), arena: PhantomData }
    };
}

impl<'a> FastPath<'a> {
    /// The fast path into a producer's ring.
    ///
    /// # Safety
    ///
    /// The fast path writes below its slot's limit with no other check. That limit lies within the arena
    /// as long as all of these hold, which the caller must see to for all its copies:
    ///
    /// - The arena's words were zero at first, and no other process or [`Arena`](crate::Arena)
    ///   writes them.
    /// - The arena has one [`Consumer`](crate::Consumer), or one [`Drain`](crate::Drain) with its
    ///   packers, and that is given no state but its own. Another could free this slot while it is in use.
    /// - No copy of the fast path or of the producer is used after [`Producer::detach`].
    pub unsafe fn of(producer: &Producer<'a>) -> FastPath<'a> {
        FastPath { slot: producer.words().as_ptr(), arena: PhantomData }
    }

    #[inline(always)]
    fn field(self, index: usize) -> &'a Word {
        // SAFETY: a whole slot is there, and `index` is one of its constants.
        unsafe { &*self.slot.add(index) }
    }

    /// Writes a record with no time of its own, if the current block has room.
    #[inline(always)]
    pub fn write_untimed(self, record: Record<'_>) -> Option<Token> {
        self.write(record, || (0, self.field(EPOCH).load(Relaxed)))
    }

    /// Writes a record if the current block has room and the clock's upper half is unchanged.
    /// `clock` gives the lower and the upper half, and is called as late as possible.
    #[inline(always)]
    pub fn write(self, record: Record<'_>, clock: impl FnOnce() -> (u32, u64)) -> Option<Token> {
        let head = claim(self.field(HEAD));
        let last = head + record.rest_len() as u64;
        if last < self.field(LIMIT).load(Relaxed) {
            let (low, high) = clock();
            if high == self.field(EPOCH).load(Relaxed) {
                // SAFETY: `head..=last` is below the limit, and so within the arena.
                let word = |at: u64| unsafe { &*self.slot.add(at as usize) };
                fetch_for_writing(self.slot, head);
                word(head).store(record.code.word(low), Relaxed);
                let mut at = head + 1;
                let mut store = |number| {
                    word(at).store(number, Relaxed);
                    at += 1;
                };
                for &number in record.numbers {
                    store(number);
                }
                for &bytes in record.blob {
                    store(u64::from_le_bytes(bytes));
                }
                self.field(HEAD).store(last + 1, Release);
                return Some(Token::new(low, head as u32));
            }
        }
        crate::cold_path();
        self.field(HEAD).store(head, Release);
        None
    }
}

/// Prefetches the ring 384 bytes after the head, for writing. A block that the worker has read lies in
/// another core's cache, and taking it back early keeps the thread's stores from queueing up behind that
/// transfer.
#[inline(always)]
fn fetch_for_writing(_slot: *const Word, _head: u64) {
    #[cfg(all(target_arch = "x86_64", not(loom)))]
    // SAFETY: a prefetch changes nothing that a program can see, and no address makes it fault.
    unsafe {
        std::arch::asm!("prefetchw [{} + 8 * {} + 384]", in(reg) _slot, in(reg) _head, options(nostack, readonly, preserves_flags));
    }
}
