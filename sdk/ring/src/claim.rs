//! Marks a ring as being written, so that a signal handler can tell that it interrupted a write.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use crate::Word;
use crate::arena::slot::BUSY;

/// Adds [`BUSY`] to a head and returns what it was, in one step that no signal can split.
/// Storing a head without it ends the claim.
#[inline(always)]
pub(crate) fn claim(head: &Word) -> u64 {
    #[cfg(all(target_arch = "x86_64", not(loom)))]
    let old = {
        let mut old = BUSY;
        // SAFETY: acts as a load and a release store of a live atomic. Only this thread writes
        // it, so the `lock` prefix of `fetch_add`, which costs as much as the clock, is needless.
        unsafe {
            std::arch::asm!("xadd [{}], {}", in(reg) head.as_ptr(), inout(reg) old, options(nostack));
        }
        old
    };
    #[cfg(not(all(target_arch = "x86_64", not(loom))))]
    let old = head.fetch_add(BUSY, std::sync::atomic::Ordering::Relaxed);
    compiler_fence(SeqCst);
    old
}
