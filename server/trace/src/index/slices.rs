//! Cuts a trace's time into the slices that summaries are made for.

use std::path::Path;
use std::sync::Arc;

use super::{SummaryStore, Trace};
use crate::Nanos;

/// A range costs at most two of a query's slices to read, each of which is one or a few of these.
const SLICE_EVENTS: u64 = 400_000;

/// A chunk that reaches over a bound is read for both slices. So a slice must have at least this
/// many times the events of such chunks.
const SLICE_OVER_SHARED: u64 = 8;

impl Trace {
    /// Keeps the summaries that queries make in the file at `path`, for later processes. That name
    /// must change whenever the trace does.
    pub fn keeping_summaries_in(mut self, path: &Path) -> Trace {
        (self.summaries, self.summary_file) = (Arc::default(), Some(path.into()));
        self
    }

    /// Cuts the trace's time at these rising bounds, in place of the usual ones, for tests. No
    /// answer depends on them.
    #[doc(hidden)]
    pub fn with_slice_bounds(mut self, bounds: Vec<Nanos>) -> Trace {
        self.summaries = Arc::new(SummaryStore::new(bounds, None).into());
        self
    }

    pub(crate) fn summaries(&self) -> &SummaryStore {
        self.summaries
            .get_or_init(|| SummaryStore::new(self.slice_bounds(), self.summary_file.clone()))
    }

    fn slice_bounds(&self) -> Vec<Nanos> {
        let order = self.order();
        let (mut bounds, mut events_before, mut passed) = (Vec::new(), 0, 0);
        for &[(last_start, begun), (start, _)] in order.begun.array_windows() {
            passed += order.passed[passed..].iter().take_while(|&&(time, _)| time < start).count();
            let shared =
                begun.saturating_sub(passed.checked_sub(1).map_or(0, |at| order.passed[at].1));
            if start > last_start
                && begun - events_before >= SLICE_EVENTS.max(SLICE_OVER_SHARED * shared)
            {
                bounds.push(start);
                events_before = begun;
            }
        }
        bounds
    }
}
