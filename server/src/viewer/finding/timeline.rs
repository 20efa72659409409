//! The timeline of a page that has no collector: every event near the subject, and ever coarser cells away from it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::{Value, json};
use tickscope_trace::query::code::Place;
use tickscope_trace::view::{self, CloseUp, Layout, Marked, Scene};
use tickscope_trace::{Nanos, Trace, Window};

use super::document::Stored;

/// The most events that have their details in the file.
const MOST_EVENTS: u64 = 40_000;
/// The most tracks in the file.
const MOST_TRACKS: usize = 2000;
/// The page holds the details in memory. This is the most that they take there.
const MOST_DETAIL_BYTES: usize = 48 << 20;
/// A scene with more cells has no chance of fitting.
const MOST_CELLS: usize = 120_000;
/// A view shows about this many cells side by side.
const CELLS_ACROSS: Nanos = 400;

/// The bytes in the file of the layout with the coarsest scene, of all finer scenes and of one of them, and of
/// the details with their scene.
const WHOLE_BYTES: usize = 1_700_000;
const FINER_BYTES: usize = 2_000_000;
const LEVEL_BYTES: usize = 450_000;
const DETAIL_BYTES: usize = 4_200_000;
pub(super) const MOST_BYTES: usize = WHOLE_BYTES + FINER_BYTES + DETAIL_BYTES;

pub(super) struct Timeline {
    pub stored: Vec<Stored>,
    /// The range and the width of each scene, the coarsest first.
    pub levels: Vec<Value>,
    /// How many tracks the file has.
    pub tracks: usize,
    pub detail: Option<Detail>,
}

/// What is known of the window in which every event is kept.
pub(super) struct Detail {
    pub window: Window,
    /// The places of its events in the source.
    pub places: BTreeSet<Place>,
    /// Its spans, and the zones that reach out of it.
    pub incomplete: Vec<Value>,
    cells: usize,
    stored: [Stored; 2],
}

struct Scenes<'a> {
    trace: &'a Trace,
    layout: &'a Layout,
    /// The layout with the tracks that the file has.
    thinned: Layout,
}

impl Scenes<'_> {
    /// The scene and the number of its cells, unless it is larger than `room` or too slow to make.
    fn stored(
        &self,
        key: String,
        window: Window,
        width: Nanos,
        room: usize,
    ) -> Result<Option<(Stored, usize)>> {
        let tracks = self.thinned.track_ids().collect();
        let scene = Scene::of(self.trace, self.layout, window, width, &tracks, Marked::Nothing)?;
        if scene.cell_count() > MOST_CELLS || scene.width > width {
            return Ok(None);
        }
        let stored = Stored::bytes(key, &scene.to_bytes()?)?;
        Ok((stored.len() <= room).then_some((stored, scene.cell_count())))
    }

    /// The layout and the finest scene of the whole trace that fit, with the scene's width.
    fn whole(&self, whole: Window) -> Result<Option<([Stored; 2], Nanos)>> {
        let layout = Stored::json("layout?".into(), json!(self.thinned))?;
        let (duration, room) = (whole.to - whole.from, WHOLE_BYTES.saturating_sub(layout.len()));
        // With cells wider than this, a timeline shows nothing but that there were events.
        let widest =
            if self.thinned.track_ids().nth(1).is_some() { duration / 8 } else { Nanos::MAX / 4 };
        let mut width = duration / CELLS_ACROSS + 1;
        loop {
            if let Some((scene, _)) = self.stored("scene?level=0".into(), whole, width, room)? {
                return Ok(Some(([layout, scene], width)));
            }
            width = width.saturating_mul(2);
            if width > widest || room == 0 {
                return Ok(None);
            }
        }
    }

    fn detail(&self, window: Window) -> Result<Option<Detail>> {
        let Some((scene, cells)) =
            self.stored("scene?level=detail".into(), window, 0, DETAIL_BYTES)?
        else {
            return Ok(None);
        };
        let (mut lines, mut places, mut incomplete) = (Vec::new(), BTreeSet::new(), Vec::new());
        let take = |CloseUp { call, inspection, inside }| {
            let address = call.address.to_string();
            places.extend(inspection.source().cloned());
            if address.starts_with("async_") || address.starts_with("zone_") && inside.is_none() {
                incomplete.push(json!(call));
            }
            lines.extend_from_slice(address.as_bytes());
            lines.push(b'\t');
            serde_json::to_writer(&mut lines, &(inspection, inside))?;
            lines.push(b'\n');
            Ok(lines.len() <= MOST_DETAIL_BYTES)
        };
        if !view::close_ups(self.trace, window, MOST_DETAIL_BYTES, take)? {
            return Ok(None);
        }
        let stored = [scene, Stored::bytes("details?".into(), &lines)?];
        let fits = stored.iter().map(Stored::len).sum::<usize>() <= DETAIL_BYTES;
        Ok(fits.then_some(Detail { window, places, incomplete, cells, stored }))
    }
}

