//! Times as a start and a duration for each row, which suits events of any kind and order.

use super::entries::EntryWriter;
use super::payload::{Column, Columns, Payload, SectionHead};
use super::scratch::Scratch;
use super::section::Section;
use crate::varint::{MALFORMED, unzigzag, zigzag};
use crate::{Error, Event, Flags, Kind, Nanos};

/// The row before, which a start is stored relative to.
#[derive(Clone, Copy, Default)]
struct Previous {
    start: Nanos,
    end: Nanos,
    depth: u16,
}

impl Previous {
    fn at(origin: Nanos) -> Previous {
        Previous { start: origin, end: origin, depth: 0 }
    }

    /// A child begins soon after its parent's start, and any other row soon after the last end.
    #[inline(always)]
    fn base(&self, depth: u16) -> Nanos {
        std::hint::select_unpredictable(depth > self.depth, self.start, self.end)
    }
}

#[derive(Clone, Copy)]
struct Row {
    site: u32,
    depth: u16,
    flags: Flags,
    gap: u64,
    duration: u64,
    value: u64,
}

/// A section of rows being built.
#[derive(Default)]
pub struct RowWriter {
    rows: Vec<Row>,
    origin: Nanos,
    previous: Previous,
    /// The extra bytes of the rows.
    pub entries: EntryWriter,
}

impl RowWriter {
    /// Adds an event, whose thread and kind are taken to be the section's.
    #[inline(always)]
    pub fn push(&mut self, event: &Event, extra: &[u8]) {
        let Event { start, duration, value, site, depth, flags, .. } = *event;
        if self.rows.is_empty() {
            (self.origin, self.previous) = (start, Previous::at(start));
        }
        if !extra.is_empty() {
            self.entries.push_extra(self.rows.len() as u32, extra);
        }
        let gap = zigzag(start.wrapping_sub(self.previous.base(depth)));
        self.previous = Previous { start, end: start.wrapping_add(duration), depth };
        self.rows.push(Row { site, depth, flags, gap, duration: duration as u64, value });
    }

    /// The number of rows so far.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// The number of rows that it has memory for.
    pub fn capacity(&self) -> usize {
        self.rows.capacity()
    }

    /// Appends the section to `out`, unless it has no rows, and empties it.
    pub fn finish(&mut self, thread: u32, kind: Kind, out: &mut Payload) {
        if self.rows.is_empty() {
            return;
        }
        let rows = self.rows.iter();
        out.begin_section(SectionHead { thread, kind, rows: rows.len(), origin: self.origin });
        out.put_numbers(Column::Site, rows.clone().map(|row| row.site.into()));
        out.put_numbers(Column::Depth, rows.clone().map(|row| row.depth.into()));
        out.put_numbers(Column::Flags, rows.clone().map(|row| row.flags.0.into()));
        out.put_numbers(Column::Start, rows.clone().map(|row| row.gap));
        out.put_numbers(Column::Duration, rows.clone().map(|row| row.duration));
        out.put_numbers(Column::Value, rows.map(|row| row.value));
        self.entries.finish(out);
        out.end_section();
        self.rows.clear();
    }
}

/// Fills in the section's starts, ends and depths.
pub(super) fn read_times(
    head: SectionHead,
    columns: &Columns<'_>,
    Scratch { halves, numbers, durations, .. }: &mut Scratch,
    section: &mut Section,
) -> Result<(), Error> {
    let halves = halves.take(head.rows);
    let depths = columns.read_narrow(Column::Depth, u16::BITS, halves)?;
    section.depths.clear();
    section.depths.extend(depths.iter().map(|&depth| depth as u16));
    columns.read(Column::Start, halves, numbers)?;
    columns.read(Column::Duration, halves, durations)?;

    section.starts.resize(head.rows, 0);
    section.ends.resize(head.rows, 0);
    let stored = section.depths.iter().zip(numbers.iter().zip(&*durations));
    let (mut previous, mut is_in_range) = (Previous::at(head.origin), true);
    for ((start, end), (&depth, (&gap, &duration))) in
        section.starts.iter_mut().zip(&mut section.ends).zip(stored)
    {
        *start = previous.base(depth).wrapping_add(unzigzag(gap));
        *end = start.wrapping_add(duration as Nanos);
        is_in_range &= (-Event::MAX_TIME <= *start) & (*start <= *end) & (*end <= Event::MAX_TIME);
        previous = Previous { start: *start, end: *end, depth };
    }
    if is_in_range { Ok(()) } else { Err(MALFORMED) }
}
