//! Sorts durations into buckets of about equal relative width. A bucket holds the durations that have
//! the same length in bits, and agree in `BITS` bits after the first.

use crate::Nanos;

/// The bucket of a duration below 2^32 ns. A float's upper bits are its bucket, and there are vector
/// instructions for those.
#[inline(always)]
pub fn bucket_of_short<const BITS: u32>(duration: u32) -> u32 {
    // Clearing the bit after those that count keeps the float from rounding up into them.
    let float = (duration & !(duration >> (BITS + 1))) as f32;
    let upper = float.to_bits() >> (f32::MANTISSA_DIGITS - 1 - BITS);
    let bucket = upper.wrapping_sub((126 + BITS) << BITS);
    if duration >> BITS == 0 { duration } else { bucket }
}

/// The bucket of any duration.
#[inline(always)]
pub fn bucket_of<const BITS: u32>(duration: Nanos) -> usize {
    let excess = u64::BITS - (duration as u64 >> u32::BITS).leading_zeros();
    (bucket_of_short::<BITS>((duration as u64 >> excess) as u32) + (excess << BITS)) as usize
}

/// The shortest duration of a bucket.
pub fn least_in<const BITS: u32>(bucket: usize) -> Nanos {
    let shift = (bucket >> BITS).saturating_sub(1);
    ((bucket - (shift << BITS)) as Nanos) << shift
}

/// The middle of a bucket, which is within one part in `2 << BITS` of each of its durations.
pub fn middle_of<const BITS: u32>(bucket: usize) -> Nanos {
    least_in::<BITS>(bucket) | (1 << (bucket >> BITS).saturating_sub(1)) >> 1
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<const BITS: u32>() {
        for bucket in 1..=bucket_of::<BITS>(Nanos::MAX) {
            let bound = least_in::<BITS>(bucket);
            assert_eq!([bound - 1, bound].map(bucket_of::<BITS>), [bucket - 1, bucket], "{bound}");
        }
    }

    #[test]
    fn each_bound_begins_its_bucket() {
        check::<3>();
        check::<7>();
    }
}
