//! Ways through the events of an indexed trace.

pub(super) mod ahead;
pub(super) mod cursor;
pub(super) mod matcher;
mod on_devices;
pub(super) mod ordered;
pub(super) mod overview;
pub(super) mod rank;
pub(super) mod slices;
