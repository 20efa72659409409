//! Finds the triggers in one program's chunks as they arrive.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::columns::{self, Section, Table};
use tickscope_wire::gap::Missing;
use tickscope_wire::meta::{self, Definition};
use tickscope_wire::{ChunkKind, Header, Level, Pairing, extra};

use super::joiner::{Joiner, SURVIVAL};
use crate::catalog::{Trigger, TriggerKind};
use crate::index::parts::take_parts;
use crate::io::codec;
use crate::store::upgrade;
use crate::{Batch, Cause, Event, Flags, Kind, Nanos};

/// A hang must outlast its limit by this much, because what seems open may have ended, with its end
/// still in the program.
const HANG_GRACE: Nanos = 500_000_000;
/// How often all that is open is looked through.
const HANG_LOOK: Nanos = 100_000_000;
/// A chunk with this many events may come from a program that is ahead of its worker.
const BUSY_EVENTS: u32 = 200;
/// Past this many threads, the watcher forgets those on which nothing is open.
const MANY_THREADS: usize = 4096;
/// With more events open than this, the watcher forgets them and starts anew.
const MAX_OPEN: usize = 500_000;
/// The most open events, and bytes of their fields, that a file is told of at its start.
const MAX_RESTATED: usize = 50_000;
const MAX_RESTATED_BYTES: usize = 2 << 20;

/// The longest that the zones, spans or frames of one name may last.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Limit {
    pub name: String,
    pub duration: Nanos,
}

/// What a chunk of events showed.
pub struct ChunkTriggers {
    /// The triggers in the chunk, the earliest first.
    pub triggers: Vec<Trigger>,
    /// From when on the chunk tells of the program. A worker that lags sends zones from before the
    /// start in its header.
    pub first_time: Nanos,
}

/// A chunk of events, decoded for a watcher. That needs nothing of the chunks before it, so any thread
/// can do it. The memory serves chunk after chunk.
#[derive(Default)]
pub struct WatchedChunk {
    raw: Vec<u8>,
    table: Table,
    is_sound: bool,
}

impl WatchedChunk {
    /// Replaces the chunk.
    pub fn decode(&mut self, header: &Header, stored: &[u8]) {
        let WatchedChunk { raw, table, is_sound } = self;
        *is_sound = codec::decompress(header, stored, raw).is_ok()
            && upgrade::message(header, raw).and_then(|it| table.decode(&it, is_watched)).is_ok();
    }
}

/// Looks for triggers in one stream.
pub struct Watcher {
    /// The limits, the shortest first.
    limits: Arc<[Limit]>,
    /// The index of the limit of each site that has one.
    sites: FxHashMap<u32, usize>,
    joiner: Joiner,
    /// The last row that described each thread.
    threads: FxHashMap<u32, (Event, Vec<u8>)>,
    /// The last mark of the frames of each limit.
    marks: FxHashMap<usize, Nanos>,
    /// From the first to the last of the latest gaps that may hide marks.
    gap: Option<[Nanos; 2]>,
    /// The thread and start of each hang that goes on, so that it triggers once.
    hangs: FxHashSet<(u32, Nanos)>,
    last_look: Nanos,
    next_sequence: u64,
    /// When the program told how it ends.
    ending: Option<Nanos>,
}

impl Watcher {
    /// A watcher for `limits`, which must be sorted by their durations.
    pub fn new(limits: Arc<[Limit]>) -> Watcher {
        let (last_look, next_sequence, ending, gap) = (Nanos::MIN, 0, None, None);
        Watcher {
            limits,
            sites: Default::default(),
            joiner: Default::default(),
            threads: Default::default(),
            marks: Default::default(),
            gap,
            hangs: Default::default(),
            last_look,
            next_sequence,
            ending,
        }
    }

    /// Whether the program has said how it ends.
    pub fn has_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// The indices of the limits whose names the program has.
    pub fn known_limits(&self) -> impl Iterator<Item = usize> {
        self.sites.values().copied()
    }

