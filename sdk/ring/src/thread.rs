//! Turns one thread's records into events.

use std::sync::atomic::Ordering::Relaxed;

use bincode::{Decode, Encode};
use tickscope_wire::extra::{self, Body, Entry, Link, TEXT_END, Value};
use tickscope_wire::incident::{Trigger, TriggerKind};
use tickscope_wire::meta::{Definition, Site};
use tickscope_wire::{Event, Flags, Kind, Level, Nanos, Pairing, folded, gap};

use crate::batch::{Batch, REACH};
use crate::fold::table::TableRow;
use crate::locks::Locks;
use crate::new_zones::Records;
use crate::open_zones::MAX_DEPTH;
use crate::output::Output;
use crate::record::{self, Amendment, Code, Field, Token, op};
use crate::timebase::Epoch;
use crate::zones::{Found, IDLE_BUFFER, Zones};
use crate::{Arena, Cursor, Ticks, Timebase, Word};

/// The most bytes of blobs that have begun and not ended.
const MAX_PARTS: usize = 512 << 10;
/// A batch of fewer words than this costs more than it saves, and among polls or messages
/// every batch is that short. After `SHORT_BATCHES` of them in a row, `SINGLES` records are taken
/// one by one.
const LEAST_BATCH: usize = 6;
const SHORT_BATCHES: u32 = 6;
const SINGLES: u32 = 250;
/// The head of the field that holds an allocation's size.
const SIZE_HEAD: &[u8] = b"\x01bytes\xff";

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
    pub epoch: u32,
    pub zones: Zones,
    /// Leading parts of blobs. It is a stack: formatting one message may record another.
    parts: Vec<u8>,
    /// The time of the last record that a fold has taken away, which may be later than `last_time`.
    folded_until: Nanos,
    /// What the next fold begins with: its context, and the records that have left the ring from the
    /// beginning of a zone that may yet turn out short.
    pub held: Vec<u64>,
}

impl ThreadState {
    pub(crate) fn new(serial: u32, started: Nanos) -> ThreadState {
        ThreadState { serial, last_time: started, ..ThreadState::default() }
    }

    /// Whether this state, which was read from a file, is consistent.
    pub(crate) fn is_sound(&self, next_sequence: u64) -> bool {
        (0..Event::MAX_TIME / 2).contains(&self.last_time)
            && self.folded_until < Event::MAX_TIME / 2
            && self.locks.is_sound(self.last_time)
            && self.zones.is_sound(self.last_time, next_sequence)
    }

    /// The last moment at which the thread is known to have lived.
    pub(crate) fn latest(&self) -> Nanos {
        self.last_time.max(self.folded_until)
    }

    pub(crate) fn has_open_zones(&self) -> bool {
        self.zones.carries_any() || !self.locks.is_empty()
    }

    /// Writes open rows for what began in this chunk and outlasts it, or with `restate` for all
    /// that is open. The thread keeps at most `room` bytes of fields.
    pub(crate) fn leave_chunk(&mut self, restate: bool, room: usize, out: &mut Output) {
        self.zones.leave_chunk(restate, room, out);
        self.locks.leave_chunk(restate, out);
        self.parts.shrink_to(IDLE_BUFFER);
    }

    /// Translates a run of whole records.
    pub(crate) fn translate(
        &mut self,
        mut run: Records<'_>,
        batch: &mut Batch,
        timebase: &Timebase,
        out: &mut Output,
    ) {
        let (mut clock, mut singles_left) = (timebase.epoch(self.epoch), 0);
        let mut short_batches = 0_u32;
        loop {
            if singles_left > 0 {
                singles_left -= 1;
            } else {
                let words = run.words.len();
                while self.take_batch(&mut run, batch, clock, timebase, out) {}
                let is_short = words - run.words.len() < LEAST_BATCH;
                short_batches = if is_short { short_batches + 1 } else { 0 };
                singles_left = if short_batches >= SHORT_BATCHES { SINGLES } else { 0 };
            }
            let Some(word) = run.words.first() else { return };
            let (code, low) = Code::split(word.load(Relaxed));
            if code == Code::EPOCH {
                (self.epoch, clock) = (low, timebase.epoch(low));
            } else if code.is_timed() {
                self.last_time = clock.after(self.last_time, low);
            } else if code == Code::PLACE {
                run.offset = low.wrapping_sub(1);
            } else if code.op() == op::SPAN_BEGUN
                && let Some(both) = record::withdrawn_span(run.words)
            {
                run.skip(both);
                continue;
            } else if (op::FOLDED..=op::CONTEXT).contains(&code.op()) {
                let Some(record) = record::first_record(run.words) else { return };
                self.take_folded(code, &record[1..], timebase, out);
                run.skip(record.len());
                continue;
            }
            let (token, rest) = (Token::new(low, run.offset).bits(), &run.words[1..]);
            let Some(used) = self.take_record(code, token, rest, run.arena, timebase, out) else {
                return;
            };
            run.skip(1 + used);
        }
    }

