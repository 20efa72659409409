//! Reads from x86-64's unwind tables how to get from a frame to its caller's. It knows what compilers
//! write for plain functions, and declines all else.

use tickscope_wire::varint::Reader;

/// DWARF's numbers for registers.
const RBP: u8 = 6;
const RSP: u8 = 7;
const RETURN_ADDRESS: u8 = 16;

/// How to leave a frame at one place in the code. The return address lies just below the frame's top.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct FrameRule {
    /// The top lies this many bytes above `rbp` if `is_from_rbp`, and otherwise above `rsp`.
    pub top: u32,
    pub is_from_rbp: bool,
    /// The caller's `rbp` lies this many words below the top, or is unchanged if this is zero.
    pub saved_rbp: u8,
    pub has_caller: bool,
}

impl FrameRule {
    /// The rule as one number, if it fits.
    pub(super) fn pack(self) -> Option<u32> {
        let flags = u32::from(self.is_from_rbp) << 1 | u32::from(self.has_caller);
        Some(self.top.checked_mul(1 << 10)? | u32::from(self.saved_rbp) << 2 | flags)
    }

    pub(super) fn unpack(bits: u32) -> FrameRule {
        let (top, saved_rbp) = (bits >> 10, (bits >> 2) as u8);
        FrameRule { top, is_from_rbp: bits & 2 != 0, saved_rbp, has_caller: bits & 1 != 0 }
    }

    /// The rule at the byte `place` of a function. `common` and `own` are its CIE and its FDE, without
    /// their lengths and ids.
    pub(super) fn read(common: &[u8], own: &[u8], place: usize) -> Option<FrameRule> {
        // The version, the augmentation, steps of 1 byte of code and of -8 of stack, and the register.
        let heads: [&[u8]; 2] = [b"\x01zR\0\x01\x78\x10", b"\x01zPLR\0\x01\x78\x10"];
        let mut common = Reader(heads.into_iter().find_map(|head| common.strip_prefix(head))?);
        const RELATIVE_IN_FOUR_BYTES: u8 = 0x1b;
        let len = common.number().ok()?;
        common.take(len).ok()?.last().filter(|&&encoding| encoding == RELATIVE_IN_FOUR_BYTES)?;
        // The function's start and length come first.
        let mut own = Reader(own.get(8..)?);
        let len = own.number().ok()?;
        own.take(len).ok()?;
        let first = FrameRule::default().follow(common, usize::MAX)?;
        first.follow(own, place)
    }

    /// Carries out call frame instructions, up to the byte `place` of the function.
    fn follow(self, mut steps: Reader<'_>, mut place: usize) -> Option<FrameRule> {
        let (mut rule, mut remembered) = (self, None);
        let base = |register: u8| [RSP, RBP].contains(&register).then_some(register == RBP);
        while let Ok(&[step]) = steps.take(1) {
            let mut advance = 0;
            match (step >> 6, step & 0x3f) {
                (1, bytes) => advance = bytes.into(),
                (0, width @ 2..=4) => {
                    let bytes = steps.take(1 << (width - 2)).ok()?;
                    advance = bytes.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
                }
                // A register is saved so many words below the top.
                (2, register) => match (register, steps.number::<u32>().ok()?) {
                    (RBP, words @ 1..) => rule.saved_rbp = words.try_into().ok()?,
                    (RETURN_ADDRESS, 1) => rule.has_caller = true,
                    (RBP | RSP | RETURN_ADDRESS, _) => return None,
                    _ => {}
                },
                // A register is as at the function's start again.
                (3, RBP) => rule.saved_rbp = self.saved_rbp,
                (3, RETURN_ADDRESS) => rule.has_caller = self.has_caller,
                (3, _) | (0, 0) => {}
                // A register is undefined, which for the return address marks the outermost frame.
                (0, 0x07) if steps.number::<u8>().ok()? == RETURN_ADDRESS => {
                    rule.has_caller = false
                }
                (0, 0x0a) if remembered.is_none() => remembered = Some(rule),
                (0, 0x0b) => rule = remembered.take()?,
                (0, 0x0c) => {
                    rule.is_from_rbp = base(steps.number().ok()?)?;
                    rule.top = steps.number().ok()?;
                }
                (0, 0x0d) => rule.is_from_rbp = base(steps.number().ok()?)?,
                (0, 0x0e) => rule.top = steps.number().ok()?,
                // The size of the arguments on the stack, which only a landing pad needs.
                (0, 0x2e) => _ = steps.number::<u64>().ok()?,
                _ => return None,
            }
            let Some(rest) = place.checked_sub(advance) else { break };
            place = rest;
        }
        Some(rule)
    }
}
