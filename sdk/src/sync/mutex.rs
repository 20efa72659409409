use std::ops::DerefMut;
use std::sync::{LockResult, TryLockResult};

use super::{Access, LockTracker, map_attempt, map_guard};

super::lock_type!(Mutex);
super::guard_type!(MutexGuard, tracker: LockTracker);

impl<T: ?Sized> Mutex<T> {
    /// Takes the lock as [`std::sync::Mutex::lock`] does, and records any wait and the hold.
    #[inline]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let locked =
            self.tracker.acquire(Access::Exclusive, || self.inner.try_lock(), || self.inner.lock());
        map_guard(locked, |inner| MutexGuard::new(&self.tracker, inner))
    }

    /// Takes the lock if it is free, as [`std::sync::Mutex::try_lock`] does, and records the hold.
    #[inline]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        map_attempt(self.inner.try_lock(), |inner| MutexGuard::new(&self.tracker, inner))
    }
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    #[inline]
    pub(super) fn new(tracker: &'a LockTracker, inner: std::sync::MutexGuard<'a, T>) -> Self {
        MutexGuard { _holding: tracker.holding(Access::Exclusive), inner, tracker }
    }

    /// Ends the hold, and keeps the lock.
    pub(super) fn into_parts(self) -> (&'a LockTracker, std::sync::MutexGuard<'a, T>) {
        (self.tracker, self.inner)
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
