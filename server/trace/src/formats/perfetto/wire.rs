//! Protobuf's encoding. Messages are read in place, since a trace has millions of small ones.

use std::borrow::Cow;
use std::fmt;

/// The first byte of every packet in a file: field 1, with a length.
pub(super) const PACKET_TAG: u8 = 0x0a;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const BYTES: u64 = 2;
const FIXED32: u64 = 5;

/// Why bytes are no message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Malformed(pub &'static str);

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl std::error::Error for Malformed {}

pub(super) type Decoded<T> = Result<T, Malformed>;

const TOO_SHORT: Malformed = Malformed("a field is longer than the message that holds it");
const WRONG_TYPE: Malformed = Malformed("a field has the wrong type");

/// Takes a varint off the front of `rest`.
#[inline(always)]
pub(super) fn varint(rest: &mut &[u8]) -> Decoded<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first().ok_or(TOO_SHORT)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    Err(Malformed("a number is longer than 10 bytes"))
}

#[inline(always)]
fn fixed<const N: usize>(rest: &mut &[u8]) -> Decoded<[u8; N]> {
    let (bytes, behind) = rest.split_first_chunk().ok_or(TOO_SHORT)?;
    *rest = behind;
    Ok(*bytes)
}

/// The value of a field.
#[derive(Clone, Copy)]
pub(super) enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub(super) fn number(self) -> Decoded<u64> {
        if let Field::Number(number) = self { Ok(number) } else { Err(WRONG_TYPE) }
    }

    #[inline(always)]
    pub(super) fn signed(self) -> Decoded<i64> {
        self.number().map(u64::cast_signed)
    }

    pub(super) fn float(self) -> Decoded<f64> {
        self.number().map(f64::from_bits)
    }

    #[inline(always)]
    pub(super) fn bytes(self) -> Decoded<&'a [u8]> {
        if let Field::Bytes(bytes) = self { Ok(bytes) } else { Err(WRONG_TYPE) }
    }

    pub(super) fn text(self) -> Decoded<Cow<'a, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }

    /// Hands on each number of a repeated varint field, which may be packed.
    #[inline(always)]
    pub(super) fn each_varint(self, take: impl FnMut(u64)) -> Decoded<()> {
        self.each(varint, take)
    }

    /// Hands on each number of a repeated field of 8 bytes each, which may be packed.
    pub(super) fn each_fixed(self, take: impl FnMut(u64)) -> Decoded<()> {
        self.each(|rest| fixed(rest).map(u64::from_le_bytes), take)
    }

    #[inline(always)]
    fn each(
        self,
        read: impl Fn(&mut &[u8]) -> Decoded<u64>,
        mut take: impl FnMut(u64),
    ) -> Decoded<()> {
        match self {
            Field::Number(number) => take(number),
            Field::Bytes(mut packed) => {
                while !packed.is_empty() {
                    take(read(&mut packed)?);
                }
            }
        }
        Ok(())
    }
}

/// Takes a field, with its number, off the front of a message.
#[inline(always)]
pub(super) fn next_field<'a>(rest: &mut &'a [u8]) -> Decoded<Option<(u32, Field<'a>)>> {
    if rest.is_empty() {
        return Ok(None);
    }
    let tag = varint(rest)?;
    let field = match tag & 7 {
        _ if !(1..1 << 29).contains(&(tag >> 3)) => {
            return Err(Malformed("a field's number is out of range"));
        }
        VARINT => Field::Number(varint(rest)?),
        FIXED64 => Field::Number(u64::from_le_bytes(fixed(rest)?)),
        FIXED32 => Field::Number(u32::from_le_bytes(fixed(rest)?).into()),
        BYTES => {
            let len = usize::try_from(varint(rest)?).map_err(|_| TOO_SHORT)?;
            Field::Bytes(rest.split_off(..len).ok_or(TOO_SHORT)?)
        }
        _ => return Err(Malformed("a field has an unknown type")),
    };
    Ok(Some(((tag >> 3) as u32, field)))
}

/// Takes fields off the front of a message, up to the next one that has this number.
pub(super) fn next_of<'a>(rest: &mut &'a [u8], wanted: u32) -> Decoded<Option<Field<'a>>> {
    while let Some((number, field)) = next_field(rest)? {
        if number == wanted {
            return Ok(Some(field));
        }
    }
    Ok(None)
}

/// The last field of a message that has this number.
pub(super) fn find(mut message: &[u8], wanted: u32) -> Decoded<Option<Field<'_>>> {
    let mut found = None;
    while let Some((number, field)) = next_field(&mut message)? {
        found = if number == wanted { Some(field) } else { found };
    }
    Ok(found)
}

/// The last field with this number as a number, which is zero if the field is absent.
pub(super) fn find_number(message: &[u8], wanted: u32) -> Decoded<u64> {
    find(message, wanted)?.map_or(Ok(0), Field::number)
}

/// The last field with this number as a text, which is empty if the field is absent.
pub(super) fn find_text(message: &[u8], wanted: u32) -> Decoded<Cow<'_, str>> {
    find(message, wanted)?.map_or(Ok(Cow::Borrowed("")), Field::text)
}

/// A message that is being written.
#[derive(Default)]
pub(super) struct Message(pub Vec<u8>);

impl Message {
    #[inline(always)]
    fn varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    #[inline(always)]
    pub(super) fn number(&mut self, field: u32, number: u64) {
        self.varint(u64::from(field) << 3 | VARINT);
        self.varint(number);
    }

    pub(super) fn float(&mut self, field: u32, number: f64) {
        self.varint(u64::from(field) << 3 | FIXED64);
        self.0.extend_from_slice(&number.to_le_bytes());
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self, field: u32, bytes: impl AsRef<[u8]>) {
        self.varint(u64::from(field) << 3 | BYTES);
        self.varint(bytes.as_ref().len() as u64);
        self.0.extend_from_slice(bytes.as_ref());
    }

    /// Writes a text, unless it is empty.
    pub(super) fn text(&mut self, field: u32, text: &str) {
        if !text.is_empty() {
            self.bytes(field, text);
        }
    }

    /// Writes a field that is the message which `fill` writes.
    #[inline(always)]
    pub(super) fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Message)) {
        self.bytes(field, []);
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            len @ ..0x80 => self.0[start - 1] = len as u8,
            len => {
                let mut prefix = Message::default();
                prefix.varint(len as u64);
                self.0.splice(start - 1..start, prefix.0);
            }
        }
    }
}
