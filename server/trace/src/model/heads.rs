//! Merges sorted runs.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

/// A run, and the key of what comes next in it.
struct Head<Key, Run>(Key, Run);

/// Sorted runs, each under the key of what comes next in it. No two may have the same key.
pub(crate) struct Heads<Key, Run>(BinaryHeap<Head<Key, Run>>);

impl<Key: Ord, Run> Default for Heads<Key, Run> {
    fn default() -> Self {
        Heads(BinaryHeap::new())
    }
}

impl<Key: Ord, Run> Heads<Key, Run> {
    pub(crate) fn add(&mut self, key: Key, run: Run) {
        self.0.push(Head(key, run));
    }

    /// The run with the least key.
    #[inline]
    pub(crate) fn first(&self) -> Option<(&Key, &Run)> {
        self.0.peek().map(|Head(key, run)| (key, run))
    }

    /// Takes the run with the least key out.
    pub(crate) fn take_first(&mut self) -> Option<Run> {
        self.0.pop().map(|Head(_, run)| run)
    }

    /// Moves the first run on. `step` returns its next key, or `None` at its end, and the run is then given back.
    #[inline]
    pub(crate) fn advance<E>(
        &mut self,
        step: impl FnOnce(&mut Run) -> Result<Option<Key>, E>,
    ) -> Result<Option<Run>, E> {
        let Some(mut first) = self.0.peek_mut() else { return Ok(None) };
        match step(&mut first.1)? {
            Some(key) => first.0 = key,
            None => return Ok(Some(PeekMut::pop(first).1)),
        }
        Ok(None)
    }
}

impl<Key: Ord, Run> Ord for Head<Key, Run> {
    /// The heap gives its greatest first.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl<Key: Ord, Run> PartialOrd for Head<Key, Run> {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<Key: Ord, Run> PartialEq for Head<Key, Run> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<Key: Ord, Run> Eq for Head<Key, Run> {}
