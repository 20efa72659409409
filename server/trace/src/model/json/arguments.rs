//! An event's fields, as the `args` of JSON.

use tickscope_wire::extra::{self, Entry, Value};
use tickscope_wire::folded::FoldedCalls;

use super::{scan, text};
use crate::model::catalog::LEVELS;
use crate::{Event, Flags, Kind};

pub(crate) const ARGS: &str = r#","args":"#;
/// The first member of the `args` of an unfinished zone.
pub(crate) const UNFINISHED_ARGUMENT: &str = r#""unfinished":true"#;
/// The key of a message's level, where one of its fields is called `level`.
pub(crate) const MOVED_LEVEL: &str = "tickscope.level";

/// The key of the duration of folded calls, which are exported as an instant.
const STRETCH: &str = "stretch_ns";

/// The `args` of an event as JSON, or nothing.
pub fn arguments(event: &Event, extra: &[u8]) -> String {
    let mut out = Vec::new();
    write_arguments(&mut out, event, extra, extra::imported(extra).args);
    String::from_utf8_lossy(out.get(ARGS.len()..).unwrap_or_default()).into_owned()
}

/// Writes `args`, if there are any. The mark of an unfinished event comes first.
pub(crate) fn write_arguments(out: &mut Vec<u8>, event: &Event, extra: &[u8], imported: &str) {
    let is_unfinished = event.flags.any(Flags::UNFINISHED);
    let mut fields = fields_beside(event, extra, imported).peekable();
    if !imported.is_empty() && !is_unfinished && fields.peek().is_none() {
        return [ARGS, imported].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
    }
    let mut separator: &[u8] = br#","args":{"#;
    let mut separate =
        |out: &mut Vec<u8>| out.extend_from_slice(std::mem::replace(&mut separator, b","));
    if is_unfinished {
        separate(out);
        out.extend_from_slice(UNFINISHED_ARGUMENT.as_bytes());
    }
    for (key, value) in fields {
        separate(out);
        text::string(out, key);
        out.push(b':');
        text::value(out, value);
    }
    let members = imported.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
    if !members.unwrap_or(imported).is_empty() {
        separate(out);
        let key = if members.is_some() { "" } else { &ARGS[1..] };
        [key, members.unwrap_or(imported)]
            .iter()
            .for_each(|part| out.extend_from_slice(part.as_bytes()));
    }
    if separator == b"," {
        out.push(b'}');
    }
}

/// An event's value, where its kind shows that as a field, and then its typed fields. What its `imported` arguments
/// tell already is left out.
pub(crate) fn fields_beside<'a>(
    event: &Event,
    extra: &'a [u8],
    imported: &'a str,
) -> impl Iterator<Item = (&'a str, Value<'a>)> {
    let own = match event.kind {
        Kind::Plot => Some(("value", Value::Float(event.plot_value()))),
        Kind::Gap => Some(("dropped_zones", Value::Unsigned(event.value))),
        Kind::Message if extra::field(extra, "level").is_some() => {
            LEVELS.get(event.value as usize).map(|level| (MOVED_LEVEL, Value::Text(level)))
        }
        Kind::Message if event.value != 0 => {
            LEVELS.get(event.value as usize).map(|level| ("level", Value::Text(level)))
        }
        kind => Some((kind.traits().value_argument, Value::Unsigned(event.value)))
            .filter(|(key, _)| !key.is_empty()),
    };
    let fields = extra::entries(extra).filter_map(|entry| match entry {
        Entry::Field(key, value) => Some((key, value)),
        _ => None,
    });
    // Of two fields with one key, the later counts.
    let mut fields: Vec<_> = fields.enumerate().collect();
    fields.sort_by_key(|&(place, (key, _))| (key, std::cmp::Reverse(place)));
    fields.dedup_by_key(|(_, (key, _))| *key);
    fields.sort_by_key(|&(place, _)| place);
    let stretch =
        (event.kind == Kind::FoldedCalls).then_some((STRETCH, Value::Signed(event.duration)));
    let is_plot = event.kind == Kind::Plot;
    let all = own.into_iter().chain(stretch).chain(fields.into_iter().map(|(_, field)| field));
    let is_told =
        move |key| is_plot || imported.starts_with('{') && scan::member(imported, key).is_some();
    all.filter(move |(key, _)| imported.is_empty() || !is_told(key))
}

/// The folded calls that were exported as an instant with these `args`, if that is what it is.
pub(crate) fn folded_calls(instant: Event, args: &[u8]) -> Option<(Event, FoldedCalls)> {
    let first_key = Kind::FoldedCalls.traits().value_argument;
    args.strip_prefix(b"{\"")?.strip_prefix(first_key.as_bytes())?;
    let args = str::from_utf8(args).ok()?;
    let text = |key: &str| scan::member(args, key).map(scan::decode);
    let number = |key: &str| text(key)?.parse::<u64>().ok();
    let calls = FoldedCalls::read(number, text)?;
    let duration = number(STRETCH)?.min((Event::MAX_TIME - instant.start) as u64) as i64;
    Some((Event { kind: Kind::FoldedCalls, value: calls.count(), duration, ..instant }, calls))
}
