//! One of the files of a folder that is read in place.

use bincode::{Decode, Encode};
use tickscope_wire::columns::Table;

use crate::model::catalog::is_further_key;
use crate::model::sample_age::age;
use crate::{Kind, Nanos};

#[derive(Clone, Copy, Encode, Decode)]
pub(crate) struct JoinedFile {
    /// The file's place among the folder's paths.
    pub number: u32,
    /// For a part of a trace, the last start in the parts before it. What it has from up to then, they have too.
    pub repeats_until: Option<Nanos>,
}

impl JoinedFile {
    /// Removes the events that an earlier part has.
    pub(super) fn take_repeated(&self, table: &mut Table) {
        let Some(until) = self.repeats_until else { return };
        table.sections.retain_mut(|section| {
            let mut was_repeated = false;
            let mut is_repeated = |row: usize| {
                let extra =
                    if section.kind == Kind::Plot { section.extra(row) } else { Vec::new() };
                if !is_further_key(&extra) {
                    was_repeated =
                        section.starts[row].saturating_sub(age(&extra).unwrap_or(0)) <= until;
                }
                was_repeated
            };
            if section.kind == Kind::Plot || section.starts.iter().any(|&start| start <= until) {
                let rows = Vec::from_iter((0..section.rows()).filter(|&row| is_repeated(row)));
                section.remove(&rows);
            }
            section.rows() > 0
        });
    }
}
