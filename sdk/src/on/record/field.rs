//! Writes the fields of an open zone. A key is copied once, and from then on a number stands for it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use tickscope_ring::Priority;
use tickscope_ring::record::{self, Code, MAX_BLOB_PART, Record, Token};
use tickscope_wire::extra;

use super::blob::{Blob, Entries};
use super::ring::{self, Loss};
use crate::on::state::gate;
use crate::on::state::keeper::{self, Lent};
use crate::on::state::runtime::Runtime;
use crate::types::value::Value;

/// The key of a field, at one place in the source.
pub struct Key {
    text: &'static str,
    place: KeyPlace,
}

impl Key {
    #[doc(hidden)]
    pub const fn new(text: &'static str) -> Key {
        Key { text, place: KeyPlace::unused() }
    }
}

/// Where a key's text lies in the arena. The upper half is the first site id of the process that
/// owns that arena, since a forked child has another. It is zero until the first use, and the C
/// header has its layout.
#[repr(transparent)]
pub struct KeyPlace(AtomicU64);

impl KeyPlace {
    #[doc(hidden)]
    pub const fn unused() -> KeyPlace {
        KeyPlace(AtomicU64::new(0))
    }

    #[inline(always)]
    fn get(&self) -> Option<u32> {
        let place = self.0.load(Acquire);
        (place >> 32 == gate::first_id().into()).then_some(place as u32)
    }

    fn register(&self, key: &str) -> Option<u32> {
        let place = add_key(key)?;
        self.0.store(u64::from(gate::first_id()) << 32 | u64::from(place), Release);
        Some(place)
    }
}

pub(crate) fn add_key(key: &str) -> Option<u32> {
    match keeper::find() {
        Some(keeper) => (keeper.add_key)(Lent::new(key.as_bytes())).try_into().ok(),
        None => Runtime::current()?.arena.add_key(key),
    }
}

/// Adds a field to the open zone that has this token.
#[inline(always)]
pub(crate) fn write(zone: Token, key: &Key, value: Value<'_>) {
    write_under(zone, &key.place, || key.text, value);
}

/// Adds a field as [`write`] does, with a key whose text is looked at only when it is needed.
#[inline(always)]
pub(crate) fn write_under<'a>(
    zone: Token,
    place: &KeyPlace,
    key: impl FnOnce() -> &'a str,
    value: Value<'_>,
) {
    let try_write = |record: Record<'_>| ring::write_untimed(record);
    if place.get().and_then(|key| with_record(zone, key, value, try_write)).is_none() {
        write_slowly(zone, place, key(), value);
    }
}

/// Lends `write` the field as one record, if it fits one.
#[inline(always)]
fn with_record(
    zone: Token,
    key: u32,
    value: Value<'_>,
    write: impl FnOnce(Record<'_>) -> Option<Token>,
) -> Option<Token> {
    let number = |tag: u8, bits: u64| (tag, ([zone.bits().into(), bits], &[][..]));
    let (tag, (numbers, blob)) = match value {
        Value::Signed(signed) => number(extra::TAG_SIGNED, signed as u64),
        Value::Unsigned(unsigned) => number(extra::TAG_UNSIGNED, unsigned),
        Value::Float(float) => number(extra::TAG_FLOAT, float.to_bits()),
        Value::Bool(truth) => number(extra::TAG_FALSE + u8::from(truth), 0),
        Value::Shown(_) => return None,
        Value::Text(text) if text.len() > MAX_BLOB_PART => return None,
        Value::Text(text) => (extra::TAG_TEXT_FIELD, record::text_field(zone, text)),
    };
    write(Record { code: Code::field(tag, key), numbers: &numbers, blob })
}

#[cold]
#[inline(never)]
fn write_slowly(zone: Token, place: &KeyPlace, key: &str, value: Value<'_>) {
    let write = |record: Record<'_>| ring::write_slow(record, Priority::Begin);
    let place = place.get().or_else(|| place.register(key));
    if place.and_then(|key| with_record(zone, key, value, write)).is_none() {
        // The text is long or is yet to be formatted, or there is no room for more keys.
        let mut blob = Blob::new();
        blob.field(key, value);
        attach(zone, &blob);
    }
}

/// Adds the entries of a blob to the open zone that has this token.
#[inline(never)]
pub(crate) fn attach(zone: Token, blob: &Blob) {
    if !blob.finish(Code::FIELDS, zone.bits().into()) {
        ring::lose(Loss::Other);
    }
}
