//! Sweeps over all rings. It hands each ring that has news to a [`Packer`], and numbers the chunks that
//! the packers make. Any number of packers may work at once, but a ring is with one at a time, and so
//! each thread's events stay in their order.

use std::collections::VecDeque;
use std::time::Duration;

use bincode::{Decode, Encode};
use tickscope_wire::chunk::HEADER_LEN;
use tickscope_wire::extra::Entry;
use tickscope_wire::meta::Position;
use tickscope_wire::{Cause, Event, Header, Kind, Level, Nanos, gap};

use crate::consumer::SlotState;
use crate::fold::Context;
use crate::open_spans::{Note, OpenSpans};
use crate::packer::{Packed, Sealed, Task, Visit};
use crate::thread::ThreadState;
use crate::{Arena, Consumer, Packer, Reading, Ticks, Timebase};

/// The fields that are kept for open zones take at most one part in this many of the arena's size,
/// and at most `MAX_KEPT_FIELDS` bytes, which keeps a checkpoint short. The open spans get as much again.
const KEPT_FIELDS_SHARE: usize = 20;
const MAX_KEPT_FIELDS: usize = 2 << 20;
/// For so many milliseconds a sweep waits for a thread that was stopped while it exchanged a block.
const EXCHANGE_PATIENCE: usize = 200;

/// What another drain needs to go on exactly where this one stopped.
#[derive(Encode, Decode)]
pub struct Checkpoint {
    position: Position,
    timebase: Timebase,
    /// Threads by the number of their slot.
    threads: Vec<(u32, ThreadState)>,
}

/// One visit to each ring, which reads it up to where its head was on arrival. So a sweep ends
/// even if threads write faster than it reads.
#[derive(Default)]
struct Sweep {
    /// The next slot to look at, or `None` after the last.
    next_slot: Option<usize>,
    /// The visits that filled a chunk, each with its slot's number and the clock on arrival.
    unfinished: VecDeque<(usize, SlotState, Ticks)>,
    /// The tasks that are with packers.
    tasks: usize,
    restate: bool,
    is_forced: bool,
    /// Whether a chunk is still owed, also if it has no events.
    owes_chunk: bool,
    /// The rings wait for the chunk that repeats the open spans, since no end may overtake that.
    awaits_spans: bool,
}

/// What the readers of an arena share.
pub struct Drain<'a> {
    consumer: Consumer<'a>,
    /// False for the arena of a process that has ended.
    is_live: bool,
    stream: u64,
    started: Nanos,
    timebase: Timebase,
    position: Position,
    /// The threads as the sealed chunks have left them.
    threads: Vec<ThreadState>,
    /// How many more bytes of fields the threads may keep for their open zones.
    fields_room: isize,
    spans: OpenSpans,
    /// Slots whose state the last chunk changed.
    changed: Vec<u32>,
    sweep: Sweep,
    /// Events of the process as a whole, for the next chunk.
    notes: Vec<Note>,
}

impl<'a> Drain<'a> {
    /// The drain of an arena, which must have no other.
    pub fn new(arena: Arena<'a>, stream: u64, timebase: Timebase) -> Self {
        let started = timebase.now();
        let room = (size_of_val(arena.words) / KEPT_FIELDS_SHARE).min(MAX_KEPT_FIELDS);
        Drain {
            consumer: Consumer::new(arena),
            is_live: true,
            stream,
            started,
            timebase,
            position: Position { time: started, ..Position::default() },
            threads: Vec::new(),
            fields_room: room as isize,
            spans: OpenSpans::new(room),
            changed: Vec::new(),
            sweep: Sweep::default(),
            notes: Vec::new(),
        }
    }

