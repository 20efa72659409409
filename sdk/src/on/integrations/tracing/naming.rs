//! Spans that share one constant name, and carry their real one in a field.

use std::fmt::Write;

use tickscope_wire::extra::{self, Sink, Value};
use tracing_core::Metadata;

use crate::on::record::blob::Entries;
use crate::on::record::own_entries::OwnEntries;

/// The field that names a span of Bevy or of the crate `profiling`, and what follows its value.
#[inline]
fn convention(metadata: &Metadata<'_>) -> Option<(&'static str, &'static str)> {
    match metadata.name() {
        "system" | "schedule" | "sub app" => Some(("name", "")),
        "system_commands" => Some(("name", " (commands)")),
        // Bevy's shadow passes have an empty name.
        "function_scope" | "" => Some(("message", "")),
        _ => None,
    }
}

/// Whether this is a span that a game engine makes once, and enters again and again.
#[inline]
pub(super) fn is_of_an_engine(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("bevy_")
        || matches!(metadata.name(), "system" | "system_commands")
            && metadata.fields().field("name").is_some()
}

/// Puts a name before a span's fields, if one of `keys` or a convention gives it one. If the span's
/// site could not be named, the constant name goes there.
#[inline(always)]
pub(super) fn add_name(
    fields: &mut OwnEntries,
    metadata: &Metadata<'_>,
    keys: &[String],
    has_site: bool,
) {
    if (!keys.is_empty() || convention(metadata).is_some() || !has_site)
        && let Some(named) = with_name(fields.bytes(), metadata, keys, has_site)
    {
        *fields = named;
    }
}

#[inline(never)]
fn with_name(
    fields: &[u8],
    metadata: &Metadata<'_>,
    keys: &[String],
    has_site: bool,
) -> Option<OwnEntries> {
    let mut rules = keys.iter().map(|key| (&**key, "")).chain(convention(metadata));
    let name = rules.find_map(|(key, ending)| Some((extra::field(fields, key)?, ending)));
    let (name, ending) = name.or((!has_site).then(|| (Value::Text(metadata.name()), "")))?;
    let mut named = OwnEntries::new();
    named.text(extra::TAG_NAME, |text| match name {
        Value::Text(name) => write!(text, "{name}{ending}"),
        Value::Signed(name) => write!(text, "{name}{ending}"),
        Value::Unsigned(name) => write!(text, "{name}{ending}"),
        Value::Float(name) => write!(text, "{name}{ending}"),
        Value::Bool(name) => write!(text, "{name}{ending}"),
    });
    named.put(fields);
    Some(named)
}
