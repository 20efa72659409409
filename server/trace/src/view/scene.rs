//! What one view of the timeline draws.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::Layout;
use super::layout::track_id;
use crate::index::{Cell, Detail, Lane, Overview};
use crate::{Batch, Flags, Kind, Nanos, Selection, Trace, Window};

/// Arrows are read from the events themselves, so only a view with few of both has them.
const MAX_ARROWS: u64 = 300;
const MAX_EVENTS_WITH_ARROWS: u64 = 500_000;

/// The kinds of event that have fields, and are dimmed unless they are marked.
const MARKED_KINDS: [Kind; 4] = [Kind::Zone, Kind::Span, Kind::Message, Kind::Other];

/// The events that stand out.
pub enum Marked<'a> {
    /// No event is marked, and so none is dimmed.
    Nothing,
    /// The events that pass this selection's conditions.
    Selected(&'a Selection),
    /// The events of this batch.
    Events(&'a Batch),
}

/// The cells of some tracks within a window.
#[derive(Default, Serialize)]
pub struct Scene {
    rows: Vec<Row>,
    /// The names that cells refer to, each with its colour.
    names: Vec<(String, Option<u32>)>,
    /// The flows, each from a thread and a time to another.
    arrows: Vec<(u64, Nanos, u32, Nanos)>,
    /// For each cell: start, end, count, thread, and then either its name, the duration and start
    /// of its longest event and whether that is unfinished, or a plot's low, high and last value.
    #[serde(skip)]
    cells: Vec<[f64; 8]>,
}

#[derive(Serialize)]
struct Row {
    track: String,
    kind: &'static str,
    depth: u32,
    /// Whether the row is dimmed, because marked events are drawn over it.
    dimmed: bool,
    /// How many of the scene's cells belong to this row.
    cells: usize,
}

impl Scene {
    /// Folds events that lie within `width` of each other. `tracks` are ids from the layout.
    pub fn of(
        trace: &Trace,
        layout: &Layout,
        window: Window,
        width: Nanos,
        tracks: &FxHashSet<&str>,
        marked: Marked<'_>,
    ) -> Result<Scene> {
        let (catalog, origin) = (trace.catalog(), trace.totals().start);
        let has_plots = tracks.iter().any(|track| track.starts_with('p'));
        let is_shown = |thread, kind| match kind {
            Kind::Zone => {
                tracks.contains(&*track_id(layout.slot(catalog, Lane { thread, kind, key: 0 })))
            }
            Kind::Plot => has_plots,
            _ => true,
        };
        let mut lanes = trace.overview_of_shown(&is_shown, window, width)?.lanes;
        if has_plots {
            // A plot enters the window with its last value from before it.
            let last = |cell: Cell| match cell.detail {
                Detail::Values([.., last]) => vec![Cell {
                    start: cell.end,
                    count: 1,
                    detail: Detail::Values([last; 3]),
                    ..cell
                }],
                _ => Vec::new(),
            };
            lanes.extend(
                trace.plots_before(window.from)?.into_iter().map(|(lane, cell)| (lane, last(cell))),
            );
        }
        let marked = match marked {
            Marked::Nothing => None,
            Marked::Selected(selection) => Some(trace.overview_of(
                &Selection { window, ..selection.clone() },
                &MARKED_KINDS,
                width,
            )?),
            Marked::Events(events) => Some(Overview::of_events(events, window, width)),
        };
        let is_dimmed = |kind| marked.is_some() && MARKED_KINDS.contains(&kind);
        // Dimmed spans would take the lines that the marked ones need.
        let all = (lanes.iter().map(|it| (it, is_dimmed(it.0.kind))))
            .filter(|((lane, _), dimmed)| !(*dimmed && lane.kind == Kind::Span))
            .chain(marked.iter().flat_map(|it| &it.lanes).map(|it| (it, false)));
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for ((lane, cells), dimmed) in all {
            let track = track_id(layout.slot(catalog, *lane));
            if tracks.contains(&*track)
                && !matches!(lane.kind, Kind::Alloc | Kind::Free | Kind::Flow)
            {
                let depth = if lane.kind == Kind::Zone { lane.key } else { 0 };
                rows.entry((track, !dimmed, lane.kind, depth))
                    .or_default()
                    .extend(cells.iter().map(|cell| (lane.thread, cell)));
            }
        }

        let (mut scene, mut numbers) = (Scene::default(), FxHashMap::default());
        let count = |wanted: &dyn Fn(Kind) -> bool| {
            lanes
                .iter()
                .filter(|(lane, _)| wanted(lane.kind))
                .flat_map(|(_, cells)| cells)
                .map(|cell| cell.count)
                .fold(0, u64::saturating_add)
        };
        if (1..=MAX_ARROWS).contains(&count(&|kind| kind == Kind::Flow))
            && count(&|_| true) <= MAX_EVENTS_WITH_ARROWS
        {
            let mut flows = trace.events(window).only_kinds(&[Kind::Flow]);
            while let Some((flow, _)) = flows.next_event()? {
                scene.arrows.push((
                    flow.value,
                    flow.start - origin,
                    flow.thread,
                    flow.end() - origin,
                ));
            }
        }
        for ((track, is_bright, kind, depth), mut cells) in rows {
            cells.sort_by_key(|(_, cell)| cell.start);
            scene.rows.push(Row {
                track,
                kind: kind.traits().name,
                depth,
                dimmed: !is_bright,
                cells: cells.len(),
            });
            for (thread, cell) in cells {
                let site = &catalog.sites[cell.site as usize];
                let own_name =
                    if let Detail::Name(name) = &cell.detail { Some(&**name) } else { None };
                let name = *numbers.entry((cell.site, own_name)).or_insert_with(|| {
                    let name = own_name.unwrap_or(&site.name);
                    scene
                        .names
                        .push((name[..name.floor_char_boundary(256)].to_owned(), site.color));
                    scene.names.len() - 1
                });
                let rest = match cell.detail {
                    Detail::Values([low, high, last]) => [low, high, last, 0.0],
                    _ => [
                        name as f64,
                        cell.longest as f64,
                        (cell.longest_start - origin) as f64,
                        match cell.detail {
                            Detail::Busy(busy) => busy as f64,
                            _ => cell.flags.any(Flags::UNFINISHED).into(),
                        },
                    ],
                };
                let [a, b, c, d] = rest;
                scene.cells.push([
                    (cell.start - origin) as f64,
                    (cell.end - origin) as f64,
                    cell.count as f64,
                    thread.into(),
                    a,
                    b,
                    c,
                    d,
                ]);
            }
        }
        Ok(scene)
    }

    /// The length of a JSON header, that header padded to whole doubles, and the cells. Every number
    /// is a little-endian double, which a page uses as it comes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut header = serde_json::to_vec(self)?;
        header.resize(header.len().next_multiple_of(8), b' ');
        let mut bytes = [&(header.len() as f64).to_le_bytes(), &*header].concat();
        bytes.extend(self.cells.as_flattened().iter().flat_map(|number| number.to_le_bytes()));
        Ok(bytes)
    }
}