    /// Takes the usual records at the front of `run`. Returns false if there are none.
    fn take_batch(
        &mut self,
        run: &mut Records<'_>,
        batch: &mut Batch,
        clock: Epoch<'_>,
        timebase: &Timebase,
        out: &mut Output,
    ) -> bool {
        let (depth, zones) = (self.zones.depth(out), &mut out.new_zones);
        let is_edge = |word: &Word| Code::is_edge_word(word.load(Relaxed));
        if !run.words.first().is_some_and(is_edge) || depth + REACH >= MAX_DEPTH {
            return false;
        }
        let used = batch.gather(run.words, run.offset, zones.edges.rows() as u32, &mut zones.open);
        let last_time = batch.write(clock, self.last_time, depth as u16, &mut zones.edges);
        for &(at, row) in batch.fields() {
            let code = Code::split(run.words[at as usize].load(Relaxed)).0;
            if let Some(field) = Field::read(code, &run.words[at as usize + 1..]) {
                zones.add_field(row, code, field, run.arena);
            }
        }
        for instant in batch.instants() {
            let (code, rest) = (Code::split(instant.word).0, &run.words[instant.at + 1..]);
            self.last_time = instant.time;
            self.take_record(code, 0, rest, run.arena, timebase, out);
        }
        self.last_time = last_time;
        run.skip(used);
        used > 0
    }

    /// Handles any record, whose time is `last_time`. Returns how many of `rest` it used.
    #[inline(always)]
    fn take_record(
        &mut self,
        code: Code,
        token: u32,
        rest: &[Word],
        arena: &Arena<'_>,
        timebase: &Timebase,
        out: &mut Output,
    ) -> Option<usize> {
        let number = |index: usize| rest.get(index).map(|word| word.load(Relaxed));
        let (now, site, kind) =
            (self.last_time, code.site_id(), Kind::from(code.op() & op::KIND_MASK));
        let event =
            || Some(Event { kind, site, value: number(0)?, start: now, ..Event::default() });
        let pairing = kind.traits().pairing;
        let if_paired = |flags| if pairing == Pairing::ByValue { flags } else { Flags::default() };
        match (code.op(), code.op() & !op::KIND_MASK) {
            _ if code.is_end() => self.zones.end(code.0, now, out),
            (op::BEGIN, _) => self.zones.begin(site, token, now, out),
            (op::EPOCH | op::PLACE, _) => {}
            (op::NEXT, _) => {
                self.zones.end(number(0)? as u32, now, out);
                self.zones.begin(site, token, now, out);
                return Some(1);
            }
            (op::POLL, _) => {
                let (span, woken) = (number(0)?, Some(number(1)?).filter(|&ticks| ticks != 0));
                self.zones.begin(site, token, now, out);
                let row = out.new_zones.edges.rows() as u32 - 1;
                out.new_zones.add_link(row, Link::Span, span);
                if let Some(woken) = woken {
                    out.new_zones.add_link(row, Link::Ready, self.time_since(woken, timebase));
                }
                return Some(2);
            }
            _ if code.is_field() => return self.take_field(code, rest, arena, out),
            (op::AMEND, _) => {
                self.amend(Amendment::of(code)?, [number(0)?, number(1)?], timebase, out);
                return Some(2);
            }
            (op::ALLOC, _) => {
                let (size, rows) = (number(1)?, out.rows_of(Kind::Alloc));
                let key = rows.entries.key(SIZE_HEAD);
                rows.entries.push_number(rows.rows() as u32, key, size);
                rows.push(&Event { kind: Kind::Alloc, ..event()? }, &[]);
                return Some(2);
            }
            (_, op::INSTANT) => {
                match pairing {
                    Pairing::ByStart => self.locks.take(&event()?, out),
                    _ => out.push(&Event { flags: if_paired(Flags::OPEN), ..event()? }, &[]),
                }
                return Some(1);
            }
            (_, op::INTERVAL) => {
                let start = timebase.after(0, Ticks(number(1)?)).min(now);
                // A lock's hold in this form has had no beginning.
                let flags = if pairing == Pairing::ByStart {
                    Flags::default()
                } else {
                    if_paired(Flags::CARRIED)
                };
                out.push(&Event { start, duration: now - start, flags, ..event()? }, &[]);
                return Some(2);
            }
            _ => return Some(1 + self.translate_blob(code, &event()?, &rest[1..], timebase, out)?),
        }
        Some(0)
    }

