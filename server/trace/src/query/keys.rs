//! Which keys the fields of a trace have.

use std::collections::BTreeSet;

use anyhow::{Result, bail};

use crate::index::Decoder;
use crate::model::field::{self, Field, KeyFilter};
use crate::model::json::scan;
use crate::{Kind, Trace, Window};

/// A message lists no more keys than this, and looks no deeper into objects.
const MAX_LISTED: usize = 40;
const MAX_DEPTH: usize = 3;
const MAX_EXAMPLES: usize = 5;
const SAMPLED_CHUNKS: usize = 32;

/// Fails if some key is in no event of any of the traces, and then lists the keys that exist.
pub fn check_keys(traces: &[&Trace], wanted: &[&str]) -> Result<()> {
    for key in wanted {
        if !traces.iter().try_fold(false, |has, trace| anyhow::Ok(has || has_key(trace, key)?))? {
            bail!("no event has the field `{key}`; {}", known_keys(traces)?);
        }
    }
    Ok(())
}

fn places<'a>(trace: &'a Trace, key: &'a str) -> impl Iterator<Item = Field<'a>> {
    let catalog = trace.catalog();
    (0..catalog.threads.len() as u32)
        .filter_map(move |thread| field::of_place(catalog, thread, key))
}

/// Says in words which events have a key, and with what values. It looks at some chunks from all over the trace.
pub fn where_key_occurs(trace: &Trace, key: &str) -> Result<String> {
    let (mut decoder, filter) = (Decoder::default(), KeyFilter::of_key(key.as_bytes()));
    let chunks =
        Vec::from_iter(trace.chunks_in(Window::ALL).filter(|chunk| chunk.keys.may_hold(filter)));
    let (mut owners, mut values) = (BTreeSet::new(), BTreeSet::new());
    let keep = |set: &mut BTreeSet<String>, item: &dyn Fn() -> String| {
        set.extend((set.len() <= MAX_EXAMPLES).then(item));
    };
    let stride = chunks.len().div_ceil(SAMPLED_CHUNKS).max(1);
    for (number, chunk) in chunks.into_iter().enumerate() {
        if !owners.is_empty() && number % stride != 0 {
            continue;
        }
        for section in trace.sections(chunk, &mut decoder)?.iter().filter(|it| !it.kind.is_folded())
        {
            let kind = if section.kind == Kind::Span { "span" } else { section.kind.traits().name };
            if field::own_key(section.kind) == Some(key) {
                keep(&mut owners, &|| format!("each {kind}"));
            }
            for (row, value) in field::column(section, key) {
                let name = || {
                    format!(
                        "{:.60}",
                        trace.catalog().name(&section.event(row), &section.extra(row))
                    )
                };
                keep(&mut owners, &|| format!("the {kind} `{}`", name()));
                keep(&mut values, &|| format!("`{:.60}`", value.to_string()));
            }
        }
    }
    places(trace, key)
        .for_each(|value| keep(&mut values, &|| format!("`{:.60}`", value.to_string())));
    let listed = |set: BTreeSet<String>| {
        let more = if set.len() > MAX_EXAMPLES { ", and others" } else { "" };
        Vec::from_iter(set.into_iter().take(MAX_EXAMPLES)).join(", ") + more
    };
    Ok(match (owners.is_empty(), values.is_empty()) {
        (true, true) => format!("no event has the field `{key}`"),
        (true, false) => format!("`{key}` has the values {}", listed(values)),
        (false, true) => format!("`{key}` is a field of {}", listed(owners)),
        _ => format!(
            "`{key}` is a field of {}, with values such as {}",
            listed(owners),
            listed(values)
        ),
    })
}

fn has_key(trace: &Trace, key: &str) -> Result<bool> {
    Ok(places(trace, key).next().is_some() || has_field(trace, key)?)
}

/// Whether any event has a field with this key itself.
pub fn has_field(trace: &Trace, key: &str) -> Result<bool> {
    let (mut decoder, filter) = (Decoder::default(), KeyFilter::of_key(key.as_bytes()));
    for chunk in trace.chunks_in(Window::ALL).filter(|chunk| chunk.keys.may_hold(filter)) {
        let sections = trace.sections(chunk, &mut decoder)?;
        if sections.iter().filter(|it| !it.kind.is_folded()).any(|it| {
            field::own_key(it.kind) == Some(key) || field::column(it, key).next().is_some()
        }) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Names the keys that exist, in words.
pub fn known_keys(traces: &[&Trace]) -> Result<String> {
    let (mut keys, mut decoder) = (BTreeSet::new(), Decoder::default());
    for (trace, chunk) in
        traces.iter().flat_map(|trace| trace.chunks_in(Window::ALL).map(move |it| (trace, it)))
    {
        if keys.len() > MAX_LISTED {
            break;
        }
        for section in trace.sections(chunk, &mut decoder)?.iter().filter(|it| !it.kind.is_folded())
        {
            keys.extend(section.field_keys().map(|key| String::from_utf8_lossy(key).into_owned()));
            keys.extend(field::own_key(section.kind).map(String::from));
            section
                .imported_args()
                .for_each(|(_, args)| add_members("", args, MAX_DEPTH, &mut keys));
        }
    }
    let listed =
        keys.iter().take(MAX_LISTED).map(|key| format!("{key:.60}")).collect::<Vec<_>>().join(", ");
    Ok(match keys.len() {
        0 => "no event has any field".into(),
        1..=MAX_LISTED => format!("the fields are {listed}"),
        _ => format!("among the fields are {listed}"),
    })
}

fn add_members(prefix: &str, object: &str, depth: usize, keys: &mut BTreeSet<String>) {
    for (key, value) in scan::members(object).take_while(|_| object.starts_with('{')) {
        let key = format!("{prefix}{}", scan::decode(key));
        match str::from_utf8(value) {
            Ok(inner) if inner.starts_with("{\"") && depth > 1 => {
                add_members(&(key + "."), inner, depth - 1, keys)
            }
            _ => drop(keys.insert(key)),
        }
    }
}
