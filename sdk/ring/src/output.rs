//! The chunk that a drain is building.

use tickscope_wire::columns::Section;
use tickscope_wire::meta::Definition;
use tickscope_wire::{Event, Kind};

use crate::record::op::KIND_MASK;

/// A section that has gone unused keeps no more room than this.
const KEPT_ROWS: usize = 256;

#[derive(Default)]
pub(crate) struct Output {
    pub sequence: u64,
    /// The zones that begin in this chunk, on the thread being read.
    pub zones: Section,
    /// That thread's other events, by kind.
    others: [Section; KIND_MASK as usize + 1],
    /// The sections of the threads before it.
    pub payload: Vec<u8>,
    pub events: usize,
    pub opened_zones: u64,
    pub definitions: Vec<Definition>,
}

impl Output {
    /// Adds anything but a zone that begins in this chunk.
    #[inline(always)]
    pub fn push(&mut self, event: &Event, extra: &[u8]) {
        self.others[usize::from(event.kind.0 & KIND_MASK)].push(event, extra);
    }

    /// The size so far, with other bytes counted as so many events.
    pub fn weight(&self) -> usize {
        let open = self.others.iter().chain([&self.zones]);
        let open: usize = open.map(|section| section.rows.len() + section.extra_bytes() / 32).sum();
        open + self.events.max(self.payload.len() / 32) + self.definitions.len() * 16
    }

    /// Encodes the events of the thread being read.
    pub fn finish_thread(&mut self, thread: u32) {
        self.opened_zones = self.opened_zones.saturating_add(self.zones.rows.len() as u64);
        self.events += self.zones.rows.len();
        self.zones.finish(thread, Kind::ZONE, &mut self.payload);
        for (section, kind) in self.others.iter_mut().zip((0..).map(Kind)) {
            let rows = section.rows.len();
            self.events += rows;
            section.finish(thread, kind, &mut self.payload);
            if rows == 0 && section.rows.capacity() > KEPT_ROWS {
                *section = Section::default();
            }
        }
    }
}