    /// When the oldest frame began that is not over, and may yet turn out slow.
    pub fn oldest_frame(&self) -> Option<Nanos> {
        self.marks.values().copied().min()
    }

    /// Takes a chunk of definitions.
    pub fn define(&mut self, header: &Header, stored: &[u8]) {
        let mut raw = Vec::new();
        let is_read = codec::decompress(header, stored, &mut raw).is_ok();
        let Some(Ok(payload)) = is_read.then(|| upgrade::message(header, &raw)) else {
            return;
        };
        for definition in meta::decode_items(&payload).flatten() {
            let mut limits = self.limits.iter();
            let (site, found) = match definition {
                Definition::Site(id, site) => (id, limits.position(|it| it.name == site.name)),
                // Functions that share a name are shown with the ends of their paths.
                Definition::FunctionPath(id, path) => {
                    let is_named = |it: &Limit| {
                        let path = match it.name.contains('(') {
                            true => path.replace(meta::PARAMETERS_MARK, ""),
                            false => path.split(meta::PARAMETERS_MARK).take(1).collect(),
                        };
                        let modules =
                            path.strip_suffix(&it.name).filter(|_| it.name.contains([':', '(']));
                        modules.is_some_and(|rest| rest.is_empty() || rest.ends_with("::"))
                    };
                    (id, limits.position(is_named))
                }
                _ => continue,
            };
            if let Some(found) = found {
                self.sites.entry(site).and_modify(|it| *it = found.min(*it)).or_insert(found);
            }
        }
    }

    /// Looks for triggers in a chunk of events. A chunk that makes no sense has none.
    pub fn look(&mut self, header: &Header, chunk: &mut WatchedChunk) -> ChunkTriggers {
        let WatchedChunk { table, is_sound, .. } = chunk;
        let mut found = ChunkTriggers { triggers: Vec::new(), first_time: header.start };
        if !*is_sound || !is_in_range(header.end) {
            return found;
        }
        // What seems open may have ended in the chunks that are missing.
        if header.sequence != self.next_sequence || self.joiner.open_count() > MAX_OPEN {
            (self.joiner, self.threads, self.marks, self.hangs) = Default::default();
        }
        self.next_sequence = header.sequence.saturating_add(1);
        self.ending.take_if(|time| header.start > *time + SURVIVAL);
        if self.threads.len() > MANY_THREADS + 2 * self.joiner.open_count() {
            let busy: FxHashSet<_> = self.joiner.open().map(|(open, _)| open.thread).collect();
            self.threads.retain(|thread, _| busy.contains(thread));
        }

        let mut parts = Batch::default();
        take_parts(table, |section, row| parts.push(section.event(row), &section.extra(row)));
        let read_up_to = self.take_parts(&parts, &mut found.triggers);
        self.find_slow_frames(&table.sections, &mut found.triggers);
        for section in &table.sections {
            match section.kind {
                Kind::Zone => {
                    found.first_time = found.first_time.min(section.starts[0]);
                    self.find_slow_zones(section, &mut found.triggers);
                }
                Kind::Message => found.triggers.extend(calls_in(section)),
                _ => {}
            }
        }
        let now = read_up_to.filter(|_| header.events >= BUSY_EVENTS).unwrap_or(header.end);
        self.find_hangs(now, &mut found.triggers);
        found.triggers.retain(|it| is_in_range(it.start) && is_in_range(it.end()));
        found.triggers.sort_by_key(|trigger| trigger.start);
        found
    }

