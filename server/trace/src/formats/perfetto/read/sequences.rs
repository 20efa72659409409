//! What the packets of one writer leave for its later ones: interned entries, defaults and sums.

use std::borrow::Cow;
use std::cell::Cell;

use rustc_hash::FxHashMap;

use super::clocks::SequenceClocks;
use crate::formats::perfetto::schema::{IID, INTERNED_TEXT, interned, packet, track_event};
use crate::formats::perfetto::wire::{self, Decoded, Field};

/// The bytes that all sequences may hold together.
const MAX_WEIGHT: usize = 48 << 20;
/// About what an entry of a map takes, beside its text.
const ENTRY_WEIGHT: usize = 96;
/// Writers count ids up, so the entries up to this one came first, and are the likeliest to be used again.
const COMMON_IIDS: u64 = 8192;
/// A place, a frame or a mapping is decoded at each use, so a longer one is not kept.
const MAX_MESSAGE: usize = 16 << 10;
/// Further extra counters of one event are ignored. Perfetto takes fewer.
pub(super) const MAX_EXTRA_COUNTERS: usize = 64;

#[derive(Default)]
pub(super) struct Defaults {
    pub clock: u64,
    pub track: Option<u64>,
    /// The tracks of an event's extra integers, and those of its extra floats.
    pub counters: [Vec<u64>; 2],
}

/// The entries of all interned tables, by the table's field and the entry's id.
#[derive(Default)]
pub(super) struct Interned {
    texts: FxHashMap<(u32, u64), Box<str>>,
    messages: FxHashMap<(u32, u64), Box<[u8]>>,
    weight: usize,
    /// Whether a look-up has failed since this was last taken.
    pub has_missed: Cell<bool>,
}

impl Interned {
    pub(super) fn add(&mut self, mut message: &[u8]) -> Decoded<()> {
        use interned::*;
        while let Some((table, field)) = wire::next_field(&mut message)? {
            let key = || Ok((table, wire::find_number(field.bytes()?, IID)?));
            let (len, replaced) = match table {
                CATEGORIES | NAMES | ANNOTATION_NAMES | ANNOTATION_TEXTS | LOG_BODIES
                | FUNCTION_NAMES | MAPPING_PATHS | GPU_SPECIFICATIONS => {
                    let text = wire::find_text(field.bytes()?, INTERNED_TEXT)?;
                    (text.len(), self.texts.insert(key()?, text.into()).map(|it| it.len()))
                }
                SOURCE_LOCATIONS | FRAMES | CALLSTACKS | MAPPINGS => {
                    let entry = field.bytes()?;
                    if entry.len() > MAX_MESSAGE && table != CALLSTACKS {
                        continue;
                    }
                    (entry.len(), self.messages.insert(key()?, entry.into()).map(|it| it.len()))
                }
                _ => continue,
            };
            self.weight += len + ENTRY_WEIGHT;
            self.weight -= replaced.map_or(0, |len| len + ENTRY_WEIGHT);
            if self.weight > MAX_WEIGHT {
                self.forget_rare();
            }
        }
        Ok(())
    }

    /// An entry that is only a text. It is empty if it is missing, as that of id zero usually is.
    #[inline]
    pub(super) fn text(&self, table: u32, iid: u64) -> &str {
        self.noted(iid, self.texts.get(&(table, iid))).map_or("", |text| text)
    }

    /// An entry that is a message. It is empty if it is missing.
    #[inline]
    pub(super) fn message(&self, table: u32, iid: u64) -> &[u8] {
        self.noted(iid, self.messages.get(&(table, iid))).map_or(&[], |message| message)
    }

    /// The text that a field holds, or if a `table` is given, the one that it refers to.
    pub(super) fn text_of<'a>(
        &'a self,
        field: Field<'a>,
        table: Option<u32>,
    ) -> Decoded<Cow<'a, str>> {
        table.map_or_else(|| field.text(), |table| Ok(self.text(table, field.number()?).into()))
    }

    #[inline]
    fn noted<T>(&self, iid: u64, found: Option<T>) -> Option<T> {
        if found.is_none() && iid != 0 {
            self.has_missed.set(true);
        }
        found
    }

    /// Keeps the entries that came first, unless even those are too long.
    fn forget_rare(&mut self) {
        self.texts.retain(|(_, iid), _| *iid <= COMMON_IIDS);
        self.messages.retain(|(_, iid), _| *iid <= COMMON_IIDS);
        self.texts.shrink_to_fit();
        self.messages.shrink_to_fit();
        let texts = self.texts.values().map(|text| text.len());
        let lens = texts.chain(self.messages.values().map(|message| message.len()));
        self.weight = lens.map(|len| len + ENTRY_WEIGHT).sum();
        if self.weight > MAX_WEIGHT / 2 {
            *self = Interned::default();
        }
    }
}

