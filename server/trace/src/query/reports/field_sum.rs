//! Adds up a numeric field over the calls of a row.

use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;

use super::rows::{Row, UNSELECTED};
use crate::Nanos;
use crate::model::field::{self, Number};

/// The sum of a field over the calls that have a number there.
#[derive(Clone, Copy, Default, Encode, Decode)]
pub struct FieldSum {
    /// The sum of the whole numbers, which is exact.
    pub whole: i128,
    /// The sum of the other numbers.
    pub fractional: f64,
    /// How long these calls took, each with its whole length.
    pub time: i128,
}

impl FieldSum {
    pub(super) fn add(&mut self, other: FieldSum) {
        self.whole = self.whole.saturating_add(other.whole);
        (self.fractional, self.time) = (self.fractional + other.fractional, self.time + other.time);
    }

    /// The whole sum.
    pub fn total(&self) -> f64 {
        self.whole as f64 + self.fractional
    }
}

/// Adds the field `key` of each call that starts from `counts_from` on to the row that `numbers` gives it.
pub(super) fn add_to_sums(
    rows: &mut [Row],
    (calls, numbers): (&Section, &[u32]),
    key: &str,
    counts_from: Nanos,
) {
    // Of two fields with one key, the later counts.
    for (call, field) in FxHashMap::from_iter(field::column(calls, key)) {
        let (whole, fractional) = match field.as_number() {
            _ if numbers[call] == UNSELECTED || calls.starts[call] < counts_from => continue,
            Some(Number::Whole(whole)) => (whole, 0.0),
            Some(Number::Float(float)) if float.is_finite() => (0, float),
            _ => continue,
        };
        let time = (calls.ends[call] - calls.starts[call]).into();
        rows[numbers[call] as usize].sum.get_or_insert_default().add(FieldSum {
            whole,
            fractional,
            time,
        });
    }
}
