//! Ways through the events of an indexed trace.

pub(super) mod ahead;
pub(super) mod cursor;
pub(super) mod matcher;
pub(super) mod ordered;
pub(super) mod overview;
pub(super) mod rank;
pub(super) mod slices;
