//! Reads JSON tokens from a piece of text that may end anywhere.
//!
//! Beyond JSON it takes what producers are known to write: trailing commas, bare `NaN` and
//! `Infinity`, and in strings control codes, invalid UTF-8 and backslashes that escape nothing. What it
//! copies is strict JSON.

use std::borrow::Cow;

use super::text;
use crate::{Event, Nanos};

/// The deepest that arrays and objects may nest.
pub(crate) const MAX_NESTING: usize = 1000;

/// Why reading stopped, at [`Scan::at`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    /// The text ends here, and more may follow.
    Incomplete,
    Broken(&'static str),
}

pub(crate) const NO_COLON: &str = "expected `:`";
/// A time that no trace can hold.
pub(crate) const OUT_OF_RANGE: Stop = Stop::Broken("a time is out of range");

pub(crate) type Scanned<T> = Result<T, Stop>;

/// A string with its quotes, a number or a word, or a whole array or object, as it was written.
pub(crate) type Token<'a> = &'a [u8];

pub(crate) struct Scan<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

impl<'a> Scan<'a> {
    pub(crate) fn new(text: &'a [u8]) -> Scan<'a> {
        Scan { text, at: 0 }
    }

    /// The next byte that is not white space. It is not consumed.
    #[inline(always)]
    pub(crate) fn peek(&mut self) -> Scanned<u8> {
        loop {
            match *self.text.get(self.at).ok_or(Stop::Incomplete)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// The next byte that is neither white space nor a comma. It is not consumed.
    #[inline]
    pub(crate) fn peek_past_commas(&mut self) -> Scanned<u8> {
        while self.peek()? == b',' {
            self.at += 1;
        }
        self.peek()
    }

    /// Whether the array or object that ends with `closer` has another item. If it has none, its
    /// `closer` is consumed.
    #[inline(always)]
    fn has_next(&mut self, closer: u8, is_first: bool) -> Scanned<bool> {
        let mut byte = self.peek()?;
        if !is_first && byte != closer {
            if byte != b',' {
                return Err(Stop::Broken(if closer == b'}' {
                    "expected `,` or `}`"
                } else {
                    "expected `,` or `]`"
                }));
            }
            self.at += 1;
            byte = self.peek()?;
        }
        self.at += usize::from(byte == closer);
        Ok(byte != closer)
    }

    /// The next key of the object that is being read, or `None` at its end.
    #[inline(always)]
    pub(crate) fn next_key(&mut self, is_first: bool) -> Scanned<Option<Token<'a>>> {
        self.has_next(b'}', is_first)?.then(|| self.key()).transpose()
    }

    #[inline(always)]
    pub(crate) fn key(&mut self) -> Scanned<Token<'a>> {
        if self.peek()? != b'"' {
            return Err(Stop::Broken("expected a key in double quotes"));
        }
        let key = self.string()?;
        if self.peek()? != b':' {
            return Err(Stop::Broken(NO_COLON));
        }
        self.at += 1;
        Ok(key)
    }

    #[inline(always)]
    fn string(&mut self) -> Scanned<Token<'a>> {
        let mut at = self.at + 1;
        loop {
            at += find_quote_or_backslash(self.text.get(at..).unwrap_or_default())
                .ok_or(Stop::Incomplete)?;
            if self.text[at] == b'"' {
                let start = std::mem::replace(&mut self.at, at + 1);
                return Ok(&self.text[start..=at]);
            }
            at += 2;
        }
    }

