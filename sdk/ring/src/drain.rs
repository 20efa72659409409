//! Sweeps over all rings and seals what it finds into numbered chunks.

use bincode::{Decode, Encode};
use tickscope_wire::extra::{Entry, Value};
use tickscope_wire::incident::Trigger;
use tickscope_wire::meta::{Definition, Position};
use tickscope_wire::{Cause, ChunkKind, Event, Header, Kind, Nanos};

use crate::batch::Batch;
use crate::consumer::SlotState;
use crate::new_zones::Run;
use crate::output::Output;
use crate::thread::ThreadState;
use crate::{Arena, Consumer, Reading, Timebase};

/// The fields that are kept for open zones take at most one part in this many of the arena's size,
/// and at most `MAX_KEPT_FIELDS` bytes, which keeps a checkpoint short.
const KEPT_FIELDS_SHARE: usize = 20;
const MAX_KEPT_FIELDS: usize = 2 << 20;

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
}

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
struct Sweep {
    next_slot: usize,
    visiting: Option<SlotState>,
    restate: bool,
    /// Seal a chunk even if there are no events.
    forced: bool,
}

/// The one reader of an arena.
pub struct Drain<'a> {
    consumer: Consumer<'a>,
    stream: u64,
    started: Nanos,
    chunk_events: usize,
    timebase: Timebase,
    position: Position,
    threads: Vec<ThreadState>,
    /// How many more bytes of fields the threads may keep for their open zones.
    fields_room: usize,
    /// Slots whose state the last chunk changed.
    changed: Vec<u32>,
    sweep: Option<Sweep>,
    batch: Box<Batch>,
    output: Output,
    /// The latest time of anything in `output`.
    latest: Nanos,
}

impl<'a> Drain<'a> {
    /// A drain whose chunks hold about `chunk_events` events at most.
    pub fn new(arena: Arena<'a>, stream: u64, timebase: Timebase, chunk_events: usize) -> Self {
        let started = timebase.now();
        Drain {
            consumer: Consumer::new(arena),
            stream,
            started,
            chunk_events,
            timebase,
            position: Position { time: started, ..Position::default() },
            threads: Vec::new(),
            fields_room: (size_of_val(arena.words) / KEPT_FIELDS_SHARE).min(MAX_KEPT_FIELDS),
            changed: Vec::new(),
            sweep: None,
            batch: Box::new(Batch::EMPTY),
            output: Output::default(),
            latest: started,
        }
    }

    /// The place after the last sealed chunk.
    pub fn position(&self) -> Position {
        self.position
    }

    /// Whether a sweep has begun and not ended.
    pub fn is_sweeping(&self) -> bool {
        self.sweep.is_some()
    }

