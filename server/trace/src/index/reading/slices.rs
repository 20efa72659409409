//! Cuts a trace's time into the slices that summaries are made for, and that all cores can work on at once.

use std::path::Path;
use std::sync::Arc;

use crate::index::{SummaryStore, Trace};
use crate::{Nanos, Window};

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
        self.crossings = Arc::default();
        self
    }

    pub(crate) fn summaries(&self) -> &SummaryStore {
        self.summaries
            .get_or_init(|| SummaryStore::new(self.slice_bounds(), self.summary_file.clone()))
    }

    /// The slice that `time` lies in.
    pub(crate) fn slice_at(&self, time: Nanos) -> Window {
        let bounds = &self.summaries().bounds;
        let (before, after) = bounds.split_at(bounds.partition_point(|&bound| bound <= time));
        Window::new(*before.last().unwrap_or(&Nanos::MIN), *after.first().unwrap_or(&Nanos::MAX))
    }

    /// A window, cut at the bounds of the slices.
    pub(crate) fn slices(&self, window: Window) -> impl Iterator<Item = Window> + Send {
        let from = move |from| Window::new(from, self.slice_at(from).to.min(window.to));
        std::iter::successors(Some(from(window.from)), move |last| {
            (last.to < window.to).then(|| from(last.to))
        })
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
