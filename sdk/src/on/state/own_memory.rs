//! Tells the SDK's own allocations from the program's.

use std::cell::Cell;

thread_local! {
    /// It has no destructor, so it works at any point in a thread's life.
    pub(super) static IS_MEMORY_OWN: Cell<bool> = const { Cell::new(false) };
}

/// Runs code whose allocations are the SDK's own, and are not recorded. They must be freed within
/// this function too.
#[inline]
pub fn as_own<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        #[inline]
        fn drop(&mut self) {
            IS_MEMORY_OWN.set(self.0);
        }
    }
    let _restore = Restore(IS_MEMORY_OWN.replace(true));
    work()
}

#[inline(always)]
pub(crate) fn is_memory_own() -> bool {
    IS_MEMORY_OWN.get()
}
