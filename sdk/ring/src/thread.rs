//! Turns one thread's records into events.

use std::sync::atomic::Ordering::Relaxed;

use bincode::{Decode, Encode};
use tickscope_wire::columns::Row;
use tickscope_wire::extra::{self, Entry};
use tickscope_wire::meta::{Definition, Site};
use tickscope_wire::{Event, Flags, Kind, Nanos};

use crate::locks::Locks;
use crate::output::Output;
use crate::record::{self, Code, Token, op};
use crate::timebase::Epoch;
use crate::{Cursor, Timebase, Word};

/// At this depth the innermost quarter of the open zones is taken to be forgotten, and is cut off.
const MAX_DEPTH: usize = 16_384;
/// The most bytes of fields on a thread's open zones together, and of one blob.
const MAX_EXTRA: usize = 512 << 10;
/// From this many in a row, zones without children are worth a loop of their own.
const MANY_LEAVES: usize = 2;
/// An idle thread keeps no larger buffers than this.
const IDLE_BUFFER: usize = 256;

#[derive(Clone, Copy, Debug, Encode, Decode)]
struct OpenZone {
    start: Nanos,
    /// The chunk it began in, and its row there.
    sequence: u64,
    row: u32,
    site: u32,
    token: u32,
    /// Where its fields begin in [`ThreadState::fields`].
    fields_at: u32,
}

/// All that the drain remembers of a thread from one chunk to the next.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct ThreadState {
    pub serial: u32,
    pub cursor: Cursor,
    pub is_retired: bool,
    pub reported_zones: u64,
    pub reported_others: u64,
    pub name: Vec<u8>,
    pub last_time: Nanos,
    pub locks: Locks,
    epoch: u32,
    open: Vec<OpenZone>,
    /// The extra bytes of the open zones, outermost first.
    fields: Vec<u8>,
    /// Leading parts of blobs. It is a stack: formatting one message may record another.
    parts: Vec<u8>,
}

impl ThreadState {
    pub fn new(serial: u32, started: Nanos) -> ThreadState {
        ThreadState { serial, last_time: started, ..ThreadState::default() }
    }

    /// Whether a state read from a file holds together.
    pub fn is_sound(&self, next_sequence: u64) -> bool {
        let times = 0..Event::MAX_TIME / 2;
        times.contains(&self.last_time)
            && self.locks.is_sound(self.last_time)
            && self.open.len() <= MAX_DEPTH
            && self.open.is_sorted_by_key(|zone| zone.fields_at)
            && self.open.iter().all(|zone| {
                zone.sequence < next_sequence
                    && (0..=self.last_time).contains(&zone.start)
                    && zone.fields_at as usize <= self.fields.len()
            })
    }

    pub fn has_open_zones(&self) -> bool {
        !self.open.is_empty() || !self.locks.is_empty()
    }

    /// Translates a run of whole records that begins `offset` words from the thread's slot.
    pub fn translate(
        &mut self,
        words: &[Word],
        offset: u32,
        timebase: &Timebase,
        out: &mut Output,
    ) {
        let (mut at, mut clock) = (0, timebase.epoch(self.epoch));
        while let Some(word) = words.get(at) {
            let (code, low) = Code::split(word.load(Relaxed));
            let place = offset.wrapping_add(at as u32);
            let token = Token::new(low, place).bits();
            if code.is_end() {
                self.last_time = clock.after(self.last_time, low);
                self.end(code.0, self.last_time, out);
                at += 1;
            } else if code.op() == op::BEGIN {
                let may_skip_stack = self.open.len() < MAX_DEPTH && !timebase.has_stepped();
                let leaves = if may_skip_stack { count_leaves(&words[at..], place) } else { 0 };
                if leaves >= MANY_LEAVES {
                    self.translate_leaves(&words[at..].as_chunks().0[..leaves], &clock, out);
                    at += 2 * leaves;
                } else {
                    self.last_time = clock.after(self.last_time, low);
                    self.begin(code.site_id(), token, self.last_time, out);
                    at += 1;
                }
            } else if code == Code::EPOCH {
                (self.epoch, clock) = (low, timebase.epoch(low));
                at += 1;
            } else {
                if code.is_timed() {
                    self.last_time = clock.after(self.last_time, low);
                }
                let Some(used) =
                    self.translate_longer(code, token, &words[at + 1..], timebase, out)
                else {
                    return;
                };
                at += 1 + used;
            }
        }
    }

