//! JSON values, spelled so that Perfetto reads them right.

use std::io::Write;

use tickscope_wire::extra::Value;

use crate::Nanos;
use crate::model::catalog::Id;

pub(crate) fn string(out: &mut Vec<u8>, text: &str) {
    // Writing to a vector cannot fail.
    let _ = serde_json::to_writer(&mut *out, text);
    // Perfetto takes the quote in `\\"` for an escaped one, and then rejects the whole file.
    if text.ends_with('\\') {
        out.truncate(out.len() - 2);
        out.extend_from_slice(b"u005c\"");
    }
}

/// Appends a time as microseconds with three decimals, which is exact.
#[inline]
pub(crate) fn micros(out: &mut Vec<u8>, nanos: Nanos) {
    if nanos < 0 {
        out.push(b'-');
    }
    let (whole, part) = (nanos.unsigned_abs() / 1000, (nanos.unsigned_abs() % 1000) as u32);
    integer(out, whole);
    let digit = |number: u32| b'0' + (number % 10) as u8;
    out.extend_from_slice(&[b'.', digit(part / 100), digit(part / 10), digit(part)]);
}

#[inline]
pub(crate) fn integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Appends a float in a form that Perfetto reads: a bare `NaN` hangs it, and more than 18 digits on
/// a side of the point come out wrong.
pub(crate) fn float(out: &mut Vec<u8>, number: f64) {
    let _ = match number.abs() {
        f64::INFINITY if number < 0.0 => write!(out, "\"-Infinity\""),
        f64::INFINITY => write!(out, "\"Infinity\""),
        0.0 | 0.01..1e15 => write!(out, "{number}"),
        size if size.is_nan() => write!(out, "\"NaN\""),
        _ => write!(out, "{number:e}"),
    };
}

pub(crate) fn value(out: &mut Vec<u8>, value: Value<'_>) {
    match value {
        Value::Signed(number) => integer(out, number),
        // Perfetto wraps what is past `i64`; as text it stays exact.
        Value::Unsigned(number) if number > i64::MAX as u64 => string(out, &number.to_string()),
        Value::Unsigned(number) => integer(out, number),
        Value::Float(number) => float(out, number),
        Value::Bool(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
        Value::Text(text) => string(out, text),
    }
}

/// Appends a comma and a member whose value is `id`, or nothing if the id is missing.
pub(crate) fn id_member(out: &mut Vec<u8>, key: &str, id: &Id) {
    if *id != Id::Missing {
        let _ = write!(out, ",\"{key}\":");
    }
    match id {
        Id::Missing => {}
        Id::Number(number) => integer(out, *number),
        Id::Text(text) => string(out, text),
    }
}

/// Appends text that is JSON already. A backslash at the end of a string is respelled, as
/// [`string`] does for Perfetto.
pub(crate) fn verbatim(out: &mut Vec<u8>, json: &str) {
    let mut rest = json.as_bytes();
    while let Some(at) = memchr::memchr(b'\\', rest) {
        let (before, escape) = rest.split_at(at);
        out.extend_from_slice(before);
        let len = escape.len().min(2);
        out.extend_from_slice(if escape.starts_with(br#"\\""#) {
            br"\u005c"
        } else {
            &escape[..len]
        });
        rest = &escape[len..];
    }
    out.extend_from_slice(rest);
}