    #[inline(always)]
    fn word(&mut self) -> Scanned<Token<'a>> {
        let rest = &self.text[self.at..];
        let digits = rest.iter().position(|byte| !byte.is_ascii_digit()).ok_or(Stop::Incomplete)?;
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b".-+".contains(byte);
        let len = digits
            + rest[digits..].iter().position(|byte| !is_part(byte)).ok_or(Stop::Incomplete)?;
        let word = &rest[..len];
        let is_whole_number = len == digits && (len == 1 || len > 1 && word[0] != b'0');
        if !(is_whole_number
            || is_number(word)
            || is_non_finite(word)
            || matches!(word, b"true" | b"false" | b"null"))
        {
            return Err(Stop::Broken("expected a value"));
        }
        self.at += len;
        Ok(word)
    }

    /// The next value.
    #[inline(always)]
    pub(crate) fn token(&mut self) -> Scanned<Token<'a>> {
        match self.peek()? {
            b'"' => self.string(),
            b'{' | b'[' => {
                let start = self.at;
                self.copy_value(&mut Vec::new()).map(|()| &self.text[start..self.at])
            }
            _ => self.word(),
        }
    }

    /// Appends the next value to `out`, without white space.
    pub(crate) fn copy_value(&mut self, out: &mut Vec<u8>) -> Scanned<()> {
        let mut closers = smallvec::SmallVec::<[u8; 16]>::new();
        loop {
            let byte = self.peek()?;
            let mut is_first = matches!(byte, b'{' | b'[');
            match byte {
                b'{' | b'[' if closers.len() == MAX_NESTING => {
                    return Err(Stop::Broken("values nest deeper than the limit of 1000"));
                }
                b'{' | b'[' => {
                    closers.push(if byte == b'{' { b'}' } else { b']' });
                    out.push(byte);
                    self.at += 1;
                }
                b'"' => copy_string(self.string()?, out),
                _ => match self.word()? {
                    word if is_non_finite(word) => out.extend([b"\"", word, b"\""].concat()),
                    word => out.extend_from_slice(word),
                },
            }
            loop {
                let Some(&closer) = closers.last() else { return Ok(()) };
                if self.has_next(closer, is_first)? {
                    out.extend((!is_first).then_some(b','));
                    if closer == b'}' {
                        copy_string(self.key()?, out);
                        out.push(b':');
                    }
                    break;
                }
                out.extend(closers.pop());
                is_first = false;
            }
        }
    }
}

/// The position of the first `"` or `\`. Most strings are too short for `memchr` to pay, so the
/// first bytes are searched as words.
#[inline(always)]
fn find_quote_or_backslash(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut searched = 0;
    for bytes in text.as_chunks().0.iter().take(4) {
        let equal = |wanted: u8| {
            let difference = u64::from_le_bytes(*bytes) ^ (ONES * u64::from(wanted));
            difference.wrapping_sub(ONES) & !difference & (ONES << 7)
        };
        match equal(b'"') | equal(b'\\') {
            0 => searched += 8,
            found => return Some(searched + found.trailing_zeros() as usize / 8),
        }
    }
    memchr::memchr2(b'"', b'\\', &text[searched..]).map(|at| searched + at)
}

fn is_non_finite(word: &[u8]) -> bool {
    matches!(word, b"NaN" | b"Infinity" | b"-Infinity" | b"nan" | b"-nan" | b"inf" | b"-inf")
}

/// The digits before and after the point, and the exponent, of a number without its sign.
#[inline(always)]
fn split_number(number: &[u8]) -> Option<(&[u8], &[u8], i32)> {
    fn digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
        Some(text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count()))
            .filter(|(digits, _)| !digits.is_empty())
    }
    fn power(text: &[u8]) -> Option<i32> {
        let append = |power: i32, digit: &u8| (power * 10 + i32::from(digit - b'0')).min(999);
        let (digits, _) = digits(text).filter(|(_, rest)| rest.is_empty())?;
        Some(digits.iter().fold(0, append))
    }
    let (whole, rest) = digits(number)?;
    let (fraction, rest) = rest.strip_prefix(b".").map_or(Some((&[][..], rest)), digits)?;
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', b'-', exponent @ ..] => -power(exponent)?,
        [b'e' | b'E', b'+', exponent @ ..] | [b'e' | b'E', exponent @ ..] => power(exponent)?,
        _ => return None,
    };
    Some((whole, fraction, exponent))
}

