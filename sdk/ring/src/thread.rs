//! Turns one thread's records into events.

use std::sync::atomic::Ordering::Relaxed;

use bincode::{Decode, Encode};
use tickscope_wire::extra::{self, Entry};
use tickscope_wire::meta::{Definition, Site};
use tickscope_wire::{Batch, Event, Flags, Kind, Nanos};

use crate::record::{self, Code, Token, op};
use crate::{Cursor, Ticks, Timebase, Word};

/// At this depth the innermost quarter of the open zones is taken to be forgotten, and is cut off.
const MAX_DEPTH: usize = 16_384;
/// The most bytes of fields on a thread's open zones together, and of one blob.
const MAX_EXTRA: usize = 512 << 10;
/// An idle thread keeps no larger buffers than this.
const IDLE_BUFFER: usize = 256;

/// What goes into the next chunk.
#[derive(Default)]
pub(crate) struct Output {
    /// Zones that begin in this chunk, in order, and the extra bytes of all events.
    pub zones: Batch,
    pub others: Vec<Event>,
    pub definitions: Vec<Definition>,
    pub sequence: u64,
}

impl Output {
    pub fn push_other(&mut self, event: Event, extra: &[u8]) {
        let event = self.zones.with_extra(event, extra);
        self.others.push(event);
    }
}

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
            && self.open.len() <= MAX_DEPTH
            && self.open.is_sorted_by_key(|zone| zone.fields_at)
            && self.open.iter().all(|zone| {
                zone.sequence < next_sequence
                    && (0..=self.last_time).contains(&zone.start)
                    && zone.fields_at as usize <= self.fields.len()
            })
    }

    pub fn has_open_zones(&self) -> bool {
        !self.open.is_empty()
    }

    /// Translates a run of whole records that begins `offset` words from the thread's slot.
    pub fn translate(&mut self, words: &[Word], offset: u32, clock: &Timebase, out: &mut Output) {
        let mut at = 0;
        while let Some(word) = words.get(at) {
            let word = word.load(Relaxed);
            let (code, low) = (Code((word >> 32) as u32), word as u32);
            let token = Token::new(low, offset.wrapping_add(at as u32)).bits();
            at += 1;
            if code.is_end() {
                let now = self.advance(clock, low);
                self.end(code.0, now, out);
            } else if code.op() == op::BEGIN {
                let now = self.advance(clock, low);
                self.begin(code.site_id(), token, now, out);
            } else {
                match self.translate_longer(code, low, token, &words[at..], clock, out) {
                    Some(used) => at += used,
                    None => return,
                }
            }
        }
    }

    #[inline(always)]
    fn advance(&mut self, clock: &Timebase, low: u32) -> Nanos {
        let ticks = Ticks::from(self.epoch) << 32 | Ticks::from(low);
        self.last_time = clock.after(self.last_time, ticks);
        self.last_time
    }

    #[inline(always)]
    fn begin(&mut self, site: u32, token: u32, start: Nanos, out: &mut Output) {
        if self.open.len() == MAX_DEPTH {
            self.cut(MAX_DEPTH / 4 * 3, start, out);
        }
        let (thread, depth) = (self.serial, self.open.len() as u16);
        let (row, fields_at) = (out.zones.events.len() as u32, self.fields.len() as u32);
        out.zones.events.push(Event { start, site, thread, depth, ..Event::default() });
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
            let event = &mut out.zones.events[zone.row as usize];
            (event.duration, event.flags) = (now - zone.start, flags);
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
        let (start, site, thread, depth) = (zone.start, zone.site, self.serial, depth as u16);
        let event = Event { start, duration, site, thread, depth, flags, ..Event::default() };
        if zone.sequence == out.sequence {
            out.zones.events[zone.row as usize] = out.zones.with_extra(event, fields);
        } else {
            let flags = flags | Flags::CARRIED;
            out.push_other(Event { flags, value: zone.sequence, ..event }, fields);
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
        self.parts.shrink_to(IDLE_BUFFER);
        self.fields.shrink_to(IDLE_BUFFER);
        self.open.shrink_to(IDLE_BUFFER / size_of::<OpenZone>());
    }

    /// Handles any record but a plain beginning or end. Returns how many of `rest` it used.
    #[inline(never)]
    fn translate_longer(
        &mut self,
        code: Code,
        low: u32,
        token: u32,
        rest: &[Word],
        clock: &Timebase,
        out: &mut Output,
    ) -> Option<usize> {
        if code == Code::EPOCH {
            self.epoch = low;
            return Some(0);
        }
        let value = rest.first()?.load(Relaxed);
        let (kind, site) = (Kind(code.op() & op::KIND_MASK), code.site_id());
        let event = Event { kind, site, value, thread: self.serial, ..Event::default() };
        match (code.op(), code.op() & !op::KIND_MASK) {
            (op::NEXT, _) => {
                let now = self.advance(clock, low);
                self.end(value as u32, now, out);
                self.begin(site, token, now, out);
                Some(1)
            }
            (_, op::INSTANT) => {
                let flags = if kind == Kind::LIFETIME { Flags::OPEN } else { Flags::default() };
                out.others.push(Event { start: self.advance(clock, low), flags, ..event });
                Some(1)
            }
            (_, op::SPAN) => {
                let end = self.advance(clock, low);
                let start = clock.after(0, rest.get(1)?.load(Relaxed)).min(end);
                let flags = if kind == Kind::LIFETIME { Flags::CARRIED } else { Flags::default() };
                out.others.push(Event { start, duration: end - start, flags, ..event });
                Some(2)
            }
            _ => {
                let lengths = rest.get(1)?.load(Relaxed);
                let (here, ahead) = (lengths as u32 as usize, (lengths >> 32) as usize);
                let blob = rest.get(2..2 + here.div_ceil(8))?;
                // Only blobs that were never completed can pile up this high.
                if self.parts.len() > MAX_EXTRA {
                    self.parts.clear();
                }
                let before = self.parts.len();
                blob.iter().for_each(|word| self.parts.extend(word.load(Relaxed).to_le_bytes()));
                self.parts.truncate(before + here);
                if code != Code::PART {
                    let parts = std::mem::take(&mut self.parts);
                    let begin = before.checked_sub(ahead);
                    let whole = begin.map_or(&[][..], |begin| &parts[begin..]);
                    self.take_blob(code, low, event, whole, clock, out);
                    self.parts = parts;
                    self.parts.truncate(begin.unwrap_or(0));
                }
                Some(2 + blob.len())
            }
        }
    }

    fn take_blob(
        &mut self,
        code: Code,
        low: u32,
        event: Event,
        blob: &[u8],
        clock: &Timebase,
        out: &mut Output,
    ) {
        match code.op() {
            op::FIELDS => self.add_fields(event.value as u32, blob),
            op::THREAD_NAME => self.name = blob.to_vec(),
            op::SITE => out.definitions.push(Definition::Site(event.site, site(event.value, blob))),
            _ => out.push_other(Event { start: self.advance(clock, low), ..event }, blob),
        }
    }

    fn add_fields(&mut self, token: u32, blob: &[u8]) {
        let Some(depth) = self.open.iter().rposition(|zone| zone.token == token) else { return };
        if self.fields.len() + blob.len() > MAX_EXTRA {
            return;
        }
        let end = self.fields_end(depth);
        self.fields.extend_from_slice(blob);
        self.fields[end..].rotate_right(blob.len());
        self.open[depth + 1..].iter_mut().for_each(|inner| inner.fields_at += blob.len() as u32);
    }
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
