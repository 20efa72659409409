//! The chunk that a drain is building.

use std::collections::BTreeSet;

use tickscope_wire::columns::{Payload, RowWriter};
use tickscope_wire::incident::Trigger;
use tickscope_wire::meta::Definition;
use tickscope_wire::{Batch, Event, Flags, Kind, Nanos, gap};

use crate::new_zones::NewZones;
use crate::open_spans::SpanRows;
use crate::record::op::KIND_MASK;

/// The writer of a section that has gone unused keeps memory for at most this many rows.
const KEPT_ROWS: usize = 256;

#[derive(Default)]
pub(crate) struct Output {
    /// The zones that begin in this chunk, on the thread being read.
    pub new_zones: NewZones,
    /// The depths of that thread's carried zones that got fields in this chunk.
    pub changed_depths: BTreeSet<usize>,
    /// The events other than new zones of the thread being read, by kind.
    others: [RowWriter; KIND_MASK as usize + 1],
    /// The zones that the thread being read has recorded for device tracks, and the flows that end
    /// on those.
    tracks: Batch,
    pub spans: SpanRows,
    /// The finished sections of the threads that were read before.
    pub payload: Payload,
    pub events: usize,
    pub extra_bytes: usize,
    pub opened_zones: u64,
    /// The latest time of anything in the chunk.
    pub latest: Nanos,
    pub definitions: Vec<Definition>,
    pub triggers: Vec<Trigger>,
}

impl Output {
    /// Adds anything but a zone that begins in this chunk.
    #[inline(always)]
    pub(crate) fn push(&mut self, event: &Event, extra: &[u8]) {
        if event.kind == Kind::Span {
            self.spans.add(event, &[extra]);
        }
        self.rows_of(event.kind).push(event, extra);
    }

    #[inline(always)]
    pub(crate) fn rows_of(&mut self, kind: Kind) -> &mut RowWriter {
        &mut self.others[usize::from(kind.number() & KIND_MASK)]
    }

    /// Adds a device's zone, from its record.
    pub(crate) fn push_on_track(&mut self, record: &Event, blob: &[u8]) {
        if let Some((times, fields)) = blob.split_at_checked(16)
            && let &[start, duration] = times.as_chunks().0
        {
            let [start, duration] = [start, duration]
                .map(|time| Nanos::from_le_bytes(time).clamp(0, Event::MAX_TIME / 4));
            let (thread, depth) = (Event::TRACK | (record.value >> 16) as u32, record.value as u16);
            self.tracks.push(Event { start, duration, thread, depth, value: 0, ..*record }, fields);
        }
    }

    /// Adds a time in which zones and other events were dropped.
    pub(crate) fn push_gap(
        &mut self,
        [start, end]: [Nanos; 2],
        zones: u64,
        counts: &[(&str, u64)],
    ) {
        let row = Event {
            kind: Kind::Gap,
            start,
            duration: end - start,
            value: zones,
            ..Event::default()
        };
        self.push(&row, &gap::fields(counts.iter().copied()));
        self.opened_zones = self.opened_zones.saturating_add(zones);
        self.latest = self.latest.max(end);
    }

    /// Adds the end of a flow on a device's track. `numbers` has the track and the time.
    pub(crate) fn push_arrival(&mut self, record: &Event, started: Nanos, numbers: &[u8]) {
        if let &[track, end] = numbers.as_chunks().0 {
            let thread = Event::TRACK | u64::from_le_bytes(track) as u32;
            let end = Nanos::from_le_bytes(end).clamp(0, Event::MAX_TIME / 4);
            let (start, flags) = (started.min(end), Flags::CARRIED);
            self.tracks.push(Event { start, duration: end - start, thread, flags, ..*record }, &[]);
        }
    }

    /// Adds a whole arrow between two tracks.
    pub(crate) fn push_arrow(&mut self, record: &Event, [start, to, end, from]: [u64; 4]) {
        let [start, end] = [start, end].map(|time| (time as Nanos).clamp(0, Event::MAX_TIME / 4));
        let (thread, value) = (Event::TRACK | to as u32, (Event::TRACK | from as u32).into());
        let start = start.min(end);
        self.tracks.push(Event { start, duration: end - start, thread, value, ..*record }, &[]);
    }

    /// The chunk's size so far, in events. Extra bytes and definitions are counted as some events
    /// too.
    pub(crate) fn weight(&self) -> usize {
        let others = self.others.iter().map(|rows| rows.rows() + rows.entries.bytes() / 32);
        let zones = self.new_zones.edges.rows() + self.new_zones.edges.entries.bytes() / 32;
        others.sum::<usize>()
            + zones
            + self.tracks.events.len()
            + self.events.max(self.extra_bytes / 32)
            + self.definitions.len() * 16
    }

    fn count_zones(&mut self, zones: usize) {
        self.opened_zones = self.opened_zones.saturating_add(zones as u64);
        self.events += zones;
    }

    /// Encodes the events of the thread being read.
    pub(crate) fn finish_thread(&mut self, thread: u32) {
        self.count_zones(self.new_zones.edges.rows().saturating_sub(self.new_zones.withdrawn));
        self.extra_bytes += self.new_zones.edges.entries.bytes();
        self.new_zones.finish(thread, &mut self.payload);
        let mut tracks = std::mem::take(&mut self.tracks);
        tracks.events.sort_by_key(|event| (event.thread, event.kind));
        for events in tracks.events.chunk_by(|a, b| (a.thread, a.kind) == (b.thread, b.kind)) {
            let mut rows = RowWriter::default();
            events.iter().for_each(|event| rows.push(event, tracks.extra(event)));
            self.extra_bytes += rows.entries.bytes();
            match events[0].kind {
                Kind::Zone => self.count_zones(events.len()),
                _ => self.events += events.len(),
            }
            rows.finish(events[0].thread, events[0].kind, &mut self.payload);
        }
        for (section, kind) in self.others.iter_mut().zip((0..).map(Kind::from)) {
            let rows = section.rows();
            (self.events, self.extra_bytes) =
                (self.events + rows, self.extra_bytes + section.entries.bytes());
            section.finish(thread, kind, &mut self.payload);
            if rows == 0 && section.capacity() > KEPT_ROWS {
                *section = RowWriter::default();
            }
        }
    }
}
