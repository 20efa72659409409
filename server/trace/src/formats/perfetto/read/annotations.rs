//! An event's debug annotations, as the `args` of JSON.

use std::borrow::Cow;

use tickscope_wire::extra::{Link, Value};

use super::sequences::Interned;
use crate::formats::json::member_of;
use crate::formats::perfetto::schema::{
    annotation, interned, nested_value, source_location, task_execution, track_event,
};
use crate::formats::perfetto::wire::{self, Decoded, Field, Malformed};
use crate::formats::perfetto::{THREAD_KEY, UNFINISHED_KEY};
use crate::model::json::scan::Scan;
use crate::model::json::text;

const MAX_DEPTH: usize = 100;
const TOO_DEEP: Malformed = Malformed("annotations nest deeper than the limit of 100");
/// A short packet may refer to a long interned text many times.
const MAX_LEN: usize = 8 << 20;
const TOO_LONG: Malformed = Malformed("annotations are longer than the limit of 8 MiB");

/// What the annotations of one event hold.
#[derive(Default)]
pub(super) struct Arguments {
    /// The annotations as a JSON object, or nothing.
    pub json: Vec<u8>,
    /// The links, as entries. tickscope's own export tells these, `tid` and `is_unfinished` through
    /// annotations.
    pub links: Vec<u8>,
    pub tid: Option<i64>,
    pub is_unfinished: bool,
}

impl Arguments {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.json.clear();
        self.links.clear();
        (self.tid, self.is_unfinished) = (None, false);
    }

    /// Adds the annotations of a track event.
    pub(super) fn read(&mut self, mut event: &[u8], interned: &Interned) -> Decoded<()> {
        while let Some((number, field)) = wire::next_field(&mut event)? {
            match number {
                track_event::ANNOTATIONS => {
                    let annotation = field.bytes()?;
                    let name = name(annotation, interned)?;
                    if !self.take_own(&name, annotation)? {
                        self.key(&name);
                        write_value(&mut self.json, annotation, interned, 0)?;
                    }
                }
                track_event::TASK_EXECUTION => {
                    let iid = wire::find_number(field.bytes()?, task_execution::POSTED_FROM_IID)?;
                    self.add_origin(interned.message(interned::SOURCE_LOCATIONS, iid))?;
                }
                _ => {}
            }
            if self.json.len() > MAX_LEN {
                return Err(TOO_LONG);
            }
        }
        self.json.extend((!self.json.is_empty()).then_some(b'}'));
        Ok(())
    }

    /// Adds a text to an object that has been closed already.
    pub(super) fn add_text(&mut self, key: &str, value: &str) {
        self.json.pop();
        self.key(key);
        text::string(&mut self.json, value);
        self.json.push(b'}');
    }

    fn key(&mut self, key: &str) {
        self.json.push(if self.json.is_empty() { b'{' } else { b',' });
        text::string(&mut self.json, key);
        self.json.push(b':');
    }

    /// Where a task was posted from, under the keys that Chrome's JSON has for it.
    fn add_origin(&mut self, location: &[u8]) -> Decoded<()> {
        use source_location::*;
        for (key, number) in [("src_file", FILE), ("src_func", FUNCTION)] {
            if let Some(field) = wire::find(location, number)? {
                self.key(key);
                text::string(&mut self.json, &field.text()?);
            }
        }
        if let Some(line) = wire::find(location, LINE)? {
            self.key("src_line");
            text::integer(&mut self.json, line.number()?);
        }
        Ok(())
    }

    fn take_own(&mut self, name: &str, annotation: &[u8]) -> Decoded<bool> {
        if name == UNFINISHED_KEY && self.json.is_empty() && !self.is_unfinished {
            self.is_unfinished = wire::find_number(annotation, annotation::BOOL)? != 0;
            return Ok(self.is_unfinished);
        }
        let link = Link::ALL.into_iter().find(|&link| member_of(link) == name);
        if link.is_none() && name != THREAD_KEY {
            return Ok(false);
        }
        let Some(field) = wire::find(annotation, annotation::UNSIGNED)? else { return Ok(false) };
        match link {
            Some(link) => link.write(field.number()?, &mut self.links),
            None => self.tid = Some(field.signed()?),
        }
        Ok(true)
    }
}

fn name<'a>(mut annotation: &'a [u8], interned: &'a Interned) -> Decoded<Cow<'a, str>> {
    while let Some((number, field)) = wire::next_field(&mut annotation)? {
        if let annotation::NAME | annotation::NAME_IID = number {
            let table = (number == annotation::NAME_IID).then_some(interned::ANNOTATION_NAMES);
            return interned.text_of(field, table);
        }
    }
    Ok("".into())
}

