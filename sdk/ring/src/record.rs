//! What threads write into their rings.
//!
//! A record's first word has the lower half of the clock in its own lower half, and a [`Code`]
//! in its upper half. The upper half of the clock is recorded only when it changes, so a time
//! never wraps, however long the process is stopped.
//!
//! | Top bits of the code | Record | Rest of the code | Further words |
//! |---|---|---|---|
//! | `1` | end of a zone | token | |
//! | `0000_0000` | beginning of a zone | site | |
//! | `0000_0001` | the clock's upper half, in place of the lower | | |
//! | `0000_0010` | end of one zone and beginning of the next | site | token |
//! | `0000_0011` | leading part of a long blob | | zero or [`WITHDRAWN`], blob |
//! | `0000_0100` | fields of an open zone | | token, blob |
//! | `0000_0101` | definition of a site | site | line and colour, blob |
//! | `0000_0110` | name of the thread | | zero, blob |
//! | `0000_0111` | an [`Amendment`] | which one | its two numbers |
//! | `0000_1` tag | one field of an open zone | key | token and a text's length; the value, or the text's last bytes; its whole words |
//! | `0000_1110` | the span that an open zone is a poll of | | token, id |
//! | `0000_1111` | a span that has begun | site | id, blob |
//! | `0001_0000` | allocation | site | address, size |
//! | `0001_0001` | a span that ends now | site | id, blob |
//! | `0001_0010` | beginning of a zone that is a poll | site | its span's id; the clock at its wake, or zero |
//! | `0001_1` | what a fold leaves, as `fold/mod.rs` has it | | |
//! | `001` kind | instant | site | value |
//! | `010` kind | instant with extra bytes | site | value, blob |
//! | `011` kind | event that lasts, and ends now | site | value, clock at its start |
//!
//! An instant of a lock's kind begins a wait or a hold, and one with no site ends it. The blob of a
//! span begins with the clock at its start and its parent's id. Earlier programs wrote its end as an
//! instant, with no parent. The blob of a zone, which is a device's, is its start
//! and its duration in nanoseconds and then its fields, and its value is `track << 16 | depth`. The blob of a flow, which
//! ends on a device's track, is the clock at its start, the track, and its end in nanoseconds. One that also starts on a
//! track has that as a fourth number, and its start in nanoseconds.
//!
//! A blob is a word of two lengths, then bytes. The lower half counts the bytes here; the upper
//! half those that came ahead in leading parts.
//!
//! A token ties an end to its beginning, so that a guard that is forgotten or dropped out of
//! order ends no other zone. It is the beginning's time plus its place in the ring.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::Kind;

use crate::Word;

/// The highest number that a site can have.
pub const MAX_SITE: u32 = (1 << 24) - 1;
/// The most bytes of blob in one record. It fits the smallest block.
pub const MAX_BLOB_PART: usize = 256;
/// The value of a part which says that its blob will never be completed.
pub const WITHDRAWN: u64 = 1;
/// Stands in place of the clock at a span's start, and says that the span's beginning is repeated
/// with other entries.
pub const REPEATED: u64 = 0;

pub(crate) mod op {
    pub(crate) const BEGIN: u8 = 0;
    pub(crate) const EPOCH: u8 = 1;
    pub(crate) const NEXT: u8 = 2;
    pub(crate) const PART: u8 = 3;
    pub(crate) const FIELDS: u8 = 4;
    pub(crate) const SITE: u8 = 5;
    pub(crate) const THREAD_NAME: u8 = 6;
    pub(crate) const AMEND: u8 = 7;
    pub(crate) const FIELD: u8 = 8;
    pub(crate) const POLL_OF: u8 = 0x0e;
    pub(crate) const SPAN_BEGUN: u8 = 0x0f;
    pub(crate) const TAG_MASK: u8 = 7;
    pub(crate) const ALLOC: u8 = 0x10;
    pub(crate) const SPAN_ENDED: u8 = 0x11;
    pub(crate) const POLL: u8 = 0x12;
    pub(crate) const PLACE: u8 = 0x18;
    pub(crate) const FOLDED: u8 = 0x19;
    pub(crate) const TABLE: u8 = 0x1a;
    pub(crate) const SHED: u8 = 0x1b;
    pub(crate) const CONTEXT: u8 = 0x1c;
    pub(crate) const INSTANT: u8 = 0x20;
    pub(crate) const INSTANT_WITH_EXTRA: u8 = 0x40;
    pub(crate) const INTERVAL: u8 = 0x60;
    pub(crate) const KIND_MASK: u8 = 0x1f;
}

