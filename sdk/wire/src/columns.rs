//! The payload of an events chunk: sections, each with the events of one kind on one thread.
//! `docs/formats.md` has its bytes.

use crate::varint::{Column, Reader, put, put_column, unzigzag, zigzag};
use crate::{Batch, Error, Event, Flags, Kind, Nanos};

/// The most events in one chunk.
pub const MAX_EVENTS: usize = 1 << 17;

const MALFORMED: Error = Error::Malformed("event column");

/// The last row of a section, which the next one's start is stored relative to.
#[derive(Clone, Copy, Default)]
pub struct Previous {
    start: Nanos,
    end: Nanos,
    depth: u16,
}

impl Previous {
    #[inline(always)]
    fn base(&self, depth: u16) -> Nanos {
        if depth > self.depth { self.start } else { self.end }
    }

    /// Makes the next row, and moves on to it.
    #[inline(always)]
    pub fn row(&mut self, site: u32, depth: u16, start: Nanos, duration: Nanos) -> Row {
        let gap = zigzag(start.wrapping_sub(self.base(depth)));
        *self = Previous { start, end: start + duration, depth };
        Row { site, shape: u32::from(depth) << 3, gap, duration: duration as u64 }
    }
}

/// The columns that every event has.
#[derive(Clone, Copy, Default)]
pub struct Row {
    site: u32,
    shape: u32,
    gap: u64,
    duration: u64,
}

/// A section being built.
#[derive(Default)]
pub struct Section {
    /// Its rows, each made by `previous`.
    pub rows: Vec<Row>,
    /// The last of them.
    pub previous: Previous,
    /// Those of the rows up to the last that has one.
    values: Vec<u64>,
    /// Each row that has extra bytes, with their place in `extras`.
    places: Vec<(u32, u32, u32)>,
    extras: Vec<u8>,
    scratch: Vec<u8>,
}

impl Section {
    /// Adds an event, whose thread and kind are taken to be the section's.
    #[inline(always)]
    pub fn push(&mut self, event: &Event, extra: &[u8]) {
        let number = self.rows.len();
        let row = self.previous.row(event.site, event.depth, event.start, event.duration);
        self.rows.push(Row { shape: row.shape | u32::from(event.flags.0), ..row });
        if event.value != 0 {
            if self.values.len() < number {
                self.values.resize(number, 0);
            }
            self.values.push(event.value);
        }
        if !extra.is_empty() {
            self.set_extra(number, extra);
        }
    }

    /// Ends a row that was added with no duration. Any rows after it must be deeper.
    #[inline(always)]
    pub fn complete(&mut self, number: usize, duration: Nanos, flags: Flags) {
        if number + 1 == self.rows.len() {
            self.previous.end += duration;
        }
        let row = &mut self.rows[number];
        (row.duration, row.shape) = (duration as u64, row.shape | u32::from(flags.0));
    }

    /// Gives a row its extra bytes, once.
    #[inline]
    pub fn set_extra(&mut self, number: usize, extra: &[u8]) {
        // A zone gets them when it ends, and so just after the few zones within it.
        let later = self.places.iter().rev().take_while(|place| place.0 > number as u32).count();
        self.places.insert(
            self.places.len() - later,
            (number as u32, self.extras.len() as u32, extra.len() as u32),
        );
        self.extras.extend_from_slice(extra);
    }

    /// The extra bytes of all rows together.
    pub fn extra_bytes(&self) -> usize {
        self.extras.len()
    }

    /// Appends the section to the payload `out`, unless it has no rows, and empties it.
    pub fn finish(&mut self, thread: u32, kind: Kind, out: &mut Vec<u8>) {
        let Section { rows, values, places, extras, scratch, .. } = self;
        if rows.is_empty() {
            return;
        }
        for number in [thread.into(), kind.0.into(), rows.len() as u64] {
            put(out, number);
        }
        put_column(out, scratch, rows, |row| row.site.into());
        put_column(out, scratch, rows, |row| row.shape.into());
        put_column(out, scratch, rows, |row| row.gap);
        put_column(out, scratch, rows, |row| row.duration);
        values.resize(if values.is_empty() { 0 } else { rows.len() }, 0);
        put_column(out, scratch, values, |&value| value);

        let mut last = 0;
        for &(row, _, len) in places.iter() {
            put(scratch, (row - std::mem::replace(&mut last, row)).into());
            put(scratch, len.into());
        }
        put(out, scratch.len() as u64);
        out.append(scratch);
        put(out, extras.len() as u64);
        places
            .drain(..)
            .for_each(|(_, at, len)| out.extend_from_slice(&extras[at as usize..][..len as usize]));

        rows.clear();
        values.clear();
        extras.clear();
        self.previous = Previous::default();
    }
}

