//! Finds the parents of zones from their depths, which needs no branch on the shape of the tree.

use rustc_hash::FxHashMap;

use crate::Nanos;

/// The search for the parent of a zone that overlaps another goes no further than this.
const MAX_SEARCH: usize = 256;

/// The last zone at one depth.
#[derive(Clone, Copy)]
pub(super) struct LastZone {
    pub end: Nanos,
    /// The zone's children cover it up to this time. They may overlap each other, and must count
    /// once.
    covered: Nanos,
    /// A number by which the caller knows the zone. Zero stands for no zone.
    pub tag: u32,
}

/// The last zone at each depth of one thread. Index 0 has a root that holds all zones.
pub(super) struct ZoneStack(Vec<LastZone>);

impl Default for ZoneStack {
    fn default() -> ZoneStack {
        ZoneStack(vec![LastZone { end: Nanos::MAX, covered: Nanos::MAX, tag: 0 }])
    }
}

pub(super) type ZoneStacks = FxHashMap<u32, ZoneStack>;

impl ZoneStack {
    pub(super) fn make_room(&mut self, depths: &[u16]) {
        let deepest = usize::from(depths.iter().copied().max().unwrap_or(0));
        let unused = LastZone { end: Nanos::MIN, covered: Nanos::MAX, tag: 0 };
        self.0.resize(self.0.len().max(deepest + 2), unused);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &LastZone> {
        self.0[1..].iter()
    }

    /// Places the next zone, of which `from..to` lies in the window. `tag` is given the parent's
    /// tag and the time that the zone takes off the parent's self time, and returns the zone's own
    /// tag.
    #[inline(always)]
    pub(super) fn place(
        &mut self,
        depth: u16,
        end: Nanos,
        (from, to): (Nanos, Nanos),
        tag: impl FnOnce(u32, Nanos) -> u32,
    ) {
        let mut above = usize::from(depth);
        if self.0[above].end < end {
            above = self.search(above, end);
        }
        let parent = &mut self.0[above];
        let taken = to.saturating_sub(parent.covered.max(from)).max(0);
        parent.covered = parent.covered.max(to);
        let tag = tag(parent.tag, taken);
        self.0[usize::from(depth) + 1] = LastZone { end, covered: from, tag };
    }

    /// Searches for the parent of a zone that overlaps another, or whose parent was lost.
    #[cold]
    fn search(&self, above: usize, end: Nanos) -> usize {
        (0..above).rev().take(MAX_SEARCH).find(|&at| self.0[at].end >= end).unwrap_or(0)
    }
}
