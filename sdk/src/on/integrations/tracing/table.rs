//! What is kept with each span, by `tracing`'s id for it.
//!
//! The registry can keep that too, but a look-up there costs several times as much as a zone.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::on::state::gate;
use crate::on::state::own_memory::as_own;

const SHARD_BITS: u32 = 8;
/// The registry counts in the upper bits of an id how often its slot was used. Without them, a thread
/// that makes one span after another stays with the same shards.
const SLOT_BITS: u32 = 51;

/// One part of the table. It is aligned so that threads that use neighbouring shards share no cache
/// line.
#[repr(align(128))]
struct Shard<T>(Mutex<Values<T>>);

/// The values of one shard. Most spans are closed before their shard gets another, and never reach
/// the map.
struct Values<T> {
    first_id: u64,
    first: Option<T>,
    others: FxHashMap<u64, T>,
}

pub(super) struct Table<T>(Box<[Shard<T>]>);

/// Takes a lock. After a fork its holder may be gone, so a child gives up rather than hang.
#[inline(always)]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    mutex.try_lock().ok().or_else(|| wait_for(mutex))
}

#[cold]
fn wait_for<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    if !gate::has_forked() {
        return Some(mutex.lock().unwrap_or_else(PoisonError::into_inner));
    }
    (0..1000).find_map(|_| mutex.try_lock().inspect_err(|_| std::thread::yield_now()).ok())
}

impl<T> Table<T> {
    pub(super) fn new() -> Table<T> {
        let shard = |_| {
            Shard(Mutex::new(Values { first_id: 0, first: None, others: FxHashMap::default() }))
        };
        Table(as_own(|| (0..1 << SHARD_BITS).map(shard).collect()))
    }

    /// Tells this table from all others that exist.
    #[inline]
    pub(super) fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    #[inline(always)]
    fn shard(&self, id: u64) -> Option<MutexGuard<'_, Values<T>>> {
        let slot = id % (1 << SLOT_BITS);
        lock(&self.0[(slot.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SHARD_BITS)) as usize].0)
    }

    /// Adds a value. The closures of `insert`, `with` and `remove` run under a lock, and so must
    /// call no code of the program's.
    #[inline(always)]
    pub(super) fn insert(&self, id: u64, make: impl FnOnce() -> T) {
        let Some(mut shard) = self.shard(id) else { return };
        if shard.first.is_none() {
            shard.first_id = id;
            shard.first.get_or_insert_with(make);
        } else {
            let value = make();
            as_own(|| shard.others.insert(id, value));
        }
    }

    #[inline(always)]
    pub(super) fn with<R>(&self, id: u64, lend: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.shard(id)?.get(id).map(lend)
    }

    #[inline(always)]
    pub(super) fn remove<R>(&self, id: u64, lend: impl FnOnce(&mut T) -> R) -> Option<R> {
        let mut shard = self.shard(id)?;
        let result = lend(shard.get(id)?);
        if shard.first_id == id {
            (shard.first_id, shard.first) = (0, None);
        } else {
            shard.others.remove(&id);
        }
        Some(result)
    }
}

impl<T> Values<T> {
    #[inline(always)]
    fn get(&mut self, id: u64) -> Option<&mut T> {
        if self.first_id == id { self.first.as_mut() } else { self.others.get_mut(&id) }
    }
}

impl<T> Drop for Table<T> {
    fn drop(&mut self) {
        as_own(|| self.0 = Box::default());
    }
}