#[inline(always)]
fn is_number(word: &[u8]) -> bool {
    split_number(word.strip_prefix(b"-").unwrap_or(word))
        .is_some_and(|(whole, ..)| whole.len() == 1 || whole[0] != b'0')
}

/// What is between the quotes of a string, or any other token as it is.
#[inline(always)]
pub(crate) fn unquoted(token: Token<'_>) -> &[u8] {
    match token {
        [b'"', inside @ .., b'"'] => inside,
        _ => token,
    }
}

/// Microseconds, as a number or a string, to the nearest nanosecond. A double could not hold a
/// Unix time that exactly.
#[inline(always)]
pub(crate) fn nanos(token: Token<'_>) -> Scanned<Nanos> {
    let text = unquoted(token);
    let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let Some((whole, fraction, exponent)) = split_number(text) else {
        let is_number = is_non_finite(text);
        return Err(if is_number { OUT_OF_RANGE } else { Stop::Broken("a time is not a number") });
    };
    let append =
        |number: u64, digit: &u8| number.saturating_mul(10).saturating_add(u64::from(digit - b'0'));
    let wanted = whole.len() as i64 + i64::from(exponent) + 3;
    let magnitude = if exponent == 0 && fraction.len() <= 3 {
        fraction
            .iter()
            .fold(whole.iter().fold(0, append), append)
            .saturating_mul([1000, 100, 10, 1][fraction.len()])
    } else if let Ok(wanted) = usize::try_from(wanted) {
        let mut digits = whole.iter().chain(fraction).chain(std::iter::repeat(&b'0'));
        digits
            .by_ref()
            .take(wanted)
            .fold(0, append)
            .saturating_add((digits.next() >= Some(&b'5')).into())
    } else {
        0
    };
    if magnitude > Event::MAX_TIME as u64 {
        return Err(OUT_OF_RANGE);
    }
    Ok(sign * magnitude as Nanos)
}

/// A string's text, `null` as nothing, and any other token as it was written.
pub(crate) fn decode(token: Token<'_>) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(if token == b"null" { b"" } else { unquoted(token) });
    if !token.starts_with(b"\"") || !text.contains('\\') {
        return text;
    }
    // Read as bytes, serde_json lets control codes and lone surrogates through.
    match serde_json::from_slice::<serde_bytes::ByteBuf>(token) {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned().into(),
        // The producer did not escape this string, as PyTorch on Windows does not. So `\n` is no
        // escape either.
        Err(_) => text.replace("\\\"", "\"").into(),
    }
}

#[inline(always)]
pub(crate) fn copy_string(token: Token<'_>, out: &mut Vec<u8>) {
    if token
        .iter()
        .fold(true, |is_plain, byte| is_plain & (b' '..0x80).contains(byte) & (*byte != b'\\'))
    {
        out.extend_from_slice(token);
    } else {
        text::string(out, &decode(token));
    }
}

/// The keys and values of text that this module has copied: an object, or members behind commas.
pub(crate) fn members(json: &str) -> impl Iterator<Item = (Token<'_>, Token<'_>)> {
    let mut scan = Scan { text: json.as_bytes(), at: usize::from(json.starts_with('{')) };
    std::iter::from_fn(move || {
        scan.peek_past_commas().ok()?;
        let (key, start) = (scan.key().ok()?, scan.at);
        // A number at the very end is whole, since no more text follows.
        let value = scan.token().unwrap_or_else(|_| {
            scan.at = scan.text.len();
            &scan.text[start..]
        });
        Some((key, value))
    })
}

/// The value of the member with this key.
pub(crate) fn member<'a>(json: &'a str, key: &str) -> Option<Token<'a>> {
    members(json).find(|(found, _)| unquoted(found) == key.as_bytes()).map(|(_, value)| value)
}
