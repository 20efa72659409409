//! Runs a loop with the widest vector instructions that the processor has. Its result is the same.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::array::from_fn;
use std::ops::{Add, BitAnd, BitOr, Mul, Sub};

/// The number of lanes in a vector.
pub const LANES: usize = 8;

/// Makes vectors, and tells them which instructions there are.
#[derive(Clone, Copy)]
pub struct Processor {
    #[cfg(target_arch = "x86_64")]
    has_avx2: bool,
}

/// Numbers that are worked on at once, for the loops that a compiler cannot vectorise by itself. Its
/// arithmetic wraps.
#[derive(Clone, Copy)]
pub struct Vector {
    lanes: [u32; LANES],
    pub(crate) processor: Processor,
}

/// Calls `work`, which must be marked `#[inline(always)]` to be compiled a second time, for AVX2.
///
/// What `work` writes to comes as `state`, which the compiler then knows to overlap nothing else.
#[inline(always)]
pub fn widest<State, T>(state: &mut State, work: impl FnOnce(&mut State, Processor) -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn with_avx2<State, T>(
            state: &mut State,
            work: impl FnOnce(&mut State, Processor) -> T,
        ) -> T {
            work(state, Processor { has_avx2: true })
        }
        // SAFETY: the processor has the features.
        return unsafe { with_avx2(state, work) };
    }
    work(state, Processor::PLAIN)
}

/// Computes a vector from some others: by `$avx2`, in which they are registers, or else by `$plain`
/// for each `$lane`, in which they are arrays.
macro_rules! compute {
    ($processor:expr, [$($name:ident = $lanes:expr),*] $avx2:expr, |$lane:ident| $plain:expr) => {{
        let processor = $processor;
        $(let $name: [u32; LANES] = $lanes;)*
        #[cfg(target_arch = "x86_64")]
        if processor.has_avx2 {
            // SAFETY: only `widest` sets `has_avx2`, once it has found the feature. The casts are
            // between plain numbers of one size.
            return processor.vector(unsafe {
                $(let $name = std::mem::transmute::<[u32; LANES], __m256i>($name);)*
                std::mem::transmute::<__m256i, [u32; LANES]>($avx2)
            });
        }
        processor.vector(from_fn(|$lane| $plain))
    }};
}

impl Processor {
    /// One that has only the instructions which the build may assume.
    const PLAIN: Processor = Processor {
        #[cfg(target_arch = "x86_64")]
        has_avx2: false,
    };

    /// A vector of these numbers.
    #[inline(always)]
    pub fn vector(self, lanes: [u32; LANES]) -> Vector {
        Vector { lanes, processor: self }
    }

    /// A vector of the first numbers of a slice, which must have enough.
    #[inline(always)]
    pub fn load(self, numbers: &[u32]) -> Vector {
        self.vector(numbers[..LANES].try_into().unwrap_or_default())
    }

    /// A vector with one number in every lane.
    #[inline(always)]
    pub fn splat(self, number: u32) -> Vector {
        compute!(self, [] _mm256_set1_epi32(number as i32), |_lane| number)
    }

    /// The lower halves of some words, and their upper halves.
    #[inline(always)]
    pub fn halves(self, words: &[u64; LANES]) -> [Vector; 2] {
        [self.half::<0b10_00_10_00>(words), self.half::<0b11_01_11_01>(words)]
    }

    /// `PLACES` names the even lanes or the odd ones, as a shuffle does.
    #[inline(always)]
    fn half<const PLACES: i32>(self, words: &[u64; LANES]) -> Vector {
        let lanes = |first: usize| from_fn(|at| (words[first + at / 2] >> (at % 2 * 32)) as u32);
        compute!(
            self,
            [a = lanes(0), b = lanes(LANES / 2)] {
                let mixed = _mm256_shuffle_ps::<PLACES>(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b));
                _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_castps_si256(mixed))
            },
            |at| [a, b][at / 4][at % 4 * 2 + PLACES as usize % 2]
        )
    }
}

/// Asks for the cache line of `item`, which will be read soon.
#[inline(always)]
pub fn fetch<T>(_item: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes nothing that a program can see.
    unsafe {
        _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_item).cast());
    }
}

impl Vector {
    /// Writes the lanes to the front of a slice, which must have the room.
    #[inline(always)]
    pub fn store(self, numbers: &mut [u32]) {
        numbers[..LANES].copy_from_slice(&self.lanes);
    }

    /// Writes the lanes whose bits are set to the front of a slice, and returns their number. The slice
    /// must have room for all lanes, and the rest of that room is spoiled.
    #[inline(always)]
    pub fn store_some(self, bits: u8, numbers: &mut [u32]) -> usize {
        /// For each byte, the positions of its set bits, with four bits for each.
        static POSITIONS: [u32; 256] = {
            let (mut table, mut bits) = ([0; _], 1_usize);
            while bits < 256 {
                table[bits] = table[bits & (bits - 1)] << 4 | bits.trailing_zeros();
                bits += 1;
            }
            table
        };
        let positions = self.processor.splat(POSITIONS[usize::from(bits)]);
        self.pick(positions.shr_each(from_fn(|lane| 4 * lane as u32))).store(numbers);
        bits.count_ones() as usize
    }

    /// Shifts each lane down by its own number of bits, which is below 32.
    #[inline(always)]
    fn shr_each(self, bits: [u32; LANES]) -> Vector {
        compute!(self.processor, [a = self.lanes, b = bits] _mm256_srlv_epi32(a, b), |at| a[at] >> b[at])
    }

    /// The numbers.
    #[inline(always)]
    pub fn lanes(self) -> [u32; LANES] {
        self.lanes
    }

