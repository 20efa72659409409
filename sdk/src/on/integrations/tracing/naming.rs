//! Spans that share one constant name, and carry their real one in a field.

use std::fmt::Write;

use tickscope_wire::extra::{self, Sink, Value};
use tracing_core::Metadata;

use super::fields::OwnEntries;
use crate::on::record::blob::Entries;

/// The field that names a span of Bevy or of the crate `profiling`, and what follows its value.
#[inline]
fn convention(metadata: &Metadata<'_>) -> Option<(&'static str, &'static str)> {
    match metadata.name() {
        "system" | "schedule" | "sub app" => Some(("name", "")),
        "system_commands" => Some(("name", " (commands)")),
        "function_scope" => Some(("message", "")),
        _ => None,
    }
}

/// Whether it is a span that an engine makes once, and enters again and again.
#[inline]
pub fn is_of_an_engine(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("bevy_")
        || matches!(metadata.name(), "system" | "system_commands")
            && metadata.fields().field("name").is_some()
}

/// Puts a name before a span's fields, if one of `keys` or a convention gives it one. If the span's
/// site could not be named, the constant name goes there.
#[inline]
pub fn with_name(
    fields: OwnEntries,
    metadata: &Metadata<'_>,
    keys: &[String],
    has_site: bool,
) -> OwnEntries {
    let rules = keys.iter().map(|key| (&**key, "")).chain(convention(metadata));
    let mut names = rules.filter_map(|(key, ending)| Some((extra::field(&fields.0, key)?, ending)));
    let constant = || (!has_site).then(|| (Value::Text(metadata.name()), ""));
    let name = names.next().or_else(constant);
    drop(names);
    let Some((name, ending)) = name else { return fields };
    let mut named = OwnEntries::default();
    named.text(extra::TAG_NAME, |text| match name {
        Value::Text(name) => write!(text, "{name}{ending}"),
        Value::Signed(name) => write!(text, "{name}{ending}"),
        Value::Unsigned(name) => write!(text, "{name}{ending}"),
        Value::Float(name) => write!(text, "{name}{ending}"),
        Value::Bool(name) => write!(text, "{name}{ending}"),
    });
    named.put(&fields.0);
    named
}