#[derive(Default)]
pub(super) struct Sequence {
    /// Whether the sequence's state has been cleared, and none of its packets was lost since.
    pub is_intact: bool,
    pub interned: Interned,
    pub defaults: Defaults,
    pub clocks: SequenceClocks,
    /// The value of each incremental counter, by its track.
    pub sums: FxHashMap<u64, f64>,
    /// The catalog's number for each interned call stack that a sample has used.
    pub stacks: FxHashMap<u64, u32>,
    /// The pid and the tid of the sequence's writer, for events of the old kind that name no track.
    pub writer: Option<(i64, i64)>,
    /// What events of the old kind count their times, and their threads' times, from.
    pub time_us: Option<i64>,
    pub thread_time_us: i64,
    last_use: u64,
}

impl Sequence {
    pub(super) fn clear(&mut self) {
        let (clocks, writer) = (std::mem::take(&mut self.clocks), self.writer);
        *self = Sequence { is_intact: true, clocks, writer, ..Sequence::default() };
    }

    pub(super) fn set_defaults(&mut self, message: &[u8]) -> Decoded<()> {
        let clock = wire::find_number(message, packet::CLOCK_ID)?;
        self.defaults = Defaults { clock, ..Defaults::default() };
        let events = wire::find(message, packet::TRACK_EVENT)?;
        let mut events = events.map_or(Ok(&[][..]), Field::bytes)?;
        while let Some((number, field)) = wire::next_field(&mut events)? {
            match number {
                track_event::TRACK_UUID => self.defaults.track = Some(field.number()?),
                track_event::EXTRA_TRACKS | track_event::EXTRA_FLOAT_TRACKS => {
                    let is_float = number == track_event::EXTRA_FLOAT_TRACKS;
                    let tracks = &mut self.defaults.counters[usize::from(is_float)];
                    field.each_varint(|uuid| {
                        tracks.extend((tracks.len() < MAX_EXTRA_COUNTERS).then_some(uuid));
                    })?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    #[inline]
    fn weight(&self) -> usize {
        let counters = self.defaults.counters.iter().map(Vec::len).sum::<usize>();
        let entries = self.sums.len() + self.stacks.len() + counters;
        2 * size_of::<Sequence>() + self.interned.weight + self.clocks.weight() + entries * 48
    }
}

#[derive(Default)]
pub(super) struct Sequences {
    by_id: FxHashMap<u64, Box<Sequence>>,
    weight: usize,
    uses: u64,
}

impl Sequences {
    /// Lends the sequence with this id.
    #[inline]
    pub(super) fn with<T>(&mut self, id: u64, lend: impl FnOnce(&mut Sequence) -> T) -> T {
        if self.weight > MAX_WEIGHT {
            self.make_room();
        }
        let sequence = self.by_id.entry(id).or_insert_with(|| {
            self.weight += Sequence::default().weight();
            Box::default()
        });
        self.weight -= sequence.weight();
        let result = lend(sequence);
        self.uses += 1;
        (sequence.last_use, self.weight) = (self.uses, self.weight + sequence.weight());
        result
    }

    /// Frees memory. Nothing tells that a writer has ended, so the sequences that were silent
    /// longest give way first.
    #[cold]
    fn make_room(&mut self) {
        let mut idle: Vec<_> = self.by_id.iter().map(|(id, it)| (it.last_use, *id)).collect();
        idle.sort_unstable();
        for removes in [false, true] {
            for (_, id) in &idle {
                if self.weight <= MAX_WEIGHT / 4 * 3 {
                    return;
                }
                let Some(mut sequence) = self.by_id.remove(id) else { continue };
                self.weight -= sequence.weight();
                if !removes {
                    sequence.interned.forget_rare();
                    sequence.stacks = FxHashMap::default();
                    self.weight += sequence.weight();
                    self.by_id.insert(*id, sequence);
                }
            }
        }
    }
}
