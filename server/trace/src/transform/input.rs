//! What a merge is given.

use crate::{Nanos, Trace};

/// One of the traces to merge.
pub struct Input {
    /// The trace.
    pub trace: Trace,
    /// What to add to the trace's times once it is aligned.
    pub offset: Option<Nanos>,
}
