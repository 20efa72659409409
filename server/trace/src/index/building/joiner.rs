//! Follows one program from chunk to chunk: joins the zones and spans that begin in one chunk and
//! end in another, and accounts for the chunks that are missing.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::meta::Position;
use tickscope_wire::{Header, Level, Pairing, extra};

use crate::model::catalog::Ending;
use crate::{Batch, Cause, Event, Flags, Kind, Nanos};

/// A panic this close before an abort is taken to have caused it. Printing a backtrace takes time.
const PANIC_TO_ABORT: Nanos = 10_000_000_000;
/// The most ends of spans to remember whose beginnings may yet come, from another thread.
const MAX_EARLY_ENDS: usize = 1 << 20;
/// A zone keeps no more of its earlier rows' entries than these bytes.
const MAX_EARLIER_ENTRIES: usize = 512 << 10;

#[derive(Clone)]
struct Open {
    event: Event,
    extra: Vec<u8>,
    /// The number of holes at the time when the event was last seen open.
    holes_before: usize,
}

/// Chunks that are missing.
#[derive(Clone)]
struct Hole {
    from: Position,
    next_sequence: u64,
    until: Nanos,
    zones: u64,
}

impl Hole {
    fn gap(&self) -> Event {
        let (start, end) =
            (sane(self.from.time.min(self.until)), sane(self.from.time.max(self.until)));
        Event {
            kind: Kind::Gap,
            start,
            duration: end - start,
            value: self.zones,
            ..Event::default()
        }
    }
}

#[derive(Clone)]
struct Panic {
    thread: u32,
    time: Nanos,
    text: String,
}

/// A program that lives this long after it has told of its ending has survived that.
pub(super) const SURVIVAL: Nanos = 5_000_000_000;

/// How a program ended.
#[derive(Default)]
pub(super) struct Outcome {
    pub ending: Option<Ending>,
    pub fatal_panic: Option<(u32, Nanos)>,
}

#[derive(Clone, Default)]
pub(super) struct Joiner {
    position: Position,
    /// The open zones, and the open waits and holds of locks, by thread and start.
    zones: BTreeMap<(u32, Nanos), Open>,
    spans: FxHashMap<u64, Open>,
    early_ends: FxHashSet<u64>,
    holes: Vec<Hole>,
    holes_told: usize,
    last_panic: Option<Panic>,
    ending: Option<(Nanos, Ending)>,
}

fn sane(time: Nanos) -> Nanos {
    time.clamp(-Event::MAX_TIME / 2, Event::MAX_TIME / 2)
}

/// A zone's entries: those of its `later` row, behind the `earlier` ones that it does not repeat. A
/// program that is short of memory does not repeat them. A name stays in front.
fn joined<'a>(mut earlier: &[u8], later: &'a [u8]) -> Cow<'a, [u8]> {
    if later.starts_with(earlier) {
        return later.into();
    }
    let mut rest = later;
    let heads = std::iter::from_fn(|| extra::split_entry(&mut rest)).map(|(head, _)| head);
    let (name, later) = extra::split_name(later);
    let (repeated, mut all): (FxHashSet<_>, _) = (heads.collect(), name.to_vec());
    while let before = earlier
        && let Some((head, _)) = extra::split_entry(&mut earlier)
    {
        if !repeated.contains(head) && all.len() < MAX_EARLIER_ENTRIES {
            all.extend_from_slice(&before[..before.len() - earlier.len()]);
        }
    }
    all.extend_from_slice(later);
    all.into()
}

impl Joiner {
    pub(super) fn new(delivered: Position) -> Joiner {
        Joiner { position: delivered, ..Joiner::default() }
    }

    /// Whether this chunk has been seen already.
    pub(super) fn has(&self, header: &Header) -> bool {
        header.sequence < self.position.sequence
    }

    /// Moves on to a file that begins at `position`. What lies before that was left out, and not lost.
    pub(super) fn begin_file(&mut self, position: Position) {
        if position.sequence > self.position.sequence || position.zones > self.position.zones {
            let (from, until) = (self.position, position.time);
            self.holes.push(Hole { from, next_sequence: position.sequence, until, zones: 0 });
            self.position = Position { sequence: position.sequence.max(from.sequence), ..position };
        }
    }

    /// The gaps for the holes that have come since the last call.
    pub(super) fn new_gaps(&mut self) -> impl Iterator<Item = Event> {
        self.holes[std::mem::replace(&mut self.holes_told, self.holes.len())..]
            .iter()
            .map(Hole::gap)
    }

    /// Moves on to the next chunk that is here, whose first event is at `start`.
    pub(super) fn enter(&mut self, header: &Header, start: Nanos) {
        // An incident begins with a chunk that stands in for the one before its first.
        if header.sequence > self.position.sequence || header.zones_before > self.position.zones {
            let zones = header.zones_before.saturating_sub(self.position.zones);
            self.holes.push(Hole {
                from: self.position,
                next_sequence: header.sequence,
                until: start,
                zones,
            });
        }
        self.position = Position::after(header);
    }

