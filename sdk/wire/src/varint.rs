//! LEB128: seven bits a byte, lowest first, with the top bit set on all but the last.

use crate::Error;

const MALFORMED: Error = Error::Malformed("event column");

#[inline(always)]
pub(crate) fn put(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Appends a column: its length in bytes, then one number for each row.
#[inline]
pub(crate) fn put_column<Row>(
    out: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
    rows: &[Row],
    number: impl Fn(&Row) -> u64,
) {
    // Most numbers take one byte, and eight of those are moved with a single check.
    let (groups, rest) = rows.as_chunks::<8>();
    for group in groups {
        let numbers: [u64; 8] = std::array::from_fn(|index| number(&group[index]));
        if numbers.iter().fold(0, |any, number| any | number) < 0x80 {
            scratch.extend_from_slice(&numbers.map(|number| number as u8));
        } else {
            put_group(scratch, &numbers);
        }
    }
    rest.iter().for_each(|row| put(scratch, number(row)));
    put(out, scratch.len() as u64);
    out.append(scratch);
}

#[inline(never)]
fn put_group(out: &mut Vec<u8>, numbers: &[u64; 8]) {
    let (mut bytes, mut len) = ([0; 128], 0);
    for &(mut number) in numbers {
        while number >= 0x80 {
            bytes[len % 128] = number as u8 | 0x80;
            (number, len) = (number >> 7, len + 1);
        }
        bytes[len % 128] = number as u8;
        len += 1;
    }
    out.extend_from_slice(&bytes[..len]);
}

/// Maps numbers near zero, of either sign, to small ones.
#[inline(always)]
pub(crate) fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

#[inline(always)]
pub(crate) fn unzigzag(number: u64) -> i64 {
    (number >> 1) as i64 ^ -((number & 1) as i64)
}

/// The unread rest of a payload or of one column.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Option<u64> {
        let (&first, rest) = self.0.split_first()?;
        if first < 0x80 {
            self.0 = rest;
            return Some(first.into());
        }
        let mut number = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            number |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.0 = &self.0[index + 1..];
                return Some(number);
            }
        }
        None
    }

    /// Reads as many numbers as `numbers` holds. Returns a bound: none has a bit above its highest.
    #[inline(never)]
    pub(crate) fn fill(&mut self, numbers: &mut [u64]) -> Option<u64> {
        let (mut reader, mut bound) = (*self, 0x7f);
        let mut one_by_one = |reader: &mut Self, numbers: &mut [u64]| {
            for number in numbers {
                *number = reader.next()?;
                bound |= *number;
            }
            Some(())
        };
        let (groups, rest) = numbers.as_chunks_mut::<16>();
        for group in groups {
            match reader.0.split_first_chunk::<16>() {
                Some((bytes, later))
                    if u128::from_ne_bytes(*bytes) & u128::from_ne_bytes([0x80; 16]) == 0 =>
                {
                    (*group, reader.0) = (bytes.map(u64::from), later);
                }
                _ => one_by_one(&mut reader, group)?,
            }
        }
        one_by_one(&mut reader, rest)?;
        *self = reader;
        Some(bound)
    }

    pub(crate) fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        self.next().and_then(|number| T::try_from(number).ok()).ok_or(MALFORMED)
    }

    /// Bytes that follow their own length.
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], Error> {
        let len = self.number()?;
        self.0.split_off(..len).ok_or(MALFORMED)
    }
}
