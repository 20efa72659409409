//! Removes the fields that should not travel with a trace.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use tickscope_wire::extra::{self, Imported};

use crate::model::json::scan;
use crate::{Catalog, Event, Kind, Trace, query};

/// The key that also stands for the names of machines.
const HOST: &str = "host";
/// The key that also stands for the programs' command lines and the paths of their executables.
const COMMAND: &str = "command";

/// Fails for a key that drops nothing, since a misspelt one would let its field travel.
pub fn check_dropped(trace: &Trace, keys: &[String]) -> Result<()> {
    for key in keys.iter().filter(|key| ![HOST, COMMAND].contains(&&***key)) {
        ensure!(
            query::has_field(trace, key)?,
            "no event has the field `{key}`; {}",
            query::known_keys(&[trace])?
        );
    }
    Ok(())
}

/// The keys to remove. A dot goes into an object of an imported event.
#[derive(Clone, Copy)]
pub(super) struct DroppedFields<'a>(pub &'a [String]);

impl DroppedFields<'_> {
    fn has(self, key: &str) -> bool {
        self.0.iter().any(|dropped| dropped == key)
    }

    /// Whether a top-level member of an imported file goes too.
    pub(super) fn has_attachment(self, key: &str) -> bool {
        self.has(HOST) && key.split('#').next() == Some("host_name")
    }

    pub(super) fn remove_from_catalog(self, catalog: &mut Catalog) {
        for process in &mut catalog.processes {
            if self.has(HOST) {
                process.host.clear();
            }
            process.launch.take_if(|_| self.has(COMMAND));
        }
        for event in catalog.metadata.iter_mut().filter(|_| !self.0.is_empty()) {
            let member = |(key, value)| match str::from_utf8(value) {
                Ok(args) if key == b"\"args\"" => member(key, self.without(args, "").as_bytes()),
                _ => member(key, value),
            };
            event.members = scan::members(&event.members).map(member).collect();
        }
    }

    /// An event's extra bytes without these fields.
    #[inline]
    pub(super) fn remove<'a>(self, event: &Event, extra: &'a [u8]) -> Cow<'a, [u8]> {
        // The fields of these kinds are not the program's.
        if self.0.is_empty()
            || extra.is_empty()
            || event.kind.is_folded()
            || event.kind == Kind::Gap
        {
            return extra.into();
        }
        let is_dropped = |key: &[u8]| self.0.iter().any(|dropped| dropped.as_bytes() == key);
        let (imported, mut kept) = (extra::imported(extra), Vec::new());
        extra::copy_entries(extra, &mut kept, |head| {
            !extra::field_key(head).is_some_and(is_dropped)
        });
        let [args, end_args] =
            &[imported.args, imported.end_args].map(|args| self.without(args, ""));
        Imported { args, end_args, ..imported }.replacing_in(&kept).into()
    }

    /// A JSON value without these members. `prefix` has the keys that lead to it, each with a dot.
    fn without(self, json: &str, prefix: &str) -> String {
        if !json.starts_with('{') || !self.0.iter().any(|dropped| dropped.starts_with(prefix)) {
            return json.into();
        }
        let kept = scan::members(json).filter_map(|(key, value)| {
            let path = format!("{prefix}{}", scan::decode(key));
            let value = || self.without(&String::from_utf8_lossy(value), &format!("{path}."));
            (!self.has(&path)).then(|| member(key, value().as_bytes()))
        });
        format!("{{{}}}", String::from_iter(kept).get(1..).unwrap_or_default())
    }
}

/// A member of an object, behind a comma.
fn member(key: &[u8], value: &[u8]) -> String {
    String::from_utf8_lossy(&[b",", key, b":", value].concat()).into_owned()
}
