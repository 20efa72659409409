//! `tracing`'s events as messages and frame marks.

use std::fmt::Write;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use tickscope_wire::{Level, extra};
use tracing_core::Event;
use tracing_log::NormalizeEvent;

use super::fields::Fields;
use super::{describe, site};
use crate::on::record::blob::{Blob, Entries};
use crate::on::record::events;
use crate::on::record::registration::keyed;
use crate::on::record::ring::Loss;
use crate::on::record::site::Site;
use crate::types::value::Value;

/// Bevy and the crate `profiling` mark frames this way.
pub(super) fn is_frame_mark(event: &Event<'_>) -> bool {
    event.metadata().fields().field("tracy.frame_mark").is_some()
}

pub(super) fn record(event: &Event<'_>) {
    let has_field = |key: &str| event.metadata().fields().field(key).is_some();
    if is_frame_mark(event) {
        static FRAME: Site = Site::__new("frame", "", 0, None, None);
        return events::frame(FRAME.__event_id());
    }
    // All lines of the crate `log` share a few call sites, and carry their own in fields.
    let of_log = event.normalized_metadata();
    let metadata = of_log.as_ref().unwrap_or(event.metadata());
    let site = match &of_log {
        Some(line) => {
            let place = FxBuildHasher.hash_one((line.file(), line.line()));
            keyed([place, 1], Loss::Other, || describe(line, ""))
        }
        None => site(event.metadata(), Loss::Other),
    };
    let Some(site) = site else { return };
    let level = match *metadata.level() {
        tracing_core::Level::ERROR => Level::Error,
        tracing_core::Level::WARN => Level::Warn,
        tracing_core::Level::INFO => Level::Info,
        tracing_core::Level::DEBUG => Level::Debug,
        _ => Level::Trace,
    };
    let mut blob = Blob::new();
    let mut fields = Fields { sink: &mut blob, wants_text: true, is_from_log: of_log.is_some() };
    event.record(&mut fields);
    if fields.wants_text {
        blob.text(extra::TAG_TEXT, |text| text.write_str(metadata.name()));
    }
    let key = if has_field("target") { "tickscope.target" } else { "target" };
    blob.field(key, Value::Text(metadata.target()));
    events::finish_message(level, site, &blob);
}
