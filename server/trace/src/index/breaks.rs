//! The gaps across which no frame may be measured, since what begins a frame may be missing in them.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use tickscope_wire::gap::Missing;

use crate::Nanos;

/// Past this many gaps, a new one is joined to the one before it.
const MAX_GAPS: usize = 1 << 16;

/// What begins the frames of a series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) enum Framing {
    Marks,
    Zones,
}

/// A process, and one of its threads or all.
type Scope = (Framing, u32, Option<u32>);

/// The start of each gap, by its scope and its end. The gaps of one scope do not overlap.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub(crate) struct Breaks(BTreeMap<(Scope, Nanos), Nanos>);

impl Breaks {
    pub(super) fn add(
        &mut self,
        missing: Missing,
        (process, thread): (u32, u32),
        times: [Nanos; 2],
    ) {
        let thread = (!missing.on_all_threads).then_some(thread);
        for (framing, is_missing) in
            [(Framing::Marks, missing.marks), (Framing::Zones, missing.zones)]
        {
            if is_missing {
                self.insert((framing, process, thread), times);
            }
        }
    }

    fn insert(&mut self, scope: Scope, [mut start, mut end]: [Nanos; 2]) {
        let earlier = self.0.range((scope, Nanos::MIN)..(scope, start)).next_back();
        start = earlier.filter(|_| self.0.len() >= MAX_GAPS).map_or(start, |(_, &start)| start);
        while let Some([first, last]) = self.first_from(scope, start).filter(|it| it[0] <= end) {
            self.0.remove(&(scope, last));
            (start, end) = (start.min(first), end.max(last));
        }
        self.0.insert((scope, end), start);
    }

    /// The first gap that ends at `time` or later.
    fn first_from(&self, scope: Scope, time: Nanos) -> Option<[Nanos; 2]> {
        let (&(_, end), &start) = self.0.range((scope, time)..=(scope, Nanos::MAX)).next()?;
        Some([start, end])
    }

    /// Whether a gap reaches into a frame that began on this thread.
    pub(crate) fn cut(
        &self,
        framing: Framing,
        (process, thread): (u32, u32),
        [start, end]: [Nanos; 2],
    ) -> bool {
        let first = |thread| self.first_from((framing, process, thread), start.saturating_add(1));
        [None, Some(thread)].into_iter().filter_map(first).any(|gap| gap[0] < end)
    }
}
