//! Walks an x86-64 stack, and reads no word that the unwind tables do not point to. The system's unwinder takes
//! several times as long and kilobytes of stack, and reads the code at an address that has no table.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::frame_rule::FrameRule;

unsafe extern "C" {
    /// Returns the FDE of an address, or null. The last of `bases` is its function's start.
    fn _Unwind_Find_FDE(address: *const c_void, bases: *mut [usize; 3]) -> *const u8;
}

/// Where the module that holds this code lies, once that is known. Only its rules are kept, since any
/// other may be unloaded.
static OWN_START: AtomicU64 = AtomicU64::new(0);
static OWN_END: AtomicU64 = AtomicU64::new(0);
/// Each has a return address's place in that module in its upper half, and its rule in the lower.
static KEPT: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; _];

/// Tells of a loaded module.
pub(super) fn note_module(addresses: Range<u64>) {
    if addresses.contains(&(note_module as *const () as u64)) {
        OWN_START.store(addresses.start, Relaxed);
        OWN_END.store(addresses.end, Release);
    }
}

/// Fills `room` with return addresses, and returns how many there are. The walk ends at a frame
/// that is not a plain function's, such as a signal's.
#[inline(never)]
pub(super) fn walk(room: &mut [usize]) -> usize {
    let (mut address, mut rsp, mut rbp): (usize, usize, usize);
    // SAFETY: it only copies registers.
    unsafe {
        std::arch::asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") address, out("rcx") rsp, out("rdx") rbp,
            options(nomem, nostack, preserves_flags),
        );
    }
    for (len, slot) in room.iter_mut().enumerate() {
        *slot = address;
        let Some(rule) = rule_at(address).filter(|rule| rule.has_caller) else { return len + 1 };
        let top = if rule.is_from_rbp { rbp } else { rsp }.wrapping_add(rule.top as usize);
        // SAFETY: the tables say that this word lies in a frame of the calling thread.
        let below_top = |words: u8| unsafe {
            std::ptr::with_exposed_provenance::<usize>(top.wrapping_sub(8 * usize::from(words)))
                .read_unaligned()
        };
        if rule.saved_rbp != 0 {
            rbp = below_top(rule.saved_rbp);
        }
        (address, rsp) = (below_top(1), top);
        if address == 0 {
            return len + 1;
        }
    }
    room.len()
}

fn rule_at(address: usize) -> Option<FrameRule> {
    let is_below_the_end = (address as u64) < OWN_END.load(Acquire);
    let place = (address as u64).checked_sub(OWN_START.load(Relaxed)).filter(|_| is_below_the_end);
    let Some(place @ 1..) = place.and_then(|place| u32::try_from(place).ok()) else {
        return read_rule(address);
    };
    let kept = &KEPT[(place.wrapping_mul(0x9e37_79b9) >> 20) as usize];
    let known = kept.load(Relaxed);
    if known >> 32 == place.into() {
        return Some(FrameRule::unpack(known as u32));
    }
    let rule = read_rule(address)?;
    if let Some(bits) = rule.pack() {
        kept.store(u64::from(place) << 32 | u64::from(bits), Relaxed);
    }
    Some(rule)
}

fn read_rule(return_address: usize) -> Option<FrameRule> {
    // A call may be its function's last instruction.
    let (call, mut bases) = (return_address - 1, [0; _]);
    // SAFETY: it takes any address, and fills in three words.
    let own = unsafe { _Unwind_Find_FDE(std::ptr::without_provenance(call), &mut bases) };
    if own.is_null() {
        // Some coroutines end their stacks with an address that is invalid.
        return Some(FrameRule::default());
    }
    // SAFETY: the code is on this thread's stack, so its tables stay loaded. An FDE's id is the distance
    // from there back to its CIE.
    let ((_, common), (_, own)) = unsafe {
        let own_entry = entry_at(own)?;
        (entry_at(own.add(4).sub(own_entry.0 as usize))?, own_entry)
    };
    FrameRule::read(common, own, call.checked_sub(bases[2])?)
}

