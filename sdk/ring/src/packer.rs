//! Packs the records of the rings that a [`Drain`](crate::Drain) hands out into one chunk.

use tickscope_wire::incident::Trigger;
use tickscope_wire::meta::Definition;
use tickscope_wire::{ChunkKind, Event, Header, Kind, Nanos, gap};

use crate::batch::Batch;
use crate::consumer::SlotState;
use crate::fold::Staging;
use crate::new_zones::Records;
use crate::open_spans::{Note, SpanChanges};
use crate::output::Output;
use crate::thread::ThreadState;
use crate::{Arena, Consumer, Folding, NameKeys, Ticks, Timebase, Word};

/// A chunk is full once this many words for each of its events have been folded into it. Until it is
/// sealed, their blocks are not free.
const FOLDED_WORDS_PER_EVENT: usize = 32;

/// A part of a sweep.
pub enum Task {
    /// Events that come from no ring.
    Notes(Vec<Note>),
    /// A ring that has news.
    Visit(Box<Visit>),
}

/// The reading of one ring, with a copy of all that it changes.
pub struct Visit {
    pub(crate) number: usize,
    pub(crate) slot_state: SlotState,
    /// The clock, a little before the slot's head was read.
    pub(crate) seen: Ticks,
    pub(crate) thread: ThreadState,
    pub(crate) timebase: Timebase,
    pub(crate) fields_room: isize,
    pub(crate) restate: bool,
    /// Whether a zone that may yet turn out short can wait for the next sweep.
    pub(crate) may_hold_back: bool,
    /// Whether the ring has been read up to that head.
    pub(crate) is_done: bool,
}

/// A sealed events chunk.
pub struct Sealed {
    /// The chunk's header.
    pub header: Header,
    /// The whole chunk, header included.
    pub bytes: Vec<u8>,
    /// The sites that were first used in the chunk.
    pub definitions: Vec<Definition>,
    /// The calls of `trigger!` in the chunk.
    pub triggers: Vec<Trigger>,
    /// Whether the chunk has no room for more.
    pub is_full: bool,
}

/// A chunk that lacks only its place in the stream.
pub struct Packed {
    pub(crate) sealed: Sealed,
    pub(crate) visits: Vec<Visit>,
    pub(crate) spans: SpanChanges,
    pub(crate) tasks: usize,
    pub(crate) opened_zones: u64,
    pub(crate) latest: Nanos,
}

/// What one thread needs to make chunks.
pub struct Packer<'a> {
    consumer: Consumer<'a>,
    stream: u64,
    started: Nanos,
    chunk_events: usize,
    batch: Box<Batch>,
    output: Output,
    /// It is made at the first fold.
    staging: Option<Staging>,
    /// The words that this chunk has folded, and the bytes of fields that its threads have taken.
    folded_words: usize,
    kept_fields: isize,
}

impl<'a> Packer<'a> {
    pub(crate) fn new(arena: Arena<'a>, stream: u64, started: Nanos, chunk_events: usize) -> Self {
        Packer {
            consumer: Consumer::new(arena),
            stream,
            started,
            chunk_events,
            batch: Box::new(Batch::EMPTY),
            output: Output::default(),
            staging: None,
            folded_words: 0,
            kept_fields: 0,
        }
    }

    /// Takes tasks until a chunk is full or there is none left. `None` if there was none at all. The
    /// drain must seal the chunk before the sweep can end. `now` reads the monotonic clock while the
    /// threads live.
    pub fn pack(
        &mut self,
        folding: Option<(Folding, &NameKeys)>,
        mut next_task: impl FnMut() -> Option<Task>,
        now: impl Fn() -> Option<Nanos>,
    ) -> Option<Packed> {
        let (mut visits, mut tasks) = (Vec::new(), 0);
        (self.folded_words, self.kept_fields) = (0, 0);
        let mut is_full = false;
        while !is_full && let Some(task) = next_task() {
            tasks += 1;
            match task {
                Task::Notes(notes) => self.add_notes(notes),
                Task::Visit(mut visit) => {
                    visit.timebase.bound(now());
                    self.visit(&mut visit, folding, &now);
                    is_full = !visit.is_done || self.is_full();
                    visits.push(*visit);
                }
            }
        }
        if tasks == 0 {
            return None;
        }
        let out = &mut self.output;
        let events = std::mem::take(&mut out.events) as u32;
        let header = Header { events, ..Header::new(ChunkKind::EVENTS, self.stream) };
        let bytes = out.payload.seal_lz4(header);
        let sealed = Sealed {
            header: Header::of_own_chunk(&bytes).unwrap_or(header),
            bytes,
            definitions: std::mem::take(&mut out.definitions),
            triggers: std::mem::take(&mut out.triggers),
            is_full,
        };
        out.extra_bytes = 0;
        let opened_zones = std::mem::take(&mut out.opened_zones);
        Some(Packed {
            sealed,
            visits,
            spans: out.spans.take_changes(),
            tasks,
            opened_zones,
            latest: out.latest,
        })
    }