    /// Takes the rows that are no whole events, and adds the triggers among them. Returns the time
    /// up to which the chunk's threads have been read.
    fn take_parts(&mut self, parts: &Batch, triggers: &mut Vec<Trigger>) -> Option<Nanos> {
        let (mut whole, mut read_up_to) = (Batch::default(), None);
        let sound =
            parts.iter().filter(|(it, _)| is_in_range(it.start) && is_in_range(it.duration));
        for (part, extra) in sound {
            match part.kind {
                Kind::Thread => {
                    read_up_to = read_up_to.max(Some(part.start));
                    self.threads.insert(part.thread, (*part, extra.to_vec()));
                }
                Kind::Ending => {
                    let (cause, is_first) = (Cause(part.value), self.ending.is_none());
                    self.ending = Some(part.start);
                    if cause.is_crash() && is_first {
                        triggers.push(Trigger::at(
                            part.start,
                            TriggerKind::Crash,
                            &cause.to_string(),
                        ));
                    }
                }
                kind if kind.traits().pairing != Pairing::None => {
                    self.joiner.join(part, extra, &mut whole);
                }
                _ => {}
            }
        }
        for (event, extra) in whole.iter() {
            let limit = self.passed_limit(event, extra::name(extra), event.duration);
            let slow = limit.map(|it| trigger(TriggerKind::Slow, it, event.start, event.duration));
            triggers.extend(slow.filter(|_| !self.hangs.remove(&(event.thread, event.start))));
        }
        read_up_to
    }

    /// The limit of a zone or a span, if `duration` is past it. `name` is one made at run time.
    fn passed_limit(&self, event: &Event, name: Option<&str>, duration: Nanos) -> Option<&Limit> {
        let limit = match name {
            _ if !matches!(event.kind, Kind::Zone | Kind::Span) => None,
            Some(name) => self.limits.iter().find(|limit| limit.name == name),
            None => self.sites.get(&event.site).map(|&index| &self.limits[index]),
        };
        limit.filter(|limit| duration > limit.duration)
    }

    fn find_slow_zones(&self, zones: &Section, triggers: &mut Vec<Trigger>) {
        let Some(shortest) = self.limits.first() else { return };
        let durations =
            zones.starts.iter().zip(&zones.ends).map(|(start, end)| end.wrapping_sub(*start));
        if durations.clone().fold(0, Nanos::max) <= shortest.duration {
            return;
        }
        let names: FxHashMap<_, _> = zones.names().collect();
        for (row, duration) in durations.enumerate().filter(|&(_, it)| it > shortest.duration) {
            let zone = zones.event(row);
            let limit = self.passed_limit(&zone, names.get(&row).copied(), duration);
            triggers.extend(limit.map(|it| trigger(TriggerKind::Slow, it, zone.start, duration)));
        }
    }

