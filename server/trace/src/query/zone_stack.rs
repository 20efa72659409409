//! Finds the parents of zones from their depths, which needs no branch on the shape of the tree.

use rustc_hash::FxHashMap;
use tickscope_wire::vector::widest;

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
        ZoneStack(vec![LastZone { end: Nanos::MAX, covered: Nanos::MIN, tag: 0 }])
    }
}

pub(super) type ZoneStacks = FxHashMap<u32, ZoneStack>;

impl ZoneStack {
    pub(super) fn make_room(&mut self, depths: &[u16]) {
        let deepest = widest(
            &mut (),
            #[inline(always)]
            |(), _| usize::from(depths.iter().fold(0, |deepest, &depth| depth.max(deepest))),
        );
        let unused = LastZone { end: Nanos::MIN, covered: Nanos::MAX, tag: 0 };
        self.0.resize(self.0.len().max(deepest + 2), unused);
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &LastZone> {
        self.0[1..].iter()
    }

    /// The zones that are open at `time`, the outermost first. No zone so far may start later.
    pub(super) fn open_at(&self, time: Nanos) -> &[LastZone] {
        let zones = &self.0[1..];
        &zones[..zones.partition_point(|zone| zone.end > time)]
    }

    /// The stack for a loop over zones, once it has room for their depths.
    #[inline(always)]
    pub(super) fn depths(&mut self) -> Depths<'_> {
        Depths(&mut self.0)
    }
}

pub(super) struct Depths<'a>(&'a mut [LastZone]);

impl Depths<'_> {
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
        let [outer @ .., above, own] = &mut self.0[..usize::from(depth) + 2] else { return };
        let (parent, taken) = if above.end >= end && above.covered <= from {
            above.covered = to;
            (above.tag, to - from)
        } else {
            std::hint::cold_path();
            place_unusual(outer, above, end, (from, to))
        };
        *own = LastZone { end, covered: from, tag: tag(parent, taken) };
    }
}

/// Returns the parent's tag and the time taken off it, for a zone that overlaps another or whose
/// parent was lost.
#[inline(always)]
fn place_unusual(
    outer: &mut [LastZone],
    above: &mut LastZone,
    end: Nanos,
    (from, to): (Nanos, Nanos),
) -> (u32, Nanos) {
    let further = outer.iter_mut().rev().take(MAX_SEARCH);
    let Some(parent) = std::iter::once(above).chain(further).find(|zone| zone.end >= end) else {
        return (0, 0);
    };
    let known = parent.covered.max(from);
    parent.covered = known.max(to);
    (parent.tag, parent.covered - known)
}