    fn add_notes(&mut self, mut notes: Vec<Note>) {
        notes.sort_by_key(|(event, _)| event.thread);
        for notes in notes.chunk_by(|(a, _), (b, _)| a.thread == b.thread) {
            for (event, extra) in notes {
                self.output.rows_of(event.kind).push(event, extra);
                self.output.latest = self.output.latest.max(event.end());
            }
            self.output.finish_thread(notes[0].0.thread);
        }
    }

    pub(crate) fn release(&mut self) {
        self.consumer.release();
    }

    fn is_full(&self) -> bool {
        self.output.weight().max(self.folded_words / FOLDED_WORDS_PER_EVENT) >= self.chunk_events
    }

    /// Reads one ring, until it has reached the head or the chunk is full.
    fn visit(
        &mut self,
        visit: &mut Visit,
        folding: Option<(Folding, &NameKeys)>,
        now: &impl Fn() -> Option<Nanos>,
    ) {
        let kept_before = visit.thread.zones.kept_bytes() as isize;
        if let Some(folding) = folding {
            self.read_folding(visit, folding);
        }
        if folding.is_none() || visit.is_done && !visit.may_hold_back {
            let held =
                Vec::from_iter(std::mem::take(&mut visit.thread.held).into_iter().map(Word::new));
            self.translate(visit, &held, 0);
        }
        if folding.is_none() {
            self.read(visit, Self::translate);
        }
        if visit.is_done {
            self.report_loss(visit, now);
        }

        let Visit { thread, slot_state, is_done, fields_room, restate, .. } = visit;
        let out = &mut self.output;
        if *is_done && slot_state.ended {
            thread.zones.cut(0, thread.latest() + 1, out);
            thread.locks.cut(thread.latest() + 1, out);
            thread.is_retired = true;
            self.consumer.retire(slot_state, &thread.cursor);
        }
        let room = (*fields_room - self.kept_fields + kept_before).max(0);
        thread.leave_chunk(*restate && *is_done, room as usize, out);
        self.kept_fields += thread.zones.kept_bytes() as isize - kept_before;
        let (start, value) = (thread.latest(), slot_state.tid.into());
        let row =
            Event { kind: Kind::Thread, start, value, thread: thread.serial, ..Event::default() };
        out.push(&row, &thread.name);
        out.spans.finish_thread((row, thread.name.clone()));
        out.finish_thread(thread.serial);
        out.latest = out.latest.max(start);
    }

    /// Hands `take` the ring's records, with their distance from its slot, while the chunk has room.
    fn read(
        &mut self,
        visit: &mut Visit,
        mut take: impl FnMut(&mut Self, &mut Visit, &[Word], u32),
    ) {
        while let Some((words, offset)) =
            self.consumer.read(&visit.slot_state, &mut visit.thread.cursor)
        {
            take(self, visit, words, offset);
            if self.is_full() && !visit.thread.cursor.has_reached(&visit.slot_state) {
                return;
            }
        }
        visit.is_done = true;
    }

    fn translate(&mut self, visit: &mut Visit, words: &[Word], offset: u32) {
        let run = Records { words, offset, arena: self.consumer.arena() };
        visit.thread.translate(run, &mut self.batch, &visit.timebase, &mut self.output);
    }

    fn read_folding(&mut self, visit: &mut Visit, (folding, names): (Folding, &NameKeys)) {
        let Arena { small, large, reserve, .. } = *self.consumer.arena();
        let block_words = small.item_words.max(large.item_words).max(reserve.item_words);
        let mut staging = self.staging.take().unwrap_or_else(|| Staging::new(block_words));
        let clock = |visit: &Visit| (visit.thread.epoch, visit.timebase.slope());
        staging.resume(&visit.thread.held);
        self.read(visit, |packer, visit, words, offset| {
            if !staging.has_room() {
                staging.fold(folding, clock(visit), names, Ticks(0));
                if staging.is_worth_packing() {
                    staging.take_settled(|words| packer.translate(visit, words, 0));
                }
            }
            staging.push(words, offset);
            packer.folded_words += words.len();
        });
        staging.fold(
            folding,
            clock(visit),
            names,
            if visit.is_done { visit.seen } else { Ticks(0) },
        );
        staging.take_settled(|words| self.translate(visit, words, 0));
        visit.thread.held = staging.take_held();
        self.staging = Some(staging);
    }

    /// Adds a gap if the thread has lost events since its last one.
    fn report_loss(&mut self, visit: &mut Visit, now: &impl Fn() -> Option<Nanos>) {
        let Visit { thread, slot_state, timebase, .. } = visit;
        let zones = slot_state.lost_zones.saturating_sub(thread.reported_zones);
        let others = slot_state.lost_others.saturating_sub(thread.reported_others);
        if (zones, others) == (0, 0) {
            return;
        }
        (thread.reported_zones, thread.reported_others) =
            (slot_state.lost_zones, slot_state.lost_others);
        if others > 0 {
            thread.locks.cut(thread.last_time, &mut self.output);
        }
        let (first, last) = self.consumer.take_loss_times(slot_state);
        timebase.bound(now());
        let start = timebase.after(self.started, first);
        self.output.push_gap([start, timebase.after(start, last)], zones, &[(gap::OTHERS, others)]);
    }
}
