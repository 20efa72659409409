//! The records that a fold keeps. Whether a zone is kept shows only at its end, so a fold first marks
//! places in its input, and then writes out what is marked.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use crate::Word;
use crate::record::{self, Code, op};

/// Appends words to a fold's output. Where there is no room, it only counts them.
pub(super) struct Writer<'a> {
    pub words: &'a [Word],
    pub len: usize,
}

impl Writer<'_> {
    fn extend(&mut self, words: impl ExactSizeIterator<Item = u64>) {
        let room = self.words.get(self.len..self.len + words.len()).unwrap_or_default();
        self.len += words.len();
        room.iter().zip(words).for_each(|(room, word)| room.store(word, Relaxed));
    }

    pub(super) fn put(&mut self, words: &[u64]) {
        self.extend(words.iter().copied())
    }

    pub(super) fn copy(&mut self, words: &[Word]) {
        self.extend(words.iter().map(|word| word.load(Relaxed)))
    }

    pub(super) fn replace(&mut self, at: usize, word: u64) {
        self.words.get(at).inspect(|room| room.store(word, Relaxed));
    }
}

/// Folded zones that follow each other within one zone.
#[derive(Clone, Copy)]
pub(super) struct Siblings {
    /// Where the first begins in the input.
    pub at: u32,
    pub start: u64,
    pub end: u64,
    pub busy: u64,
    /// Their number, with the zones within them.
    pub zones: u64,
}

impl Siblings {
    pub(super) const NONE: Siblings =
        Siblings { at: u32::MAX, start: u64::MAX, end: 0, busy: 0, zones: 0 };

    #[inline(always)]
    pub(super) fn append(&mut self, later: Siblings) {
        (self.at, self.start) = (self.at.min(later.at), self.start.min(later.start));
        (self.end, self.busy, self.zones) =
            (later.end, self.busy + later.busy, self.zones + later.zones);
    }
}

/// The marks of a place. One record may both end a zone and begin the next.
const RECORD: u8 = 1;
const BEGINNING: u8 = 2;
const SIBLINGS: u8 = 4;

/// Ends a chain of records.
pub(super) const NO_RECORD: u32 = u32::MAX;

pub(super) struct Kept<const WORDS: usize, const NAMES: usize> {
    marks: [u8; WORDS],
    /// For a beginning its token, for siblings their number, and for a field the zone's field before it.
    notes: [u32; WORDS],
    siblings: [[Siblings; 2]; NAMES],
    sibling_count: usize,
}

impl<const WORDS: usize, const NAMES: usize> Kept<WORDS, NAMES> {
    pub(super) fn clear(&mut self, words: usize) {
        self.marks[..words].fill(0);
        self.sibling_count = 0;
    }

    /// Keeps a record, or the end of a zone.
    pub(super) fn keep(&mut self, at: usize) {
        self.marks[at] |= RECORD;
    }

    pub(super) fn keep_beginning(&mut self, at: usize, token: u32) {
        self.marks[at] |= BEGINNING;
        self.notes[at] = token;
    }

    pub(super) fn keep_siblings(&mut self, siblings: Siblings) {
        let at = siblings.at as usize;
        self.siblings.as_flattened_mut()[self.sibling_count] = siblings;
        self.marks[at] |= SIBLINGS;
        (self.notes[at], self.sibling_count) = (self.sibling_count as u32, self.sibling_count + 1);
    }

    /// Whether the room for siblings is down to what one more zone and all open ones may need.
    pub(super) fn is_nearly_full(&self) -> bool {
        self.sibling_count + 2 > NAMES
    }

    /// Makes the record at `at` the last of a chain.
    #[inline(always)]
    pub(super) fn append(&mut self, chain: &mut u32, at: usize) {
        self.notes[at % WORDS] = std::mem::replace(chain, at as u32);
    }

    pub(super) fn keep_chain(&mut self, mut last: u32) {
        while last != NO_RECORD {
            self.keep(last as usize);
            last = self.notes[last as usize];
        }
    }

    /// Moves the records of the chain `moved`, which are kept so far, to the chain `to`.
    pub(super) fn move_chain(&mut self, mut moved: u32, to: &mut u32) {
        while moved != NO_RECORD {
            let at = moved as usize;
            (self.marks[at], moved) = (0, self.notes[at]);
            self.append(to, at);
        }
    }

    /// Writes what is marked at these places, and forgets it. Returns where in the output the record
    /// at `watched` begins, if it is among them.
    pub(super) fn write(
        &mut self,
        input: &[Word],
        places: RangeInclusive<usize>,
        watched: usize,
        out: &mut Writer<'_>,
    ) -> Option<usize> {
        let (mut found, end) = (None, input.len().min(places.end() + 1));
        let mut at = *places.start();
        while let Some(gap) = first_mark(self.marks.get(at..end).unwrap_or_default()) {
            at += gap;
            found = found.or((at == watched).then_some(out.len));
            let marks = std::mem::take(&mut self.marks[at]);
            self.write_one(marks, self.notes[at], &input[at..], out);
        }
        self.sibling_count = 0;
        found
    }

    fn write_one(&self, marks: u8, note: u32, words: &[Word], out: &mut Writer<'_>) {
        let Some(record) = record::first_record(words) else { return };
        let (code, low) = Code::split(record[0].load(Relaxed));
        if marks & BEGINNING != 0 {
            out.put(&[Code::PLACE.word(note.wrapping_sub(low))]);
        }
        match (code.op(), marks & !SIBLINGS) {
            (_, 0) => {}
            (op::NEXT, RECORD) => out.put(&[Code(record[1].load(Relaxed) as u32).word(low)]),
            (op::NEXT, BEGINNING) => out.put(&[Code::begin(code.site_id()).word(low)]),
            _ => out.copy(record),
        }
        if marks & SIBLINGS != 0 {
            let Siblings { start, end, busy, zones, .. } =
                self.siblings.as_flattened()[note as usize];
            out.put(&[Code::FOLDED.word(4), start, end, busy, zones]);
        }
    }
}

/// Few places are marked, so this looks at many at a time.
fn first_mark(marks: &[u8]) -> Option<usize> {
    let (groups, rest) = marks.as_chunks();
    match groups.iter().map(|&group| u128::from_le_bytes(group)).enumerate().find(|it| it.1 != 0) {
        Some((number, group)) => Some(16 * number + group.trailing_zeros() as usize / 8),
        None => Some(16 * groups.len() + rest.iter().position(|&mark| mark != 0)?),
    }
}