    /// Takes a row that is open, carried or withdrawn. Adds to `whole` the event that it completes, if any.
    pub(super) fn join(&mut self, event: &Event, extra: &[u8], whole: &mut Batch) {
        let holes_before = self.holes.len();
        let open = |extra: &[u8]| Open { event: *event, extra: extra.to_vec(), holes_before };
        let flags = Flags(event.flags.0 & Flags::UNFINISHED.0);
        match (event.kind.traits().pairing, event.flags.any(Flags::OPEN)) {
            (Pairing::ByStart, _) if event.flags.any(Flags::WITHDRAWN) => {}
            (Pairing::ByStart, is_open) => {
                let key = (event.thread, event.start);
                let known = self.zones.remove(&key);
                let extra = &*joined(known.as_ref().map_or(&[], |known| &known.extra), extra);
                if is_open {
                    self.zones.insert(key, open(extra));
                }
                if known.is_none() && event.kind == Kind::Zone && event.flags.any(Flags::CARRIED) {
                    self.rescue_from_hole(event.value);
                }
                if !is_open {
                    whole.push(
                        Event {
                            flags,
                            value: if event.kind == Kind::Zone { 0 } else { event.value },
                            ..*event
                        },
                        extra,
                    );
                }
            }
            (_, true) if event.flags.any(Flags::CARRIED) => {
                if let Some(open) = self.spans.get_mut(&event.value) {
                    open.extra = extra.to_vec();
                }
            }
            (_, true) if self.early_ends.remove(&event.value) => {}
            (_, true) => drop(self.spans.insert(event.value, open(extra))),
            (_, false) => {
                let begun = self.spans.remove(&event.value).map(|open| open.event);
                if begun.is_none() {
                    if self.early_ends.len() == MAX_EARLY_ENDS {
                        self.early_ends.clear();
                    }
                    self.early_ends.insert(event.value);
                }
                if event.flags.any(Flags::WITHDRAWN) {
                    return;
                }
                // The beginning was timed when it was fresh, and so more exactly.
                let Event { start, thread, .. } = begun.unwrap_or(*event);
                let start = start.min(event.end());
                let (thread, value) = if event.kind == Kind::Flow {
                    (event.thread, event.value >> 32)
                } else {
                    (thread, event.value)
                };
                whole.push(
                    Event { start, duration: event.end() - start, thread, value, flags, ..*event },
                    extra,
                );
            }
        }
    }

    /// The rows of all that has begun and not ended.
    pub(super) fn open(&self) -> impl Iterator<Item = (&Event, &[u8])> {
        self.zones.values().chain(self.spans.values()).map(|open| (&open.event, &*open.extra))
    }

    /// The number of events that have begun and not ended.
    pub(super) fn open_count(&self) -> usize {
        self.zones.len() + self.spans.len()
    }

    /// Counts one zone fewer as lost: it began in the missing chunk `sequence`, and has turned up
    /// after all.
    fn rescue_from_hole(&mut self, sequence: u64) {
        let index = self.holes.partition_point(|hole| hole.next_sequence <= sequence);
        if let Some(hole) = self.holes.get_mut(index).filter(|hole| hole.from.sequence <= sequence)
        {
            hole.zones = hole.zones.saturating_sub(1);
        }
    }

    /// Takes note of an ending or a panic, which tell how the program ended.
    pub(super) fn watch(&mut self, event: &Event, extra: &[u8]) {
        let text = || extra::text(extra).unwrap_or_default().to_owned();
        if event.kind == Kind::Ending {
            let cause = Cause(event.value);
            let detail = if cause == Cause::default() { text() } else { String::new() };
            // A program that has told its ending may still die before it can say goodbye.
            self.forget_survived_ending(event.start);
            if cause != Cause::VANISHED || self.ending.is_none() {
                self.ending = Some((event.start, Ending { cause, detail }));
            }
        } else if event.value == Level::Panic as u64
            && self.last_panic.as_ref().is_none_or(|last| last.time <= event.start)
        {
            self.last_panic = Some(Panic { thread: event.thread, time: event.start, text: text() });
        }
    }

    fn forget_survived_ending(&mut self, now: Nanos) {
        self.ending.take_if(|(time, it)| it.cause.is_crash() && sane(now) - sane(*time) > SURVIVAL);
    }

    /// Adds to `whole` what is still open, as unfinished, and a gap for each hole.
    pub(super) fn finish(mut self, whole: &mut Batch) -> Outcome {
        self.forget_survived_ending(self.position.time);
        let mut spans: Vec<_> =
            self.spans.into_values().filter(|open| open.event.kind != Kind::Flow).collect();
        spans.sort_by_key(|open| (open.event.start, open.event.value));
        for Open { event, extra, holes_before } in self.zones.into_values().chain(spans) {
            // The event's end may have been in the next hole, so it is only known to last until
            // then.
            let end =
                self.holes.get(holes_before).map_or(self.position.time, |hole| hole.from.time);
            let duration = (sane(end) - event.start).max(0);
            let value = if event.kind == Kind::Zone { 0 } else { event.value };
            whole.push(Event { duration, value, flags: Flags::UNFINISHED, ..event }, &extra);
        }
        self.holes.iter().for_each(|hole| whole.push(hole.gap(), &[]));

        let Some((ended, ending)) = self.ending else { return Outcome::default() };
        let is_fatal = |panic: &Panic| match ending.cause {
            Cause::PANIC => true,
            Cause::ABORT => ended - panic.time < PANIC_TO_ABORT,
            _ => false,
        };
        match self.last_panic.filter(is_fatal) {
            Some(Panic { thread, time, text: detail }) => Outcome {
                ending: Some(Ending { detail, ..ending }),
                fatal_panic: Some((thread, time)),
            },
            None => Outcome { ending: Some(ending), fatal_panic: None },
        }
    }
}
