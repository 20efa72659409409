//! The memory that folds work in. It is reserved at the start, since a thread may not allocate, and a
//! page costs nothing until a fold touches it.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::NameKeys;
use super::pairing::Folder;
use crate::arena::LARGE_WORDS;

/// A thread folds one block, and no zone of 2^21 ns.
pub(crate) type ThreadFolder = Folder<LARGE_WORDS, 512, 152>;

struct Lendable {
    is_lent: AtomicBool,
    folder: UnsafeCell<ThreadFolder>,
}

/// The folders that a process's threads borrow. A thread that is preempted keeps its folder meanwhile,
/// so there must be many more of them than cores.
pub struct Folders {
    names: NonNull<NameKeys>,
    folders: NonNull<[Lendable]>,
    layout: Layout,
    slope: AtomicU64,
}

// SAFETY: it owns its memory, in which the names are atomics and a folder is lent to one thread at a time.
unsafe impl Send for Folders {}
// SAFETY: as above.
unsafe impl Sync for Folders {}

impl Folders {
    /// Reserves so many folders. `slope` is the nanoseconds in 2^32 ticks.
    pub fn new(count: usize, slope: u64) -> Option<Folders> {
        let folders = Layout::array::<Lendable>(count).ok()?;
        let (layout, offset) = Layout::new::<NameKeys>().extend(folders).ok()?;
        // The program's own allocator may clear the memory, and so touch all of it.
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { System.alloc_zeroed(layout) })?;
        // SAFETY: the offset lies within the allocation.
        let folders = NonNull::slice_from_raw_parts(unsafe { start.add(offset) }.cast(), count);
        Some(Folders { names: start.cast(), folders, layout, slope: slope.into() })
    }

    /// The names of the process's sites.
    pub fn names(&self) -> &NameKeys {
        // SAFETY: it is all atomics, for which zeros are valid.
        unsafe { self.names.as_ref() }
    }

    /// Takes a better estimate of the nanoseconds in 2^32 ticks.
    pub fn set_slope(&self, slope: u64) {
        self.slope.store(slope, Relaxed);
    }

    pub(crate) fn slope(&self) -> u64 {
        self.slope.load(Relaxed)
    }

    /// Lends the first folder that is free, if one is.
    pub(crate) fn lend<T>(&self, borrow: impl FnOnce(&mut ThreadFolder) -> T) -> Option<T> {
        // SAFETY: a folder is all integers and bools, for which zeros are valid.
        let mut folders = unsafe { self.folders.as_ref() }.iter();
        let free =
            folders.find(|it| !it.is_lent.load(Relaxed) && !it.is_lent.swap(true, Acquire))?;
        // SAFETY: the flag keeps all other threads and signal handlers away.
        let result = borrow(unsafe { &mut *free.folder.get() });
        free.is_lent.store(false, Release);
        Some(result)
    }
}

impl Drop for Folders {
    fn drop(&mut self) {
        // SAFETY: `new` allocated this with this layout.
        unsafe { System.dealloc(self.names.as_ptr().cast(), self.layout) };
    }
}

impl<const WORDS: usize, const NAMES: usize, const BINS: usize> Folder<WORDS, NAMES, BINS> {
    /// A folder of its own for a packer. It is too large to be built on a stack.
    pub(super) fn boxed() -> Box<Self> {
        // SAFETY: a folder is all integers and bools, for which zeros are valid.
        unsafe { Box::new_zeroed().assume_init() }
    }
}
