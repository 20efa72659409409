//! std's locks, which also record who waits for them and who holds them.
//!
//! A lock is named after the place where it was made, unless it is [`named`](Mutex::named). Without
//! `tracing-enabled` these are std's own, at the same size and cost.
//!
//! ```
//! # tickscope::set_enabled(false);
//! let queue = tickscope::sync::Mutex::named("queue", Vec::new());
//! queue.lock().unwrap().push(1);
//! ```

mod condvar;
mod mutex;
mod rw_lock;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{LockResult, PoisonError, TryLockError, TryLockResult};

pub use condvar::Condvar;
pub use mutex::{Mutex, MutexGuard};
pub use rw_lock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::backend;

/// How a lock is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// By one thread alone.
    Exclusive,
    /// Beside other readers.
    Shared,
}

/// Records a lock of any other type. Keep one beside each lock.
///
/// ```
/// use tickscope::sync::{Access, LockTracker};
/// # tickscope::set_enabled(false);
/// # let lock = std::sync::Mutex::new(());
///
/// let tracker = LockTracker::named("cache");
/// let waiting = tracker.waiting(Access::Exclusive);
/// let guard = lock.lock();
/// drop(waiting);
/// let _holding = tracker.holding(Access::Exclusive);
/// ```
pub struct LockTracker(backend::LockName);

impl LockTracker {
    /// A tracker for a lock with this name. With an empty name, the lock is named after the
    /// caller's file and line.
    #[cfg_attr(feature = "tracing-enabled", track_caller)]
    #[inline(always)]
    pub const fn named(name: &'static str) -> LockTracker {
        LockTracker(backend::LockName::new(name))
    }

    /// Records a wait, until the result is dropped.
    #[inline(always)]
    pub fn waiting(&self, access: Access) -> LockSpan {
        LockSpan {
            _span: self.0.begin(true, access == Access::Shared),
            stays_on_its_thread: PhantomData,
        }
    }

    /// Records a hold, until the result is dropped. Drop it before the lock is released.
    #[inline(always)]
    pub fn holding(&self, access: Access) -> LockSpan {
        LockSpan {
            _span: self.0.begin(false, access == Access::Shared),
            stays_on_its_thread: PhantomData,
        }
    }

    /// Takes a lock. It counts as a wait only if the lock is not free.
    #[inline(always)]
    fn acquire<Guard>(
        &self,
        access: Access,
        attempt: impl FnOnce() -> TryLockResult<Guard>,
        block: impl FnOnce() -> LockResult<Guard>,
    ) -> LockResult<Guard> {
        match crate::types::COMPILED_IN.then(attempt) {
            Some(Ok(guard)) => Ok(guard),
            Some(Err(TryLockError::Poisoned(poisoned))) => Err(poisoned),
            _ => {
                let _waiting = self.waiting(access);
                block()
            }
        }
    }
}

impl fmt::Debug for LockTracker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockTracker").finish_non_exhaustive()
    }
}

/// A wait or a hold, which ends when this is dropped.
#[must_use = "it ends when this is dropped"]
pub struct LockSpan {
    _span: backend::LockSpan,
    stays_on_its_thread: PhantomData<std::sync::MutexGuard<'static, ()>>,
}

impl fmt::Debug for LockSpan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LockSpan").finish_non_exhaustive()
    }
}

#[inline(always)]
fn map_guard<Inner, Guard>(
    result: LockResult<Inner>,
    wrap: impl FnOnce(Inner) -> Guard,
) -> LockResult<Guard> {
    match result {
        Ok(inner) => Ok(wrap(inner)),
        Err(poisoned) => Err(PoisonError::new(wrap(poisoned.into_inner()))),
    }
}

#[inline(always)]
fn map_attempt<Inner, Guard>(
    result: TryLockResult<Inner>,
    wrap: impl FnOnce(Inner) -> Guard,
) -> TryLockResult<Guard> {
    match result {
        Ok(inner) => Ok(wrap(inner)),
        Err(TryLockError::Poisoned(poisoned)) => Ok(map_guard(Err(poisoned), wrap)?),
        Err(TryLockError::WouldBlock) => Err(TryLockError::WouldBlock),
    }
}

/// All that the two locks have in common.
macro_rules! lock_type {
    ($lock:ident) => {
        #[doc = concat!("A [`std::sync::", stringify!($lock), "`] whose waits and holds are recorded.")]
        pub struct $lock<T: ?Sized> {
            tracker: super::LockTracker,
            inner: std::sync::$lock<T>,
        }

        impl<T> $lock<T> {
            /// A lock that is named after the caller's file and line.
            #[cfg_attr(feature = "tracing-enabled", track_caller)]
            #[inline(always)]
            pub const fn new(value: T) -> Self {
                Self::named("", value)
            }

            /// A lock with a name. A report sums up all locks of one name.
            #[cfg_attr(feature = "tracing-enabled", track_caller)]
            #[inline(always)]
            pub const fn named(name: &'static str, value: T) -> Self {
                $lock {
                    tracker: super::LockTracker::named(name),
                    inner: std::sync::$lock::new(value),
                }
            }

            /// Consumes the lock, and returns its value.
            pub fn into_inner(self) -> std::sync::LockResult<T> {
                self.inner.into_inner()
            }
        }

        impl<T: ?Sized> $lock<T> {
            /// The value, which an exclusive borrow reaches without locking. Nothing is recorded.
            pub fn get_mut(&mut self) -> std::sync::LockResult<&mut T> {
                self.inner.get_mut()
            }

            /// Whether a thread has panicked while it held the lock.
            pub fn is_poisoned(&self) -> bool {
                self.inner.is_poisoned()
            }

            /// Marks the lock as no longer poisoned.
            pub fn clear_poison(&self) {
                self.inner.clear_poison();
            }
        }

        impl<T: Default> Default for $lock<T> {
            #[cfg_attr(feature = "tracing-enabled", track_caller)]
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T> From<T> for $lock<T> {
            #[cfg_attr(feature = "tracing-enabled", track_caller)]
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.inner.fmt(f)
            }
        }
    };
}

macro_rules! guard_type {
    ($guard:ident $(, $more:ident: $more_type:ty)?) => {
        #[doc = concat!("A [`std::sync::", stringify!($guard), "`] that records its hold.")]
        #[must_use = "the lock is released when this is dropped"]
        pub struct $guard<'a, T: ?Sized + 'a> {
            // This field is dropped first, so that the hold ends before the lock is released.
            pub(super) _holding: super::LockSpan,
            pub(super) inner: std::sync::$guard<'a, T>,
            $(pub(super) $more: &'a $more_type,)?
        }

        impl<T: ?Sized> std::ops::Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.inner
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.inner.fmt(f)
            }
        }

        impl<T: ?Sized + std::fmt::Display> std::fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.inner.fmt(f)
            }
        }
    };
}

use {guard_type, lock_type};
