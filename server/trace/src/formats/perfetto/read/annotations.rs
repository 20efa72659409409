//! An event's debug annotations, as typed fields. Only objects, arrays and nulls become JSON.

use std::borrow::Cow;

use tickscope_wire::extra::{self, Entry, Link, Value};
use tickscope_wire::folded::FoldedCalls;

use super::sequences::Interned;
use crate::formats::json::member_of;
use crate::formats::perfetto::schema::{
    annotation, interned, nested_value, source_location, task_execution, track_event,
};
use crate::formats::perfetto::wire::{self, Decoded, Field, Malformed};
use crate::formats::perfetto::{THREAD_KEY, UNFINISHED_KEY};
use crate::model::json::scan::Scan;
use crate::model::json::{self, text};
use crate::{Event, Kind};

const MAX_DEPTH: usize = 100;
const TOO_DEEP: Malformed = Malformed("annotations nest deeper than the limit of 100");
/// A short packet may refer to a long interned text many times.
const MAX_LEN: usize = 8 << 20;
const TOO_LONG: Malformed = Malformed("annotations are longer than the limit of 8 MiB");

/// What the annotations of one event hold.
#[derive(Default)]
pub(super) struct Arguments {
    /// The plain annotations, as entries.
    pub fields: Vec<u8>,
    /// The others as a JSON object, or nothing.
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
        self.fields.clear();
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
                    if !self.take_own(&name, annotation)?
                        && !self.take_plain(&name, annotation, interned)?
                    {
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
            if self.len() > MAX_LEN {
                return Err(TOO_LONG);
            }
        }
        self.json.extend((!self.json.is_empty()).then_some(b'}'));
        Ok(())
    }

    pub(super) fn len(&self) -> usize {
        self.fields.len() + self.json.len()
    }

    pub(super) fn add(&mut self, key: &str, value: Value<'_>) {
        Entry::Field(key, value).write(&mut self.fields);
    }

    /// A plain annotation as a text.
    pub(super) fn get(&self, key: &str) -> Option<String> {
        extra::field(&self.fields, key)
            .map(|value| crate::model::field::Field::from(value).to_string())
    }

    /// Takes a plain annotation out.
    pub(super) fn remove(&mut self, key: &str) -> Option<String> {
        let (found, all) = (self.get(key)?, std::mem::take(&mut self.fields));
        extra::copy_entries(&all, &mut self.fields, |head| {
            extra::field_key(head) != Some(key.as_bytes())
        });
        Some(found)
    }

    /// Makes JSON of all, for the kinds of event that both importers read from that.
    pub(super) fn make_json(&mut self) {
        let (mut all, nested) = (Vec::new(), String::from_utf8_lossy(&self.json));
        json::write_arguments(&mut all, &Event::default(), &self.fields, &nested);
        self.json = all.get(json::ARGS.len()..).unwrap_or_default().into();
        self.fields.clear();
    }

    /// The folded calls that were exported as this instant, if that is what it is.
    pub(super) fn folded_calls(&mut self, instant: Event) -> Option<(Event, FoldedCalls)> {
        self.get(Kind::FoldedCalls.traits().value_argument)?;
        self.make_json();
        json::folded_calls(instant, &self.json)
    }

    fn take_plain(
        &mut self,
        name: &str,
        mut annotation: &[u8],
        interned: &Interned,
    ) -> Decoded<bool> {
        while let Some((number, field)) = wire::next_field(&mut annotation)? {
            if with_plain(number, field, interned, |value| self.add(name, value))? {
                return Ok(true);
            }
        }
        Ok(false)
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
                self.add(key, Value::Text(&field.text()?));
            }
        }
        if let Some(line) = wire::find(location, LINE)? {
            self.add("src_line", Value::Unsigned(line.number()?));
        }
        Ok(())
    }

    fn take_own(&mut self, name: &str, annotation: &[u8]) -> Decoded<bool> {
        if name == UNFINISHED_KEY && self.len() == 0 && !self.is_unfinished {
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

/// Lends the value that one field of an annotation holds, and returns whether it holds a plain one.
fn with_plain(
    number: u32,
    field: Field<'_>,
    interned: &Interned,
    lend: impl FnOnce(Value<'_>),
) -> Decoded<bool> {
    use annotation::*;
    match number {
        BOOL => lend(Value::Bool(field.number()? != 0)),
        UNSIGNED => lend(Value::Unsigned(field.number()?)),
        SIGNED => lend(Value::Signed(field.signed()?)),
        FLOAT => lend(Value::Float(field.float()?)),
        POINTER => lend(Value::Text(&format!("{:#x}", field.number()?))),
        TEXT | TEXT_IID => {
            let text = interned
                .text_of(field, (number == TEXT_IID).then_some(interned::ANNOTATION_TEXTS))?;
            lend(Value::Text(Some(&*text).filter(|text| text.len() <= MAX_LEN).ok_or(TOO_LONG)?));
        }
        _ => return Ok(false),
    }
    Ok(true)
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
            JSON => write_json(out, &field.text()?)?,
            NESTED => write_nested(out, field.bytes()?, depth + 1)?,
            _ if with_plain(number, field, interned, |value| text::value(out, value))? => {}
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