    /// Translates zones that have nothing within them. The densest stretches of a trace are made of
    /// those, and they need no stack.
    #[inline(never)]
    fn translate_leaves(&mut self, leaves: &[[Word; 2]], clock: &Epoch<'_>, out: &mut Output) {
        let (depth, clock) = (self.open.len() as u16, *clock);
        let (mut last, mut previous) = (self.last_time, out.zones.previous);
        let first = out.zones.rows.len();
        out.zones.rows.resize(first + leaves.len(), Row::default());
        for (row, [begin, end]) in out.zones.rows[first..].iter_mut().zip(leaves) {
            let (site, low) = Code::split(begin.load(Relaxed));
            let start = clock.after_if_steady(last, low);
            last = clock.after_if_steady(start, end.load(Relaxed) as u32);
            *row = previous.row(site.0, depth, start, last - start);
        }
        (self.last_time, out.zones.previous) = (last, previous);
    }

    #[inline(always)]
    fn begin(&mut self, site: u32, token: u32, start: Nanos, out: &mut Output) {
        if self.open.len() == MAX_DEPTH {
            self.cut(MAX_DEPTH / 4 * 3, start, out);
        }
        let (row, fields_at) = (out.zones.rows.len() as u32, self.fields.len() as u32);
        out.zones
            .push(&Event { start, site, depth: self.open.len() as u16, ..Event::default() }, &[]);
        self.open.push(OpenZone { start, sequence: out.sequence, row, site, token, fields_at });
    }

    #[inline(always)]
    fn end(&mut self, token: u32, now: Nanos, out: &mut Output) {
        if self.open.last().is_none_or(|zone| zone.token != token) {
            // The zones inside this one were forgotten, or outlive it. If it is not open at all,
            // it was cut off that way itself, or began before a fork.
            let Some(depth) = self.depth_of(token) else { return };
            self.cut(depth + 1, now, out);
        }
        self.close_innermost(now, Flags::default(), out);
    }

    #[cold]
    fn depth_of(&self, token: u32) -> Option<usize> {
        self.open.iter().rposition(|zone| zone.token == token)
    }

    /// Ends all but the outermost `keep` zones as unfinished.
    #[cold]
    pub fn cut(&mut self, keep: usize, now: Nanos, out: &mut Output) {
        while self.open.len() > keep {
            self.close_innermost(now, Flags::UNFINISHED, out);
        }
    }

    #[inline(always)]
    fn close_innermost(&mut self, now: Nanos, flags: Flags, out: &mut Output) {
        let Some(zone) = self.open.pop() else { return };
        if zone.sequence == out.sequence && zone.fields_at as usize == self.fields.len() {
            out.zones.complete(zone.row as usize, now - zone.start, flags);
        } else {
            self.describe(&zone, self.open.len(), now - zone.start, flags, out);
            self.fields.truncate(zone.fields_at as usize);
        }
    }

    /// Completes a zone's row, or adds a carried one if it began in an earlier chunk.
    fn describe(
        &self,
        zone: &OpenZone,
        depth: usize,
        duration: Nanos,
        flags: Flags,
        out: &mut Output,
    ) {
        let fields = &self.fields[zone.fields_at as usize..self.fields_end(depth)];
        if zone.sequence == out.sequence {
            out.zones.complete(zone.row as usize, duration, flags);
            if !fields.is_empty() {
                out.zones.set_extra(zone.row as usize, fields);
            }
        } else {
            let (start, site, depth, flags) =
                (zone.start, zone.site, depth as u16, flags | Flags::CARRIED);
            out.push(
                &Event {
                    start,
                    duration,
                    site,
                    depth,
                    flags,
                    value: zone.sequence,
                    ..Event::default()
                },
                fields,
            );
        }
    }

    fn fields_end(&self, depth: usize) -> usize {
        self.open.get(depth + 1).map_or(self.fields.len(), |inner| inner.fields_at as usize)
    }

    /// Marks the zones that stay open past this chunk. With `restate`, those that began in
    /// earlier chunks too, in case these are lost.
    pub fn leave_chunk(&mut self, restate: bool, out: &mut Output) {
        for (depth, zone) in self.open.iter().enumerate().rev() {
            if zone.sequence != out.sequence && !restate {
                break;
            }
            self.describe(zone, depth, 0, Flags::OPEN, out);
        }
        self.locks.leave_chunk(restate, out);
        self.parts.shrink_to(IDLE_BUFFER);
        self.fields.shrink_to(IDLE_BUFFER);
        self.open.shrink_to(IDLE_BUFFER / size_of::<OpenZone>());
    }