    /// A packer for this drain, whose chunks hold about `chunk_events` events at most.
    pub fn packer(&self, chunk_events: usize) -> Packer<'a> {
        Packer::new(*self.consumer.arena(), self.stream, self.started, chunk_events)
    }

    /// The place after the last sealed chunk.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether a sweep has begun and not ended.
    pub fn is_sweeping(&self) -> bool {
        let Sweep { next_slot, unfinished, tasks, owes_chunk, .. } = &self.sweep;
        next_slot.is_some() || !unfinished.is_empty() || *tasks > 0 || *owes_chunk
    }

    /// The number of rings that have filled a chunk in this sweep, and wait for a packer.
    pub fn waiting_rings(&self) -> usize {
        self.sweep.unfinished.len()
    }

    /// Whether the last chunk held anything from a thread.
    pub fn heard_a_thread(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Takes in a fresh reading of both clocks.
    pub fn observe(&mut self, reading: Reading) -> &Timebase {
        self.timebase.observe(reading);
        &self.timebase
    }

    /// Begins a sweep. A `forced` one holds nothing back, and makes a chunk even if nothing happened.
    /// One that is to `restate` repeats every open zone and span.
    pub fn begin_sweep(&mut self, forced: bool, restate: bool) {
        self.consumer.reset_pressure();
        self.spans.age(self.timebase.now());
        let awaits_spans = restate && !self.spans.is_empty();
        if awaits_spans {
            self.notes.extend(self.spans.rows());
        }
        let owes_chunk = forced || !self.notes.is_empty();
        self.sweep = Sweep {
            next_slot: Some(0),
            restate,
            is_forced: forced,
            owes_chunk,
            awaits_spans,
            ..Sweep::default()
        };
    }

    /// Has the sweep make a chunk even if nothing happened.
    pub fn owe_chunk(&mut self) {
        self.sweep.owes_chunk = true;
    }

    /// Records that the process is ending. The time is `now`, or that of its last chunk if that is
    /// later. The thread that has `crashed` gets a message with the cause.
    pub fn note_ending(&mut self, now: Nanos, cause: Cause, crashed: Option<u32>) {
        let at = Event { start: now.max(self.position.time), ..Event::default() };
        if let Some(thread) = crashed {
            let message = Event { kind: Kind::Message, thread, value: Level::Error as u64, ..at };
            self.notes.push((message, Entry::Text(&cause.to_string()).to_vec()));
        }
        self.notes.push((Event { kind: Kind::Ending, value: cause.0, ..at }, Vec::new()));
    }

    /// Adds events of the process as a whole to the next sweep.
    pub fn note_events(&mut self, events: impl Iterator<Item = Event>) {
        self.notes.extend(events.map(|event| (event, Vec::new())));
    }

    /// Adds a time in which recording was off to the next sweep.
    pub fn note_pause(&mut self, [start, end]: [Nanos; 2], has_marks: bool) {
        let row = Event { kind: Kind::Gap, start, duration: end - start, ..Event::default() };
        self.notes.push((row, gap::fields((!has_marks).then_some((gap::OTHERS, 0)))));
    }

    /// The next task for a packer, unless the sweep has none just now.
    pub fn next_task(&mut self) -> Option<Task> {
        let task = match std::mem::take(&mut self.sweep.owes_chunk) {
            true => Task::Notes(std::mem::take(&mut self.notes)),
            false if self.sweep.awaits_spans => return None,
            false => {
                let (number, slot_state, seen) =
                    self.next_news().or_else(|| self.sweep.unfinished.pop_front())?;
                Task::Visit(Box::new(Visit {
                    number,
                    slot_state,
                    seen,
                    thread: self.threads[number].clone(),
                    timebase: self.timebase,
                    fields_room: self.fields_room,
                    restate: self.sweep.restate,
                    may_hold_back: !(self.sweep.is_forced || slot_state.ended),
                    is_done: false,
                }))
            }
        };
        self.sweep.tasks += 1;
        Some(task)
    }

    /// Goes on to the next slot that is worth a visit.
    fn next_news(&mut self) -> Option<(usize, SlotState, Ticks)> {
        while let Some(number) = self.sweep.next_slot {
            self.sweep.next_slot = Some(number + 1).filter(|&next| next < self.consumer.slots());
            let Some(mut slot_state) = self.consumer.slot_state(number) else { continue };
            if self.threads.len() <= number {
                self.threads.resize_with(number + 1, ThreadState::default);
            }
            let thread = &mut self.threads[number];
            if thread.serial != slot_state.serial {
                *thread = ThreadState::new(slot_state.serial, self.started);
            }
            if thread.is_retired {
                continue;
            }
            for _ in 0..EXCHANGE_PATIENCE {
                if !self.is_live || self.consumer.reserve(&mut slot_state) {
                    break;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            if !thread.cursor.has_reached(&slot_state)
                || Context::is_followed(&thread.held)
                || slot_state.lost_zones > thread.reported_zones
                || slot_state.lost_others > thread.reported_others
                || slot_state.ended
                || self.sweep.restate && thread.has_open_zones()
            {
                return Some((number, slot_state, self.timebase.ticks()));
            }
        }
        None
    }

    /// Gives a packer's chunk the next number. What the chunk was made of stays in the rings until
    /// [`Drain::release`].
    pub fn seal(&mut self, packed: Packed) -> Sealed {
        let Packed { mut sealed, visits, spans, tasks, opened_zones, latest } = packed;
        self.spans.apply(spans);
        self.sweep.awaits_spans = false;
        self.sweep.tasks -= tasks;
        self.changed.clear();
        for Visit { number, slot_state, seen, mut thread, is_done, .. } in visits {
            thread.zones.number_chunk(self.position.sequence);
            let before = std::mem::replace(&mut self.threads[number], thread);
            self.fields_room += before.zones.kept_bytes() as isize;
            self.fields_room -= self.threads[number].zones.kept_bytes() as isize;
            self.changed.push(number as u32);
            self.sweep.unfinished.extend((!is_done).then_some((number, slot_state, seen)));
        }
        sealed.header = Header {
            sequence: self.position.sequence,
            zones_before: self.position.zones,
            zones_after: self.position.zones.saturating_add(opened_zones),
            start: self.position.time,
            end: latest.max(self.timebase.now()).max(self.position.time),
            ..sealed.header
        };
        sealed.bytes[..HEADER_LEN].copy_from_slice(&sealed.header.to_bytes());
        self.position = Position::after(&sealed.header);
        sealed
    }

    /// Lets the threads reuse what a packer's sealed chunks were made of. It needs the drain so that no
    /// slot is freed while a sweep looks at it.
    pub fn release(&mut self, packer: &mut Packer<'_>) {
        packer.release();
    }

    /// The next chunk of the sweep, for a caller that has one packer and does not fold.
    pub fn next_chunk(&mut self, packer: &mut Packer<'_>) -> Option<Sealed> {
        let packed = packer.pack(None, || self.next_task(), || None)?;
        Some(self.seal(packed))
    }

    /// The state after the last chunk: of every thread, or only of those that it changed.
    pub fn checkpoint(&self, every_thread: bool) -> Checkpoint {
        let all = || (0..self.threads.len() as u32).collect();
        let slots: Vec<u32> = if every_thread { all() } else { self.changed.clone() };
        let threads = slots.into_iter().map(|slot| (slot, self.threads[slot as usize].clone()));
        let (position, timebase) = (self.position, self.timebase);
        Checkpoint { position, timebase, threads: threads.collect() }
    }

    /// Takes over the state in a checkpoint of a process that has ended, leaving out whatever makes no
    /// sense.
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        self.is_live = false;
        let times = 0..Event::MAX_TIME / 2;
        if !times.contains(&checkpoint.position.time) || !times.contains(&checkpoint.timebase.now())
        {
            return;
        }
        if checkpoint.position.sequence < self.position.sequence
            || checkpoint.position.sequence > 1 << 62
        {
            return;
        }
        (self.position, self.timebase) = (checkpoint.position, checkpoint.timebase);
        self.threads.resize_with(self.consumer.slots(), ThreadState::default);
        for (slot, state) in checkpoint.threads {
            if let Some(thread) = self.threads.get_mut(slot as usize)
                && state.is_sound(self.position.sequence)
            {
                *thread = state;
            }
        }
    }
}