    /// Handles what a fold has left in place of zones or other events. `words` follow the first.
    #[inline(never)]
    fn take_folded(
        &mut self,
        code: Code,
        words: &[Word],
        timebase: &Timebase,
        out: &mut Output,
    ) -> Option<()> {
        let ([first, last], mut rest) = (record::load(words)?.map(Ticks), &words[2..]);
        let start = match code.op() {
            op::FOLDED => timebase.after(self.last_time, first),
            // A table must start before the first zone that its fold knew, however that is rounded.
            op::TABLE => (timebase.after(self.last_time, first) - 2).max(self.last_time),
            _ => timebase.after(0, first),
        };
        let end = timebase.after(start, last);
        let row = Event { start, duration: end - start, ..Event::default() };
        match code.op() {
            op::FOLDED => {
                let [busy, zones] = record::load(rest)?;
                let zones = Entry::Field(folded::ZONES_FIELD, Value::Unsigned(zones)).to_vec();
                out.push(&Event { kind: Kind::Folded, value: busy, ..row }, &zones);
                (self.last_time, self.folded_until) = (start, self.folded_until.max(end));
            }
            op::TABLE => {
                let outer = self.zones.depth(out).saturating_sub(code.site_id() as usize);
                while let Some(calls) = TableRow::take(&mut rest) {
                    let (value, extra) = calls.to_event(outer as u16);
                    out.push(
                        &Event { kind: Kind::FoldedCalls, site: calls.site, value, ..row },
                        &extra,
                    );
                    out.opened_zones = out.opened_zones.saturating_add(value);
                }
                out.latest = out.latest.max(end);
            }
            op::SHED => {
                let [others] = record::load(rest)?;
                self.locks.cut(self.last_time, out);
                out.push_gap([start, end], 0, &[(gap::OTHERS, others), (gap::SHED, others)]);
                self.folded_until = self.folded_until.max(end);
            }
            _ => {}
        }
        Some(())
    }

    fn time_since(&self, ticks: u64, timebase: &Timebase) -> u64 {
        (self.last_time - timebase.after(0, Ticks(ticks))).max(0) as u64
    }

    fn amend(
        &mut self,
        amendment: Amendment,
        [subject, number]: [u64; 2],
        timebase: &Timebase,
        out: &mut Output,
    ) {
        match amendment {
            Amendment::WithdrawZone => out.new_zones.withdraw(subject as u32, number as Nanos),
            Amendment::WithdrawSpan => {
                let (kind, flags) = (Kind::Span, Flags::WITHDRAWN);
                let row = Event { kind, flags, start: self.last_time, ..Event::default() };
                out.push(&Event { value: subject, ..row }, &[]);
            }
            Amendment::EndedAt => {
                self.last_time = timebase.after(self.last_time, Ticks(number));
                self.zones.end(subject as u32, self.last_time, out);
            }
        }
    }

