//! The functions that `tickscope.h` declares. None of them panics.
//!
//! # Safety
//!
//! A site is a static that one of the header's macros made. Any other pointer to text is null, or
//! ends in a zero byte.
#![cfg(feature = "tracing-enabled")]
#![allow(unsafe_code, missing_docs, clippy::missing_safety_doc)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{self, Write};
use std::time::Duration;

use tickscope::__private::{self as sdk, PlotStyle, Unit, foreign};

/// A pointer to text, which the caller has promised to be null or to end in a zero byte.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: only a C caller can make one, with that promise, and none is kept past its call.
        if self.0.is_null() { b"" } else { unsafe { CStr::from_ptr(self.0) }.to_bytes() }
    }

    /// A name ends before its first byte that is not UTF-8.
    fn name<'a>(self) -> &'a str {
        self.bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }
}

impl fmt::Display for Text {
    /// `from_utf8_lossy` would allocate.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().utf8_chunks().try_for_each(|chunk| {
            f.write_str(chunk.valid())?;
            chunk.invalid().first().map_or(Ok(()), |_| f.write_char(char::REPLACEMENT_CHARACTER))
        })
    }
}

#[repr(C)]
pub struct Site {
    name: Text,
    file: Text,
    line: u32,
    color: u32,
    registration: foreign::Registration,
}

fn color(given: u32) -> Option<u32> {
    (given <= 0xff_ffff).then_some(given)
}

macro_rules! id {
    ($site:expr, $is_zone:expr) => {
        foreign::site_id(&$site.registration, $is_zone, || {
            ($site.name.name(), $site.file.name(), $site.line, color($site.color))
        })
    };
}

/// What the header needs to write a zone itself. It has the layout of both.
#[repr(C)]
pub struct Thread {
    slot: *const c_void,
    gate: *const c_void,
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_find_thread_2(thread: &mut Thread) {
    (thread.slot, thread.gate) = foreign::hot_path_addresses();
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_begin(site: &Site) -> u32 {
    id!(site, true).map_or(0, foreign::begin_zone)
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_end(zone: u32) {
    foreign::end_zone(zone);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_plot(site: &Site, value: f64) {
    id!(site, false).into_iter().for_each(|id| sdk::plot(id, value));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_plot_config(
    name: Text,
    unit: c_int,
    step: c_int,
    fill: c_int,
    rgb: u32,
) {
    let units = [Unit::Number, Unit::Bytes, Unit::Percent, Unit::Nanoseconds, Unit::Watts];
    let unit = units.get(unit as usize).copied().unwrap_or(Unit::Number);
    sdk::configure_plot(
        name.name(),
        PlotStyle { unit, step: step != 0, fill: fill != 0, color: color(rgb) },
    );
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_message(site: &Site, text: Text) {
    id!(site, false).into_iter().for_each(|id| sdk::message(id, format_args!("{text}")));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_frame(site: &Site) {
    id!(site, false).into_iter().for_each(sdk::frame);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_alloc(pool: &Site, address: usize, bytes: usize) {
    if address != 0 {
        foreign::in_pool(|| id!(pool, false), Some(address), Some(bytes));
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_free(pool: &Site, address: usize) {
    if address != 0 {
        foreign::in_pool(|| id!(pool, false), Some(address), None);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_clear_pool(pool: &Site) {
    foreign::in_pool(|| id!(pool, false), None, None);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_thread_name(name: Text) {
    tickscope::set_thread_name(name.name());
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_set_enabled(enabled: c_int) {
    tickscope::set_enabled(enabled != 0);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_flush(milliseconds: u32) -> c_int {
    tickscope::flush(Duration::from_millis(milliseconds.into())).into()
}
