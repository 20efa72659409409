//! The keys of fields. Each is copied into the arena once, and records name it by its place there.
//!
//! A key could not travel in a ring, as a site does: the drain needs its text at once, and may read
//! another thread's use of it first.

use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::columns::{EntryWriter, Key};
use tickscope_wire::extra::{Link, TAG_TEXT_FIELD, TEXT_END};

use crate::Arena;
use crate::arena::header::KEY_WORDS;
use crate::record::{Code, Field, MAX_BLOB_PART, op};

impl Arena<'_> {
    /// Stores a key as its length and its bytes, and returns its place, unless there is no room.
    /// Whoever hands the place to another thread must release it.
    pub fn add_key(&self, key: &str) -> Option<u32> {
        let needed = 1 + key.len().div_ceil(8) as u64;
        let room = if key.len() <= MAX_BLOB_PART { self.keys.len() as u64 } else { 0 };
        let take = |used: u64| Some(used + needed).filter(|&used| used <= room);
        let place = self.words[KEY_WORDS].fetch_update(Relaxed, Relaxed, take).ok()?;
        let pack = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let words = [key.len() as u64].into_iter().chain(key.as_bytes().chunks(8).map(pack));
        words.zip(&self.keys[place as usize..]).for_each(|(word, room)| room.store(word, Relaxed));
        Some(place as u32)
    }

    /// The head of the entry that a field's record stands for.
    pub(crate) fn head_of_field(&self, code: Code) -> Vec<u8> {
        if code.op() == op::POLL_OF {
            return if code == Code::WOKEN_BY { Link::Waker } else { Link::Span }.head().into();
        }
        let stored = self.keys.get(code.site_id() as usize..).unwrap_or_default();
        let mut words = stored.iter().map(|word| word.load(Relaxed));
        let len = words.next().unwrap_or(0).min(MAX_BLOB_PART as u64) as usize;
        let key = words.flat_map(u64::to_le_bytes).take(len).take_while(|&byte| byte != TEXT_END);
        [code.field_tag()].into_iter().chain(key).chain([TEXT_END]).collect()
    }
}

/// The keys that the section being built has for the codes of fields. The hash of a code chooses
/// its place, and a collision only costs a look at the arena.
pub(crate) struct KnownKeys {
    places: Box<[(u32, Key); 1024]>,
    taken: Vec<u16>,
}

impl Default for KnownKeys {
    fn default() -> KnownKeys {
        KnownKeys { places: Box::new([Default::default(); _]), taken: Vec::new() }
    }
}

impl KnownKeys {
    /// Gives a row the field of one record.
    #[inline(always)]
    pub(crate) fn add(
        &mut self,
        row: u32,
        code: Code,
        field: Field<'_>,
        arena: &Arena<'_>,
        entries: &mut EntryWriter,
    ) {
        let place = code.0.wrapping_mul(0x9e37_79b9) as usize >> 22;
        if self.places[place].0 != code.0 {
            self.learn(place, code, arena, entries);
        }
        let key = self.places[place].1;
        match code.field_tag() {
            TAG_TEXT_FIELD => field.with_text(|text| entries.push_text(row, key, text)),
            _ => entries.push_number(row, key, field.value),
        }
    }

    #[cold]
    fn learn(&mut self, place: usize, code: Code, arena: &Arena<'_>, entries: &mut EntryWriter) {
        if self.places[place].0 == 0 {
            self.taken.push(place as u16);
        }
        self.places[place] = (code.0, entries.key(&arena.head_of_field(code)));
    }

    pub(crate) fn clear(&mut self) {
        self.taken.drain(..).for_each(|place| self.places[usize::from(place)].0 = 0);
    }
}
