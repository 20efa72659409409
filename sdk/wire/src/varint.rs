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

/// Appends a column: its length in bytes, then one number for each row, less the repeats at its end.
#[inline]
pub(crate) fn put_column<Row>(
    out: &mut Vec<u8>,
    scratch: &mut Vec<u8>,
    rows: &[Row],
    number: impl Fn(&Row) -> u64,
) {
    let last = rows.last().map_or(0, &number);
    let is_repeat =
        |group: &&[Row; 8]| group.iter().fold(0, |any, row| any | number(row) ^ last) == 0;
    let repeats = 8 * rows.as_rchunks().1.iter().rev().take_while(is_repeat).count();
    let differing = rows[..rows.len() - repeats].iter().rposition(|row| number(row) != last);
    let differing = differing.map_or(0, |row| row + 1);
    let rows = &rows[..if differing == 0 && last == 0 { 0 } else { differing + 1 }];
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

    pub(crate) fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        self.next().and_then(|number| T::try_from(number).ok()).ok_or(MALFORMED)
    }

    /// Bytes that follow their own length.
    pub(crate) fn bytes(&mut self) -> Result<&'a [u8], Error> {
        let len = self.number()?;
        self.0.split_off(..len).ok_or(MALFORMED)
    }
}

/// The unread rest of a column, whose last number repeats for ever.
pub(crate) struct Column<'a> {
    rest: Reader<'a>,
    last: u64,
}

impl<'a> Column<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Column<'a> {
        Column { rest: Reader(bytes), last: 0 }
    }

    /// Whether every number still to come is zero.
    pub(crate) fn is_zero(&self) -> bool {
        self.rest.0.is_empty() && self.last == 0
    }

    /// Reads as many numbers as `numbers` holds. Returns a bound: none has a bit above its highest.
    #[inline(never)]
    pub(crate) fn fill(&mut self, mut numbers: &mut [u64]) -> Option<u64> {
        let (mut reader, mut last) = (self.rest, self.last);
        if reader.0.is_empty() {
            numbers.fill(last);
            return Some(last);
        }
        let mut bound = 0x7f | last;
        while !numbers.is_empty() {
            // Most numbers take one byte, and a run of those is widened in one go.
            let groups = reader.0[..reader.0.len().min(numbers.len())].as_chunks::<8>().0.iter();
            let short = 8 * groups
                .take_while(|group| u64::from_ne_bytes(**group) & 0x8080_8080_8080_8080 == 0)
                .count();
            let (bytes, run) = (reader.0.split_off(..short)?, numbers.split_off_mut(..short)?);
            run.iter_mut().zip(bytes).for_each(|(number, &byte)| *number = byte.into());
            last = run.last().copied().unwrap_or(last);
            for number in numbers.split_off_mut(..numbers.len().min(8))? {
                last = if reader.0.is_empty() { last } else { reader.next()? };
                (*number, bound) = (last, bound | last);
            }
        }
        (self.rest, self.last) = (reader, last);
        Some(bound)
    }
}
