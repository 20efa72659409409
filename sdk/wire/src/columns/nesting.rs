//! How eight edges in a row nest, for each of the 256 orders of beginnings and ends.
//!
//! In a real call tree it is a coin toss whether an edge begins or ends a zone. With this table,
//! vector instructions pair eight edges at once, with no branch. Groups are read from the last to the
//! first, and an end that its own group does not pair waits on a stack.

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use crate::vector::{LANES, pick, signs};

/// Where the fields of a lane lie. The first three are indices of lanes.
const END: u32 = 0;
const UNPAIRED: u32 = 4;
const BEGINNING: u32 = 8;
const DEPTH: u32 = 12;
/// Says that `END` is an index into the top of the stack, and not into the group.
const ON_STACK: u32 = 1 << 31;
/// `DEPTH` takes the depth after the group to be this, and so is never negative.
const DEPTH_AFTER: u32 = LANES as u32;

/// How the edges of one group nest. The zones that begin in it have the last lanes, in order.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Nesting([u32; LANES]);

/// What counts for a whole group.
#[derive(Clone, Copy)]
#[repr(align(4))]
pub(super) struct Totals {
    pub beginnings: u8,
    /// How many ends the group takes off the stack, and how many it then puts on it.
    pub pops: u8,
    pub pushes: u8,
}

/// A set bit of the index is a beginning.
pub(super) static NESTINGS: ([Nesting; 256], [Totals; 256]) = {
    let (nesting, totals) = Nesting::of(0);
    let (mut tables, mut bits) = (([nesting; _], [totals; _]), 1);
    while bits < 256 {
        (tables.0[bits], tables.1[bits]) = Nesting::of(bits as u8);
        bits += 1;
    }
    tables
};

impl Nesting {
    const fn of(bits: u8) -> (Nesting, Totals) {
        let (mut lanes, mut unpaired) = ([0; LANES], [0; LANES]);
        let (mut edge, mut beginnings, mut pops, mut pushes) = (LANES as u32, 0, 0, 0);
        while edge > 0 {
            edge -= 1;
            if bits >> edge & 1 == 0 {
                unpaired[pushes as usize] = edge;
                pushes += 1;
                continue;
            }
            let end = if pushes > 0 {
                pushes -= 1;
                unpaired[pushes as usize]
            } else {
                pops += 1;
                ON_STACK | (LANES as u32 - pops)
            };
            beginnings += 1;
            lanes[LANES - beginnings as usize] =
                end << END | edge << BEGINNING | (DEPTH_AFTER + pushes - pops) << DEPTH;
        }
        let mut lane = 0;
        while lane < LANES {
            lanes[lane] |= unpaired[lane] << UNPAIRED;
            lane += 1;
        }
        (
            Nesting(lanes),
            Totals { beginnings: beginnings as u8, pops: pops as u8, pushes: pushes as u8 },
        )
    }

    #[inline(always)]
    fn field<S: Simd>(&self, simd: S, shift: u32) -> u32x8<S> {
        u32x8::load_array_ref(simd, &self.0) >> shift
    }

    /// The starts of the zones, given the times of the edges.
    #[inline(always)]
    pub(super) fn starts<S: Simd>(&self, times: u32x8<S>) -> u32x8<S> {
        pick(times, self.field(times.simd, BEGINNING))
    }

    /// The ends of the zones. `top` is the top of the stack, with the newest end last.
    #[inline(always)]
    pub(super) fn ends<S: Simd>(&self, times: u32x8<S>, top: u32x8<S>) -> u32x8<S> {
        let ends = self.field(times.simd, END);
        signs(ends).select(pick(top, ends), pick(times, ends))
    }

    /// The depths of the zones, given the depth after the group.
    #[inline(always)]
    pub(super) fn depths<S: Simd>(&self, simd: S, after: u32) -> u32x8<S> {
        (self.field(simd, DEPTH) & 0x1f) + after.wrapping_sub(DEPTH_AFTER)
    }

    /// The ends that go on the stack, in the first lanes.
    #[inline(always)]
    pub(super) fn unpaired<S: Simd>(&self, times: u32x8<S>) -> u32x8<S> {
        pick(times, self.field(times.simd, UNPAIRED))
    }
}
