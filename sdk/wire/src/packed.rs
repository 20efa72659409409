//! A list of 32-bit numbers: its length, then blocks of 128 that each have one width in bits, then
//! the rest as LEB128.
//!
//! | Part of a block | Bytes |
//! |---|---|
//! | The width, with [`HAS_BASE`] and [`HAS_OUTLIERS`] | 1 |
//! | The base: high bits that all numbers share | LEB128 |
//! | The low bits of each number, in four interleaved lanes | 16 for each bit of width |
//! | The count of outliers, then each one's position and further bits | 1, then 1 and LEB128 |
//!
//! `bitpacking` moves the bits, with SSE3 or NEON where the processor has them. It writes the same
//! bytes where it has not.

use bitpacking::{BitPacker, BitPacker4x};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x8};

use crate::Error;
use crate::varint::{MALFORMED, Reader, put};
use crate::vector::LANES;

const BLOCK: usize = BitPacker4x::BLOCK_LEN;
const HAS_BASE: u8 = 0x40;
const HAS_OUTLIERS: u8 = 0x80;
/// An outlier takes two or three bytes, and one more bit for the whole block takes sixteen.
const MAX_OUTLIERS: u32 = 5;

/// Appends `numbers` as a list.
pub(crate) fn pack(numbers: &[u32], out: &mut Vec<u8>) {
    put(out, numbers.len() as u64);
    let ((blocks, rest), packer) = (numbers.as_chunks(), BitPacker4x::new());
    let (mut width, mut low) = (0, [0; BLOCK]);
    dispatch!(Level::new(), simd => for block in blocks {
        width = pack_block(block, width, (simd, packer), &mut low, out);
    });
    rest.iter().for_each(|&number| put(out, number.into()));
}

fn low_bits(width: u32) -> u32 {
    ((1_u64 << width) - 1) as u32
}

/// Appends one block, and returns its width, from which the search for the next block's width
/// begins. `low` is scratch space.
#[inline(always)]
fn pack_block(
    block: &[u32; BLOCK],
    last_width: u32,
    (simd, packer): (impl Simd, BitPacker4x),
    low: &mut [u32; BLOCK],
    out: &mut Vec<u8>,
) -> u32 {
    let (any, all) = block.iter().fold((0, !0), |(any, all), number| (any | number, all & number));
    let full_width = u32::BITS - (any ^ all).leading_zeros();
    let excess = |width: u32| low_bits(full_width) & !low_bits(width);
    let mut width = last_width.min(full_width);
    if fits(block, excess(width)) {
        while width > 0 && fits(block, excess(width - 1)) {
            width -= 1;
        }
    } else {
        width += 1;
        while !fits(block, excess(width)) {
            width += 1;
        }
    }

    let (base, excess) = (all & !low_bits(full_width), excess(width));
    let flag = |is_set: bool, flag: u8| if is_set { flag } else { 0 };
    out.push(width as u8 | flag(base != 0, HAS_BASE) | flag(excess != 0, HAS_OUTLIERS));
    if base != 0 {
        put(out, base.into());
    }
    let (at, mask) = (out.len(), low_bits(width));
    for (low, number) in low.iter_mut().zip(block) {
        *low = number & mask;
    }
    out.resize(at + width as usize * BLOCK / 8, 0);
    packer.compress(low, &mut out[at..], width as u8);
    if excess != 0 {
        put_outliers(simd, block, excess, width, out);
    }
    width
}

/// Whether few enough numbers have any of the `excess` bits.
#[inline(always)]
fn fits(block: &[u32; BLOCK], excess: u32) -> bool {
    excess == 0
        || block.iter().map(|number| u32::from(number & excess != 0)).sum::<u32>() <= MAX_OUTLIERS
}

#[inline(always)]
fn put_outliers(simd: impl Simd, block: &[u32; BLOCK], excess: u32, width: u32, out: &mut Vec<u8>) {
    let mut positions = [0; BLOCK / LANES];
    for (bits, &numbers) in positions.iter_mut().zip(block.as_chunks().0) {
        *bits = (u32x8::load_array(simd, numbers) & excess).simd_ne(0).to_bitmask() as u8;
    }
    let mut positions = u128::from_le_bytes(positions);
    out.push(positions.count_ones() as u8);
    while positions != 0 {
        let position = positions.trailing_zeros() as usize;
        out.push(position as u8);
        put(out, ((block[position] & excess) >> width).into());
        positions &= positions - 1;
    }
}

/// Reads a list into `numbers`. Those that it is too short for become zero.
pub(crate) fn unpack(reader: &mut Reader<'_>, numbers: &mut [u32]) -> Result<(), Error> {
    let len = if reader.0.is_empty() { 0 } else { reader.number()? };
    let (stored, absent) = numbers.split_at_mut_checked(len).ok_or(MALFORMED)?;
    let ((blocks, rest), packer) = (stored.as_chunks_mut(), BitPacker4x::new());
    blocks.iter_mut().try_for_each(|block| unpack_block(reader, packer, block))?;
    for number in rest {
        *number = reader.number()?;
    }
    absent.fill(0);
    Ok(())
}

fn unpack_block(
    reader: &mut Reader<'_>,
    packer: BitPacker4x,
    block: &mut [u32; BLOCK],
) -> Result<(), Error> {
    let first = reader.take(1)?[0];
    let width = first & !(HAS_BASE | HAS_OUTLIERS);
    if width > 32 {
        return Err(MALFORMED);
    }
    let base: u32 = if first & HAS_BASE != 0 { reader.number()? } else { 0 };
    packer.decompress(reader.take(usize::from(width) * BLOCK / 8)?, block, width);
    if base != 0 {
        block.iter_mut().for_each(|number| *number |= base);
    }
    let outliers = if first & HAS_OUTLIERS != 0 { reader.take(1)?[0] } else { 0 };
    for _ in 0..outliers {
        let number = block.get_mut(usize::from(reader.take(1)?[0])).ok_or(MALFORMED)?;
        *number |= reader.number::<u32>()?.unbounded_shl(width.into());
    }
    Ok(())
}
