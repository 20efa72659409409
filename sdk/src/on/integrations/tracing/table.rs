//! What is kept with each span, by `tracing`'s id for it.
//!
//! The registry can keep that too, but a look-up there costs several times as much as a zone.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::on::state::gate;
use crate::on::state::thread::as_own;

const SHARD_BITS: u32 = 7;
/// The registry counts in the upper bits of an id how often its slot was used. Without them, a thread
/// that makes one span after another stays with the same shards.
const SLOT_BITS: u32 = 51;

/// Two threads that use neighbours share no cache line.
#[repr(align(128))]
struct Shard<T>(Mutex<FxHashMap<u64, T>>);

pub struct Table<T>(Box<[Shard<T>]>);

/// After a fork the holder of a lock may be gone, so a child gives up rather than hang.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    if !gate::has_forked() {
        return Some(mutex.lock().unwrap_or_else(PoisonError::into_inner));
    }
    (0..1000).find_map(|_| mutex.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

impl<T> Table<T> {
    pub fn new() -> Table<T> {
        Table(as_own(|| (0..1 << SHARD_BITS).map(|_| Shard(Mutex::default())).collect()))
    }

    /// Tells this table from all others that exist.
    #[inline]
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    #[inline]
    fn shard(&self, id: u64) -> Option<MutexGuard<'_, FxHashMap<u64, T>>> {
        let slot = id % (1 << SLOT_BITS);
        lock(&self.0[(slot.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SHARD_BITS)) as usize].0)
    }

    #[inline]
    pub fn insert(&self, id: u64, value: T) {
        if let Some(mut shard) = self.shard(id) {
            as_own(|| shard.insert(id, value));
        }
    }

    /// `lend` runs under a lock, and so must call no code of the program's.
    #[inline]
    pub fn with<R>(&self, id: u64, lend: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.shard(id)?.get_mut(&id).map(lend)
    }

    #[inline]
    pub fn remove(&self, id: u64) -> Option<T> {
        self.shard(id)?.remove(&id)
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        as_own(|| self.0 = Box::default());
    }
}
