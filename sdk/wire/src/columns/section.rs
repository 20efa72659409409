//! A section once it is decoded.

use super::entries::Entries;
use crate::extra::{self, Value};
use crate::{Batch, Event, Flags, Kind, Nanos};

/// The events of one kind on one thread, with a column for each field of [`Event`].
#[derive(Clone, Default)]
#[allow(missing_docs)]
pub struct Section {
    pub thread: u32,
    pub kind: Kind,
    pub starts: Vec<Nanos>,
    pub ends: Vec<Nanos>,
    pub sites: Vec<u32>,
    pub depths: Vec<u16>,
    pub flags: Vec<Flags>,
    /// The rows' values, or nothing if all are zero.
    pub values: Vec<u64>,
    /// Whether the rows are known to be in the order in which they began.
    pub is_in_order: bool,
    pub(super) entries: Entries,
}

impl Section {
    /// The number of the section's events.
    #[inline]
    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    /// The value of one row.
    #[inline]
    pub fn value(&self, row: usize) -> u64 {
        self.values.get(row).copied().unwrap_or(0)
    }

    /// One row, without its extra bytes.
    #[inline(always)]
    pub fn event(&self, row: usize) -> Event {
        Event {
            start: self.starts[row],
            duration: self.ends[row] - self.starts[row],
            value: self.value(row),
            site: self.sites[row],
            thread: self.thread,
            depth: self.depths[row],
            kind: self.kind,
            flags: self.flags[row],
            ..Event::default()
        }
    }

    /// The extra bytes of one row.
    pub fn extra(&self, row: usize) -> Vec<u8> {
        let (mut bytes, entries) = (Vec::new(), &self.entries);
        entries.list[entries.of_row(row)].iter().for_each(|entry| entries.write(entry, &mut bytes));
        bytes
    }

    /// Whether any row has a name that was made at run time.
    pub fn has_names(&self) -> bool {
        self.entries.has_any(&[extra::TAG_NAME])
    }

    /// The name that was made at run time for one row, if it has one.
    pub fn name(&self, row: usize) -> Option<&str> {
        self.entries.name(self.entries.list[self.entries.of_row(row)].first()?)
    }

    /// Each row that has a name made at run time, with that name.
    pub fn names(&self) -> impl Iterator<Item = (usize, &str)> {
        self.entries.texts(&[extra::TAG_NAME])
    }

    /// The keys that any row has as a field.
    pub fn field_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.field_keys()
    }

    /// The fields with this key, each with its row, in order.
    pub fn fields(&self, key: &str) -> impl Iterator<Item = (usize, Value<'_>)> {
        self.entries.fields(key)
    }

    /// The rows that have this link, in order, each with its number.
    pub fn links(&self, link: extra::Link) -> impl Iterator<Item = (usize, u64)> {
        self.entries.links(link)
    }

    /// Whether any row is an imported event with `args`.
    pub fn has_imported_args(&self) -> bool {
        self.entries.has_any(&[extra::TAG_ARGS, extra::TAG_END_ARGS])
    }

    /// The `args` of imported events as JSON, each with its row. A span's beginning and its end may
    /// both have some.
    pub fn imported_args(&self) -> impl Iterator<Item = (usize, &str)> {
        self.entries.texts(&[extra::TAG_ARGS, extra::TAG_END_ARGS])
    }

    /// The rows that have any of these flags.
    pub fn rows_with(&self, wanted: Flags) -> impl Iterator<Item = usize> {
        // Few rows have flags, and a group is checked without a branch for each.
        const GROUP: usize = 64;
        let groups = self.flags.chunks(GROUP).enumerate().filter(move |(_, group)| {
            group.iter().fold(Flags::default(), |any, &flags| any | flags).any(wanted)
        });
        let rows = groups.flat_map(|(number, group)| (number * GROUP..).zip(group));
        rows.filter(move |(_, flags)| flags.any(wanted)).map(|(row, _)| row)
    }

    /// Takes out these rows, which are in order.
    pub fn remove(&mut self, rows: &[usize]) {
        let Some(&first) = rows.first() else { return };
        close_up(&mut self.starts, rows);
        close_up(&mut self.ends, rows);
        close_up(&mut self.sites, rows);
        close_up(&mut self.depths, rows);
        close_up(&mut self.flags, rows);
        if !self.values.is_empty() {
            close_up(&mut self.values, rows);
        }
        let (later, mut removed) = (self.entries.of_row(first).start, 0);
        let is_removed = self.entries.list.extract_if(later.., |entry| {
            removed += rows[removed..].iter().take_while(|&&row| row < entry.row as usize).count();
            let is_removed = rows.get(removed) == Some(&(entry.row as usize));
            entry.row -= removed as u32;
            is_removed
        });
        is_removed.for_each(drop);
    }

    /// Appends the section's rows to a batch, with their extra bytes.
    pub fn append_to(&self, batch: &mut Batch) {
        let first = batch.events.len();
        batch.events.extend((0..self.rows()).map(|row| self.event(row)));
        for entries in self.entries.list.chunk_by(|a, b| a.row == b.row) {
            let at = batch.extras.len();
            entries.iter().for_each(|entry| self.entries.write(entry, &mut batch.extras));
            let event = &mut batch.events[first + entries[0].row as usize];
            (event.extra_at, event.extra_len) = (at as u32, (batch.extras.len() - at) as u32);
        }
    }
}

/// Removes `rows`, which are in order, from a column.
fn close_up<T: Copy>(column: &mut Vec<T>, rows: &[usize]) {
    let nexts = rows.iter().copied().skip(1).chain([column.len()]);
    for (removed, (&row, next)) in rows.iter().zip(nexts).enumerate() {
        if next > row + 1 {
            column.copy_within(row + 1..next, row - removed);
        }
    }
    column.truncate(column.len() - rows.len());
}
