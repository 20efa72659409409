//! The value of a field, whether it was recorded or is a member of an imported event's `args`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use tickscope_wire::columns::Section;
use tickscope_wire::extra::{self, Value};

use super::catalog::Id;
use super::json::{self, scan};
use crate::{Catalog, Event, Kind};

/// A number that compares exactly with any other.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Whole(i128),
    Float(f64),
}

impl Number {
    pub(crate) fn parse(text: &str) -> Option<Number> {
        let float = || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Number::Float);
        text.parse().ok().map(Number::Whole).or_else(float)
    }

    pub(crate) fn compare(self, other: Number) -> Option<Ordering> {
        match (self, other) {
            (Number::Whole(a), Number::Whole(b)) => Some(a.cmp(&b)),
            // A field that was an `f32` equals the digits that it was written with.
            (Number::Float(a), Number::Float(b))
                if a == f64::from(b as f32) && b.fract() != 0.0 =>
            {
                Some(Ordering::Equal)
            }
            (Number::Float(a), Number::Float(b)) => a.partial_cmp(&b),
            (Number::Whole(a), Number::Float(b)) => {
                (!b.is_nan()).then(|| a.cmp(&(b.floor() as i128)).then(b.floor().total_cmp(&b)))
            }
            (Number::Float(_), Number::Whole(_)) => other.compare(self).map(Ordering::reverse),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Field<'a> {
    Number(Number),
    /// A text. A bool, an array or an object counts as the text of its JSON.
    Text(Cow<'a, str>),
}

/// What sorts the values of a field: numbers by their size, and then texts.
pub fn group_order(group: &Option<String>) -> impl Ord + use<'_> {
    let number = group.as_deref().and_then(Number::parse).map(|number| {
        let (whole, fraction) = match number {
            Number::Whole(whole) => (whole, 0.0),
            Number::Float(float) => (float.floor() as i128, float - float.floor()),
        };
        (whole, fraction.to_bits())
    });
    (group.is_some(), number.is_none(), number, group)
}

impl Field<'_> {
    /// The number that the field is. Some programs write their numbers as texts.
    #[inline]
    pub(crate) fn as_number(&self) -> Option<Number> {
        match self {
            Field::Number(number) => Some(*number),
            Field::Text(text) => Number::parse(text),
        }
    }

    #[inline]
    pub(crate) fn as_whole(&self) -> Option<i64> {
        let Field::Number(Number::Whole(whole)) = *self else { return None };
        whole.try_into().ok()
    }
}

impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Field::Number(Number::Whole(whole)) => f.write_str(itoa::Buffer::new().format(*whole)),
            Field::Number(Number::Float(float)) => float.fmt(f),
            Field::Text(text) => f.write_str(text),
        }
    }
}

impl<'a> From<Value<'a>> for Field<'a> {
    #[inline]
    fn from(value: Value<'a>) -> Field<'a> {
        match value {
            Value::Signed(number) => Field::Number(Number::Whole(number.into())),
            Value::Unsigned(number) => Field::Number(Number::Whole(number.into())),
            Value::Float(number) => Field::Number(Number::Float(number)),
            Value::Bool(truth) => Field::Text(if truth { "true" } else { "false" }.into()),
            Value::Text(text) => Field::Text(text.into()),
        }
    }
}

/// The member of a JSON object. A dot in `key` goes into an object, unless a member has that name.
pub(crate) fn member<'a>(object: &'a str, key: &str) -> Option<Field<'a>> {
    if !object.starts_with('{') {
        return None;
    }
    scan::members(object).find_map(|(name, value)| {
        let rest = key.strip_prefix(&*scan::decode(name))?;
        let text = str::from_utf8(value).ok()?;
        match rest.strip_prefix('.') {
            Some(inner) => member(text, inner),
            None if !rest.is_empty() || text == "null" => None,
            None => Some(
                Number::parse(text).map_or_else(|| Field::Text(scan::decode(value)), Field::Number),
            ),
        }
    })
}

/// Lends the field of an event that has this key.
pub(crate) fn with_field<T>(
    event: &Event,
    extra: &[u8],
    key: &str,
    lend: impl FnOnce(Field<'_>) -> T,
) -> Option<T> {
    if own_key(event.kind) == Some(key) {
        return member(&json::arguments(event, extra), key).map(lend);
    }
    let imported = || {
        let imported = extra::imported(extra);
        member(imported.end_args, key).or_else(|| member(imported.args, key))
    };
    extra::field(extra, key).map(Field::from).or_else(imported).map(lend)
}

/// The fields with this key of a section of zones, spans or frames, each with its row. Of two for
/// one row, the later counts.
#[inline]
pub(crate) fn column<'a>(
    section: &'a Section,
    key: &'a str,
) -> impl Iterator<Item = (usize, Field<'a>)> {
    let imported =
        section.imported_args().filter_map(move |(row, args)| Some((row, member(args, key)?)));
    section.fields(key).map(|(row, value)| (row, value.into())).chain(imported)
}

/// The keys that tell where an event happened, unless it has a field of that name.
pub(crate) const PLACE_KEYS: [&str; 6] = ["thread", "process", "host", "rank", "tid", "pid"];

/// What one of [`PLACE_KEYS`] is for a thread's events. A thread or a process that has no name goes by its id.
pub(crate) fn of_place<'a>(catalog: &'a Catalog, thread: u32, key: &str) -> Option<Field<'a>> {
    let (process, thread) = (catalog.process_of(thread), &catalog.threads[thread as usize]);
    let name = |name: &'a str| (!name.is_empty()).then(|| Field::Text(name.into()));
    let id = |id: &'a Id| match id {
        Id::Missing => None,
        Id::Number(number) => Some(Value::Signed(*number).into()),
        Id::Text(text) => name(text),
    };
    match key {
        "thread" => name(&thread.name).or(id(&thread.tid)),
        "process" => name(&process.name).or(id(&process.pid)),
        "host" => name(&process.host),
        "rank" => process.rank.map(|rank| Value::Unsigned(rank.into()).into()),
        "tid" => id(&thread.tid),
        "pid" => id(&process.pid),
        _ => None,
    }
}

/// The key under which events of a kind show their value among their fields.
pub(crate) fn own_key(kind: Kind) -> Option<&'static str> {
    match kind {
        Kind::Plot => Some("value"),
        Kind::Message => Some("level"),
        _ => Some(kind.traits().value_argument).filter(|key| !key.is_empty()),
    }
}

/// A set of keys that may take others for its members, but never misses one.
#[derive(Clone, Copy, Debug, Default, PartialEq, bincode::Encode, bincode::Decode)]
pub(crate) struct KeyFilter(u64);

impl KeyFilter {
    pub(crate) fn of_key(key: &[u8]) -> KeyFilter {
        KeyFilter(1 << (FxBuildHasher.hash_one(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 58))
    }

    /// The keys of a section's fields. Imported `args` are not read for this, and so may have any
    /// key.
    pub(crate) fn of_section(section: &Section) -> KeyFilter {
        let keys = section.field_keys().chain(own_key(section.kind).map(str::as_bytes));
        let imported = KeyFilter(if section.has_imported_args() { u64::MAX } else { 0 });
        keys.map(KeyFilter::of_key).fold(imported, KeyFilter::with)
    }

    pub(crate) fn with(self, other: KeyFilter) -> KeyFilter {
        KeyFilter(self.0 | other.0)
    }

    pub(crate) fn may_hold(self, other: KeyFilter) -> bool {
        self.with(other) == self
    }
}