    /// Handles a record of more than one word, whose time is `last_time`. Returns how many of
    /// `rest` it used.
    #[inline(always)]
    fn translate_longer(
        &mut self,
        code: Code,
        token: u32,
        rest: &[Word],
        timebase: &Timebase,
        out: &mut Output,
    ) -> Option<usize> {
        let (now, value) = (self.last_time, rest.first()?.load(Relaxed));
        let (kind, site) = (Kind(code.op() & op::KIND_MASK), code.site_id());
        let event = Event { kind, site, value, start: now, ..Event::default() };
        let if_lifetime = |flags| {
            if matches!(kind, Kind::LIFETIME | Kind::FLOW) { flags } else { Flags::default() }
        };
        match (code.op(), code.op() & !op::KIND_MASK) {
            (_, op::INSTANT) if matches!(kind, Kind::LOCK_WAIT | Kind::LOCK_HOLD) => {
                self.locks.take(&event, out);
                Some(1)
            }
            (_, op::INSTANT) => {
                out.push(&Event { flags: if_lifetime(Flags::OPEN), ..event }, &[]);
                Some(1)
            }
            (op::NEXT, _) => {
                self.end(value as u32, now, out);
                self.begin(site, token, now, out);
                Some(1)
            }
            (_, op::SPAN) => {
                let start = timebase.after(0, rest.get(1)?.load(Relaxed)).min(now);
                out.push(
                    &Event {
                        start,
                        duration: now - start,
                        flags: if_lifetime(Flags::CARRIED),
                        ..event
                    },
                    &[],
                );
                Some(2)
            }
            _ => self.translate_blob(code, &event, &rest[1..], timebase, out).map(|used| 1 + used),
        }
    }

    #[inline(never)]
    fn translate_blob(
        &mut self,
        code: Code,
        event: &Event,
        rest: &[Word],
        timebase: &Timebase,
        out: &mut Output,
    ) -> Option<usize> {
        let lengths = rest.first()?.load(Relaxed);
        let (here, ahead) = (lengths as u32 as usize, (lengths >> 32) as usize);
        let words = rest.get(1..1 + here.div_ceil(8))?;
        let mut buffer = [[0; 8]; record::MAX_BLOB_PART / 8];
        buffer
            .iter_mut()
            .zip(words)
            .for_each(|(bytes, word)| *bytes = word.load(Relaxed).to_le_bytes());
        let bytes = buffer.as_flattened().get(..here)?;

        if code == Code::PART {
            // Only blobs that were never completed can pile up this high.
            if self.parts.len() > MAX_EXTRA {
                self.parts.clear();
            }
            self.parts.extend_from_slice(bytes);
        } else if ahead == 0 {
            self.take_blob(code, event, bytes, timebase, out);
        } else if let Some(begin) = self.parts.len().checked_sub(ahead) {
            let whole = [&self.parts.split_off(begin), bytes].concat();
            self.take_blob(code, event, &whole, timebase, out);
        }
        Some(1 + words.len())
    }

    #[inline(always)]
    fn take_blob(
        &mut self,
        code: Code,
        event: &Event,
        blob: &[u8],
        timebase: &Timebase,
        out: &mut Output,
    ) {
        match code.op() {
            op::FIELDS => self.add_fields(event.value as u32, blob),
            op::THREAD_NAME => self.name = blob[..blob.len().min(record::MAX_BLOB_PART)].to_vec(),
            op::SITE => out.definitions.push(Definition::Site(event.site, site(event.value, blob))),
            _ => match (event.kind, blob.split_first_chunk()) {
                (Kind::LIFETIME, Some((started, extra))) => {
                    let start = timebase.after(0, u64::from_le_bytes(*started)).min(event.start);
                    out.push(
                        &Event {
                            start,
                            duration: event.start - start,
                            flags: Flags::CARRIED,
                            ..*event
                        },
                        extra,
                    );
                }
                (Kind::ZONE, _) => out.push_on_track(event, blob),
                _ => out.push(event, blob),
            },
        }
    }

    #[inline(always)]
    fn add_fields(&mut self, token: u32, blob: &[u8]) {
        let Some(depth) = self.open.iter().rposition(|zone| zone.token == token) else { return };
        if self.fields.len() + blob.len() > MAX_EXTRA {
            return;
        }
        let end = self.fields_end(depth);
        self.fields.extend_from_slice(blob);
        if depth + 1 < self.open.len() {
            self.fields[end..].rotate_right(blob.len());
            self.open[depth + 1..]
                .iter_mut()
                .for_each(|inner| inner.fields_at += blob.len() as u32);
        }
    }
}

/// How many of the leading records are a beginning with its end right behind it.
#[inline(always)]
fn count_leaves(words: &[Word], place: u32) -> usize {
    let is_leaf = |([begin, end], pair): &(&[Word; 2], u32)| {
        let (begin, low) = Code::split(begin.load(Relaxed));
        let token = Token::new(low, place.wrapping_add(2 * pair));
        begin.op() == op::BEGIN && Code::split(end.load(Relaxed)).0 == Code::end(token)
    };
    words.as_chunks().0.iter().zip(0..).take_while(is_leaf).count()
}

fn site(line_and_color: u64, blob: &[u8]) -> Site {
    let mut entries = extra::entries(blob);
    let mut text = || match entries.next() {
        Some(Entry::Text(text)) => text.to_owned(),
        _ => String::new(),
    };
    let (line, color) = record::split_line_and_color(line_and_color);
    Site { name: text(), category: text(), file: text(), line, color }
}
