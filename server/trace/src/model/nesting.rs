//! Finds the parents of zones from their depths, which needs no branch on the shape of the tree.

use rustc_hash::FxHashMap;
use tickscope_wire::vector::widest;

use crate::{Event, Nanos};

/// The search for the parent of a zone that overlaps another goes no further than this.
const MAX_SEARCH: usize = 256;

/// The last zone at one depth.
#[derive(Clone, Copy)]
pub(crate) struct LastZone<Tag> {
    pub end: Nanos,
    /// The zone's children cover it up to this time. They may overlap each other, and must count
    /// once.
    covered: Nanos,
    /// What the caller knows the zone by. The default stands for no zone.
    pub tag: Tag,
}

/// The last zone at each depth of one thread. Index 0 has a root that holds all zones.
#[derive(Clone, Default)]
pub(crate) struct ZoneStack<Tag>(Vec<LastZone<Tag>>);

pub(crate) type ZoneStacks = FxHashMap<u32, ZoneStack<u32>>;

impl<Tag: Copy + Default> ZoneStack<Tag> {
    pub(crate) fn make_room(&mut self, depths: &[u16]) {
        self.make_room_for(widest(
            &mut (),
            #[inline(always)]
            |()| depths.iter().fold(0, |deepest, &depth| depth.max(deepest)),
        ));
    }

    #[inline]
    fn make_room_for(&mut self, depth: u16) {
        if self.0.len() < usize::from(depth) + 2 {
            let unused = LastZone { end: Nanos::MIN, covered: Nanos::MAX, tag: Tag::default() };
            self.0.extend(self.0.is_empty().then_some(LastZone {
                end: Nanos::MAX,
                covered: Nanos::MIN,
                ..unused
            }));
            self.0.resize(usize::from(depth) + 2, unused);
        }
    }

    pub(crate) fn zones(&self) -> &[LastZone<Tag>] {
        self.0.get(1..).unwrap_or_default()
    }

    /// The zones that are open at `time`, the outermost first. No zone so far may start later.
    pub(crate) fn open_at(&self, time: Nanos) -> &[LastZone<Tag>] {
        &self.zones()[..self.zones().partition_point(|zone| zone.end > time)]
    }

    /// The stack for a loop over zones, once it has room for their depths.
    #[inline(always)]
    pub(crate) fn depths(&mut self) -> Depths<'_, Tag> {
        Depths(&mut self.0)
    }
}

pub(crate) struct Depths<'a, Tag>(&'a mut [LastZone<Tag>]);

impl<Tag: Copy + Default> Depths<'_, Tag> {
    /// Places the next zone, of which `from..to` lies in the window. `tag` is given the parent's
    /// tag and the time that the zone takes off the parent's self time, and returns the zone's own
    /// tag.
    #[inline(always)]
    pub(crate) fn place(
        &mut self,
        depth: u16,
        end: Nanos,
        (from, to): (Nanos, Nanos),
        tag: impl FnOnce(Tag, Nanos) -> Tag,
    ) {
        let [outer @ .., own] = &mut self.0[..usize::from(depth) + 2] else { return };
        let (parent, taken) = match outer {
            [.., above] if above.end >= end && above.covered <= from => {
                above.covered = to;
                (above.tag, to - from)
            }
            // The zone overlaps another, or its parent was lost.
            _ => {
                std::hint::cold_path();
                innermost_until(outer, end).map_or((Tag::default(), 0), |at| {
                    let known = outer[at].covered.max(from);
                    outer[at].covered = known.max(to);
                    (outer[at].tag, outer[at].covered - known)
                })
            }
        };
        *own = LastZone { end, covered: from, tag: tag(parent, taken) };
    }
}

/// The place of the innermost of some zones that lasts until `end`.
#[inline(always)]
fn innermost_until<Tag>(zones: &[LastZone<Tag>], end: Nanos) -> Option<usize> {
    (0..zones.len()).rev().take(MAX_SEARCH).find(|&at| zones[at].end >= end)
}

/// The stacks of all threads, for events that come one by one in the order of their starts.
pub(crate) struct Nesting<Tag> {
    /// Each thread's stack, and the number of its zones that may still be open.
    threads: Vec<(ZoneStack<Option<Tag>>, usize)>,
}

impl<Tag: Copy> Nesting<Tag> {
    pub(crate) fn new(threads: usize) -> Nesting<Tag> {
        Nesting { threads: vec![Default::default(); threads] }
    }

    /// The zones down to the innermost that is open when `event` starts.
    #[inline]
    fn open(&mut self, event: &Event) -> &[LastZone<Option<Tag>>] {
        let (stack, len) = &mut self.threads[event.thread as usize];
        while stack.zones()[..*len].last().is_some_and(|zone| zone.end <= event.start) {
            *len -= 1;
        }
        &stack.zones()[..*len]
    }

    /// The end of the innermost zone that is open when `event` starts.
    pub(crate) fn enclosing_end(&mut self, event: &Event) -> Option<Nanos> {
        self.open(event).last().map(|zone| zone.end)
    }

    /// The tag of that zone.
    #[inline]
    pub(crate) fn enclosing(&mut self, event: &Event) -> Option<Tag> {
        self.open(event).last()?.tag
    }

    /// Places the next zone. `tag` is given its parent's tag, and makes its own.
    #[inline]
    pub(crate) fn place(&mut self, zone: &Event, tag: impl FnOnce(Option<Tag>) -> Tag) {
        let (stack, len) = &mut self.threads[zone.thread as usize];
        stack.make_room_for(zone.depth);
        stack
            .depths()
            .place(zone.depth, zone.end(), (zone.start, zone.end()), |parent, _| Some(tag(parent)));
        *len = (*len).max(usize::from(zone.depth) + 1);
    }
}

/// Whether a zone, or a zone around it, outlasts another that it began in.
#[derive(Clone, Copy)]
pub(crate) struct HasOverlap(bool);

impl Nesting<HasOverlap> {
    /// Places a zone that has no depth yet. Of two with one start, the longer must come first. Returns its
    /// depth, and whether it outlasts a zone that it began in.
    #[inline]
    pub(crate) fn place_by_times(&mut self, zone: &Event) -> (u16, bool) {
        let open = self.open(zone);
        // A zone that outlasts the innermost one is not its child, and takes the first free depth
        // below its real parent.
        let (parent, searched) =
            (innermost_until(open, zone.end()), open.len().saturating_sub(MAX_SEARCH));
        let below = parent.map_or(searched, |parent| parent + 1);
        let has_overlap =
            below < open.len() || parent.and_then(|at| open[at].tag).is_some_and(|it| it.0);
        let overlaps = has_overlap
            && open[searched..].iter().any(|it| zone.start < it.end && it.end < zone.end());
        let free = open[below..].iter().position(|it| it.end <= zone.start);
        let depth = free.map_or(open.len(), |at| below + at).min(u16::MAX.into()) as u16;
        self.place(&Event { depth, ..*zone }, |_| HasOverlap(has_overlap));
        (depth, overlaps)
    }
}