    /// Whether the last chunk held anything from a thread.
    pub fn heard_a_thread(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Takes in a fresh reading of both clocks.
    pub fn observe(&mut self, reading: Reading) {
        self.timebase.observe(reading);
    }

    /// Begins a sweep. A `forced` one ends in a chunk even if nothing happened; one that is to
    /// `restate` repeats every open zone.
    pub fn begin_sweep(&mut self, forced: bool, restate: bool) {
        self.consumer.reset_pressure();
        self.sweep = Some(Sweep { next_slot: 0, visiting: None, restate, forced });
    }

    /// Records that the process is ending. The time is `now`, or that of its last event if that is
    /// later.
    pub fn note_ending(&mut self, now: Nanos, Cause(value): Cause) {
        self.latest = self.latest.max(now).max(self.position.time);
        let event = Event { kind: Kind::Ending, start: self.latest, value, ..Event::default() };
        self.output.push(&event, &[]);
        self.output.finish_thread(0);
    }

    /// Adds events of the process as a whole to the next chunk.
    pub fn note_events(&mut self, events: impl Iterator<Item = Event>) {
        events.for_each(|event| self.output.push(&event, &[]));
        self.output.finish_thread(0);
    }

    /// The next chunk of the sweep, or `None` once it is over. `now` reads the monotonic clock
    /// while the threads live. What the chunk was made of stays in the rings until
    /// [`Drain::release`].
    pub fn next_chunk(&mut self, now: impl Fn() -> Option<Nanos>) -> Option<Sealed> {
        let mut sweep = self.sweep.take()?;
        self.output.sequence = self.position.sequence;
        self.changed.clear();
        while sweep.next_slot < self.consumer.slots() {
            let arrived =
                sweep.visiting.take().or_else(|| self.consumer.slot_state(sweep.next_slot));
            if let Some(slot_state) = arrived
                && !self.visit(sweep.next_slot, &slot_state, sweep.restate, &now)
            {
                self.sweep = Some(Sweep { visiting: Some(slot_state), ..sweep });
                return Some(self.seal());
            }
            sweep.next_slot += 1;
            if self.output.events > 0 && self.is_full() {
                self.sweep = Some(sweep);
                return Some(self.seal());
            }
        }
        (sweep.forced || self.output.events > 0).then(|| self.seal())
    }

    fn is_full(&self) -> bool {
        self.output.weight() >= self.chunk_events
    }

    /// Reads one ring. Returns false if the chunk filled up first.
    fn visit(
        &mut self,
        number: usize,
        slot_state: &SlotState,
        restate: bool,
        now: &impl Fn() -> Option<Nanos>,
    ) -> bool {
        if self.threads.len() <= number {
            self.threads.resize_with(number + 1, ThreadState::default);
        }
        if self.threads[number].serial != slot_state.serial {
            self.threads[number] = ThreadState::new(slot_state.serial, self.started);
        }
        if self.threads[number].is_retired {
            return true;
        }

        let room = self.fields_room + self.threads[number].zones.kept_bytes();
        let (mut has_news, mut is_done) = (false, true);
        while let Some((words, offset)) =
            self.consumer.read(slot_state, &mut self.threads[number].cursor)
        {
            if !std::mem::replace(&mut has_news, true) {
                self.timebase.bound(now());
            }
            let run = Run { words, offset, arena: self.consumer.arena() };
            self.threads[number].translate(run, &mut self.batch, &self.timebase, &mut self.output);
            if self.is_full() {
                is_done = false;
                break;
            }
        }
        has_news |= is_done && self.report_loss(number, slot_state, now);

        let thread = &mut self.threads[number];
        if is_done && slot_state.ended {
            thread.zones.cut(0, thread.last_time + 1, &mut self.output);
            thread.locks.cut(thread.last_time + 1, &mut self.output);
            thread.is_retired = true;
            self.consumer.retire(slot_state, &thread.cursor);
        }
        if has_news || thread.is_retired || restate && thread.has_open_zones() {
            thread.leave_chunk(restate && is_done, room, &mut self.output);
            self.fields_room = room - thread.zones.kept_bytes();
            let (start, value) = (thread.last_time, slot_state.tid.into());
            self.output.push(
                &Event { kind: Kind::Thread, start, value, ..Event::default() },
                &thread.name,
            );
            self.output.finish_thread(thread.serial);
            self.latest = self.latest.max(start);
            self.changed.push(number as u32);
        }
        is_done
    }

    /// Adds a gap if the thread has lost events since its last one.
    fn report_loss(
        &mut self,
        number: usize,
        slot_state: &SlotState,
        now: &impl Fn() -> Option<Nanos>,
    ) -> bool {
        let thread = &mut self.threads[number];
        let zones = slot_state.lost_zones.saturating_sub(thread.reported_zones);
        let others = slot_state.lost_others.saturating_sub(thread.reported_others);
        if (zones, others) == (0, 0) {
            return false;
        }
        (thread.reported_zones, thread.reported_others) =
            (slot_state.lost_zones, slot_state.lost_others);
        self.output.opened_zones = self.output.opened_zones.saturating_add(zones);

        if others > 0 {
            thread.locks.cut(thread.last_time, &mut self.output);
        }
        let (first, last) = self.consumer.take_loss_times(slot_state);
        self.timebase.bound(now());
        let start = self.timebase.after(self.started, first);
        let duration = self.timebase.after(start, last) - start;
        let gap = Event { kind: Kind::Gap, start, duration, value: zones, ..Event::default() };
        self.latest = self.latest.max(gap.end());
        self.output.push(&gap, &Entry::Field("dropped_others", Value::Unsigned(others)).to_vec());
        true
    }

    fn seal(&mut self) -> Sealed {
        let Output { payload, events, extra_bytes, opened_zones, definitions, triggers, .. } =
            &mut self.output;
        let header = Header {
            sequence: self.position.sequence,
            zones_before: self.position.zones,
            zones_after: self.position.zones.saturating_add(std::mem::take(opened_zones)),
            start: self.position.time,
            end: self.latest.max(self.timebase.now()).max(self.position.time),
            events: std::mem::take(events) as u32,
            ..Header::new(ChunkKind::EVENTS, self.stream)
        };
        self.position = Position::after(&header);
        let bytes = payload.seal_lz4(header);
        *extra_bytes = 0;
        let (definitions, triggers) = (std::mem::take(definitions), std::mem::take(triggers));
        Sealed { header, bytes, definitions, triggers }
    }

    /// Lets the threads reuse what the sealed chunks were made of.
    pub fn release(&mut self) {
        self.consumer.release();
    }

    /// The state after the last chunk: of every thread, or only of those that it changed.
    pub fn checkpoint(&self, every_thread: bool) -> Checkpoint {
        let all = || (0..self.threads.len() as u32).collect();
        let slots: Vec<u32> = if every_thread { all() } else { self.changed.clone() };
        let threads = slots.into_iter().map(|slot| (slot, self.threads[slot as usize].clone()));
        let (position, timebase) = (self.position, self.timebase);
        Checkpoint { position, timebase, threads: threads.collect() }
    }

    /// Takes over the state in a checkpoint, leaving out whatever makes no sense.
    pub fn restore(&mut self, checkpoint: Checkpoint) {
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
