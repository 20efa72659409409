//! A lock-free pool of equal runs of words.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::Word;

/// Items are named by the index of their first word, which links them while they are free.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    /// Where three words live: the top of the free stack, the number of items ever handed out, and
    /// the number in use. The top's upper half counts changes, so that a stale compare-and-swap fails.
    pub control: usize,
    pub first: usize,
    pub item_words: usize,
    pub items: usize,
}

const NEXT_VERSION: u64 = 1 << 32;

fn with_top(old: u64, item: u64) -> u64 {
    (old & !(NEXT_VERSION - 1)).wrapping_add(NEXT_VERSION) | (item & (NEXT_VERSION - 1))
}

impl Pool {
    pub(crate) fn end(&self) -> usize {
        self.item(self.items)
    }

    pub(crate) fn item(&self, number: usize) -> usize {
        self.first + number * self.item_words
    }

    pub(crate) fn holds(&self, item: usize) -> bool {
        (self.first..self.end()).contains(&item)
            && (item - self.first).is_multiple_of(self.item_words)
    }

    /// How many items have ever been handed out. The rest are memory that was never touched.
    pub(crate) fn touched(&self, words: &[Word]) -> usize {
        (words[self.control + 1].load(Relaxed) as usize).min(self.items)
    }

    /// About how many items are free.
    pub(crate) fn free(&self, words: &[Word]) -> usize {
        self.items.saturating_sub(words[self.control + 2].load(Relaxed) as usize)
    }

    pub(crate) fn has_free(&self, words: &[Word]) -> bool {
        words[self.control].load(Relaxed) as u32 != 0 || self.touched(words) < self.items
    }

    /// Takes the item freed last, which is the likeliest to be in a cache, or else a fresh one.
    pub(crate) fn take(&self, words: &[Word]) -> Option<usize> {
        let pop = |top: u64| match top as u32 {
            0 => None,
            item => Some(with_top(top, words.get(item as usize)?.load(Relaxed))),
        };
        let grow = |touched: u64| (touched < self.items as u64).then_some(touched + 1);
        let item = match words[self.control].fetch_update(Acquire, Acquire, pop) {
            Ok(top) => top as u32 as usize,
            Err(_) => self
                .item(words[self.control + 1].fetch_update(Relaxed, Relaxed, grow).ok()? as usize),
        };
        words[self.control + 2].fetch_add(1, Relaxed);
        Some(item)
    }

    pub(crate) fn give(&self, words: &[Word], item: usize) {
        let push = |top: u64| {
            words[item].store(u64::from(top as u32), Relaxed);
            Some(with_top(top, item as u64))
        };
        words[self.control + 2].fetch_sub(1, Relaxed);
        // `push` never declines, so this cannot fail.
        let _ = words[self.control].fetch_update(Release, Relaxed, push);
    }
}
