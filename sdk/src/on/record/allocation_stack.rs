//! Picks the allocations that get a call stack.
//!
//! Every allocated byte is picked with the same chance, so the bytes between two picks are distributed
//! exponentially. A fixed distance would fall into step with a loop of the program.

use std::cell::Cell;
use std::fmt::Write;

use tickscope_ring::record::Code;
use tickscope_wire::Kind;
use tickscope_wire::meta::{STACK_FIELD, STACK_INTERVAL_FIELD};

use super::blob::{Blob, Entries};
use super::registration::SiteId;
use crate::on::state::own_memory::as_own;
use crate::on::state::{gate, settings};
use crate::on::sys;
use crate::types::value::Value;

/// A deeper stack loses its outer callers.
pub(super) const MAX_STACK_FRAMES: usize = 128;
const FRAMES_AT_ONCE: usize = 16;

thread_local! {
    /// The bytes up to the next pick.
    static BYTES_LEFT: Cell<usize> = const { Cell::new(0) };
    /// The state of the random generator, which is zero until the thread's first allocation.
    static RANDOM: Cell<u64> = const { Cell::new(0) };
}

/// Whether an allocation of this size gets a stack.
#[inline(always)]
pub(super) fn is_picked(bytes: usize) -> bool {
    is_reached(bytes) && pick(bytes)
}

#[inline(always)]
fn is_reached(bytes: usize) -> bool {
    let left = BYTES_LEFT.get();
    BYTES_LEFT.set(left.wrapping_sub(bytes));
    bytes >= left
}

#[cold]
#[inline(never)]
fn pick(bytes: usize) -> bool {
    let Some(interval) = settings::stack_interval() else {
        BYTES_LEFT.set(usize::MAX);
        return false;
    };
    if RANDOM.get() == 0 {
        let place = RANDOM.with(|cell| cell.as_ptr().addr() as u64);
        RANDOM.set(place.rotate_left(32) ^ sys::monotonic() as u64 | 1);
        BYTES_LEFT.set(distance(interval));
        if !is_reached(bytes) {
            return false;
        }
    }
    BYTES_LEFT.set(distance(interval));
    gate::level() != gate::SHUT
}

/// A random number of bytes, whose mean is `interval`.
fn distance(interval: usize) -> usize {
    const MULTIPLIER: u128 = 0xda94_2042_e4dd_58b5;
    let state = RANDOM.get().wrapping_add(0x9e37_79b9_7f4a_7c16);
    RANDOM.set(state);
    let fold = |number: u64| {
        let product = u128::from(number) * MULTIPLIER;
        (product >> 64) as u64 ^ product as u64
    };
    let uniform = ((fold(fold(state)) >> 11) + 1) as f64 / (1_u64 << 53) as f64;
    (-uniform.ln() * interval as f64).ceil() as usize
}

/// Adds the call stack to an event that asks for up to `callers` frames of it.
#[inline]
pub(crate) fn add_callers(blob: &mut Blob, callers: usize) {
    /// About as many frames are the SDK's own.
    const OWN_FRAMES: usize = 4;
    if callers > 0 && sys::CAN_WALK_STACKS {
        settings::ask_for_stacks();
        with_stack(callers.saturating_add(OWN_FRAMES), |stack| add_stack(blob, stack));
    }
}

fn add_stack(blob: &mut Blob, stack: &[usize]) {
    blob.text_field(STACK_FIELD, |text| {
        stack
            .chunks(FRAMES_AT_ONCE)
            .try_for_each(|frames| text.write_str(in_hex(frames, &mut [0; _])))
    });
}

/// Lends the calling thread's return addresses, up to `most`.
#[cold]
#[inline(never)]
pub(super) fn with_stack(most: usize, lend: impl FnOnce(&[usize])) {
    let mut room = [0; MAX_STACK_FRAMES];
    let room = &mut room[..most.min(MAX_STACK_FRAMES)];
    // A signal handler that allocates must not enter the unwinder a second time.
    let len = as_own(|| sys::keeping_errno(|| sys::walk_stack(room)));
    lend(&room[..len]);
}

/// Records an allocation with its stack. `interval` is how many bytes it stands for. Returns whether there was room.
#[cold]
pub(super) fn write(
    pool: SiteId,
    address: u64,
    bytes: usize,
    stack: &[usize],
    interval: usize,
) -> bool {
    let mut blob = Blob::new();
    blob.field("bytes", Value::Unsigned(bytes as u64));
    blob.field(STACK_INTERVAL_FIELD, Value::Unsigned(interval as u64));
    add_stack(&mut blob, stack);
    blob.finish(Code::instant_with_extra(Kind::Alloc, pool.0), address)
}

/// A space and the digits of each address. `write!` would take longer than walking the stack does.
fn in_hex<'a>(frames: &[usize], room: &'a mut [u8; 17 * FRAMES_AT_ONCE]) -> &'a str {
    let mut len = 0;
    for &frame in frames {
        let (digits, mut rest) = ((frame | 1).ilog2() as usize / 4 + 1, frame);
        room[len] = b' ';
        for digit in room[len + 1..][..digits].iter_mut().rev() {
            (*digit, rest) = (b"0123456789abcdef"[rest % 16], rest / 16);
        }
        len += 1 + digits;
    }
    str::from_utf8(&room[..len]).unwrap_or_default()
}