/// A window with about `count` events. It has the `subject` in its middle or, if that has too many, the `focus`.
fn window_of(trace: &Trace, subject: Window, focus: Nanos, count: u64) -> Result<Window> {
    let (first, end, totals) =
        (trace.index_at(subject.from)?, trace.index_at(subject.to)?, trace.totals());
    let first = match count.checked_sub(end - first) {
        Some(spare) => first.saturating_sub(spare / 2).min(totals.events().saturating_sub(count)),
        None => trace.index_at(focus)?.saturating_sub(count / 2).clamp(first, end - count),
    };
    let start_of = |index: u64| {
        let next = trace.events_from(index)?.next_event()?.map(|(event, _)| event.start);
        anyhow::Ok(next.unwrap_or(totals.end + 1))
    };
    let from = if first == 0 { totals.start } else { start_of(first)?.min(focus) };
    Ok(Window::new(from, start_of(first + count)?.max(from + 1)))
}

impl Timeline {
    /// `focus` is the moment of the subject that matters most. `threads` are the identities of those that do.
    pub(super) fn of(
        (trace, layout): (&Trace, &Layout),
        subject: Window,
        focus: Nanos,
        threads: &[u32],
    ) -> Result<Timeline> {
        let (origin, mut most_tracks) = (trace.totals().start, MOST_TRACKS);
        let whole = Window::new(origin, trace.totals().end + 1);
        let (scenes, stored, mut width) = loop {
            let scenes = Scenes { trace, layout, thinned: layout.thinned(most_tracks, threads) };
            if let Some((stored, width)) = scenes.whole(whole)? {
                break (scenes, stored, width);
            }
            anyhow::ensure!(most_tracks > 0, "the names in this trace are too long for a page");
            most_tracks = most_tracks.min(scenes.thinned.track_ids().count()) / 2;
        };
        let (mut count, mut detail) = (MOST_EVENTS, None);
        while detail.is_none() && count >= 100 {
            detail = scenes.detail(window_of(trace, subject, focus, count)?)?;
            count /= 2;
        }

        let level = |name: Value, Window { from, to }, width| json!({"level": name, "from": from - origin, "to": to - origin, "width": width});
        let (mut stored, mut levels) = (Vec::from(stored), vec![level(0.into(), whole, width)]);
        let (core, core_cells) =
            detail.as_ref().map_or((Window::new(focus, focus + 1), 0), |it| (it.window, it.cells));
        let (mut margin, mut room) = (whole.to - whole.from, FINER_BYTES);
        width /= 4;
        while width > 0 {
            let window =
                Window::new((core.from - margin).max(whole.from), (core.to + margin).min(whole.to));
            let key = format!("scene?level={}", levels.len());
            match scenes.stored(key, window, width, room.min(LEVEL_BYTES))? {
                // From here on, the events themselves are hardly more than cells would be.
                Some((_, cells)) if window == core && 2 * cells >= core_cells => break,
                Some((scene, _)) => {
                    levels.push(level(levels.len().into(), window, width));
                    (room, width) = (room - scene.len(), width / 4);
                    stored.push(scene);
                }
                None if window == core || margin < width => break,
                None => margin /= 3,
            }
        }
        levels.extend(detail.as_ref().map(|detail| level("detail".into(), detail.window, 0)));
        Ok(Timeline { stored, levels, tracks: scenes.thinned.track_ids().count(), detail })
    }

    pub(super) fn all_stored(&self) -> impl Iterator<Item = &Stored> {
        self.stored.iter().chain(self.detail.iter().flat_map(|detail| &detail.stored))
    }
}
