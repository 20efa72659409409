//! Zones and their fields.

use std::ffi::{c_int, c_void};

use tickscope::__private::foreign::{self, KeyPlace, Loss, OpenZone, SiteId, Value};

use crate::site::{Site, color};
use crate::text::{Lossy, SizedText, Text};

/// The addresses that the C header needs to write a zone itself. The header has the layouts of
/// the slot and of the gate.
#[repr(C)]
pub struct Thread {
    slot: *const c_void,
    gate: *const c_void,
    process_mark: *const c_void,
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_find_thread_3(thread: &mut Thread) {
    [thread.slot, thread.gate, thread.process_mark] = foreign::hot_path_addresses();
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_begin(site: &Site) -> OpenZone {
    OpenZone::begin(site.id(Loss::Zone))
}

/// Begins a zone whose `site` is a number from `tickscope_find_site`.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_begin_found(site: u32) -> OpenZone {
    OpenZone::begin(SiteId::if_current(site))
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_end(zone: OpenZone) {
    zone.end();
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_next(zone: OpenZone, site: &Site) -> OpenZone {
    zone.next(site.id(Loss::Zone))
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_rename(zone: OpenZone, name: SizedText) {
    zone.rename(Lossy(name.bytes()));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_color(zone: OpenZone, rgb: u32) {
    if let Some(color) = color(rgb) {
        zone.set_color(color);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_zone_stack(zone: OpenZone, callers: c_int) {
    zone.add_stack(callers.max(0) as usize);
}

/// The key of a field, at one place in the source.
#[repr(C)]
pub struct Key {
    place: KeyPlace,
    text: Text,
}

impl Key {
    #[inline(always)]
    fn add_to(&self, zone: OpenZone, value: Value<'_>) {
        zone.add(&self.place, || self.text.name(), value);
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_field_int(zone: OpenZone, key: &Key, value: i64) {
    key.add_to(zone, Value::Signed(value));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_field_uint(zone: OpenZone, key: &Key, value: u64) {
    key.add_to(zone, Value::Unsigned(value));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_field_float(zone: OpenZone, key: &Key, value: f64) {
    key.add_to(zone, Value::Float(value));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_field_bool(zone: OpenZone, key: &Key, value: c_int) {
    key.add_to(zone, Value::Bool(value != 0));
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_field_text(zone: OpenZone, key: &Key, value: SizedText) {
    add_text(zone, &key.place, || key.text.name(), value.bytes());
}

#[inline(always)]
fn add_text<'a>(zone: OpenZone, place: &KeyPlace, key: impl FnOnce() -> &'a str, bytes: &[u8]) {
    match str::from_utf8(bytes) {
        Ok(text) => zone.add(place, key, Value::Text(text)),
        Err(_) => zone.add_formatted(key(), Lossy(bytes)),
    }
}

/// Adds one of Tracy's texts to a zone. Its texts and values have no keys, and a zone may have
/// several. `earlier` counts those before this one. Past the last key, each replaces the one
/// before.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_keyless_text(zone: OpenZone, earlier: usize, text: SizedText) {
    const KEYS: [&str; 8] = ["text", "text2", "text3", "text4", "text5", "text6", "text7", "text8"];
    static PLACES: [KeyPlace; KEYS.len()] = [const { KeyPlace::unused() }; _];
    let at = earlier.min(KEYS.len() - 1);
    add_text(zone, &PLACES[at], || KEYS[at], text.bytes());
}

#[unsafe(no_mangle)]
pub extern "C" fn tickscope_keyless_value(zone: OpenZone, earlier: usize, value: u64) {
    const KEYS: [&str; 8] =
        ["value", "value2", "value3", "value4", "value5", "value6", "value7", "value8"];
    static PLACES: [KeyPlace; KEYS.len()] = [const { KeyPlace::unused() }; _];
    let at = earlier.min(KEYS.len() - 1);
    zone.add(&PLACES[at], || KEYS[at], Value::Unsigned(value));
}
