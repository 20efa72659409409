//! Streams an event's extra bytes into the ring through a small buffer on the stack.

use std::fmt;

use tickscope_ring::Priority;
use tickscope_ring::record::{self, Code, MAX_BLOB_PART, Record};
use tickscope_wire::extra::{self, Entry, Sink, TEXT_END};

use super::ring;
use crate::on::state::prefix;
use crate::types::value::Value;

/// The longest message, run-time name or text field. A longer one is cut, and ends in `…`.
const MAX_TEXT: usize = 64 << 10;
/// The most bytes of fields in one call.
const MAX_BLOB: usize = 256 << 10;

pub(crate) struct Blob {
    buffer: [[u8; 8]; MAX_BLOB_PART / 8],
    buffered: usize,
    /// Bytes that went ahead in leading parts.
    ahead: usize,
    is_broken: bool,
    /// The priority of the leading parts, and that with which [`Blob::finish`] writes.
    priority: Priority,
}

impl Blob {
    #[inline(always)]
    pub(crate) fn new() -> Blob {
        Blob::with_priority(Priority::Begin)
    }

    #[inline(always)]
    pub(crate) fn with_priority(priority: Priority) -> Blob {
        Blob { buffer: [[0; 8]; _], buffered: 0, ahead: 0, is_broken: false, priority }
    }

    /// Writes the record that the blob belongs to. Returns whether all of it is in the ring.
    #[inline]
    pub(crate) fn finish(&self, code: Code, value: u64) -> bool {
        self.finish_as(code, value, self.priority)
    }

    /// Does what [`Blob::finish`] does, with a choice of priority.
    #[inline]
    pub(crate) fn finish_as(&self, code: Code, value: u64, priority: Priority) -> bool {
        let is_written = !self.is_broken && self.write(code, value, priority);
        if !is_written && self.ahead > 0 {
            self.withdraw();
        }
        is_written
    }

    #[inline]
    fn write(&self, code: Code, value: u64, priority: Priority) -> bool {
        let numbers = &[value, record::blob_lengths(self.buffered, self.ahead)];
        let blob = &self.buffer[..self.buffered.div_ceil(8)];
        ring::write(Record { code, numbers, blob }, priority).is_some()
    }

    /// Lets the worker forget the leading parts.
    #[cold]
    fn withdraw(&self) {
        let numbers = &[record::WITHDRAWN, record::blob_lengths(0, self.ahead)];
        ring::write(Record { code: Code::PART, numbers, blob: &[] }, Priority::End);
    }

    #[cold]
    fn put_in_parts(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_broken {
            if self.buffered == MAX_BLOB_PART {
                self.is_broken =
                    self.ahead >= MAX_BLOB || !self.write(Code::PART, 0, self.priority);
                self.ahead += if self.is_broken { 0 } else { self.buffered };
                self.buffered = 0;
            }
            let (part, rest) = bytes.split_at(bytes.len().min(MAX_BLOB_PART - self.buffered));
            self.put(part);
            bytes = rest;
        }
    }
}

/// Entries whose texts are cut to their limit.
pub(crate) trait Entries: Sink + Sized {
    /// Adds an entry with this tag, whose text `write` produces.
    fn text(&mut self, tag: u8, write: impl FnOnce(&mut Text<'_, Self>) -> fmt::Result) {
        self.put(&[tag]);
        end_with_text(self, write);
    }

    /// Adds a field whose text `write` produces.
    #[cold]
    fn text_field(&mut self, key: &str, write: impl FnOnce(&mut Text<'_, Self>) -> fmt::Result) {
        self.put(&[extra::TAG_TEXT_FIELD]);
        self.put_text(key);
        end_with_text(self, write);
    }

    #[inline(always)]
    fn field(&mut self, key: &str, value: Value<'_>) {
        let value = match value {
            Value::Signed(number) => extra::Value::Signed(number),
            Value::Unsigned(number) => extra::Value::Unsigned(number),
            Value::Float(number) => extra::Value::Float(number),
            Value::Bool(truth) => extra::Value::Bool(truth),
            Value::Text(text) if text.len() > MAX_TEXT => {
                return self.text_field(key, |out| fmt::Write::write_str(out, text));
            }
            Value::Text(text) => extra::Value::Text(text),
            Value::Shown(value) => {
                return self
                    .text_field(key, |out| fmt::Write::write_fmt(out, format_args!("{value}")));
            }
        };
        Entry::Field(key, value).write(self);
    }
}

impl<S: Sink> Entries for S {}

fn end_with_text<S: Sink>(sink: &mut S, write: impl FnOnce(&mut Text<'_, S>) -> fmt::Result) {
    // A `Display` that fails leaves what it wrote up to then.
    let _ = write(&mut Text { sink, room: Some(MAX_TEXT) });
    sink.put(&[TEXT_END]);
}

impl Sink for Blob {
    #[inline(always)]
    fn put(&mut self, bytes: &[u8]) {
        match self.buffer.as_flattened_mut().get_mut(self.buffered..self.buffered + bytes.len()) {
            Some(room) => {
                room.copy_from_slice(bytes);
                self.buffered += bytes.len();
            }
            None => self.put_in_parts(bytes),
        }
    }
}

/// The text of one entry, while it is being formatted.
pub(crate) struct Text<'a, S> {
    sink: &'a mut S,
    /// `None` once the text has been cut.
    room: Option<usize>,
}

impl<S: Sink> fmt::Write for Text<'_, S> {
    /// Never fails: some `Display` implementations unwrap the result.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if let Some(room) = self.room {
            self.sink.put(prefix(text, room).as_bytes());
            self.room = room.checked_sub(text.len());
            if self.room.is_none() {
                self.sink.put("…".as_bytes());
            }
        }
        Ok(())
    }
}
