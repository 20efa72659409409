//! The fields of `tracing`'s spans and events, as entries.

use std::fmt::{Debug, Write};

use tickscope_wire::extra::{self, Entry, Sink};
use tracing_core::field::{Field, Visit};

use crate::on::record::blob::Entries;
use crate::on::record::own_entries::OwnEntries;
use crate::types::value::Value;

/// Adds the fields of a span's attributes or of a later record, which `visit` goes through.
#[inline(always)]
pub(super) fn collect(entries: &mut OwnEntries, visit: impl FnOnce(&mut dyn Visit)) {
    visit(&mut Fields { sink: entries, wants_text: false, is_from_log: false });
}

/// The fields of `old` that `new` does not replace, and then those.
pub(super) fn updated(old: &OwnEntries, new: &OwnEntries) -> OwnEntries {
    let is_kept = |entry: &Entry<'_>| matches!(entry, Entry::Field(key, _) if extra::field(new.bytes(), key).is_none());
    let mut all = OwnEntries::new();
    extra::entries(old.bytes()).filter(is_kept).for_each(|entry| entry.write(&mut all));
    all.put(new.bytes());
    all
}

pub(super) struct Fields<'a, S> {
    pub sink: &'a mut S,
    /// Whether the field `message` is still to become the event's text.
    pub wants_text: bool,
    /// Whether the event is a line of the crate `log`, whose `log.*` fields only carry its
    /// metadata.
    pub is_from_log: bool,
}

impl<S: Sink> Fields<'_, S> {
    #[inline]
    fn is_metadata(&self, field: &Field) -> bool {
        self.is_from_log && field.name().starts_with("log.")
    }

    #[inline(always)]
    fn put(&mut self, field: &Field, value: Value<'_>) {
        if !self.is_metadata(field) {
            self.sink.field(field.name(), value);
        }
    }
}

impl<S: Sink> Visit for Fields<'_, S> {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" && std::mem::take(&mut self.wants_text) {
            self.sink.text(extra::TAG_TEXT, |text| write!(text, "{value:?}"));
        } else if !self.is_metadata(field) {
            self.sink.text_field(field.name(), |text| write!(text, "{value:?}"));
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match self.wants_text {
            true => self.record_debug(field, &format_args!("{value}")),
            false => self.put(field, Value::Text(value)),
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field, Value::Signed(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field, Value::Unsigned(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.put(field, Value::Float(value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.put(field, Value::Bool(value));
    }
}
