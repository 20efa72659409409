//! The zones that begin in the chunk being built, on the thread being read.

use std::sync::atomic::Ordering::Relaxed;

use tickscope_wire::columns::{EdgeWriter, Payload};
use tickscope_wire::extra::Link;
use tickscope_wire::{Flags, Nanos};

use crate::batch::{EdgeBatch, OpenZone, REACH, Window};
use crate::keys::KnownKeys;
use crate::record::{Code, Field};
use crate::timebase::Epoch;
use crate::{Arena, Word};

const WINDOW: usize = size_of::<Window>() / size_of::<OpenZone>();

pub(crate) struct NewZones {
    pub edges: EdgeWriter,
    keys: KnownKeys,
    /// The open zones lie at the indices 1 to `level`. Index 0 has a sentinel that no token ends,
    /// and above `level` is spare room.
    stack: Vec<OpenZone>,
    level: usize,
    batch: Box<EdgeBatch>,
    /// How many of the rows were taken back.
    pub withdrawn: usize,
}

impl Default for NewZones {
    fn default() -> NewZones {
        let (edges, keys) = Default::default();
        let (stack, batch) = (vec![OpenZone::default()], Box::new(EdgeBatch::EMPTY));
        NewZones { edges, keys, stack, level: 0, batch, withdrawn: 0 }
    }
}

/// Whole records that lie together in a ring.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub words: &'a [Word],
    /// The distance of the first word from the thread's slot.
    pub offset: u32,
    pub arena: &'a Arena<'a>,
}

impl Run<'_> {
    pub(crate) fn skip(&mut self, words: usize) {
        (self.words, self.offset) = (&self.words[words..], self.offset.wrapping_add(words as u32));
    }
}

impl NewZones {
    /// The open zones, the outermost first.
    pub(crate) fn open(&self) -> &[OpenZone] {
        &self.stack[1..=self.level]
    }

    /// Begins a zone inside `outer` zones of earlier chunks.
    pub(crate) fn begin(&mut self, site: u32, token: u32, start: Nanos, outer: usize) {
        let begun = OpenZone { token, row: self.edges.rows() as u32 };
        self.edges.push(start, Some(site), (outer + self.level) as u16);
        self.level += 1;
        self.stack.resize(self.stack.len().max(self.level + 1), OpenZone::default());
        self.stack[self.level] = begun;
    }

    /// Ends the innermost zone. Returns false if that is one of the `outer` zones of earlier
    /// chunks.
    pub(crate) fn end(&mut self, now: Nanos, flags: Flags, outer: usize) -> bool {
        self.edges.push(now, None, (outer + self.level) as u16);
        let Some(&OpenZone { row, .. }) = self.open().last() else { return false };
        if flags != Flags::default() {
            self.edges.set_flags(row, flags);
        }
        self.level -= 1;
        true
    }

    /// Takes back the zone that has just ended, if it has this token, is empty and took at most `limit`.
    pub(crate) fn withdraw(&mut self, token: u32, limit: Nanos) {
        if let Some(zone) = self.stack.get(self.level + 1).filter(|zone| zone.token == token)
            && self.edges.duration_if_empty(zone.row).is_some_and(|duration| duration <= limit)
        {
            self.edges.set_flags(zone.row, Flags::WITHDRAWN);
            self.withdrawn += 1;
        }
    }

    pub(crate) fn add_field(&mut self, row: u32, code: Code, field: Field<'_>, arena: &Arena<'_>) {
        self.keys.add(row, code, field, arena, &mut self.edges.entries);
    }

    #[inline]
    pub(crate) fn add_link(&mut self, row: u32, link: Link, number: u64) {
        let key = self.edges.entries.key(&link.head());
        self.edges.entries.push_number(row, key, number);
    }

    /// Takes the usual records at the front of `run`, and moves `last_time` on. The thread has `outer`
    /// zones of earlier chunks, and may have `room` more.
    pub(crate) fn take_usual(
        &mut self,
        run: &mut Run<'_>,
        clock: Epoch<'_>,
        (outer, room): (usize, usize),
        last_time: &mut Nanos,
    ) {
        let NewZones { edges, keys, stack, level, batch, .. } = self;
        while run.words.first().is_some_and(|word| Code::split(word.load(Relaxed)).0.is_edge())
            && *level + REACH <= room
        {
            let lowest = level.saturating_sub(WINDOW / 2);
            stack.resize(stack.len().max(lowest + WINDOW), OpenZone::default());
            let Some(open) = stack[lowest..].first_chunk_mut() else { return };
            let used =
                batch.gather(run.words, run.offset, edges.rows() as u32, open, *level - lowest);
            if used == 0 {
                return;
            }
            *last_time = batch.write(clock, *last_time, (outer + *level) as u16, edges);
            *level = batch.level_after(*level);
            for &(place, row) in batch.fields() {
                let at = place.wrapping_sub(run.offset) as usize;
                let code = Code::split(run.words[at].load(Relaxed)).0;
                if let Some(field) = Field::read(code, &run.words[at + 1..]) {
                    keys.add(row, code, field, run.arena, &mut edges.entries);
                }
            }
            run.skip(used);
        }
    }

    /// Appends the section, and forgets the zones that stay open.
    pub(crate) fn finish(&mut self, thread: u32, out: &mut Payload) {
        self.edges.finish(thread, out);
        self.keys.clear();
        (self.level, self.withdrawn) = (0, 0);
    }
}
