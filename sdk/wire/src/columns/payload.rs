//! How sections and their columns lie in a payload, for writing and for reading.
//!
//! A payload has two areas. The first has the sections, with the columns that LZ4 shrinks. The
//! second has the other columns, and LZ4 is not spent on it.

use crate::packed::{pack, unpack};
use crate::varint::{MALFORMED, Reader, put, unzigzag, zigzag};
use crate::{Error, Header, Kind, Nanos};

/// What a column holds. Zero ends a section, and a reader skips a number that it does not know.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Site = 1,
    Depth,
    Flags,
    Start,
    Duration,
    Value,
    Edges,
    EntryRow,
    EntryKey,
    EntryNumber,
    Keys,
    Texts,
}

const COLUMNS: usize = Column::Texts as usize + 1;

/// LZ4 is tried on this many bytes of a column. A shorter column is not worth the trial.
const SAMPLE: usize = 1024;

/// A payload being built.
#[derive(Default)]
pub struct Payload {
    first_area: Vec<u8>,
    second_area: Vec<u8>,
    low: Vec<u32>,
    high: Vec<u32>,
}

impl Payload {
    /// The payload's length so far.
    pub fn size(&self) -> usize {
        self.first_area.len() + self.second_area.len()
    }

    /// Hands the payload's two areas to `take`, and empties the payload. The first area begins with
    /// its own length.
    fn drain<T>(&mut self, take: impl FnOnce(&[u8], &[u8]) -> T) -> T {
        let mut first_area = Vec::with_capacity(self.first_area.len() + 5);
        put(&mut first_area, self.first_area.len() as u64);
        first_area.append(&mut self.first_area);
        let taken = take(&first_area, &self.second_area);
        self.second_area.clear();
        taken
    }

    /// Returns the payload's bytes, and empties it.
    pub fn take_bytes(&mut self) -> Vec<u8> {
        self.drain(|first, second| [first, second].concat())
    }

    /// Returns a whole chunk, in which the first area is compressed by LZ4, and empties the
    /// payload.
    pub fn seal_lz4(&mut self, header: Header) -> Vec<u8> {
        self.drain(|first, second| header.seal_partly_lz4(first, second))
    }

    pub(super) fn begin_section(&mut self, head: SectionHead) {
        let SectionHead { thread, kind, rows, origin } = head;
        for number in [thread.into(), kind.number().into(), rows as u64, zigzag(origin)] {
            put(&mut self.first_area, number);
        }
    }

    pub(super) fn end_section(&mut self) {
        self.first_area.push(0);
    }

    /// Adds a column whose length the reader knows. Zeros at its end are left out.
    pub(super) fn put_numbers(
        &mut self,
        column: Column,
        numbers: impl Iterator<Item = u64> + Clone,
    ) {
        let (mut low, mut high) = (std::mem::take(&mut self.low), std::mem::take(&mut self.high));
        let mut any = 0;
        low.extend(numbers.clone().map(|number| {
            any |= number;
            number as u32
        }));
        if any >> 32 != 0 {
            high.extend(numbers.map(|number| (number >> 32) as u32));
        }
        if any != 0 {
            self.put_halves(column, without_last_zeros(&low), without_last_zeros(&high));
        }
        low.clear();
        high.clear();
        (self.low, self.high) = (low, high);
    }

    /// Adds a column from the lower halves of its numbers, and as many upper halves as it needs.
    pub(super) fn put_halves(&mut self, column: Column, low: &[u32], high: &[u32]) {
        let at = self.second_area.len();
        pack(low, &mut self.second_area);
        if !high.is_empty() {
            pack(high, &mut self.second_area);
        }
        self.place(column, at);
    }

    pub(super) fn put_bytes(&mut self, column: Column, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.name(column, bytes.len(), false);
            self.first_area.extend_from_slice(bytes);
        }
    }

    /// Chooses the area of the column that was just written to the second, from `at` on.
    fn place(&mut self, column: Column, at: usize) {
        let bytes = &self.second_area[at..];
        let (len, stays) = (bytes.len(), bytes.len() >= SAMPLE && !lz4_shrinks(bytes));
        self.name(column, len, stays);
        if !stays {
            self.first_area.extend_from_slice(&self.second_area[at..]);
            self.second_area.truncate(at);
        }
    }

    fn name(&mut self, column: Column, len: usize, is_in_second_area: bool) {
        put(&mut self.first_area, column as u64);
        put(&mut self.first_area, (len as u64) << 1 | u64::from(is_in_second_area));
    }
}

