//! Calls by name and by group: the rows of `report`, and `diff`, which compares them.

pub(super) mod buckets;
pub(super) mod calls;
pub(super) mod diff;
pub(super) mod durations;
pub(super) mod field_sum;
pub(super) mod frames;
pub(super) mod integer_groups;
pub(super) mod plots;
pub(super) mod polls;
pub(super) mod report;
pub(super) mod rows;
pub(super) mod running;
pub(super) mod slowest;
pub(super) mod tallies;
pub(super) mod tally;
