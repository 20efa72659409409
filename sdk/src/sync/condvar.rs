use std::sync::{LockResult, WaitTimeoutResult};
use std::time::Duration;

use super::{MutexGuard, map_guard};

/// A [`std::sync::Condvar`] for this module's [`Mutex`](super::Mutex). Time spent in it counts as
/// neither a wait for the lock nor a hold.
#[derive(Debug, Default)]
pub struct Condvar(std::sync::Condvar);

impl Condvar {
    /// A new condition variable.
    pub const fn new() -> Condvar {
        Condvar(std::sync::Condvar::new())
    }

    /// See [`std::sync::Condvar::wait`].
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let (tracker, inner) = guard.into_parts();
        map_guard(self.0.wait(inner), |inner| MutexGuard::new(tracker, inner))
    }

    /// See [`std::sync::Condvar::wait_while`].
    pub fn wait_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// See [`std::sync::Condvar::wait_timeout`].
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let (tracker, inner) = guard.into_parts();
        map_guard(self.0.wait_timeout(inner, timeout), |(inner, result)| {
            (MutexGuard::new(tracker, inner), result)
        })
    }

    /// See [`std::sync::Condvar::wait_timeout_while`].
    pub fn wait_timeout_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let (tracker, inner) = guard.into_parts();
        map_guard(self.0.wait_timeout_while(inner, timeout, condition), |(inner, result)| {
            (MutexGuard::new(tracker, inner), result)
        })
    }

    /// Wakes one thread that waits on this condition variable.
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// Wakes all threads that wait on this condition variable.
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}
