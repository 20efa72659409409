//! What one view of the timeline draws.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use tickscope_wire::meta::COLOR_FIELD;

use super::Layout;
use super::layout::track_id;
use super::marks::{Marked, Twins};
use crate::index::{Cell, Detail, Lane, Overview};
use crate::model::field::{KeyFilter, with_field};
use crate::{Flags, Kind, Nanos, Selection, Trace, Window};

/// Arrows and the colours of single events are read from the events themselves, so only a view with few has them.
const MAX_ARROWS: u64 = 300;
const MAX_EVENTS_READ: u64 = 500_000;

/// The kinds of event that have fields, and are dimmed unless they are marked.
const MARKED_KINDS: [Kind; 4] = [Kind::Zone, Kind::Span, Kind::Message, Kind::Other];

/// The cells of some tracks within a window.
#[derive(Default, Serialize)]
pub struct Scene {
    rows: Vec<Row>,
    /// The names that cells refer to, each with its colour.
    names: Vec<(String, Option<u32>)>,
    /// The flows, each from a thread and a time to another.
    arrows: Vec<(u32, Nanos, u32, Nanos)>,
    /// For each cell: start, end, count and thread. Then either its name, the duration and start of its longest
    /// event and whether that is unfinished, or a plot's low, high and last value and a zero. Last comes the id of a
    /// span that has twins.
    #[serde(skip)]
    cells: Vec<[f64; 9]>,
    /// No cell of several events is longer than this.
    #[serde(skip)]
    pub width: Nanos,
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
        let track_of = |lane: Lane| track_id(trace, layout.slot(catalog, lane));
        let is_shown = |thread, kind| match kind {
            Kind::Zone => tracks.contains(&*track_of(Lane { thread, kind, key: 0 })),
            Kind::Plot => has_plots,
            _ => true,
        };
        let Overview { mut lanes, width: reached } =
            trace.overview_of_shown(&is_shown, window, width)?;
        if has_plots {
            lanes.extend(trace.plots_before(window.from)?.into_iter().map(entering_value));
        }
        let bright = match marked {
            Marked::Nothing => None,
            Marked::Selected(selection) => Some(trace.overview_of(
                &Selection { window, ..selection.clone() },
                &MARKED_KINDS,
                width,
            )?),
            Marked::Events(events) => Some(Overview::of_events(events, window, width)),
        };
        let is_dimmed = |kind| bright.is_some() && MARKED_KINDS.contains(&kind);
        let hides_spans = matches!(marked, Marked::Selected(_));
        let all = (lanes.iter().map(|it| (it, is_dimmed(it.0.kind))))
            .filter(|((lane, _), _)| !(hides_spans && lane.kind == Kind::Span))
            .chain(bright.iter().flat_map(|it| &it.lanes).map(|it| (it, false)));
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        for ((lane, cells), dimmed) in all {
            let track = track_of(*lane);
            if tracks.contains(&*track)
                && !matches!(lane.kind, Kind::Alloc | Kind::Free | Kind::Flow)
            {
                let depth = if lane.kind == Kind::Zone { lane.key } else { 0 };
                rows.entry((track, !dimmed, lane.kind, depth))
                    .or_default()
                    .extend(cells.iter().map(|cell| (lane.thread, cell)));
            }
        }

