//! Puts the times of all clocks of one machine on the trace's own, by the snapshots that read several at once.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::formats::perfetto::schema::clock;
use crate::formats::perfetto::wire::{self, Decoded};
use crate::{Event, Nanos};

/// Clocks past this number are ignored, in a snapshot and in a trace.
const MAX_CLOCKS: usize = 64;
/// At this many ties, a clock forgets every second one. A sequence's clock keeps fewer, since it is
/// hardly used for old times, and so does a guest machine's, since there may be many.
const MAX_TIES: usize = 4096;
const MAX_SEQUENCE_TIES: usize = 16;
/// A time passes through no more clocks than this.
const MAX_STEPS: usize = 8;

#[derive(Clone, Copy)]
struct Reading {
    id: u64,
    time: Nanos,
    unit: i64,
    is_incremental: bool,
}

/// One moment, on a clock and on another that is closer to the trace's.
#[derive(Clone, Copy)]
struct Tie {
    own: Nanos,
    other_id: u64,
    other: Nanos,
}

#[derive(Default)]
struct Clock {
    /// The nanoseconds of one step.
    unit: i64,
    /// If timestamps are differences: the time of the last one.
    last: Option<Nanos>,
    /// The clock's ties, in the order of their own times.
    ties: Vec<Tie>,
}

impl Clock {
    fn tie(&mut self, own: Nanos, other: Reading, limit: usize) {
        if self.ties.len() >= limit {
            self.ties = self.ties.iter().copied().skip(1).step_by(2).collect();
        }
        let at = self.ties.partition_point(|tie| tie.own <= own);
        self.ties.insert(at, Tie { own, other_id: other.id, other: other.time });
    }

    /// A time on the other clock of the last snapshot before it, or else of the first.
    #[inline]
    fn step(&self, time: Nanos) -> Option<(u64, Nanos)> {
        let behind = self.ties.partition_point(|tie| tie.own <= time);
        let tie = self.ties.get(behind.saturating_sub(1))?;
        Some((tie.other_id, time.saturating_sub(tie.own).saturating_add(tie.other)))
    }

    #[inline]
    fn read(&mut self, timestamp: u64) -> Nanos {
        let time = timestamp.cast_signed().saturating_mul(self.unit);
        let Some(last) = &mut self.last else { return time };
        *last = last.saturating_add(time);
        *last
    }
}

/// The clocks that only the packets of one sequence use.
#[derive(Default)]
pub(super) struct SequenceClocks(FxHashMap<u64, Clock>);

impl SequenceClocks {
    /// The most bytes that these clocks take.
    pub(super) fn weight(&self) -> usize {
        self.0.len() * (2 * size_of::<Clock>() + MAX_SEQUENCE_TIES * size_of::<Tie>())
    }
}

#[derive(Default)]
pub(super) struct Clocks {
    /// The trace's clock, once a snapshot has named it.
    primary: Option<u64>,
    shared: FxHashMap<u64, Clock>,
    /// Snapshots that have no clock yet which leads to the trace's.
    waiting: Vec<Vec<Reading>>,
    /// How many times ended up on each clock.
    destinations: FxHashMap<u64, u64>,
    is_of_guest: bool,
}

impl Clocks {
    pub(super) fn of_guest() -> Clocks {
        Clocks { is_of_guest: true, ..Clocks::default() }
    }

    fn primary(&self) -> u64 {
        self.primary.unwrap_or(clock::BOOTTIME)
    }

    pub(super) fn add_snapshot(&mut self, message: &[u8], own: &mut SequenceClocks) -> Decoded<()> {
        let (readings, primary) = decode_snapshot(message)?;
        self.primary = self.primary.or(primary);
        let (local, shared): (Vec<_>, Vec<_>) =
            readings.into_iter().partition(|it| clock::OF_ONE_SEQUENCE.contains(&it.id));
        let anchor = self.anchor(&shared).or(shared.first().copied());
        for reading in local {
            let clock = own.0.entry(reading.id).or_default();
            (clock.unit, clock.last) =
                (reading.unit, reading.is_incremental.then_some(reading.time));
            if let Some(it) = anchor {
                clock.tie(reading.time, it, MAX_SEQUENCE_TIES);
            }
        }
        if shared.len() < 2 {
            return Ok(());
        }
        if self.tie(&shared) {
            let waiting = std::mem::take(&mut self.waiting);
            self.waiting = waiting.into_iter().filter(|it| !self.tie(it)).collect();
        } else if self.waiting.len() < MAX_CLOCKS {
            self.waiting.push(shared);
        }
        Ok(())
    }

    /// The reading of the trace's clock, or else of one that leads to it.
    fn anchor(&self, readings: &[Reading]) -> Option<Reading> {
        let leads_there = |it: &&Reading| self.follow(it.id, it.time).0 == self.primary();
        let direct = readings.iter().find(|it| it.id == self.primary());
        direct.or_else(|| readings.iter().find(leads_there)).copied()
    }