/// The payload for a batch. Each run of one thread and kind becomes a section, so grouped events
/// encode smaller.
pub fn encode(batch: &Batch) -> Vec<u8> {
    let (mut payload, mut section) = (Vec::new(), Section::default());
    for run in batch.sections() {
        run.iter().for_each(|event| section.push(event, batch.extra(event)));
        section.finish(run[0].thread, run[0].kind, &mut payload);
    }
    payload
}

/// Replaces the contents of `batch` with the events of `payload`.
pub fn decode(payload: &[u8], batch: &mut Batch) -> Result<(), Error> {
    decode_kinds(payload, batch, |_| true)
}

/// The same, but steps over the sections of kinds that are not `wanted`.
pub fn decode_kinds(
    payload: &[u8],
    batch: &mut Batch,
    wanted: impl Fn(Kind) -> bool,
) -> Result<(), Error> {
    batch.clear();
    let (mut reader, mut block) = (Reader(payload), [[0; BLOCK]; 4]);
    while !reader.0.is_empty() {
        decode_section(&mut reader, &mut block, batch, &wanted)?;
    }
    Ok(())
}

/// Columns are unpacked this many rows at a time, which stays in the first cache.
const BLOCK: usize = 256;

fn decode_section(
    reader: &mut Reader<'_>,
    block: &mut [[u64; BLOCK]; 4],
    batch: &mut Batch,
    wanted: &dyn Fn(Kind) -> bool,
) -> Result<(), Error> {
    let (thread, kind) = (reader.number()?, Kind(reader.number()?));
    let rows = reader.number::<u32>()? as usize;
    let first = batch.events.len();
    Error::check_limit("events in a chunk", first as u64 + rows as u64, MAX_EVENTS as u64)?;
    let mut column = || reader.bytes().map(Column::new);
    let (core, mut values) = ([column()?, column()?, column()?, column()?], column()?);
    let (mut places, extras) = (Reader(reader.bytes()?), reader.bytes()?);
    if !wanted(kind) {
        return Ok(());
    }

    decode_rows(core, rows, thread, kind, block, &mut batch.events).ok_or(MALFORMED)?;
    let events = &mut batch.events[first..];
    for events in events.chunks_mut(BLOCK) {
        if !values.is_zero() {
            values.fill(&mut block[0][..events.len()]).ok_or(MALFORMED)?;
            events.iter_mut().zip(&block[0]).for_each(|(event, &value)| event.value = value);
        }
    }

    let (mut row, mut at) = (0_usize, batch.extras.len());
    batch.extras.extend_from_slice(extras);
    while !places.0.is_empty() {
        row = row.saturating_add(places.number()?);
        let event = events.get_mut(row).ok_or(MALFORMED)?;
        (event.extra_at, event.extra_len) = (at as u32, places.number()?);
        at = at.saturating_add(event.extra_len as usize);
        if at > batch.extras.len() {
            return Err(MALFORMED);
        }
    }
    Ok(())
}

#[inline(never)]
fn decode_rows(
    mut columns: [Column<'_>; 4],
    rows: usize,
    thread: u32,
    kind: Kind,
    [sites, shapes, gaps, durations]: &mut [[u64; BLOCK]; 4],
    events: &mut Vec<Event>,
) -> Option<()> {
    let mut previous = Previous::default();
    for first in (0..rows).step_by(BLOCK) {
        let len = BLOCK.min(rows - first);
        u32::try_from(columns[0].fill(&mut sites[..len])?).ok()?;
        u16::try_from(columns[1].fill(&mut shapes[..len])? >> 3).ok()?;
        let steps = columns[2].fill(&mut gaps[..len])? | columns[3].fill(&mut durations[..len])?;
        // Short steps from a time well within range cannot leave it.
        let is_safe = (steps >> 48)
            | (previous.start.unsigned_abs() | previous.end.unsigned_abs()) >> 61
            == 0;

        let (sites, shapes, gaps, durations, mut last) =
            (&*sites, &*shapes, &*gaps, &*durations, previous);
        events.extend((0..len).map(move |row| {
            let (depth, flags) = ((shapes[row] >> 3) as u16, Flags(shapes[row] as u8 & 7));
            let (start, duration) =
                (last.base(depth).wrapping_add(unzigzag(gaps[row])), durations[row] as Nanos);
            last = Previous { start, end: start.wrapping_add(duration), depth };
            Event {
                start,
                duration,
                site: sites[row] as u32,
                thread,
                depth,
                kind,
                flags,
                ..Event::default()
            }
        }));

        let new = &events[events.len() - len..];
        let is_in_range = |event: &Event| {
            (-Event::MAX_TIME..=Event::MAX_TIME).contains(&event.start)
                && (0..=Event::MAX_TIME - event.start).contains(&event.duration)
        };
        let last = new.last().filter(|_| is_safe || new.iter().all(is_in_range))?;
        previous = Previous { start: last.start, end: last.end(), depth: last.depth };
    }
    Some(())
}