    fn find_slow_frames(&mut self, sections: &[Section], triggers: &mut Vec<Trigger>) {
        let gaps = sections.iter().filter(|section| section.kind == Kind::Gap).flat_map(|gaps| {
            let hides_marks = |&row: &usize| Missing::of(gaps.value(row), &gaps.extra(row)).marks;
            (0..gaps.rows()).filter(hides_marks).map(|row| [gaps.starts[row], gaps.ends[row]])
        });
        self.gap = gaps.reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]).or(self.gap);
        let rows = sections.iter().filter(|section| section.kind == Kind::Frame);
        let mut marks: Vec<_> = rows
            .flat_map(|marks| marks.starts.iter().zip(&marks.sites))
            .filter_map(|(&time, site)| Some((time, *self.sites.get(site)?)))
            .filter(|&(time, _)| is_in_range(time))
            .collect();
        marks.sort_unstable();
        for (time, index) in marks {
            let (last, limit) = (self.marks.entry(index).or_insert(time), &self.limits[index]);
            let has_hung = time > *last && self.hangs.remove(&(frame_owner(index), *last));
            if time - *last > limit.duration && !has_hung && !is_across(self.gap, [*last, time]) {
                triggers.push(trigger(TriggerKind::Slow, limit, *last, time - *last));
            }
            *last = time.max(*last);
        }
    }

    fn find_hangs(&mut self, now: Nanos, triggers: &mut Vec<Trigger>) {
        if now < self.last_look.saturating_add(HANG_LOOK) {
            return;
        }
        self.last_look = now;
        let mut hangs = std::mem::take(&mut self.hangs);
        for (open, extra) in self.joiner.open() {
            let age = now - open.start;
            if let Some(limit) = self.passed_limit(open, extra::name(extra), age - HANG_GRACE)
                && hangs.insert((open.thread, open.start))
            {
                triggers.push(trigger(TriggerKind::Hang, limit, open.start, age));
            }
        }
        // A program that has ended has no next frame.
        for (&index, &start) in self.marks.iter().filter(|_| self.ending.is_none()) {
            let (limit, age) = (&self.limits[index], now - start);
            if age - HANG_GRACE > limit.duration
                && !is_across(self.gap, [start, now])
                && hangs.insert((frame_owner(index), start))
            {
                triggers.push(trigger(TriggerKind::Hang, limit, start, age));
            }
        }
        self.hangs = hangs;
    }

    /// A chunk to stand before `first` in a file that begins there. It tells of what began earlier and
    /// is still open, which that file would otherwise lack.
    pub fn open_events_before(&self, first: &Header) -> Option<(Header, Vec<u8>)> {
        let mut open: Vec<_> =
            self.joiner.open().filter(|(it, _)| it.start <= first.start).collect();
        open.sort_by_key(|(it, _)| {
            (!self.hangs.contains(&(it.thread, it.start)), it.kind, it.start)
        });
        let (mut batch, mut threads) = (Batch::default(), FxHashSet::default());
        for (event, extra) in open.into_iter().take(MAX_RESTATED) {
            let value = if event.kind == Kind::Zone { 0 } else { event.value };
            let extra = if batch.extras.len() < MAX_RESTATED_BYTES { extra } else { &[] };
            batch.push(Event { flags: Flags::OPEN, duration: 0, value, ..*event }, extra);
            if let Some((row, name)) =
                self.threads.get(&event.thread).filter(|_| threads.insert(event.thread))
            {
                batch.push(Event { start: first.start, ..*row }, name);
            }
        }
        batch.events.sort_by_key(|event| (event.thread, event.kind, event.start));
        let header = Header {
            sequence: first.sequence.checked_sub(1).filter(|_| !batch.events.is_empty())?,
            zones_before: first.zones_before,
            zones_after: first.zones_before,
            start: first.start,
            end: first.start,
            events: batch.events.len() as u32,
            ..Header::new(ChunkKind::EVENTS, first.stream)
        };
        Some((header, columns::encode(&batch).seal_lz4(header)))
    }
}

/// Stands for the thread of a frame, which has none, by the index of its limit.
fn frame_owner(limit: usize) -> u32 {
    u32::MAX - limit as u32
}

/// Whether a frame reaches into a gap, and so may be several whose marks are missing.
fn is_across(gap: Option<[Nanos; 2]>, [start, end]: [Nanos; 2]) -> bool {
    gap.is_some_and(|[from, to]| from < end && start < to)
}

fn is_watched(kind: Kind) -> bool {
    !kind.is_folded()
        && !matches!(
            kind,
            Kind::Plot | Kind::Alloc | Kind::Free | Kind::Flow | Kind::Sample | Kind::Running
        )
}

/// Whether a time is small enough that sums and differences of a few such times cannot overflow.
fn is_in_range(time: Nanos) -> bool {
    time.unsigned_abs() <= Event::MAX_TIME as u64 / 4
}

fn trigger(kind: TriggerKind, limit: &Limit, start: Nanos, duration: Nanos) -> Trigger {
    Trigger { duration, limit: limit.duration, ..Trigger::at(start, kind, &limit.name) }
}

fn calls_in(messages: &Section) -> impl Iterator<Item = Trigger> {
    let calls = (0..messages.rows()).filter(|&row| messages.value(row) == Level::Trigger as u64);
    calls.map(|row| {
        let extra = messages.extra(row);
        Trigger::at(
            messages.starts[row],
            TriggerKind::Call,
            extra::text(&extra).unwrap_or_default(),
        )
    })
}
