//! All of a thread's open zones: those that it carries from earlier chunks, and within them the new
//! zones of the chunk being built.

use bincode::{Decode, Encode};
use tickscope_wire::{Event, Flags, Nanos, extra};

use crate::open_zones::MAX_DEPTH;
use crate::output::Output;

/// The most bytes of fields that a thread carries from chunk to chunk.
const MAX_FIELDS: usize = 512 << 10;
/// A carried zone that got fields is repeated, so that they survive a kill, unless it has more bytes
/// of them than this. One that gets a field in every chunk would otherwise cost ever more.
const MAX_REPEATED_FIELDS: usize = 4096;
/// An idle thread keeps no larger buffers than this.
pub(crate) const IDLE_BUFFER: usize = 256;

/// Stands for the number of the chunk that is being built, which gets one only when it is sealed.
const UNNUMBERED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, Encode, Decode)]
struct Carried {
    start: Nanos,
    /// The chunk that it began in.
    sequence: u64,
    site: u32,
    token: u32,
    /// Where its fields begin in [`Zones::fields`].
    fields_at: u32,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Zones {
    carried: Vec<Carried>,
    /// The extra bytes of the carried zones, the outermost first.
    fields: Vec<u8>,
}

/// Where an open zone is kept.
pub(crate) enum Found {
    /// Among the new zones of the chunk, with this row.
    Row(u32),
    /// Among the carried ones, at this depth.
    Carried(usize),
}

impl Zones {
    pub(crate) fn carries_any(&self) -> bool {
        !self.carried.is_empty()
    }

    /// The number of open zones.
    pub(crate) fn depth(&self, out: &Output) -> usize {
        self.carried.len() + out.new_zones.open.level
    }

    /// Whether this state, which was read from a file, is consistent.
    pub(crate) fn is_sound(&self, now: Nanos, next_sequence: u64) -> bool {
        self.carried.len() <= MAX_DEPTH
            && self.carried.is_sorted_by_key(|zone| zone.fields_at)
            && self.carried.iter().all(|zone| {
                zone.sequence < next_sequence
                    && (0..=now).contains(&zone.start)
                    && zone.fields_at as usize <= self.fields.len()
            })
    }

    pub(crate) fn begin(&mut self, site: u32, token: u32, start: Nanos, out: &mut Output) {
        // At this depth the innermost quarter of the open zones is taken to be forgotten.
        if self.depth(out) == MAX_DEPTH {
            self.cut(MAX_DEPTH / 4 * 3, start, out);
        }
        out.new_zones.begin(site, token, start, self.carried.len());
    }

    /// Ends a zone. Any inside it were forgotten, or outlive it, and are cut off. If it is not open
    /// at all, it was cut off that way itself, or began before a fork.
    pub(crate) fn end(&mut self, token: u32, now: Nanos, out: &mut Output) {
        if let Some(depth) = self.depth_of(token, out) {
            self.cut(depth + 1, now, out);
            self.end_innermost(now, Flags::default(), out);
        }
    }

    fn depth_of(&self, token: u32, out: &Output) -> Option<usize> {
        let among_new = out.new_zones.open.iter().rposition(|zone| zone.token() == token);
        let carried = || self.carried.iter().rposition(|zone| zone.token == token);
        among_new.map(|level| self.carried.len() + level).or_else(carried)
    }

    pub(crate) fn find(&self, token: u32, out: &Output) -> Option<Found> {
        let depth = self.depth_of(token, out)?;
        let zone = depth.checked_sub(self.carried.len()).map(|outer| out.new_zones.open.get(outer));
        Some(zone.map_or(Found::Carried(depth), |zone| Found::Row(zone.row())))
    }

    /// Ends all but the outermost `keep` zones as unfinished.
    pub(crate) fn cut(&mut self, keep: usize, now: Nanos, out: &mut Output) {
        for _ in keep..self.depth(out) {
            self.end_innermost(now, Flags::UNFINISHED, out);
        }
    }

