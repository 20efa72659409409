//! Memory: the global allocator, and pools of the program's own.
#![allow(unsafe_code)]

use core::alloc::{GlobalAlloc, Layout};

use crate::{Site, backend};

/// Records what another allocator hands out, as the pool `heap`.
///
/// ```
/// use std::alloc::System;
///
/// #[global_allocator]
/// static ALLOC: tickscope::Allocator<System> = tickscope::Allocator::new(System);
/// # fn main() { tickscope::set_enabled(false) }
/// ```
///
/// It works from before `main` until a thread's very end, and leaves out tickscope's own memory.
#[derive(Debug, Default)]
pub struct Allocator<A>(A);

impl<A> Allocator<A> {
    /// Wraps an allocator.
    pub const fn new(inner: A) -> Allocator<A> {
        Allocator(inner)
    }
}

#[inline(always)]
fn recorded(block: *mut u8, bytes: usize) -> *mut u8 {
    if !block.is_null() {
        backend::heap_alloc(block.addr(), bytes);
    }
    block
}

// SAFETY: every call goes to the inner allocator as it came, and recording never unwinds. A free is
// recorded before it happens, so that another thread cannot be seen to get the address first.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the promises that the inner allocator needs.
        recorded(unsafe { self.0.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller makes the promises that the inner allocator needs.
        recorded(unsafe { self.0.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        backend::heap_free(block.addr());
        // SAFETY: the block came from the inner allocator, and the caller promises the rest.
        unsafe { self.0.dealloc(block, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        backend::heap_free(block.addr());
        // SAFETY: the block came from the inner allocator, and the caller promises the rest.
        let new = unsafe { self.0.realloc(block, layout, bytes) };
        if new.is_null() {
            recorded(block, layout.size());
        }
        recorded(new, bytes)
    }
}

/// A named pool or arena, whose blocks the program announces. An address is any number that tells
/// one live block of the pool from the others, so an offset will do.
///
/// ```
/// static TEXTURES: tickscope::Pool = tickscope::Pool::new("textures");
/// # tickscope::set_enabled(false);
/// TEXTURES.alloc(0x4000, 256);
/// TEXTURES.free(0x4000);
/// ```
#[derive(Debug)]
pub struct Pool(Site);

impl Pool {
    /// A pool with this name. All pools of one name count as one.
    pub const fn new(name: &'static str) -> Pool {
        Pool(Site::__new(name, "", 0, None, None))
    }

    /// Records an allocation. Call it once the block is taken.
    #[inline(always)]
    pub fn alloc(&'static self, address: usize, bytes: usize) {
        backend::in_pool(|| self.0.__event_id(), Some(address), Some(bytes));
    }

    /// Records a free. Call it before the block is given back.
    #[inline(always)]
    pub fn free(&'static self, address: usize) {
        backend::in_pool(|| self.0.__event_id(), Some(address), None);
    }

    /// Frees every block at once, as an arena does.
    #[inline(always)]
    pub fn clear(&'static self) {
        backend::in_pool(|| self.0.__event_id(), None, None);
    }
}
