//! The buckets of the histograms of durations.

use std::ops::RangeInclusive;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{BorrowDecode, Decode, Encode};
use tickscope_wire::buckets;

use crate::Nanos;

/// With this precision, the middle of a bucket is within 0.4% of each of its durations.
const BUCKET_BITS: u32 = 7;
/// A bin of a drawn histogram is the buckets that are equal after this shift: eight to a doubling.
pub(crate) const BIN_SHIFT: u32 = 4;
/// The buckets of durations below 2^32 ns are this many.
pub(super) const SHORT_BUCKETS: usize = ((u32::BITS + 1 - BUCKET_BITS) << BUCKET_BITS) as usize;

#[inline(always)]
pub(super) fn bucket_of(duration: Nanos) -> usize {
    buckets::bucket_of::<BUCKET_BITS>(duration)
}

#[inline(always)]
pub(super) fn bucket_of_short(duration: u32) -> u32 {
    buckets::bucket_of_short::<BUCKET_BITS>(duration)
}

/// The shortest duration of a bucket.
pub(crate) fn least_in(bucket: usize) -> Nanos {
    buckets::least_in::<BUCKET_BITS>(bucket)
}

pub(super) fn middle_of(bucket: usize) -> Nanos {
    buckets::middle_of::<BUCKET_BITS>(bucket)
}

/// An item for each number from the lowest that was used to the highest.
#[derive(Clone, Default)]
pub(super) struct Buckets<T> {
    first: usize,
    items: Vec<T>,
}

impl<T: Clone + Default> Buckets<T> {
    #[inline(always)]
    pub(super) fn at(&mut self, number: usize) -> &mut T {
        if number.wrapping_sub(self.first) >= self.items.len() {
            self.widen_to(number);
        }
        &mut self.items[number - self.first]
    }

    pub(super) fn range(&mut self, numbers: RangeInclusive<usize>) -> &mut [T] {
        self.at(*numbers.end());
        self.at(*numbers.start());
        &mut self.items[numbers.start() - self.first..=numbers.end() - self.first]
    }

    #[cold]
    fn widen_to(&mut self, number: usize) {
        let first = if self.items.is_empty() { number } else { self.first };
        self.items.splice(..0, std::iter::repeat_n(T::default(), first.saturating_sub(number)));
        self.first = first.min(number);
        self.items.resize(self.items.len().max(number - self.first + 1), T::default());
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (self.first..).zip(&self.items)
    }

    pub(super) fn merge(&mut self, other: &Buckets<T>, combine: impl Fn(&mut T, &T)) {
        if let Some(last) = other.items.len().checked_sub(1) {
            let own = self.range(other.first..=other.first + last);
            own.iter_mut().zip(&other.items).for_each(|(own, other)| combine(own, other));
        }
    }
}

/// Most items of a histogram are empty. So a mask for each 64 of them tells which are not, and only those
/// are stored.
impl<T: Encode + Default + PartialEq> Encode for Buckets<T> {
    fn encode<E: Encoder>(&self, out: &mut E) -> Result<(), EncodeError> {
        (self.first, self.items.len() as u16).encode(out)?;
        for group in self.items.chunks(64) {
            let mask =
                group.iter().rfold(0, |mask, item| mask << 1 | u64::from(*item != T::default()));
            mask.encode(out)?;
            set_bits(mask).try_for_each(|at| group[at].encode(out))?;
        }
        Ok(())
    }
}

impl<C, T: Decode<C> + Default + Clone> Decode<C> for Buckets<T> {
    fn decode<D: Decoder<Context = C>>(input: &mut D) -> Result<Buckets<T>, DecodeError> {
        let (first, len) = <(usize, u16)>::decode(input)?;
        let mut items = vec![T::default(); len.into()];
        for group in items.chunks_mut(64) {
            for at in set_bits(u64::decode(input)?) {
                *group.get_mut(at).ok_or(DecodeError::Other("no such bucket"))? = T::decode(input)?;
            }
        }
        Ok(Buckets { first, items })
    }
}

impl<'de, C, T: Decode<C> + Default + Clone> BorrowDecode<'de, C> for Buckets<T> {
    fn borrow_decode<D: Decoder<Context = C>>(input: &mut D) -> Result<Buckets<T>, DecodeError> {
        Buckets::decode(input)
    }
}

fn set_bits(mask: u64) -> impl Iterator<Item = usize> {
    let masks = std::iter::successors(Some(mask), |mask| Some(mask & mask.wrapping_sub(1)));
    masks.take_while(|&mask| mask != 0).map(|mask| mask.trailing_zeros() as usize)
}
