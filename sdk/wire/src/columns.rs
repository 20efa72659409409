//! The payload of an events chunk: sections, each with the events of one kind on one thread.
//!
//! A section is three varints (thread, kind, number of rows) and then seven columns, each behind
//! its length in bytes as a varint.
//!
//! | Column | Holds |
//! |---|---|
//! | site | a varint a row |
//! | shape | a varint a row: `depth << 3 \| flags` |
//! | start | a zigzag varint a row: the time since the start of the row before if this row is deeper, else since its end |
//! | duration | a varint a row |
//! | value | a varint a row, or nothing if all are zero |
//! | extra places | for each row that has extra bytes, two varints: rows since the last such row, and length |
//! | extras | those bytes, one after another |
//!
//! Before the first row, start, end and depth count as zero.

use crate::varint::{Reader, put, unzigzag, zigzag};
use crate::{Batch, Error, Event, Flags, Kind, Nanos};

/// The most events in one chunk.
pub const MAX_EVENTS: usize = 1 << 17;

const MALFORMED: Error = Error::Malformed("event column");

/// What a row's start is stored relative to.
#[derive(Default)]
struct Previous {
    start: Nanos,
    end: Nanos,
    depth: u16,
}

impl Previous {
    #[inline(always)]
    fn base(&self, depth: u16) -> Nanos {
        if depth > self.depth { self.start } else { self.end }
    }
}

/// Encodes events, reusing its buffers from one chunk to the next.
#[derive(Default)]
pub struct Encoder {
    columns: [Vec<u8>; 7],
}

impl Encoder {
    /// Appends `events` to the payload `out`. Each run of one thread and kind becomes a section,
    /// so grouped events encode smaller.
    pub fn encode(&mut self, events: &[Event], extras: &[u8], out: &mut Vec<u8>) {
        let mut rest = events;
        while let Some(first) = rest.first() {
            let rows = self.fill_columns(rest, extras);
            for number in [first.thread.into(), first.kind.0.into(), rows as u64] {
                put(out, number);
            }
            for column in &mut self.columns {
                put(out, column.len() as u64);
                out.append(column);
            }
            rest = &rest[rows..];
        }
    }

    /// Encodes the leading run of `events` and returns its length.
    fn fill_columns(&mut self, events: &[Event], all_extras: &[u8]) -> usize {
        let [sites, shapes, starts, durations, values, places, extras] = &mut self.columns;
        let section = (events[0].thread, events[0].kind);
        let mut previous = Previous::default();
        let (mut rows, mut last_with_extra, mut any_value) = (0, 0, 0);
        for event in events.iter().take_while(|event| (event.thread, event.kind) == section) {
            put(sites, event.site.into());
            put(shapes, u64::from(event.depth) << 3 | u64::from(event.flags.0));
            put(starts, zigzag(event.start.wrapping_sub(previous.base(event.depth))));
            put(durations, event.duration as u64);
            any_value |= event.value;
            if event.extra_len != 0 {
                put(places, (rows - last_with_extra) as u64);
                put(places, event.extra_len.into());
                let extra = &all_extras[event.extra_at as usize..][..event.extra_len as usize];
                extras.extend_from_slice(extra);
                last_with_extra = rows;
            }
            previous = Previous { start: event.start, end: event.end(), depth: event.depth };
            rows += 1;
        }
        if any_value != 0 {
            events[..rows].iter().for_each(|event| put(values, event.value));
        }
        rows
    }
}

/// Replaces the contents of `batch` with the events of `payload`.
pub fn decode(payload: &[u8], batch: &mut Batch) -> Result<(), Error> {
    batch.clear();
    let mut reader = Reader(payload);
    while !reader.0.is_empty() {
        decode_section(&mut reader, batch)?;
    }
    Ok(())
}

fn decode_section(reader: &mut Reader<'_>, batch: &mut Batch) -> Result<(), Error> {
    let (thread, kind) = (reader.number()?, Kind(reader.number()?));
    let rows = reader.number::<u32>()? as usize;
    let first = batch.events.len();
    Error::check_limit("events in a chunk", first as u64 + rows as u64, MAX_EVENTS as u64)?;
    let mut column = || reader.bytes().map(Reader);
    let core = [column()?, column()?, column()?, column()?];
    let (mut values, mut places, extras) = (column()?, column()?, column()?.0);

    decode_rows(core, rows, Event { thread, kind, ..Event::default() }, &mut batch.events)
        .ok_or(MALFORMED)?;
    let events = &mut batch.events[first..];
    if !values.0.is_empty() {
        for event in events.iter_mut() {
            event.value = values.number()?;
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

fn decode_rows(
    [mut sites, mut shapes, mut starts, mut durations]: [Reader<'_>; 4],
    rows: usize,
    template: Event,
    events: &mut Vec<Event>,
) -> Option<()> {
    events.reserve(rows.min(sites.0.len()));
    let mut previous = Previous::default();
    for _ in 0..rows {
        let site = u32::try_from(sites.next()?).ok()?;
        let shape = shapes.next()?;
        let depth = u16::try_from(shape >> 3).ok()?;
        let start = previous.base(depth).wrapping_add(unzigzag(starts.next()?));
        let duration = durations.next()?;
        let in_range = (-Event::MAX_TIME..=Event::MAX_TIME).contains(&start);
        if !in_range || duration > (Event::MAX_TIME - start) as u64 {
            return None;
        }
        let (duration, flags) = (duration as Nanos, Flags(shape as u8 & 7));
        events.push(Event { start, duration, site, depth, flags, ..template });
        previous = Previous { start, end: start + duration, depth };
    }
    Some(())
}