pub(crate) const END_BIT: u32 = 1 << 31;

/// What a thread says about an event that it has recorded already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amendment {
    /// Takes back the zone that has just ended, if it is empty. The numbers are its token, and the
    /// most nanoseconds that it may have taken.
    WithdrawZone,
    /// Takes back a span that has begun. The first number is its id.
    WithdrawSpan,
    /// Says that an open zone ended earlier. The numbers are its token, and the clock at its end.
    EndedAt,
}

impl Amendment {
    pub(crate) fn of(code: Code) -> Option<Amendment> {
        use Amendment::*;
        [WithdrawZone, WithdrawSpan, EndedAt].get(code.site_id() as usize).copied()
    }
}

/// Identifies an open zone on its thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token(NonZeroU32);

impl Token {
    /// The token of a record with this time and this distance from its slot.
    #[inline(always)]
    pub(crate) fn new(clock_low: u32, head: u32) -> Token {
        Token(const { NonZeroU32::new(END_BIT).unwrap() } | clock_low.wrapping_add(head))
    }

    /// The token as a number, which is never zero.
    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0.get()
    }

    /// The inverse of [`Token::bits`].
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Option<Token> {
        NonZeroU32::new(bits).map(Token)
    }
}

/// What a record is, and what it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub(crate) u32);

#[allow(missing_docs)] // The table above describes each.
impl Code {
    pub(crate) const EPOCH: Code = Code::new(op::EPOCH, 0);
    pub(crate) const PLACE: Code = Code::new(op::PLACE, 0);
    pub(crate) const FOLDED: Code = Code::new(op::FOLDED, 0);
    pub(crate) const CONTEXT: Code = Code::new(op::CONTEXT, 0);
    pub(crate) const SHED: Code = Code::new(op::SHED, 0);
    pub const PART: Code = Code::new(op::PART, 0);
    pub const FIELDS: Code = Code::new(op::FIELDS, 0);
    pub const THREAD_NAME: Code = Code::new(op::THREAD_NAME, 0);
    pub const POLL_OF: Code = Code::new(op::POLL_OF, 0);
    pub const WOKEN_BY: Code = Code::new(op::POLL_OF, 1);

    #[inline(always)]
    const fn new(op: u8, site: u32) -> Code {
        Code((op as u32) << 24 | site)
    }

    pub const fn from_bits(bits: u32) -> Code {
        Code(bits)
    }

    pub const fn bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub const fn begin(site: u32) -> Code {
        Code::new(op::BEGIN, site)
    }

    #[inline(always)]
    pub const fn poll(site: u32) -> Code {
        Code::new(op::POLL, site)
    }

    #[inline(always)]
    pub fn end(token: Token) -> Code {
        Code(token.bits())
    }

    #[inline(always)]
    pub const fn next(site: u32) -> Code {
        Code::new(op::NEXT, site)
    }

    pub(crate) const fn table(known_zones: u32) -> Code {
        Code::new(op::TABLE, known_zones)
    }

    pub const fn site(site: u32) -> Code {
        Code::new(op::SITE, site)
    }

    /// The code of a field. `key` is from [`Arena::add_key`](crate::Arena::add_key), and `tag` is
    /// the tag of the field's entry.
    #[inline(always)]
    pub const fn field(tag: u8, key: u32) -> Code {
        Code::new(op::FIELD | tag, key)
    }

    #[inline(always)]
    pub const fn amend(amendment: Amendment) -> Code {
        Code::new(op::AMEND, amendment as u32)
    }

    #[inline(always)]
    pub const fn span_begun(site: u32) -> Code {
        Code::new(op::SPAN_BEGUN, site)
    }