    fn take_field(
        &mut self,
        code: Code,
        rest: &[Word],
        arena: &Arena<'_>,
        out: &mut Output,
    ) -> Option<usize> {
        let field = Field::read(code, rest)?;
        match self.zones.find(field.zone, out) {
            Some(Found::Row(row)) => out.new_zones.add_field(row, code, field, arena),
            Some(Found::Carried(depth)) => {
                let head = arena.head_of_field(code);
                let body = match Body::of(head[0]) {
                    Body::Nothing => Vec::new(),
                    Body::Number => field.value.to_le_bytes().into(),
                    Body::Text => field.with_text(|text| [text, &[TEXT_END]].concat()),
                };
                self.zones.add_fields(depth, &[head, body].concat(), out);
            }
            None => {}
        }
        Some(field.words())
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
        let (words, mut room) = (rest.get(1..1 + here.div_ceil(8))?, [[0; _]; _]);
        let bytes = record::copy_bytes(words, 0, here, &mut room)?;

        if code == Code::PART && event.value == record::WITHDRAWN {
            self.parts.truncate(self.parts.len().saturating_sub(ahead));
        } else if code == Code::PART {
            // Only blobs that were never completed can pile up this high.
            if self.parts.len() > MAX_PARTS {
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
            op::FIELDS => match self.zones.find(event.value as u32, out) {
                Some(Found::Row(row)) => out.new_zones.edges.entries.push_extra(row, blob),
                Some(Found::Carried(depth)) => self.zones.add_fields(depth, blob, out),
                None => {}
            },
            op::THREAD_NAME => self.name = blob[..blob.len().min(record::MAX_BLOB_PART)].to_vec(),
            op::SPAN_BEGUN | op::SPAN_ENDED => {
                if let ([started, parent], _) = blob.get(..16).unwrap_or_default().as_chunks() {
                    let numbers = [started, parent].map(|bytes| u64::from_le_bytes(*bytes));
                    push_span(code, event, numbers, &blob[16..], timebase, out);
                }
            }
            op::SITE => define_site(event, blob, &mut out.definitions),
            _ => match (event.kind, blob.split_first_chunk()) {
                (Kind::Span, Some((started, extra))) => {
                    push_span(code, event, [u64::from_le_bytes(*started), 0], extra, timebase, out)
                }
                (Kind::Zone, _) => out.push_on_track(event, blob),
                (Kind::Flow, _) if blob.len() == 32 => out.push_arrow(
                    event,
                    std::array::from_fn(|at| u64::from_le_bytes(blob.as_chunks().0[at])),
                ),
                (Kind::Flow, Some((started, numbers))) => out.push_arrival(
                    event,
                    timebase.after(0, Ticks(u64::from_le_bytes(*started))),
                    numbers,
                ),
                (Kind::Message, _) if event.value == Level::Trigger as u64 => {
                    let text = extra::text(blob).unwrap_or_default();
                    out.triggers.push(Trigger::at(event.start, TriggerKind::Call, text));
                    out.push(event, blob);
                }
                _ => out.push(event, blob),
            },
        }
    }
}

/// Adds the row of a span's beginning or end.
fn push_span(
    code: Code,
    record: &Event,
    [started, parent]: [u64; 2],
    extra: &[u8],
    timebase: &Timebase,
    out: &mut Output,
) {
    let (start, now) = (timebase.after(0, Ticks(started)), record.start);
    let (start, duration, flags) = match (code.op(), started) {
        (op::SPAN_BEGUN, record::REPEATED) => (now, 0, Flags::OPEN | Flags::CARRIED),
        (op::SPAN_BEGUN, _) => (start, 0, Flags::OPEN),
        _ => (start.min(now), now - start.min(now), Flags::CARRIED),
    };
    let row = Event { kind: Kind::Span, start, duration, flags, ..*record };
    let link: &[&[u8]] = &[extra, &Link::Parent.head(), &parent.to_le_bytes()];
    out.spans.add(&row, if parent == 0 { &link[..1] } else { link });
    let rows = out.rows_of(Kind::Span);
    rows.push(&row, extra);
    if parent != 0 {
        let key = rows.entries.key(&Link::Parent.head());
        rows.entries.push_number(rows.rows() as u32 - 1, key, parent);
    }
}

fn define_site(record: &Event, blob: &[u8], definitions: &mut Vec<Definition>) {
    let mut entries = extra::entries(blob);
    let mut text = || match entries.next() {
        Some(Entry::Text(text)) => text.to_owned(),
        _ => String::new(),
    };
    let (line, color) = record::split_line_and_color(record.value);
    let site = Site { name: text(), category: text(), file: text(), line, color };
    definitions.push(Definition::Site(record.site, site));
    let path = Some(text()).filter(|path| !path.is_empty());
    definitions.extend(path.map(|path| Definition::FunctionPath(record.site, path)));
}