    fn end_innermost(&mut self, now: Nanos, flags: Flags, out: &mut Output) {
        if !out.new_zones.end(now, flags, self.carried.len())
            && let Some(&Carried { start, fields_at, .. }) = self.carried.last()
        {
            self.write_carried(self.carried.len() - 1, now - start, flags, out);
            self.fields.truncate(fields_at as usize);
            self.carried.pop();
        }
    }

    fn write_carried(&self, depth: usize, duration: Nanos, flags: Flags, out: &mut Output) {
        let Carried { start, sequence: value, site, fields_at, .. } = self.carried[depth];
        let fields = &self.fields[fields_at as usize..self.fields_end(depth)];
        let (depth, flags) = (depth as u16, flags | Flags::CARRIED);
        out.push(&Event { start, duration, value, site, depth, flags, ..Event::default() }, fields);
    }

    fn fields_end(&self, depth: usize) -> usize {
        self.carried.get(depth + 1).map_or(self.fields.len(), |inner| inner.fields_at as usize)
    }

    /// Adds extra bytes to the carried zone at this depth. A name replaces the one at their front.
    pub(crate) fn add_fields(&mut self, depth: usize, added: &[u8], out: &mut Output) {
        out.changed_depths.insert(depth);
        if self.fields.len() + added.len() > MAX_FIELDS {
            return;
        }
        let (start, end) = (self.carried[depth].fields_at as usize, self.fields_end(depth));
        let replaced = match added {
            [extra::TAG_NAME, ..] => {
                start..start + extra::split_name(&self.fields[start..end]).0.len()
            }
            _ => end..end,
        };
        for inner in &mut self.carried[depth + 1..] {
            inner.fields_at = inner.fields_at + added.len() as u32 - replaced.len() as u32;
        }
        self.fields.splice(replaced, added.iter().copied());
    }

    /// Tells the zones that began in the last chunk which number it has got.
    pub(crate) fn number_chunk(&mut self, sequence: u64) {
        let new = self.carried.iter_mut().rev().take_while(|zone| zone.sequence == UNNUMBERED);
        new.for_each(|zone| zone.sequence = sequence);
    }

    /// The bytes of fields that are kept for the carried zones.
    pub(crate) fn kept_bytes(&self) -> usize {
        self.fields.len()
    }

    /// Takes over the zones that stay open past this chunk. With `restate`, it also repeats those
    /// that began in earlier chunks, in case these are lost.
    ///
    /// Fields are kept only for such repeats. If they take more than `room`, they are sent and
    /// forgotten, and the reader joins them to their zones.
    pub(crate) fn leave_chunk(&mut self, restate: bool, room: usize, out: &mut Output) {
        let rows: Vec<_> = out.new_zones.open.iter().map(|zone| zone.row()).collect();
        let extras = out.new_zones.edges.entries.extras_of(&rows);
        let bytes = self.fields.len() + extras.iter().map(Vec::len).sum::<usize>();
        let fits = bytes <= room.min(MAX_FIELDS);

        let changed = std::mem::take(&mut out.changed_depths);
        let len = |depth: usize| self.fields_end(depth) - self.carried[depth].fields_at as usize;
        let all = 0..self.carried.len();
        let repeated: Vec<_> = match (restate, fits) {
            (true, _) => all.collect(),
            (_, false) => all.filter(|&depth| len(depth) > 0).collect(),
            _ => changed.range(all).copied().filter(|&at| len(at) <= MAX_REPEATED_FIELDS).collect(),
        };
        for depth in repeated {
            self.write_carried(depth, 0, Flags::OPEN, out);
        }
        if !fits {
            self.fields.clear();
            self.carried.iter_mut().for_each(|zone| zone.fields_at = 0);
        }

        let described = out.new_zones.edges.describe_open(&rows).into_iter().zip(extras);
        for (zone, ((site, start), extra)) in out.new_zones.open.iter().zip(described) {
            let (sequence, token, fields_at) = (UNNUMBERED, zone.token(), self.fields.len() as u32);
            self.carried.push(Carried { start, sequence, site, token, fields_at });
            self.fields.extend_from_slice(if fits { &extra } else { &[] });
        }
        self.fields.shrink_to(IDLE_BUFFER);
        self.carried.shrink_to(IDLE_BUFFER / size_of::<Carried>());
    }
}
