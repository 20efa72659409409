//! The slices that are open on each track. Their ends are written when the time comes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::steps::Steps;
use crate::formats::perfetto::schema::track;
use crate::{Event, Nanos};

/// What the tracks have in common that take turns with the same sort of span: their parent track, and two
/// numbers that tell their name.
pub(super) type Group = (u64, u32, u32);

#[derive(Default)]
struct Track {
    /// The end and the depth of each open slice, the innermost last.
    open: SmallVec<[(Nanos, u16); 1]>,
    /// The group that the track is free for whenever nothing is open on it.
    group: Option<u32>,
}

pub(super) struct Slices {
    /// The tracks, by their uuids.
    tracks: Vec<Track>,
    /// When to look at a track again. The slice may have been ended before, by the next on its track.
    ends: BinaryHeap<Reverse<(Nanos, u64)>>,
    groups: FxHashMap<Group, u32>,
    /// The tracks of each group that have nothing open.
    free: Vec<SmallVec<[u64; 2]>>,
}

impl Slices {
    /// Slices for a file in which the uuids from one to `taken` are in use.
    pub(super) fn new(taken: usize) -> Slices {
        let tracks = std::iter::repeat_with(Track::default).take(taken + 1).collect();
        Slices {
            tracks,
            ends: Default::default(),
            groups: Default::default(),
            free: Default::default(),
        }
    }

    pub(super) fn new_uuid(&mut self) -> u64 {
        self.tracks.push(Track::default());
        self.tracks.len() as u64 - 1
    }

    /// A track of a group that has nothing open. So there are only as many as spans overlap.
    pub(super) fn free_track(
        &mut self,
        group: Group,
        name: impl FnOnce() -> String,
        out: &mut Steps,
    ) -> u64 {
        let number = *self.groups.entry(group).or_insert_with(|| {
            self.free.push(SmallVec::new());
            self.free.len() as u32 - 1
        });
        self.free[number as usize].pop().unwrap_or_else(|| {
            let uuid = self.new_uuid();
            self.tracks[uuid as usize].group = Some(number);
            out.describe(uuid, |track| {
                track.number(track::PARENT, group.0);
                track.text(track::NAME, &name());
            });
            uuid
        })
    }

    pub(super) fn is_open(&self, uuid: u64) -> bool {
        !self.tracks[uuid as usize].open.is_empty()
    }

    /// Ends all slices whose end is before `time`.
    #[inline]
    pub(super) fn end_before(&mut self, time: Nanos, out: &mut Steps) {
        while let Some(&Reverse((end, uuid))) = self.ends.peek().filter(|it| it.0.0 < time) {
            self.ends.pop();
            if self.end_while(uuid, |(own, _)| own <= end, out)
                && let Track { open, group: Some(group) } = &self.tracks[uuid as usize]
                && open.is_empty()
            {
                self.free[*group as usize].push(uuid);
            }
        }
    }

    /// Ends the innermost slices of a track while `is_over` holds, and returns whether any was
    /// ended.
    #[inline]
    fn end_while(
        &mut self,
        uuid: u64,
        is_over: impl Fn((Nanos, u16)) -> bool,
        out: &mut Steps,
    ) -> bool {
        let open = &mut self.tracks[uuid as usize].open;
        let before = open.len();
        while let Some(&(end, _)) = open.last().filter(|it| is_over(**it)) {
            open.pop();
            out.end(uuid, end);
        }
        open.len() < before
    }

    /// Makes way for a slice whose beginning the caller writes next, and plans its end.
    #[inline]
    pub(super) fn begin(&mut self, uuid: u64, slice: &Event, out: &mut Steps) {
        // A zone of no length may lie at the very end of its parent.
        let is_inside = |depth| slice.duration == 0 && depth < slice.depth;
        self.end_while(uuid, |(end, depth)| end <= slice.start && !is_inside(depth), out);
        self.tracks[uuid as usize].open.push((slice.end(), slice.depth));
        self.ends.push(Reverse((slice.end(), uuid)));
    }
}
