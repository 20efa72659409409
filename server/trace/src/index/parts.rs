//! Tells whole events from the rows that are only a part of one.

use tickscope_wire::columns::{Section, Table};

use crate::Flags;

/// Removes the rows that are a part of an event, withdrawn, or a description of something, and
/// shows each to `take` first. What is left is whole events, in sections that are not empty.
pub(super) fn take_parts(table: &mut Table, mut take: impl FnMut(&Section, usize)) {
    table.sections.retain_mut(|section| {
        let parts: Vec<_> = match section.kind.traits().is_description {
            true => (0..section.rows()).collect(),
            false => section.rows_with(Flags::OPEN | Flags::CARRIED | Flags::WITHDRAWN).collect(),
        };
        parts.iter().for_each(|&row| take(section, row));
        section.remove(&parts);
        section.rows() > 0
    });
}