    #[inline(always)]
    pub const fn span_ended(site: u32) -> Code {
        Code::new(op::SPAN_ENDED, site)
    }

    #[inline(always)]
    pub const fn alloc(site: u32) -> Code {
        Code::new(op::ALLOC, site)
    }

    #[inline(always)]
    pub const fn instant(kind: Kind, site: u32) -> Code {
        Code::new(op::INSTANT | kind.number(), site)
    }

    #[inline(always)]
    pub const fn instant_with_extra(kind: Kind, site: u32) -> Code {
        Code::new(op::INSTANT_WITH_EXTRA | kind.number(), site)
    }

    #[inline(always)]
    pub const fn interval(kind: Kind, site: u32) -> Code {
        Code::new(op::INTERVAL | kind.number(), site)
    }

    #[inline(always)]
    pub(crate) fn is_end(self) -> bool {
        self.0 & END_BIT != 0
    }

    #[inline(always)]
    pub(crate) fn op(self) -> u8 {
        (self.0 >> 24) as u8
    }

    #[inline(always)]
    pub(crate) fn site_id(self) -> u32 {
        self.0 & MAX_SITE
    }

    /// Whether the record with this first word is the beginning or the end of a zone.
    #[inline(always)]
    pub(crate) fn is_edge_word(word: u64) -> bool {
        word as i64 <= Code::begin(MAX_SITE).word(u32::MAX) as i64
    }

    /// The further words of a record that is an event of a fixed length, and no zone.
    #[inline(always)]
    pub(crate) fn numbers_of_event(self) -> Option<usize> {
        match (self.op(), self.op() & !op::KIND_MASK) {
            (_, op::INSTANT) => Some(1),
            (op::ALLOC, _) | (_, op::INTERVAL) => Some(2),
            _ => None,
        }
    }

    /// Whether the record gives an open zone one entry: a field, or the span that the zone is a
    /// poll of.
    #[inline(always)]
    pub(crate) fn is_field(self) -> bool {
        (op::FIELD..=op::POLL_OF).contains(&self.op())
    }

    #[inline(always)]
    pub(crate) fn field_tag(self) -> u8 {
        self.op() & op::TAG_MASK
    }

    /// Whether the record needs the clock at all.
    #[inline(always)]
    pub fn is_timed(self) -> bool {
        !matches!(self.op(), op::PART..op::ALLOC | op::PLACE..op::INSTANT)
    }

    /// The code and the clock's lower half in a record's first word.
    #[inline(always)]
    pub(crate) fn split(word: u64) -> (Code, u32) {
        (Code((word >> 32) as u32), word as u32)
    }

    #[inline(always)]
    pub(crate) fn word(self, clock_low: u32) -> u64 {
        u64::from(self.0) << 32 | u64::from(clock_low)
    }
}

/// The record at the front of `words`, which holds all of it.
pub(crate) fn first_record(words: &[Word]) -> Option<&[Word]> {
    let number = |index: usize| words.get(index).map(|word| word.load(Relaxed));
    let (code, low) = Code::split(number(0)?);
    let further = match code.op() {
        _ if code.is_end() => 0,
        op::BEGIN | op::EPOCH | op::PLACE => 0,
        op::NEXT => 1,
        op::POLL | op::AMEND => 2,
        op::FOLDED..=op::CONTEXT => low as usize,
        _ if code.is_field() => Field::read(code, &words[1..])?.words(),
        _ => match code.numbers_of_event() {
            Some(numbers) => numbers,
            None => 2 + (number(2)? as u32 as usize).div_ceil(8),
        },
    };
    words.get(..=further)
}

/// The words of the beginning of a span and of its withdrawal, if `words` begins with those. Most
/// `tracing` spans are closed as soon as they are left, and leave nothing in the trace but their zones.
pub(crate) fn withdrawn_span(words: &[Word]) -> Option<usize> {
    let (begun, rest) = words.split_at(first_record(words)?.len());
    let [_, id, lengths, started] = load(begun)?;
    let [amendment, subject, _] = load(rest)?;
    let is_withdrawn = Code::split(amendment).0 == Code::amend(Amendment::WithdrawSpan);
    (is_withdrawn && subject == id && lengths >> 32 == 0 && started != REPEATED)
        .then_some(begun.len() + 3)
}

