//! Remembers the spans that are open, so that a sweep can repeat them for a file or a collector that lacks
//! their beginnings. A span may begin on one thread and end on another.

use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::{Batch, Event, Flags, Nanos};

/// An event, and its extra bytes.
pub(crate) type Note = (Event, Vec<u8>);

/// What remembering a span takes beside its extra bytes.
const SPAN_BYTES: usize = 2 * size_of::<(u64, Note)>();
/// An end may be packed before its beginning, which then comes within a sweep that begins after this time.
const EARLY_END_TIME: Nanos = 100_000_000;
const MAX_EARLY_ENDS: usize = 1 << 14;
const SPARE_THREADS: usize = 256;

/// The rows of spans in the chunk that is being packed.
#[derive(Default)]
pub(crate) struct SpanRows {
    begun: Batch,
    /// The rows before this one know their thread.
    finished: usize,
    ended: FxHashSet<u64>,
    threads: Vec<Note>,
}

/// The rows of a chunk whose spans begin or end in another.
pub(crate) struct SpanChanges {
    begun: Vec<Note>,
    ended: Vec<u64>,
    threads: Vec<Note>,
}

impl SpanRows {
    /// Takes a row whose extra bytes come in parts.
    pub(crate) fn add(&mut self, row: &Event, extra: &[&[u8]]) {
        if !row.flags.any(Flags::OPEN) {
            self.ended.insert(row.value);
            return;
        }
        let at = self.begun.extras.len();
        for part in extra {
            self.begun.extras.extend_from_slice(part);
        }
        let (extra_at, extra_len) = (at as u32, (self.begun.extras.len() - at) as u32);
        self.begun.events.push(Event { extra_at, extra_len, ..*row });
    }

    /// Gives the rows since the last call to the thread that `description` tells of.
    pub(crate) fn finish_thread(&mut self, description: Note) {
        for row in &mut self.begun.events[self.finished..] {
            row.thread = description.0.thread;
        }
        self.finished = self.begun.events.len();
        self.threads.push(description);
    }

    pub(crate) fn take_changes(&mut self) -> SpanChanges {
        let ended = &mut self.ended;
        let outlasting =
            self.begun.iter().filter(|(row, _)| is_repeated(row) || !ended.remove(&row.value));
        let begun = outlasting.map(|(row, extra)| (*row, extra.to_vec())).collect();
        self.begun.clear();
        self.finished = 0;
        let (ended, threads) = (self.ended.drain().collect(), std::mem::take(&mut self.threads));
        SpanChanges { begun, ended, threads }
    }
}

/// Whether an open row only gives a span new fields.
fn is_repeated(row: &Event) -> bool {
    row.flags.any(Flags::CARRIED)
}

/// The spans that the sealed chunks have left open. When room runs out, the oldest are the ones that stay.
#[derive(Default)]
pub(crate) struct OpenSpans {
    open: FxHashMap<u64, Note>,
    /// The row that describes each thread of those, which a chunk must have beside them.
    threads: FxHashMap<u32, Note>,
    room: usize,
    /// Ends whose beginnings were unknown: since `aged_at`, and in the stretch before that.
    early_ends: [FxHashSet<u64>; 2],
    aged_at: Nanos,
}

impl OpenSpans {
    /// Takes about `room` bytes at most.
    pub(crate) fn new(room: usize) -> OpenSpans {
        OpenSpans { room, ..OpenSpans::default() }
    }

    pub(crate) fn apply(&mut self, changes: SpanChanges) {
        // An end that was not remembered would leave its span open for ever.
        let knows_all_ends = self.early_ends.iter().all(|ends| ends.len() < MAX_EARLY_ENDS);
        for (row, extra) in changes.begun {
            if is_repeated(&row) {
                if let Some((_, known)) = self.open.get_mut(&row.value)
                    && let Some(room) = (self.room + known.len()).checked_sub(extra.len())
                {
                    (*known, self.room) = (extra, room);
                }
            } else if knows_all_ends
                && !self.early_ends.iter_mut().any(|ends| ends.remove(&row.value))
                && let Some(room) = self.room.checked_sub(SPAN_BYTES + extra.len())
            {
                self.room = room + self.open.insert(row.value, (row, extra)).map_or(0, bytes_of);
            }
        }
        for id in changes.ended {
            match self.open.remove(&id) {
                Some(span) => self.room += bytes_of(span),
                None if self.early_ends[0].len() < MAX_EARLY_ENDS => {
                    _ = self.early_ends[0].insert(id)
                }
                None => {}
            }
        }
        self.threads.extend(changes.threads.into_iter().map(|note| (note.0.thread, note)));
        if self.threads.len() > 2 * self.open.len() + SPARE_THREADS {
            self.forget_idle_threads();
        }
    }

    fn forget_idle_threads(&mut self) {
        let busy: FxHashSet<_> = self.open.values().map(|(row, _)| row.thread).collect();
        self.threads.retain(|thread, _| busy.contains(thread));
    }

    /// Forgets the early ends that are too old for a beginning to come. A sweep begins at `now`.
    pub(crate) fn age(&mut self, now: Nanos) {
        if now - self.aged_at >= EARLY_END_TIME {
            self.early_ends.swap(0, 1);
            self.early_ends[0].clear();
            self.aged_at = now;
        }
    }

    /// The rows that began the spans, with their latest fields, and those of their threads.
    pub(crate) fn rows(&mut self) -> impl Iterator<Item = Note> {
        self.forget_idle_threads();
        self.open.values().chain(self.threads.values()).cloned()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.open.is_empty()
    }
}

fn bytes_of((_, extra): Note) -> usize {
    SPAN_BYTES + extra.len()
}
