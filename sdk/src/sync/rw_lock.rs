use std::ops::DerefMut;
use std::sync::{LockResult, TryLockResult};

use super::Access::{Exclusive, Shared};
use super::{LockTracker, map_attempt, map_guard};

super::lock_type!(RwLock);
super::guard_type!(RwLockReadGuard);
super::guard_type!(RwLockWriteGuard, tracker: LockTracker);

impl<T: ?Sized> RwLock<T> {
    /// Takes the lock as [`std::sync::RwLock::read`] does, and records any wait and the hold.
    #[inline]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        map_guard(
            self.tracker.acquire(Shared, || self.inner.try_read(), || self.inner.read()),
            |inner| self.reading(inner),
        )
    }

    /// Tries the lock as [`std::sync::RwLock::try_read`] does, and records the hold.
    #[inline]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        map_attempt(self.inner.try_read(), |inner| self.reading(inner))
    }

    /// Takes the lock as [`std::sync::RwLock::write`] does, and records any wait and the hold.
    #[inline]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        map_guard(
            self.tracker.acquire(Exclusive, || self.inner.try_write(), || self.inner.write()),
            |inner| self.writing(inner),
        )
    }

    /// Tries the lock as [`std::sync::RwLock::try_write`] does, and records the hold.
    #[inline]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        map_attempt(self.inner.try_write(), |inner| self.writing(inner))
    }

    #[inline]
    fn reading<'a>(&self, inner: std::sync::RwLockReadGuard<'a, T>) -> RwLockReadGuard<'a, T> {
        RwLockReadGuard { _holding: self.tracker.holding(Shared), inner }
    }

    #[inline]
    fn writing<'a>(&'a self, inner: std::sync::RwLockWriteGuard<'a, T>) -> RwLockWriteGuard<'a, T> {
        RwLockWriteGuard {
            _holding: self.tracker.holding(Exclusive),
            inner,
            tracker: &self.tracker,
        }
    }
}

impl<'a, T: ?Sized> RwLockWriteGuard<'a, T> {
    /// Turns an exclusive hold into a shared one, without releasing the lock in between.
    pub fn downgrade(guard: Self) -> RwLockReadGuard<'a, T> {
        {
            let _ended = guard._holding;
        }
        let inner = std::sync::RwLockWriteGuard::downgrade(guard.inner);
        RwLockReadGuard { _holding: guard.tracker.holding(Shared), inner }
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