fn write_value(
    out: &mut Vec<u8>,
    mut message: &[u8],
    interned: &Interned,
    depth: usize,
) -> Decoded<()> {
    use annotation::*;
    if depth > MAX_DEPTH || out.len() > MAX_LEN {
        return Err(if depth > MAX_DEPTH { TOO_DEEP } else { TOO_LONG });
    }
    // The field of the object or array that is being written. A value is of one sort only.
    let mut list = None;
    while let Some((number, field)) = wire::next_field(&mut message)? {
        match number {
            ENTRIES | ITEMS if list.is_none_or(|list| list == number) => {
                let opener = if number == ENTRIES { b'{' } else { b'[' };
                out.push(if list.replace(number).is_none() { opener } else { b',' });
                if number == ENTRIES {
                    text::string(out, &name(field.bytes()?, interned)?);
                    out.push(b':');
                }
                write_value(out, field.bytes()?, interned, depth + 1)?;
                continue;
            }
            _ if list.is_some() => continue,
            BOOL => text::value(out, Value::Bool(field.number()? != 0)),
            UNSIGNED => text::value(out, Value::Unsigned(field.number()?)),
            SIGNED => text::integer(out, field.signed()?),
            FLOAT => text::float(out, field.float()?),
            POINTER => text::string(out, &format!("{:#x}", field.number()?)),
            TEXT | TEXT_IID => {
                let table = (number == TEXT_IID).then_some(interned::ANNOTATION_TEXTS);
                write_text(out, &interned.text_of(field, table)?)?;
            }
            JSON => write_json(out, &field.text()?)?,
            NESTED => write_nested(out, field.bytes()?, depth + 1)?,
            _ => continue,
        }
        return Ok(());
    }
    out.extend_from_slice(match list {
        Some(ENTRIES) => b"}",
        Some(_) => b"]",
        None => b"null",
    });
    Ok(())
}

fn write_text(out: &mut Vec<u8>, text: &str) -> Decoded<()> {
    (text.len() <= MAX_LEN).then(|| text::string(out, text)).ok_or(TOO_LONG)
}

/// Writes JSON that an annotation holds. Text that is no JSON after all is kept as a string.
fn write_json(out: &mut Vec<u8>, json: &str) -> Decoded<()> {
    if json.len() > MAX_LEN {
        return Err(TOO_LONG);
    }
    // A scan takes a number at the very end for one that is cut off.
    let (padded, start) = (format!("{json} "), out.len());
    let mut scan = Scan::new(padded.as_bytes());
    if scan.copy_value(out).is_err() || scan.peek().is_ok() {
        out.truncate(start);
        text::string(out, json);
    }
    Ok(())
}

/// Writes the older form of objects and arrays, in which keys and values are two lists.
fn write_nested(out: &mut Vec<u8>, message: &[u8], depth: usize) -> Decoded<()> {
    use nested_value::*;
    if depth > MAX_DEPTH || out.len() > MAX_LEN {
        return Err(if depth > MAX_DEPTH { TOO_DEEP } else { TOO_LONG });
    }
    let (list, brackets) = match wire::find_number(message, TYPE)? {
        OBJECT => (VALUES, b"{}"),
        ARRAY => (ITEMS, b"[]"),
        _ => return write_leaf(out, message),
    };
    let (mut keys, mut values, mut is_first) = (message, message, true);
    out.push(brackets[0]);
    while let Some(value) = wire::next_of(&mut values, list)? {
        out.extend((!std::mem::take(&mut is_first)).then_some(b','));
        if list == VALUES {
            write_text(out, &wire::next_of(&mut keys, KEYS)?.map_or(Ok("".into()), Field::text)?)?;
            out.push(b':');
        }
        write_nested(out, value.bytes()?, depth + 1)?;
    }
    out.push(brackets[1]);
    Ok(())
}

fn write_leaf(out: &mut Vec<u8>, mut message: &[u8]) -> Decoded<()> {
    use nested_value::*;
    while let Some((number, field)) = wire::next_field(&mut message)? {
        match number {
            SIGNED => text::integer(out, field.signed()?),
            FLOAT => text::float(out, field.float()?),
            BOOL => text::value(out, Value::Bool(field.number()? != 0)),
            TEXT => write_text(out, &field.text()?)?,
            _ => continue,
        }
        return Ok(());
    }
    out.extend_from_slice(b"null");
    Ok(())
}
