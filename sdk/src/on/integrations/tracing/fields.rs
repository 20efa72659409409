//! The fields of `tracing`'s spans and events, as entries.

use std::fmt::{Debug, Write};

use tickscope_wire::extra::{self, Entry, Sink};
use tracing_core::field::{Field, Visit};

use crate::on::record::blob::Entries;
use crate::on::state::thread::as_own;
use crate::types::value::Value;

/// Entries in memory that is the SDK's own.
#[derive(Default)]
pub struct OwnEntries(pub Vec<u8>);

impl OwnEntries {
    /// Those of a span's attributes or of a later record, which `visit` goes through.
    #[inline]
    pub fn of(visit: impl FnOnce(&mut dyn Visit)) -> OwnEntries {
        let mut entries = OwnEntries::default();
        visit(&mut Fields { sink: &mut entries, wants_text: false, is_from_log: false });
        entries
    }

    /// These fields, behind those of `old` that they do not replace.
    pub fn after(&self, old: &OwnEntries) -> OwnEntries {
        let is_kept = |entry: &Entry<'_>| matches!(entry, Entry::Field(key, _) if extra::field(&self.0, key).is_none());
        let mut all = OwnEntries::default();
        extra::entries(&old.0).filter(is_kept).for_each(|entry| entry.write(&mut all));
        all.put(&self.0);
        all
    }
}

impl Sink for OwnEntries {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        if self.0.capacity() - self.0.len() < bytes.len() {
            as_own(|| self.0.reserve(bytes.len().max(96)));
        }
        self.0.extend_from_slice(bytes);
    }
}

impl Drop for OwnEntries {
    #[inline]
    fn drop(&mut self) {
        if self.0.capacity() > 0 {
            as_own(|| self.0 = Vec::new());
        }
    }
}

pub struct Fields<'a, S> {
    pub sink: &'a mut S,
    /// The field `message` is to be the text.
    pub wants_text: bool,
    /// The event is a line of the crate `log`, whose `log.*` fields only carry its metadata.
    pub is_from_log: bool,
}

impl<S: Sink> Fields<'_, S> {
    #[inline]
    fn is_metadata(&self, field: &Field) -> bool {
        self.is_from_log && field.name().starts_with("log.")
    }

    #[inline]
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
