//! What our loops need of vector instructions, beyond what `fearless_simd` has.
#![allow(unsafe_code)]

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, mask32x8, u32x8, u64x4};

/// The number of lanes in a vector.
pub const LANES: usize = 8;

/// Has the compiler vectorise the plain loops of `work` for the widest instructions that the processor has.
/// `work` must be marked `#[inline(always)]`.
///
/// What `work` writes to comes as `state`, which the compiler then knows to overlap nothing else.
#[inline(always)]
pub fn widest<State, T>(state: &mut State, work: impl FnOnce(&mut State) -> T) -> T {
    dispatch!(Level::new(), _ => work(state))
}

/// Asks for the cache line of `item`, which will be read soon.
#[inline(always)]
pub fn fetch<T>(_item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_item).cast());
    }
}

/// The lanes whose top bit is set.
#[inline(always)]
pub fn signs<S: Simd>(numbers: u32x8<S>) -> mask32x8<S> {
    numbers.cast_signed().simd_lt(0)
}

/// Multiplies each lane by `fraction` over 2^32, and rounds down.
#[inline(always)]
pub fn times_fraction<S: Simd>(numbers: u32x8<S>, fraction: u32) -> u32x8<S> {
    let (pairs, fraction, lower) =
        (numbers.bitcast::<u64x4<S>>(), u64::from(fraction), u64::from(u32::MAX));
    (((pairs & lower) * fraction) >> 32 | ((pairs >> 32) * fraction) & !lower).bitcast()
}

/// For each lane, the lane of `numbers` that the lowest three bits of `indices` name.
#[inline(always)]
pub(crate) fn pick<S: Simd>(numbers: u32x8<S>, indices: u32x8<S>) -> u32x8<S> {
    let bytes = (indices & 7) * 0x0404_0404 + u32::from_ne_bytes([0, 1, 2, 3]);
    numbers.swizzle_dyn(bytes.to_bytes())
}

/// For each lane, the sum of the lanes up to it and its own.
#[inline(always)]
pub(crate) fn running_sums<S: Simd>(numbers: u32x8<S>) -> u32x8<S> {
    let twos = numbers + numbers.shift_elements_right::<1>(0);
    let fours = twos + twos.shift_elements_right::<2>(0);
    fours + fours.shift_elements_right::<4>(0)
}
