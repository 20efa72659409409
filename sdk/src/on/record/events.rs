//! Events that have no duration: plot samples, frame marks and messages.

use std::fmt::{Arguments, Write};
use std::panic::PanicHookInfo;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU32};

use tickscope_ring::Priority;
use tickscope_ring::record::{Code, Record};
use tickscope_wire::{Event, Kind, Level, extra};

use super::blob::{Blob, Entries};
use super::registration::SiteId;
use super::ring::{self, Loss};
use super::site::Site;
use crate::on::state::pauses;
use crate::on::sys;

/// Counts the frame marks of all series. Two that come at the same moment may count as one.
pub(crate) static FRAMES: AtomicU32 = AtomicU32::new(0);

#[inline(always)]
#[doc(hidden)]
pub fn plot(site: SiteId, value: f64) {
    instant(Kind::Plot, site, Event::pack_plot_value(value));
}

#[inline]
#[doc(hidden)]
pub fn frame(site: Option<SiteId>) {
    if site.is_some() {
        FRAMES.store(FRAMES.load(Relaxed).wrapping_add(1), Relaxed);
    }
    mark(site);
}

/// Marks a frame that is none of the program's own rhythm.
#[inline]
pub(crate) fn mark(site: Option<SiteId>) {
    let Some(site) = site else { return pauses::note_skipped_mark() };
    instant(Kind::Frame, site, 0);
}

#[inline]
#[doc(hidden)]
pub fn message(site: SiteId, text: Arguments<'_>) {
    message_at(Level::Info, site, text);
}

#[inline]
#[doc(hidden)]
pub fn trigger(site: SiteId, text: Arguments<'_>) {
    /// When a trigger last took from the room that is kept for the ends of zones.
    static LAST_RESORT: AtomicI64 = AtomicI64::new(0);
    const SECOND: i64 = 1_000_000_000;
    let (code, level) = (Code::instant_with_extra(Kind::Message, site.0), Level::Trigger as u64);
    let mut blob = Blob::new();
    blob.text(extra::TAG_TEXT, |out| out.write_fmt(text));
    // An overload is just the moment to keep, so a trigger that finds no room goes without its text.
    let without_text = || {
        let second = sys::monotonic() / SECOND;
        LAST_RESORT.swap(second, Relaxed) != second
            && Blob::new().finish_as(code, level, Priority::End)
    };
    if !blob.finish(code, level) && !without_text() {
        ring::lose(Loss::Trigger);
    }
}

fn message_at(level: Level, site: SiteId, text: Arguments<'_>) {
    let mut blob = Blob::new();
    blob.text(extra::TAG_TEXT, |out| out.write_fmt(text));
    finish_message(level, site, &blob);
}

pub(crate) fn panic(panic: &PanicHookInfo<'_>) {
    static SITE: Site = Site::__new("", file!(), line!(), None, None);
    if let Some(site) = SITE.__event_id() {
        let text = panic.payload_as_str().unwrap_or("a value that is not text");
        let (file, line) = panic.location().map_or(("", 0), |at| (at.file(), at.line()));
        message_at(Level::Panic, site, format_args!("panicked at {file}:{line}: {text}"));
    }
}

pub(crate) fn finish_message(level: Level, site: SiteId, blob: &Blob) {
    if !blob.finish(Code::instant_with_extra(Kind::Message, site.0), level as u64) {
        ring::lose(Loss::Other);
    }
}

/// Records an event with no duration and no extra bytes, and returns whether there was room.
#[inline(always)]
pub(crate) fn instant(kind: Kind, site: SiteId, value: u64) -> bool {
    let code = Code::instant(kind, site.0);
    ring::write_fast(Record { code, numbers: &[value], blob: &[] }).is_some()
        || instant_slowly(code, value)
}

#[cold]
#[inline(never)]
fn instant_slowly(code: Code, value: u64) -> bool {
    let written = ring::write_slow(Record { code, numbers: &[value], blob: &[] }, Priority::Begin);
    if written.is_none() {
        ring::lose(Loss::Other);
    }
    written.is_some()
}
