//! Adds up a numeric field over the calls of a row.

use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;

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

/// The index of each call that has a number in its field `key`, and what that adds to a sum.
pub(super) fn terms<'a>(
    calls: &'a Section,
    key: &'a str,
) -> impl Iterator<Item = (usize, FieldSum)> {
    // Of two fields with one key, the later counts.
    FxHashMap::from_iter(field::column(calls, key)).into_iter().filter_map(|(call, field)| {
        let (whole, fractional) = match field.as_number()? {
            Number::Whole(whole) => (whole, 0.0),
            Number::Float(float) if float.is_finite() => (0, float),
            _ => return None,
        };
        let time = (calls.ends[call] - calls.starts[call]).into();
        Some((call, FieldSum { whole, fractional, time }))
    })
}
