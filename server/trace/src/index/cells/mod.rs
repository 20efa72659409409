//! What a timeline draws of more events than it has pixels.

pub(super) mod fold;
pub(super) mod pyramid;
pub(super) mod runs;
