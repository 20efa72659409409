//! The chunk that a drain is building.

use tickscope_wire::columns::Section;
use tickscope_wire::meta::Definition;
use tickscope_wire::{Event, Kind, Nanos};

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
    /// The zones that it recorded for devices.
    tracks: Vec<Event>,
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

    /// Adds a device's zone, from its record.
    pub fn push_on_track(&mut self, record: &Event, times: &[u8]) {
        if let &[start, duration] = times.as_chunks().0 {
            let [start, duration] = [start, duration]
                .map(|time| Nanos::from_le_bytes(time).clamp(0, Event::MAX_TIME / 4));
            let (thread, depth) = (Event::TRACK | (record.value >> 16) as u32, record.value as u16);
            self.tracks.push(Event { start, duration, thread, depth, value: 0, ..*record });
        }
    }

    /// The size so far, with other bytes counted as so many events.
    pub fn weight(&self) -> usize {
        let open = self.others.iter().chain([&self.zones]);
        let open: usize = open.map(|section| section.rows.len() + section.extra_bytes() / 32).sum();
        open + self.tracks.len()
            + self.events.max(self.payload.len() / 32)
            + self.definitions.len() * 16
    }

    fn finish_zones(&mut self, thread: u32) {
        self.opened_zones = self.opened_zones.saturating_add(self.zones.rows.len() as u64);
        self.events += self.zones.rows.len();
        self.zones.finish(thread, Kind::ZONE, &mut self.payload);
    }

    /// Encodes the events of the thread being read.
    pub fn finish_thread(&mut self, thread: u32) {
        self.finish_zones(thread);
        let mut tracks = std::mem::take(&mut self.tracks);
        tracks.sort_by_key(|zone| zone.thread);
        for zones in tracks.chunk_by(|a, b| a.thread == b.thread) {
            zones.iter().for_each(|zone| self.zones.push(zone, &[]));
            self.finish_zones(zones[0].thread);
        }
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
