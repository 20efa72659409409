//! Encodes packets whose times never go back, with interned names and each time as a difference.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Nanos;
use crate::formats::perfetto::schema::{
    IID, INTERNED_TEXT, PACKET, clock, packet, track, track_event,
};
use crate::formats::perfetto::wire::Message;

/// The state is cleared once this many bytes are interned, which bounds a reader's memory and ours.
const MAX_INTERNED: usize = 4 << 20;
/// About what an entry takes beside its own bytes.
const ENTRY_WEIGHT: usize = 64;
const CLOCK: u64 = clock::OF_ONE_SEQUENCE.start;

/// The interned entries that a reader knows.
#[derive(Default)]
pub(super) struct Interner {
    /// The entries that the next packet must bring.
    new: Message,
    numbered: FxHashSet<(u32, u64)>,
    keys: FxHashMap<Box<str>, u64>,
    weight: usize,
}

impl Interner {
    /// Whether a reader lacks this entry, in which case the caller must add it.
    #[inline]
    pub(super) fn lacks(&mut self, table: u32, iid: u64) -> bool {
        self.numbered.insert((table, iid))
    }

    /// Adds the entry that `fill` writes.
    pub(super) fn add(&mut self, table: u32, iid: u64, fill: impl FnOnce(&mut Message)) {
        let before = self.new.0.len();
        self.new.nested(table, |entry| {
            entry.number(IID, iid);
            fill(entry);
        });
        self.weight += ENTRY_WEIGHT + self.new.0.len() - before;
    }

    /// Returns `iid`, which stands for this text from now on.
    #[inline]
    pub(super) fn text(&mut self, table: u32, iid: u64, text: &str) -> u64 {
        if self.lacks(table, iid) {
            self.add(table, iid, |entry| entry.bytes(INTERNED_TEXT, text));
        }
        iid
    }

    /// The id of a text in the one table whose ids are not the catalog's numbers.
    pub(super) fn key(&mut self, table: u32, key: &str) -> u64 {
        self.keys.get(key).copied().unwrap_or_else(|| {
            let iid = self.keys.len() as u64 + 1;
            self.keys.insert(key.into(), iid);
            self.text(table, iid, key)
        })
    }
}

pub(super) struct Sequence {
    pub packets: Message,
    id: u64,
    /// The time of the last packet, as it is in the trace.
    time: Nanos,
    shift: Nanos,
    interner: Interner,
}

impl Sequence {
    /// Goes on behind `packets` with a cleared state. `time` is that of the next packet.
    pub(super) fn new(packets: Message, id: u64, time: Nanos, shift: Nanos) -> Sequence {
        let mut sequence = Sequence { packets, id, time, shift, interner: Interner::default() };
        sequence.clear();
        sequence
    }

    fn clear(&mut self) {
        self.interner = Interner::default();
        let time = self.time + self.shift;
        self.packets.nested(PACKET, |packet| {
            packet.number(packet::SEQUENCE_ID, self.id);
            packet.number(packet::SEQUENCE_FLAGS, packet::CLEARS_STATE);
            packet.nested(packet::DEFAULTS, |defaults| defaults.number(packet::CLOCK_ID, CLOCK));
            packet.nested(packet::CLOCK_SNAPSHOT, |snapshot| {
                write_reading(snapshot, clock::BOOTTIME, time);
                write_reading(snapshot, CLOCK, time);
            });
        });
    }

    /// Writes a packet at `time`, with what `fill` interns.
    #[inline]
    pub(super) fn timed(
        &mut self,
        time: Nanos,
        field: u32,
        fill: impl FnOnce(&mut Message, &mut Interner),
    ) {
        if self.interner.weight > MAX_INTERNED {
            self.clear();
        }
        let step = (time - self.time).max(0);
        self.time += step;
        self.packets.nested(PACKET, |packet| {
            packet.number(packet::TIMESTAMP, step as u64);
            packet.number(packet::SEQUENCE_ID, self.id);
            packet.number(packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
            packet.nested(field, |data| fill(data, &mut self.interner));
            if !self.interner.new.0.is_empty() {
                packet.bytes(packet::INTERNED_DATA, std::mem::take(&mut self.interner.new.0));
            }
        });
    }

    /// Writes a track event. One of the old kind has type zero.
    #[inline]
    pub(super) fn event(
        &mut self,
        time: Nanos,
        (uuid, kind): (u64, u64),
        fill: impl FnOnce(&mut Message, &mut Interner),
    ) {
        self.timed(time, packet::TRACK_EVENT, |event, interner| {
            if kind != 0 {
                event.number(track_event::TYPE, kind);
            }
            event.number(track_event::TRACK_UUID, uuid);
            fill(event, interner);
        });
    }
}

/// Writes a packet that has no time, and needs no state.
pub(super) fn timeless(packets: &mut Message, field: u32, fill: impl FnOnce(&mut Message)) {
    packets.nested(PACKET, |packet| {
        packet.number(packet::SEQUENCE_ID, 1);
        packet.nested(field, fill);
    });
}

pub(super) fn describe(packets: &mut Message, uuid: u64, fill: impl FnOnce(&mut Message)) {
    timeless(packets, packet::TRACK_DESCRIPTOR, |track| {
        track.number(track::UUID, uuid);
        fill(track);
    });
}

/// Says that `time` in the file is the Unix time `now`.
pub(super) fn tie_to_wall_clock(packets: &mut Message, time: Nanos, now: Nanos) {
    timeless(packets, packet::CLOCK_SNAPSHOT, |snapshot| {
        write_reading(snapshot, clock::BOOTTIME, time);
        write_reading(snapshot, clock::REALTIME, now);
    });
}

fn write_reading(snapshot: &mut Message, id: u64, time: Nanos) {
    snapshot.nested(clock::READINGS, |reading| {
        reading.number(clock::ID, id);
        reading.number(clock::TIME, time as u64);
        if id == CLOCK {
            reading.number(clock::IS_INCREMENTAL, 1);
        }
    });
}