    /// Multiplies each lane by `fraction` over 2^32, and rounds down.
    #[inline(always)]
    pub fn times_fraction(self, fraction: u32) -> Vector {
        compute!(
            self.processor,
            [a = self.lanes, b = [fraction; LANES]] {
                let even = _mm256_srli_epi64::<32>(_mm256_mul_epu32(a, b));
                let odd = _mm256_mul_epu32(_mm256_srli_epi64::<32>(a), b);
                _mm256_blend_epi32::<0b1010_1010>(even, odd)
            },
            |at| ((u64::from(a[at]) * u64::from(b[at])) >> 32) as u32
        )
    }

    /// Shifts each lane up.
    #[inline(always)]
    pub(crate) fn shl<const BITS: i32>(self) -> Vector {
        compute!(self.processor, [a = self.lanes] _mm256_slli_epi32::<BITS>(a), |at| a[at] << BITS)
    }

    /// Shifts each lane down.
    #[inline(always)]
    pub fn shr<const BITS: i32>(self) -> Vector {
        compute!(self.processor, [a = self.lanes] _mm256_srli_epi32::<BITS>(a), |at| a[at] >> BITS)
    }

    /// For each lane, the lane that the lowest three bits of `indices` name.
    #[inline(always)]
    pub(crate) fn pick(self, indices: Vector) -> Vector {
        compute!(
            self.processor,
            [a = self.lanes, indices = indices.lanes] _mm256_permutevar8x32_epi32(a, indices),
            |at| a[indices[at] as usize % LANES]
        )
    }

    /// The last lane in every lane.
    #[inline(always)]
    pub(crate) fn last(self) -> Vector {
        self.pick(self.processor.splat(LANES as u32 - 1))
    }

    /// The lanes of `set` where the top bit is set, and those of `clear` elsewhere.
    #[inline(always)]
    pub(crate) fn choose(self, set: Vector, clear: Vector) -> Vector {
        compute!(
            self.processor,
            [signs = self.lanes, set = set.lanes, clear = clear.lanes] {
                let [clear, set, signs] =
                    std::mem::transmute::<[__m256i; 3], [__m256; 3]>([clear, set, signs]);
                _mm256_castps_si256(_mm256_blendv_ps(clear, set, signs))
            },
            |at| if signs[at] >> 31 == 1 { set[at] } else { clear[at] }
        )
    }

    /// For each lane, the sum of the lanes up to it and its own.
    #[inline(always)]
    pub(crate) fn running_sums(self) -> Vector {
        let mut sum = 0_u32;
        compute!(
            self.processor,
            [a = self.lanes] {
                let pairs = _mm256_add_epi32(a, _mm256_slli_si256::<4>(a));
                let halves = _mm256_add_epi32(pairs, _mm256_slli_si256::<8>(pairs));
                let lasts = _mm256_shuffle_epi32::<0xff>(halves);
                _mm256_add_epi32(halves, _mm256_permute2x128_si256::<0x08>(lasts, lasts))
            },
            |at| {
                sum = sum.wrapping_add(a[at]);
                sum
            }
        )
    }

    /// The top bit of each lane, with the first lane's in the lowest bit.
    #[inline(always)]
    pub fn signs(self) -> u8 {
        #[cfg(target_arch = "x86_64")]
        if self.processor.has_avx2 {
            // SAFETY: as in `compute`.
            return unsafe {
                _mm256_movemask_ps(std::mem::transmute::<[u32; LANES], __m256>(self.lanes)) as u8
            };
        }
        (0..LANES).fold(0, |bits, at| bits | ((self.lanes[at] >> 31) as u8) << at)
    }
}

macro_rules! operator {
    ($operator:ident, $method:ident, $avx2:ident, $plain:path) => {
        impl $operator for Vector {
            type Output = Vector;

            #[inline(always)]
            fn $method(self, other: Vector) -> Vector {
                compute!(self.processor, [a = self.lanes, b = other.lanes] $avx2(a, b), |at| {
                    $plain(a[at], b[at])
                })
            }
        }
    };
}

operator!(Add, add, _mm256_add_epi32, u32::wrapping_add);
operator!(Sub, sub, _mm256_sub_epi32, u32::wrapping_sub);
operator!(BitAnd, bitand, _mm256_and_si256, u32::bitand);
operator!(BitOr, bitor, _mm256_or_si256, u32::bitor);
operator!(Mul, mul, _mm256_mullo_epi32, u32::wrapping_mul);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_processor_gives_the_same() {
        for seed in 1..1000_u32 {
            let lanes = |first: u32| from_fn(|at| (first + 2 * at as u32).wrapping_pow(31));
            let all = |processor: Processor| {
                let [a, b] = [1, 17].map(|first| processor.vector(lanes(32 * seed + first)));
                let words = from_fn(|at| u64::from(b.lanes[at]) << 32 | u64::from(a.lanes[at]));
                assert_eq!(processor.halves(&words).map(Vector::lanes), [a.lanes, b.lanes]);
                let chosen = a.choose(b, processor.splat(seed));
                let mut some = [0; LANES];
                assert_eq!(a.store_some(seed as u8, &mut some), (seed as u8).count_ones() as usize);
                let kept = (0..LANES).filter(|at| seed >> at & 1 == 1).map(|at| a.lanes[at]);
                assert!(some.starts_with(&Vec::from_iter(kept)));
                let by_lane = [
                    a + b,
                    a - b,
                    a & b,
                    a | b,
                    a * b,
                    a.times_fraction(b.lanes[0]),
                    a.shl::<3>(),
                    a.shr::<3>(),
                ];
                let across = [chosen, b.pick(a), a.last(), a.running_sums()];
                (by_lane.map(|it| it.lanes), across.map(|it| it.lanes), a.signs())
            };
            assert_eq!(widest(&mut (), |_, processor| all(processor)), all(Processor::PLAIN));
        }
    }
}