        let mut scene =
            Scene { arrows: arrows(trace, window, &lanes)?, width: reached, ..Scene::default() };
        let has_spans = tracks.iter().any(|track| track.starts_with('a'));
        let mut twins = Twins::among(trace, if has_spans { &lanes } else { &[] }, marked)?;
        let (mut numbers, colors) = (FxHashMap::default(), own_colors(trace, window)?);
        for ((track, is_bright, kind, depth), mut cells) in rows {
            cells.sort_by_key(|(_, cell)| cell.start);
            let dimmed = !is_bright;
            scene.rows.push(Row {
                track,
                kind: kind.traits().name,
                depth,
                dimmed,
                cells: cells.len(),
            });
            for (thread, cell) in cells {
                let site = &catalog.sites[cell.site as usize];
                let own_name =
                    if let Detail::Name(name) = &cell.detail { Some(&**name) } else { None };
                let color =
                    colors.get(&(thread, kind, depth, cell.longest_start)).copied().or(site.color);
                let name = *numbers.entry((cell.site, own_name, color)).or_insert_with(|| {
                    scene.names.push((shortened(own_name.unwrap_or(&site.name)), color));
                    scene.names.len() - 1
                });
                let longest = |last: f64| {
                    [name as f64, cell.longest as f64, (cell.longest_start - origin) as f64, last]
                };
                let [a, b, c, d] = match cell.detail {
                    Detail::Values([low, high, last]) => [low, high, last, 0.0],
                    Detail::Busy(busy) => longest(busy as f64),
                    _ => longest(cell.flags.any(Flags::UNFINISHED).into()),
                };
                let id =
                    if kind == Kind::Span { twins.next_id(thread, cell, is_bright) } else { 0 };
                let [start, end] = [cell.start, cell.end].map(|time| (time - origin) as f64);
                let thread = trace.thread_identity(thread).into();
                scene.cells.push([start, end, cell.count as f64, thread, a, b, c, d, id as f64]);
            }
        }
        Ok(scene)
    }

    /// The number of cells.
    pub fn cell_count(&self) -> usize {
        self.cells.len()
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

/// A zone or a message, by its thread, kind, depth and start.
type Key = (u32, Kind, u32, Nanos);

/// The colours that single zones and messages were given. Cells know only those of sites.
fn own_colors(trace: &Trace, window: Window) -> Result<FxHashMap<Key, u32>> {
    let (key, mut colors) = (KeyFilter::of_key(COLOR_FIELD.as_bytes()), FxHashMap::default());
    if trace.events_to_read(window) <= MAX_EVENTS_READ
        && trace.chunks_in(window).any(|it| it.keys.may_hold(key))
    {
        let mut events = trace.events(window).only_kinds(&[Kind::Zone, Kind::Message]);
        while let Some((event, extra)) = events.next_event()? {
            let text = with_field(&event, extra, COLOR_FIELD, |field| field.to_string());
            let digits =
                text.as_ref().and_then(|text| text.strip_prefix('#')).filter(|it| it.len() == 6);
            if let Some(color) = digits.and_then(|digits| u32::from_str_radix(digits, 16).ok()) {
                let depth = if event.kind == Kind::Zone { event.depth.into() } else { 0 };
                colors.insert((event.thread, event.kind, depth, event.start), color);
            }
        }
    }
    Ok(colors)
}

/// A long name without its middle, since names often differ only at their ends.
fn shortened(name: &str) -> String {
    const HALF: usize = 128;
    match name.len().checked_sub(HALF).filter(|&tail| tail > HALF) {
        Some(tail) => {
            let [head, tail] = [HALF, tail].map(|at| name.floor_char_boundary(at));
            format!("{}…{}", &name[..head], &name[tail..])
        }
        None => name.into(),
    }
}

/// A plot enters a window with its last value from before it.
fn entering_value((lane, cell): (Lane, Cell)) -> (Lane, Vec<Cell>) {
    let Detail::Values([.., last]) = cell.detail else { return (lane, Vec::new()) };
    (lane, vec![Cell { start: cell.end, count: 1, detail: Detail::Values([last; 3]), ..cell }])
}

fn arrows(
    trace: &Trace,
    window: Window,
    lanes: &[(Lane, Vec<Cell>)],
) -> Result<Vec<(u32, Nanos, u32, Nanos)>> {
    let count = |wanted: &dyn Fn(Kind) -> bool| {
        let cells = lanes.iter().filter(|(lane, _)| wanted(lane.kind)).flat_map(|(_, cells)| cells);
        cells.map(|cell| cell.count).fold(0, u64::saturating_add)
    };
    let (origin, mut arrows) = (trace.totals().start, Vec::new());
    if (1..=MAX_ARROWS).contains(&count(&|kind| kind == Kind::Flow))
        && count(&|_| true) <= MAX_EVENTS_READ
    {
        let mut flows = trace.events(window).only_kinds(&[Kind::Flow]);
        while let Some((flow, _)) = flows.next_event()? {
            let [from, to] = [flow.value as u32, flow.thread].map(|it| trace.thread_identity(it));
            arrows.push((from, flow.start - origin, to, flow.end() - origin));
        }
    }
    Ok(arrows)
}