/// The id of a table's entry, and the rest of it. `None` if its length takes 64 bits.
///
/// # Safety
///
/// `start` must be that of a CIE or an FDE that stays loaded.
unsafe fn entry_at<'a>(start: *const u8) -> Option<(u32, &'a [u8])> {
    // SAFETY: an entry begins with the length of its rest, and then its id.
    unsafe {
        let [len, id] = start.cast::<[u32; 2]>().read_unaligned();
        let rest = len.checked_sub(4).filter(|_| len != u32::MAX)?;
        Some((id, std::slice::from_raw_parts(start.add(8), rest as usize)))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::hint::black_box;

    use super::super::{modules_if_changed, walk_stack, walk_with_unwinder};
    use super::*;

    thread_local!(static COMPARED: Cell<u32> = const { Cell::new(0) });

    /// The walks begin at different places, and agree from this function's caller on.
    #[inline(never)]
    fn compare(walk: fn(&mut [usize]) -> usize) {
        let stacks = [walk, walk_with_unwinder].map(|walk| {
            let mut room = [0; 256];
            let len = black_box(walk)(&mut room);
            room[..len].to_vec()
        });
        let [ours, theirs] = stacks.each_ref().map(|stack| stack.iter().rev());
        let shared = ours.zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
        assert!(shared > 20 && stacks.iter().all(|it| it.len() <= shared + 3), "{stacks:x?}");
        COMPARED.set(COMPARED.get() + 1);
    }

    /// Goes through large frames, through ones that realign the stack, and through the C library.
    #[inline(never)]
    fn descend(depth: u32) {
        #[repr(align(256))]
        struct Aligned(#[allow(dead_code)] u8);
        #[inline(never)]
        fn with<T>(local: impl FnOnce() -> T, depth: u32) {
            let local = local();
            descend(black_box((depth, &local)).0);
            black_box(&local);
        }
        unsafe extern "C" fn order(depth: *const c_void, _: *const c_void) -> i32 {
            // SAFETY: it points into `depths`.
            descend(unsafe { *depth.cast() });
            0
        }
        let Some(next) = depth.checked_sub(1) else { return compare(walk) };
        let mut depths = [next; 2];
        match depth % 3 {
            0 => with(|| [0_u8; 20_000], next),
            1 => with(|| Aligned(0), next),
            // SAFETY: the array has two items of four bytes.
            _ => unsafe { libc::qsort(depths.as_mut_ptr().cast(), 2, 4, Some(order)) },
        }
        black_box(depths);
    }

    #[test]
    fn it_finds_what_the_unwinder_finds_before_and_after_it_keeps_rules() {
        for _ in 0..3 {
            descend(12);
            modules_if_changed(&mut 0);
        }
        assert_eq!(COMPARED.get(), 3);
        assert!(KEPT.iter().any(|kept| kept.load(Relaxed) != 0));
    }

    #[test]
    fn it_ends_at_the_invalid_return_address_below_a_coroutine() {
        const INVALID: usize = 0xdead_dead_dead_dead;
        thread_local!(static OUTERMOST: Cell<usize> = const { Cell::new(0) });
        extern "C" fn body() {
            let mut room = [0; 256];
            let len = walk_stack(&mut room);
            OUTERMOST.set(room[len - 1]);
        }
        // SAFETY: it calls `body` on an aligned stack. Its table leaves out the `push`, so the pushed
        // word passes for its return address.
        #[unsafe(naked)]
        extern "C" fn enter(body: extern "C" fn()) {
            std::arch::naked_asm!(
                ".cfi_startproc", "mov rax, {}", "push rax", "call rdi", "pop rax", "ret",
                ".cfi_endproc", const INVALID,
            );
        }
        enter(body);
        assert_eq!(OUTERMOST.get(), INVALID);
    }

    #[test]
    fn it_ends_at_the_frame_of_a_signal() {
        thread_local!(static LENGTHS: Cell<[usize; 2]> = const { Cell::new([0; 2]) });
        extern "C" fn handle(_: i32) {
            LENGTHS.set([walk_stack(&mut [0; 256]), walk_with_unwinder(&mut [0; 256])]);
        }
        // SAFETY: the handler runs on this thread, within `raise`.
        unsafe {
            libc::signal(libc::SIGURG, handle as *const () as usize);
            libc::raise(libc::SIGURG);
        }
        let [ours, whole] = LENGTHS.get();
        assert!((2..=4).contains(&ours) && whole > ours + 2, "{ours} {whole}");
    }
}