/// Whether LZ4 saves an eighth of the middle of a column.
fn lz4_shrinks(column: &[u8]) -> bool {
    let sample = &column[(column.len() - SAMPLE) / 2..][..SAMPLE];
    let mut compressed = [0; 2 * SAMPLE];
    lz4_flex::block::compress_into(sample, &mut compressed).is_ok_and(|len| len < SAMPLE / 8 * 7)
}

fn without_last_zeros(numbers: &[u32]) -> &[u32] {
    &numbers[..numbers.iter().rposition(|&number| number != 0).map_or(0, |last| last + 1)]
}

/// What a section says before its columns.
#[derive(Clone, Copy)]
pub(super) struct SectionHead {
    pub thread: u32,
    pub kind: Kind,
    pub rows: usize,
    /// The time that the first start counts from.
    pub origin: Nanos,
}

/// The bytes of a section's columns. A column that the section lacks is empty.
pub(super) struct Columns<'a>([&'a [u8]; COLUMNS]);

impl Columns<'_> {
    pub(super) fn bytes(&self, column: Column) -> &[u8] {
        self.0[column as usize]
    }

    /// The length of a column that is stored to its last number.
    pub(super) fn len(&self, column: Column) -> Result<usize, Error> {
        match self.bytes(column) {
            [] => Ok(0),
            bytes => Reader(bytes).number(),
        }
    }

    /// Fills `low` with the lower halves of a column. Returns what holds the upper halves.
    pub(super) fn read_low(&self, column: Column, low: &mut [u32]) -> Result<Reader<'_>, Error> {
        let mut reader = Reader(self.bytes(column));
        unpack(&mut reader, low).map(|()| reader)
    }

    /// Fills `numbers` from a column whose numbers have at most `bits` bits.
    pub(super) fn read_narrow<'n>(
        &self,
        column: Column,
        bits: u32,
        numbers: &'n mut [u32],
    ) -> Result<&'n [u32], Error> {
        let high = self.read_low(column, numbers)?;
        let fits = bits == 32 || numbers.iter().fold(0, |any, number| any | number) >> bits == 0;
        if high.0.is_empty() && fits { Ok(numbers) } else { Err(MALFORMED) }
    }

    /// Reads a column into `numbers`. The length of the scratch space `halves` is how many are
    /// read.
    pub(super) fn read(
        &self,
        column: Column,
        halves: &mut [u32],
        numbers: &mut Vec<u64>,
    ) -> Result<(), Error> {
        let mut high = self.read_low(column, halves)?;
        numbers.clear();
        numbers.extend(halves.iter().map(|&low| u64::from(low)));
        if !high.0.is_empty() {
            unpack(&mut high, halves)?;
            numbers
                .iter_mut()
                .zip(halves)
                .for_each(|(number, high)| *number |= u64::from(*high) << 32);
        }
        Ok(())
    }
}

/// The unread rest of both areas.
pub(super) struct Areas<'a>([Reader<'a>; 2]);

impl<'a> Areas<'a> {
    pub(super) fn of(payload: &'a [u8]) -> Result<Areas<'a>, Error> {
        let mut rest = Reader(payload);
        let len = rest.number()?;
        Ok(Areas([Reader(rest.take(len)?), rest]))
    }

    pub(super) fn next_section(&mut self) -> Result<Option<(SectionHead, Columns<'a>)>, Error> {
        let first = &mut self.0[0];
        if first.0.is_empty() {
            return Ok(None);
        }
        let (thread, kind, rows) =
            (first.number()?, Kind::from(first.number::<u8>()?), first.number::<u32>()?);
        let head =
            SectionHead { thread, kind, rows: rows as usize, origin: unzigzag(first.number()?) };
        let mut columns = Columns([&[]; _]);
        while let column @ 1.. = self.0[0].number::<usize>()? {
            let len_and_area: usize = self.0[0].number()?;
            let bytes = self.0[len_and_area & 1].take(len_and_area >> 1)?;
            if let Some(known) = columns.0.get_mut(column) {
                *known = bytes;
            }
        }
        Ok(Some((head, columns)))
    }
}
