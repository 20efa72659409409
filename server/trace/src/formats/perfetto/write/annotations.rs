//! An event's name, site and fields, as the members of a track event.

use tickscope_wire::extra::{self, Value};

use super::sequence::Interner;
use crate::formats::json::member_of;
use crate::formats::perfetto::UNFINISHED_KEY;
use crate::formats::perfetto::schema::{annotation, interned, source_location, track_event};
use crate::formats::perfetto::wire::Message;
use crate::model::field::Number;
use crate::model::json::{fields_beside, scan};
use crate::{Catalog, Event, Flags, Kind};

/// The ids of the kinds' own categories come first, and those of the sites' categories after them.
const KINDS: u64 = 1 << 5;

/// Writes the name, the category and the place in the source.
#[inline]
pub(super) fn write_site(
    out: &mut Message,
    interner: &mut Interner,
    catalog: &Catalog,
    (event, extra): (&Event, &[u8]),
) {
    let (site, iid) = (&catalog.sites[event.site as usize], u64::from(event.site));
    if matches!(event.kind, Kind::Message | Kind::Gap | Kind::Folded)
        || extra::name(extra).is_some()
    {
        out.text(track_event::NAME, catalog.name(event, extra));
    } else if !site.name.is_empty() {
        out.number(track_event::NAME_IID, interner.text(interned::NAMES, iid + 1, &site.name));
    }
    let is_imported = || !extra::imported(extra).members.is_empty();
    let (category, category_iid) = match event.kind.traits().category {
        own if own.is_empty() || event.kind == Kind::Span && is_imported() => {
            (&*site.category, KINDS + iid)
        }
        own => (own, event.kind.number().into()),
    };
    if !category.is_empty() {
        let iid = interner.text(interned::CATEGORIES, category_iid, category);
        out.number(track_event::CATEGORY_IIDS, iid);
    }
    if !site.file.is_empty() {
        if interner.lacks(interned::SOURCE_LOCATIONS, iid + 1) {
            interner.add(interned::SOURCE_LOCATIONS, iid + 1, |location| {
                location.bytes(source_location::FILE, &site.file);
                location.number(source_location::LINE, site.line.into());
            });
        }
        out.number(track_event::SOURCE_LOCATION_IID, iid + 1);
    }
}

/// Writes the mark of an unfinished event, its fields or imported arguments, and its links.
#[inline]
pub(super) fn write_fields(
    out: &mut Message,
    interner: &mut Interner,
    (event, extra): (&Event, &[u8]),
) {
    if event.flags.any(Flags::UNFINISHED) {
        write(out, interner, UNFINISHED_KEY, Value::Bool(true));
    }
    if extra.is_empty() && event.kind == Kind::Zone {
        return;
    }
    let extra::Imported { args, end_args, .. } = extra::imported(extra);
    fields_beside(event, extra, args).for_each(|(key, value)| write(out, interner, key, value));
    // Of two arguments with one key, the end's counts.
    let ending: rustc_hash::FxHashSet<_> = members(end_args).map(|(key, _)| key).collect();
    for (key, value) in members(args).filter(|it| !ending.contains(it.0)).chain(members(end_args)) {
        write_json(out, interner, &scan::decode(key), value);
    }
    for (link, number) in extra::links(extra) {
        write(out, interner, member_of(link), Value::Unsigned(number));
    }
}

/// The members of `args`. Arguments that are no object are given one key.
fn members(args: &str) -> impl Iterator<Item = (&[u8], &[u8])> {
    let is_object = args.starts_with('{');
    let whole =
        (!is_object && !matches!(args, "" | "null")).then_some((&b"args"[..], args.as_bytes()));
    scan::members(if is_object { args } else { "" }).chain(whole)
}

pub(super) fn write(out: &mut Message, interner: &mut Interner, key: &str, value: Value<'_>) {
    annotate(out, interner, key, |out| match value {
        Value::Signed(number) => out.number(annotation::SIGNED, number.cast_unsigned()),
        Value::Unsigned(number) => out.number(annotation::UNSIGNED, number),
        Value::Float(number) => out.float(annotation::FLOAT, number),
        Value::Bool(truth) => out.number(annotation::BOOL, truth.into()),
        Value::Text(text) => out.bytes(annotation::TEXT, text),
    });
}

/// Writes an imported argument. An object or an array stays JSON, which Perfetto takes apart
/// itself. Perfetto crashes on `null` in that form.
fn write_json(out: &mut Message, interner: &mut Interner, key: &str, json: &[u8]) {
    let text = scan::decode(json);
    let value = match json {
        b"null" => return annotate(out, interner, key, |_| {}),
        [b'{' | b'[', ..] => {
            return annotate(out, interner, key, |out| out.bytes(annotation::JSON, json));
        }
        [b'"', ..] => Value::Text(&text),
        b"true" | b"false" => Value::Bool(json == b"true"),
        _ => match Number::parse(&text) {
            Some(Number::Whole(whole)) => (whole.try_into().map(Value::Signed))
                .or(whole.try_into().map(Value::Unsigned))
                .unwrap_or(Value::Float(whole as f64)),
            Some(Number::Float(float)) => Value::Float(float),
            None => Value::Text(&text),
        },
    };
    write(out, interner, key, value);
}

fn annotate(
    out: &mut Message,
    interner: &mut Interner,
    key: &str,
    fill: impl FnOnce(&mut Message),
) {
    out.nested(track_event::ANNOTATIONS, |out| {
        out.number(annotation::NAME_IID, interner.key(interned::ANNOTATION_NAMES, key));
        fill(out);
    });
}
