//! A cut repeats each plot's last sample at its start, with a mark by which a merge leaves it out again.

use tickscope_wire::extra::{self, Imported};

use super::json::scan;
use crate::Nanos;

/// The member that tells how much earlier a repeated sample was taken.
pub(crate) const AGE_KEY: &str = "sampleAgeNs";

/// How much earlier than its start this sample was taken, if it is a repeated one.
pub(crate) fn age(extra: &[u8]) -> Option<Nanos> {
    scan::decode(scan::member(extra::imported(extra).members, AGE_KEY)?).parse().ok()
}

/// The extra bytes of the same sample, once it is `more` nanoseconds older.
pub(crate) fn with_age(extra: &[u8], more: Nanos) -> Vec<u8> {
    let (imported, age) = (extra::imported(extra), age(extra).unwrap_or(0).saturating_add(more));
    let others = imported.members.split(&format!(",\"{AGE_KEY}\":")).next().unwrap_or_default();
    Imported { members: &format!("{others},\"{AGE_KEY}\":{age}"), ..imported }.replacing_in(extra)
}
