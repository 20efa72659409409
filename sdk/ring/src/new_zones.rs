//! The zones that begin in the chunk being built, on the thread being read.

use tickscope_wire::columns::{EdgeWriter, Payload};
use tickscope_wire::extra::Link;
use tickscope_wire::{Flags, Nanos};

use crate::keys::KnownKeys;
use crate::open_zones::{OpenZone, OpenZones};
use crate::record::{Code, Field};
use crate::{Arena, Word};

#[derive(Default)]
pub(crate) struct NewZones {
    pub edges: EdgeWriter,
    keys: KnownKeys,
    pub open: OpenZones,
    /// How many of the rows were taken back.
    pub withdrawn: usize,
}

/// Whole records that lie together in a ring.
#[derive(Clone, Copy)]
pub(crate) struct Records<'a> {
    pub words: &'a [Word],
    /// The distance of the first word from the thread's slot.
    pub offset: u32,
    pub arena: &'a Arena<'a>,
}

impl Records<'_> {
    pub(crate) fn skip(&mut self, words: usize) {
        (self.words, self.offset) = (&self.words[words..], self.offset.wrapping_add(words as u32));
    }
}

impl NewZones {
    /// Begins a zone inside `outer` zones of earlier chunks.
    pub(crate) fn begin(&mut self, site: u32, token: u32, start: Nanos, outer: usize) {
        let begun = OpenZone::new(token, self.edges.rows() as u32);
        self.edges.push(start, Some(site), (outer + self.open.level) as u16);
        self.open.push(begun);
    }

    /// Ends the innermost zone. Returns false if that is one of the `outer` zones of earlier
    /// chunks.
    pub(crate) fn end(&mut self, now: Nanos, flags: Flags, outer: usize) -> bool {
        self.edges.push(now, None, (outer + self.open.level) as u16);
        let Some(zone) = self.open.iter().next_back() else { return false };
        if flags != Flags::default() {
            self.edges.set_flags(zone.row(), flags);
        }
        self.open.level -= 1;
        true
    }

    /// Takes back the zone that has just ended, if it has this token, is empty and took at most `limit`.
    pub(crate) fn withdraw(&mut self, token: u32, limit: Nanos) {
        let zone = self.open.ended();
        if zone.token() == token
            && self.edges.duration_if_empty(zone.row()).is_some_and(|duration| duration <= limit)
        {
            self.edges.set_flags(zone.row(), Flags::WITHDRAWN);
            self.withdrawn += 1;
        }
    }

    #[inline(always)]
    pub(crate) fn add_field(&mut self, row: u32, code: Code, field: Field<'_>, arena: &Arena<'_>) {
        self.keys.add(row, code, field, arena, &mut self.edges.entries);
    }

    #[inline]
    pub(crate) fn add_link(&mut self, row: u32, link: Link, number: u64) {
        let key = self.edges.entries.key(&link.head());
        self.edges.entries.push_number(row, key, number);
    }

    /// Appends the section, and forgets the zones that stay open.
    pub(crate) fn finish(&mut self, thread: u32, out: &mut Payload) {
        self.edges.finish(thread, out);
        self.keys.clear();
        (self.open.level, self.withdrawn) = (0, 0);
    }
}
