//! Decodes a whole payload into sections. It trusts no length in it.

use super::entries::Entries;
use super::payload::{Areas, Column, Columns, SectionHead};
use super::scratch::Scratch;
use super::section::Section;
use super::{MAX_EVENTS, edge_reader, rows};
use crate::chunk::MAX_FILE_PAYLOAD;
use crate::{Error, Flags, Kind, Nanos};

/// The decoded events of one chunk. A table reuses its memory for the next chunk.
#[derive(Clone, Default)]
pub struct Table {
    /// The chunk's sections, in the order in which they are stored.
    pub sections: Vec<Section>,
    /// Whether zones and spans whose entries are all fields may come without them, which saves their decoding.
    pub skips_fields: bool,
    /// What is added to every time.
    pub offset: Nanos,
    scratch: Scratch,
}

impl Table {
    /// Replaces the sections with those of `payload` whose kinds are `wanted`. After an error
    /// there are none.
    pub fn decode(&mut self, payload: &[u8], wanted: impl Fn(Kind) -> bool) -> Result<(), Error> {
        let decoded = self.decode_sections(payload, &wanted);
        self.sections.truncate(*decoded.as_ref().unwrap_or(&0));
        decoded.map(drop)
    }

    /// The number of events in all sections.
    pub fn rows(&self) -> usize {
        self.sections.iter().map(Section::rows).sum()
    }

    /// Decodes the wanted sections into the front of `self.sections`, and returns their number.
    fn decode_sections(
        &mut self,
        payload: &[u8],
        wanted: &dyn Fn(Kind) -> bool,
    ) -> Result<usize, Error> {
        let (mut areas, mut count, mut events) = (Areas::of(payload)?, 0, 0);
        let mut extras_room = MAX_FILE_PAYLOAD as usize;
        while let Some((head, columns)) = areas.next_section()? {
            events += head.rows as u64;
            Error::check_limit("events in a chunk", events, MAX_EVENTS as u64)?;
            if head.rows == 0 || !wanted(head.kind) {
                continue;
            }
            self.sections.resize_with(self.sections.len().max(count + 1), Section::default);
            let section = &mut self.sections[count];
            // An oversized section is replaced. With many threads, each place in the list would
            // otherwise grow to the longest section of any. The first place may: chunks of one thread
            // differ in length, and would have it grow anew time and again.
            if count > 0 && section.starts.capacity() > 4 * head.rows + 64 {
                *section = Section::default();
            }
            let head = SectionHead { origin: head.origin.wrapping_add(self.offset), ..head };
            read_rows(head, &columns, &mut self.scratch, section)?;
            let is_call = matches!(head.kind, Kind::Zone | Kind::Span);
            match self.skips_fields && is_call && Entries::are_all_fields(&columns) {
                true => section.entries.clear(),
                false => section.entries.read(
                    head.rows,
                    &columns,
                    &mut self.scratch,
                    &mut extras_room,
                )?,
            }
            count += 1;
        }
        Ok(count)
    }
}

fn read_rows(
    head: SectionHead,
    columns: &Columns<'_>,
    scratch: &mut Scratch,
    section: &mut Section,
) -> Result<(), Error> {
    (section.thread, section.kind) = (head.thread, head.kind);
    section.sites.resize(head.rows, 0);
    columns.read_narrow(Column::Site, u32::BITS, &mut section.sites)?;

    let flagged = columns.len(Column::Flags)?.min(head.rows);
    let flags = columns.read_narrow(Column::Flags, u8::BITS, scratch.halves.take(flagged))?;
    section.flags.clear();
    section.flags.extend(flags.iter().map(|&flags| Flags(flags as u8)));
    section.flags.resize(head.rows, Flags::default());

    let values = if columns.bytes(Column::Value).is_empty() { 0 } else { head.rows };
    columns.read(Column::Value, scratch.halves.take(values), &mut section.values)?;

    section.is_in_order = !columns.bytes(Column::Edges).is_empty();
    match section.is_in_order {
        false => rows::read_times(head, columns, scratch, section),
        true => edge_reader::read_times(head, columns, scratch, section),
    }
}
