use std::ops::BitOr;

use crate::Kind;

/// A time in nanoseconds. In a program's stream it counts on that machine's monotonic clock.
pub type Nanos = i64;

/// How serious a message is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Level {
    Info = 0,
    Trace = 1,
    Debug = 2,
    Warn = 3,
    Error = 4,
    Panic = 5,
    /// A wrong free, which the collector found.
    Fault = 6,
    /// A call of `trigger!`.
    Trigger = 7,
}

/// The state of a zone, a span or another event that lasts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub u8);

impl Flags {
    /// The event had not ended when the chunk was sealed; a later chunk carries its end.
    pub const OPEN: Self = Self(1);
    /// The event began in an earlier chunk, and is repeated whole so that this chunk decodes alone.
    /// A zone's `value` is then the sequence number of that earlier chunk.
    pub const CARRIED: Self = Self(2);
    /// The event's own end was never seen: the duration is a lower bound.
    pub const UNFINISHED: Self = Self(4);
    /// An imported zone that begins within another of its thread, and outlasts that.
    pub const OVERLAPS: Self = Self(8);
    /// The program took the event back, so it is no part of the trace.
    pub const WITHDRAWN: Self = Self(16);

    /// Whether any flag of `other` is set.
    #[inline]
    pub fn any(self, other: Flags) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Flags {
    type Output = Flags;

    #[inline]
    fn bitor(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }
}

/// One row of a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// When the event began.
    pub start: Nanos,
    /// How long the event lasted; zero for an instant. Never negative.
    pub duration: Nanos,
    /// A number whose meaning depends on the kind.
    pub value: u64,
    /// The call site, which holds the name. Zero is no site.
    pub site: u32,
    /// The thread. In a program's stream, zero is the process as a whole.
    pub thread: u32,
    /// Where the [`extra`](crate::extra) bytes begin in the batch.
    pub extra_at: u32,
    /// The length of the event's extra bytes.
    pub extra_len: u32,
    /// The number of zones open around a zone.
    pub depth: u16,
    /// The kind of event.
    pub kind: Kind,
    /// The event's state.
    pub flags: Flags,
}

impl Event {
    /// No time is further from zero than this, about 126 years, so the difference of any two fits.
    pub const MAX_TIME: Nanos = 4_000_000_000_000_000_000;

    /// The address by which all of a pool is freed.
    pub const WHOLE_POOL: u64 = u64::MAX;
    /// In a program's stream, a `thread` with this bit is a device's track, and the rest of it is
    /// the site that names the track.
    pub const TRACK: u32 = 1 << 31;

    /// When the event ended.
    #[inline]
    pub fn end(&self) -> Nanos {
        self.start + self.duration
    }

    /// The event without its place in a batch, so that copies from two batches are equal.
    #[inline]
    pub fn without_extra(&self) -> Event {
        Event { extra_at: 0, extra_len: 0, ..*self }
    }

    /// Whether a trace can hold this time: it is no further from zero than [`Event::MAX_TIME`].
    #[inline]
    pub fn is_valid_time(time: Nanos) -> bool {
        time.unsigned_abs() <= Event::MAX_TIME as u64
    }

    /// The `value` of a plot sample. The bytes are swapped so that round numbers, whose low bits
    /// are zero, become small.
    #[inline]
    pub fn pack_plot_value(sample: f64) -> u64 {
        sample.to_bits().swap_bytes()
    }

    /// The number that a plot sample holds.
    #[inline]
    pub fn plot_value(&self) -> f64 {
        f64::from_bits(self.value.swap_bytes())
    }
}

/// Events together with the bytes of their names, texts and fields.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// The events.
    pub events: Vec<Event>,
    /// What the events' `extra_at` and `extra_len` point into.
    pub extras: Vec<u8>,
}

impl Batch {
    /// The extra bytes of one of this batch's events.
    #[inline]
    pub fn extra(&self, event: &Event) -> &[u8] {
        &self.extras[event.extra_at as usize..][..event.extra_len as usize]
    }

    /// Copies `extra` in, and returns `event` pointing at the copy.
    #[inline]
    pub fn with_extra(&mut self, event: Event, extra: &[u8]) -> Event {
        let extra_at = self.extras.len() as u32;
        self.extras.extend_from_slice(extra);
        Event { extra_at, extra_len: extra.len() as u32, ..event }
    }

    /// Appends an event with its extra bytes.
    #[inline]
    pub fn push(&mut self, event: Event, extra: &[u8]) {
        let event = self.with_extra(event, extra);
        self.events.push(event);
    }

    /// Each event with its extra bytes.
    pub fn iter(&self) -> impl Iterator<Item = (&Event, &[u8])> {
        self.events.iter().map(|event| (event, self.extra(event)))
    }

    /// Empties the batch and keeps its memory.
    pub fn clear(&mut self) {
        self.events.clear();
        self.extras.clear();
    }
}
