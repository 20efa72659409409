//! Events that are a moment, not a stretch.

use std::fmt::{Arguments, Write};

use tickscope_ring::Priority;
use tickscope_ring::record::{Code, Record};
use tickscope_wire::{Event, Kind, Level, extra};

use super::blob::{Blob, Entries};
use super::local::{self, Loss};
use super::registration::SiteId;

#[inline(always)]
#[doc(hidden)]
pub fn plot(site: SiteId, value: f64) {
    instant(Kind::PLOT, site, Event::pack_plot_value(value));
}

#[inline]
#[doc(hidden)]
pub fn frame(site: SiteId) {
    instant(Kind::FRAME, site, 0);
}

#[inline]
#[doc(hidden)]
pub fn message(site: SiteId, text: Arguments<'_>) {
    message_at(Level::Info, site, text);
}

pub fn message_at(level: Level, site: SiteId, text: Arguments<'_>) {
    let mut blob = Blob::new();
    blob.text(extra::TAG_TEXT, |out| out.write_fmt(text));
    finish_message(level, site, &blob);
}

pub fn finish_message(level: Level, site: SiteId, blob: &Blob) {
    if !blob.finish(Code::instant_with_extra(Kind::MESSAGE, site.0), level as u64) {
        local::lose(Loss::Other);
    }
}

/// Returns whether it was recorded.
#[inline(always)]
pub fn instant(kind: Kind, site: SiteId, value: u64) -> bool {
    let code = Code::instant(kind, site.0);
    local::write_fast(Record { code, numbers: &[value], blob: &[] }).is_some()
        || instant_slowly(code, value)
}

#[cold]
#[inline(never)]
fn instant_slowly(code: Code, value: u64) -> bool {
    let written = local::write_slow(Record { code, numbers: &[value], blob: &[] }, Priority::Begin);
    if written.is_none() {
        local::lose(Loss::Other);
    }
    written.is_some()
}