/// The first `N` of `words`.
#[inline(always)]
pub(crate) fn load<const N: usize>(words: &[Word]) -> Option<[u64; N]> {
    Some(words.first_chunk::<N>()?.each_ref().map(|word| word.load(Relaxed)))
}

/// A record, ready to be written.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// What the record is.
    pub code: Code,
    /// The numbers after the first word, a blob's word of lengths included.
    pub numbers: &'a [u64],
    /// The bytes of its blob, padded to whole words.
    pub blob: &'a [[u8; 8]],
}

impl Record<'_> {
    /// A record of one word.
    #[inline(always)]
    pub fn bare(code: Code) -> Record<'static> {
        Record { code, numbers: &[], blob: &[] }
    }

    /// The words after the first.
    #[inline(always)]
    pub(crate) fn rest(&self) -> impl Iterator<Item = u64> {
        self.numbers.iter().copied().chain(self.blob.iter().map(|bytes| u64::from_le_bytes(*bytes)))
    }

    #[inline(always)]
    pub(crate) fn rest_len(&self) -> usize {
        self.numbers.len() + self.blob.len()
    }
}

/// The word that leads a blob.
#[inline(always)]
pub fn blob_lengths(here: usize, ahead: usize) -> u64 {
    (ahead as u64) << 32 | here as u64
}

/// The numbers and the blob of the record of a text field, which is at most [`MAX_BLOB_PART`] long.
#[inline(always)]
pub fn text_field(zone: Token, text: &str) -> ([u64; 2], &[[u8; 8]]) {
    let (words, rest) = text.as_bytes().as_chunks();
    let last = match text.as_bytes().last_chunk() {
        Some(&last) => u64::from_le_bytes(last).unbounded_shr(64 - 8 * rest.len() as u32),
        None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    ([(text.len() as u64) << 32 | u64::from(zone.bits()), last], words)
}

/// The record of a field, after its first word.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub zone: u32,
    pub value: u64,
    text_len: usize,
    text: &'a [Word],
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub(crate) fn read(code: Code, words: &'a [Word]) -> Option<Field<'a>> {
        let ([subject, value], rest) = words.split_first_chunk().filter(|_| code.is_field())?;
        let (subject, value) = (subject.load(Relaxed), value.load(Relaxed));
        let text_len = (subject >> 32) as usize;
        Some(Field {
            zone: subject as u32 | END_BIT,
            value,
            text_len,
            text: rest.get(..text_len / 8)?,
        })
    }

    pub(crate) fn words(&self) -> usize {
        2 + self.text.len()
    }

    pub(crate) fn with_text<T>(&self, lend: impl FnOnce(&[u8]) -> T) -> T {
        lend(copy_bytes(self.text, self.value, self.text_len, &mut [[0; _]; _]).unwrap_or_default())
    }
}

/// Room for the bytes of one record.
pub(crate) type Bytes = [[u8; 8]; MAX_BLOB_PART / 8 + 1];

/// Copies the first `len` bytes of `words` and then of `last` into `room`. `None` if that is more
/// than a record can hold.
#[inline]
pub(crate) fn copy_bytes<'a>(
    words: &[Word],
    last: u64,
    len: usize,
    room: &'a mut Bytes,
) -> Option<&'a [u8]> {
    let (last_room, first) = room.get_mut(..=words.len())?.split_last_mut()?;
    first.iter_mut().zip(words).for_each(|(bytes, word)| *bytes = word.load(Relaxed).to_le_bytes());
    *last_room = last.to_le_bytes();
    room.as_flattened().get(..len)
}

/// The value of a site's definition. Its blob is text entries: name, category, file and function path.
pub fn line_and_color(line: u32, color: Option<u32>) -> u64 {
    u64::from(color.map_or(0, |color| 1 << 24 | color & 0xff_ffff)) << 32 | u64::from(line)
}

pub(crate) fn split_line_and_color(value: u64) -> (u32, Option<u32>) {
    (value as u32, (value >> 56 != 0).then_some((value >> 32) as u32 & 0xff_ffff))
}