    /// Ties a snapshot's clocks to the trace's. Returns false if nothing in it leads there.
    fn tie(&mut self, readings: &[Reading]) -> bool {
        let Some(anchor) = self.anchor(readings) else { return false };
        let (id, time) = self.follow(anchor.id, anchor.time);
        let limit = if self.is_of_guest { MAX_SEQUENCE_TIES } else { MAX_TIES };
        for reading in readings.iter().filter(|it| it.id != anchor.id) {
            if self.shared.len() < MAX_CLOCKS || self.shared.contains_key(&reading.id) {
                let clock = self.shared.entry(reading.id).or_default();
                clock.unit = reading.unit;
                clock.tie(reading.time, Reading { id, time, ..anchor }, limit);
            }
        }
        true
    }

    /// A time on the clock that is closest to the trace's, with that clock's id.
    #[inline]
    fn follow(&self, mut id: u64, mut time: Nanos) -> (u64, Nanos) {
        for _ in 0..MAX_STEPS {
            let clock = (id != self.primary()).then(|| self.shared.get(&id)).flatten();
            let Some(next) = clock.and_then(|clock| clock.step(time)) else { break };
            (id, time) = next;
        }
        (id, time)
    }

    /// The clock and the nanoseconds that a packet's timestamp stands for. This moves an incremental
    /// clock on, so it must see every packet. Clock zero is the trace's.
    #[inline]
    pub(super) fn read(
        &mut self,
        id: u64,
        timestamp: u64,
        own: &mut SequenceClocks,
    ) -> Option<Moment> {
        if clock::OF_ONE_SEQUENCE.contains(&id) {
            let clock = own.0.get_mut(&id)?;
            let time = clock.read(timestamp);
            return Some(clock.step(time).unwrap_or((id, time)));
        }
        let clock = self.shared.get_mut(&id);
        Some((id, clock.map_or(timestamp.cast_signed(), |clock| clock.read(timestamp))))
    }

    /// An event's moment on the clock that is closest to the trace's.
    #[inline]
    pub(super) fn resolve(&self, (id, time): Moment) -> Moment {
        self.follow(if id == 0 { self.primary() } else { id }, time)
    }

    /// The time of an event on the trace's axis, unless it is out of range.
    #[inline]
    pub(super) fn place(&mut self, moment: Moment) -> Option<Nanos> {
        let (id, time) = self.resolve(moment);
        if self.destinations.len() < MAX_CLOCKS || self.destinations.contains_key(&id) {
            *self.destinations.entry(id).or_default() += 1;
        }
        Some(time).filter(|&time| Event::is_valid_time(time))
    }

    /// Whether some time was left on a clock that a tie, or something else, now leads away from.
    pub(super) fn is_late(&self, leads_away: impl Fn(u64) -> bool) -> bool {
        self.destinations.keys().any(|&id| self.follow(id, 0).0 != id || leads_away(id))
    }

    pub(super) fn forget_events(&mut self) {
        self.destinations.clear();
    }

    /// How many events ended up on each clock.
    pub(super) fn events_by_clock(&self) -> impl Iterator<Item = u64> + Clone {
        self.destinations.values().copied()
    }

    /// The Unix time at which the trace's clock is zero, if a snapshot tells.
    pub(super) fn epoch(&self) -> Option<Nanos> {
        let most_used = self.destinations.iter().max_by_key(|(id, count)| (**count, **id));
        let axis = most_used.map_or(self.primary(), |(id, _)| *id);
        if axis == clock::REALTIME {
            return Some(0);
        }
        let tie = self.shared.get(&clock::REALTIME)?.ties.iter().find(|it| it.other_id == axis)?;
        tie.own.checked_sub(tie.other).filter(|&time| Event::is_valid_time(time))
    }
}

/// The id of a clock, and a time on it.
pub(super) type Moment = (u64, Nanos);

/// The time of each clock in a snapshot.
pub(super) fn times(snapshot: &[u8]) -> Decoded<BTreeMap<u64, Nanos>> {
    Ok(decode_snapshot(snapshot)?.0.iter().map(|it| (it.id, it.time)).collect())
}

/// A snapshot's readings, and the trace's clock if it names that.
fn decode_snapshot(mut message: &[u8]) -> Decoded<(Vec<Reading>, Option<u64>)> {
    let (mut readings, mut primary) = (Vec::new(), None);
    while let Some((number, field)) = wire::next_field(&mut message)? {
        match number {
            clock::READINGS if readings.len() < MAX_CLOCKS => {
                readings.push(decode_reading(field.bytes()?)?);
            }
            clock::PRIMARY => primary = primary.or(Some(field.number()?).filter(|&id| id != 0)),
            _ => {}
        }
    }
    Ok((readings, primary))
}

fn decode_reading(message: &[u8]) -> Decoded<Reading> {
    let unit = wire::find_number(message, clock::UNIT)?.cast_signed().max(1);
    Ok(Reading {
        id: wire::find_number(message, clock::ID)?,
        time: wire::find_number(message, clock::TIME)?.cast_signed().saturating_mul(unit),
        unit,
        is_incremental: wire::find_number(message, clock::IS_INCREMENTAL)? != 0,
    })
}
