//! The tracks of a timeline, and the strips that show the whole trace above it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::index::identities::hash_of;
use crate::index::{Cell, Lane};
use crate::model::catalog::{FIRST_MADE_UP_ID, Id, unit_name};
use crate::model::json::scan;
use crate::{Catalog, Kind, Nanos, Trace, Window};

/// The strips have this many steps.
const STEPS: usize = 1000;
/// More spans than this at once share the last row.
const MAX_ASYNC_ROWS: usize = 32;
const MAX_FACTS: usize = 1000;

/// The track that several lanes are drawn in, in the order from the top of a process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Slot {
    /// A series of frames, by the first site with its name.
    Frames(u32),
    Thread(u32),
    Async,
    /// A plot, by the first site with its name.
    Plot(u32),
}

/// One track. Its `id` stays the same while a trace grows or loses its first files.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Track {
    id: String,
    process: u32,
    r#type: &'static str,
    name: String,
    /// The number of rows that the track's zones or spans need.
    depth: usize,
    /// The identities of the threads whose spans the track has.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    threads: BTreeSet<u32>,
    /// The other kinds of event that the track has.
    kinds: BTreeSet<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    style: Option<Style>,
    /// The start and the length of the longest frame in each step.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    frames: Vec<[Nanos; 2]>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Program {
    id: u32,
    name: String,
    ending: Option<String>,
    is_crash: bool,
    /// The time of its last event.
    end: Nanos,
}

#[derive(Clone, Serialize)]
struct Style {
    unit: &'static str,
    step: bool,
    fill: bool,
    color: Option<u32>,
}

/// All that a page needs before it draws. Its size does not depend on the number of events.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    duration: Nanos,
    events: u64,
    zones: u64,
    folded_zones: u64,
    dropped_zones: u64,
    samples: u64,
    waits: u64,
    lost_samples: u64,
    warnings: Vec<String>,
    processes: Vec<Program>,
    /// The range of time to open on.
    activity: [Nanos; 2],
    has_allocation_stacks: bool,
    /// What is known of the programs and their machines, and what could not be measured.
    facts: BTreeSet<(String, String)>,
    tracks: Vec<Track>,
    /// The events in each step.
    density: Vec<u64>,
    #[serde(skip)]
    first_sites: Vec<u32>,
}

impl Layout {
    /// The layout of a trace. This reads only the coarsest cells.
    pub fn of(trace: &Trace) -> Result<Layout> {
        let (catalog, totals) = (trace.catalog(), trace.totals());
        let mut firsts = FxHashMap::default();
        let first_sites = catalog
            .sites
            .iter()
            .zip(0..)
            .map(|(site, number)| *firsts.entry(&site.name).or_insert(number));
        let processes = catalog.processes.iter().zip(&trace.identities().processes);
        let processes = processes.map(|(process, &id)| Program {
            id,
            name: label("process", &process.name, &process.pid),
            ending: process.ending.as_ref().map(ToString::to_string),
            is_crash: process.ending.as_ref().is_some_and(|ending| ending.cause.is_crash()),
            end: 0,
        });
        let facts = (catalog.processes.iter())
            .flat_map(|process| process.provenance().into_iter().flatten().chain(process.facts()));
        let mut layout = Layout {
            duration: totals.end - totals.start,
            events: totals.events(),
            zones: totals.zones(),
            folded_zones: totals.folded_zones,
            dropped_zones: totals.dropped_zones,
            samples: totals.count(Kind::Sample),
            lost_samples: totals.lost_samples,
            warnings: trace.warnings().to_vec(),
            processes: processes.collect(),
            activity: [0, totals.end - totals.start],
            has_allocation_stacks: trace.has_allocation_stacks(),
            waits: totals.count(Kind::Wait),
            facts: facts.take(MAX_FACTS).collect(),
            tracks: Vec::new(),
            density: vec![0; STEPS],
            first_sites: first_sites.collect(),
        };
        let mut slots = BTreeMap::<_, Vec<_>>::new();
        for (lane, cells) in trace.overview(Window::ALL, layout.duration / STEPS as Nanos)?.lanes {
            for cell in cells.iter().filter(|_| lane.kind != Kind::FrameTime) {
                layout.count(cell, totals.start);
            }
            let program = &mut layout.processes[catalog.process_number(lane.thread) as usize];
            let ends = cells.iter().map(|cell| cell.end - totals.start);
            program.end = ends.fold(program.end, Nanos::max);
            slots.entry(layout.slot(catalog, lane)).or_default().push((lane, cells));
        }
        let mut slots: Vec<_> = slots.into_iter().collect();
        slots.sort_by_cached_key(order(trace));
        layout.tracks = slots.into_iter().map(|(slot, lanes)| track(trace, slot, &lanes)).collect();
        layout.add_process_labels(catalog);
        Ok(layout)
    }

    /// Makes the timeline open on the trace's activity. That reads the chunks at both ends.
    pub fn opening_on_activity(self, trace: &Trace) -> Result<Layout> {
        let (from, to) = super::activity::of(trace)?;
        Ok(Layout { activity: [from, to].map(|time| time - trace.totals().start), ..self })
    }

    /// The process and the name of the series of frames that has this track.
    pub fn series(&self, track: &str) -> Result<(u32, &str)> {
        let track = self.tracks.iter().find(|it| it.id == track && it.r#type == "frames");
        track.map(|it| (it.process, &*it.name)).context("this trace has no such series of frames")
    }

    /// The inverse of [`Layout::series`], for the process of a thread.
    pub fn track_of_series(&self, catalog: &Catalog, thread: u32, name: &str) -> Option<&str> {
        let wanted = (catalog.process_number(thread), "frames", name);
        let track = self.tracks.iter().find(|it| (it.process, it.r#type, &*it.name) == wanted);
        track.map(|it| &*it.id)
    }

    /// The ids of the tracks.
    pub fn track_ids(&self) -> impl Iterator<Item = &str> {
        self.tracks.iter().map(|track| &*track.id)
    }

    /// The layout with at most `most` tracks and facts, for a page that has no room for more. The tracks of the
    /// threads with the identities in `wanted` stay first of all.
    pub fn thinned(&self, most: usize, wanted: &[u32]) -> Layout {
        let wanted = Vec::from_iter(wanted.iter().map(|thread| format!("t{thread}")));
        let mut kept = Vec::from_iter(self.tracks.iter().enumerate());
        kept.sort_by_key(|(_, track)| !wanted.contains(&track.id));
        kept.truncate(most);
        kept.sort_by_key(|(number, _)| *number);
        let (mut processes, mut tracks) = (Vec::<Program>::new(), Vec::new());
        for (_, track) in kept {
            let program = &self.processes[track.process as usize];
            if processes.last().is_none_or(|last| last.id != program.id) {
                processes.push(program.clone());
            }
            tracks.push(Track { process: processes.len() as u32 - 1, ..track.clone() });
        }
        let facts = self.facts.iter().take(most.max(8)).cloned().collect();
        Layout { processes, tracks, facts, ..self.clone() }
    }

    /// Adds `process_labels` to the processes' names. PyTorch tells its processes apart only by
    /// those.
    fn add_process_labels(&mut self, catalog: &Catalog) {
        for labels in catalog.metadata.iter().filter(|event| event.name == "process_labels") {
            let args = scan::member(&labels.members, "args")
                .map(String::from_utf8_lossy)
                .unwrap_or_default();
            let Program { name: title, .. } =
                &mut self.processes[catalog.threads[labels.thread as usize].process as usize];
            if let Some(text) = scan::member(&args, "labels")
                .map(scan::decode)
                .filter(|text| !title.contains(&**text))
            {
                *title = format!("{title} · {text}");
            }
        }
    }

    fn count(&mut self, cell: &Cell, origin: Nanos) {
        let step = |time: Nanos| {
            (((time - origin) as f64 / self.duration.max(1) as f64 * STEPS as f64) as usize)
                .min(STEPS - 1)
        };
        let steps = step(cell.start)..=step(if cell.count > 1 { cell.end } else { cell.start });
        let share = cell.count.div_ceil(steps.clone().count() as u64);
        self.density[steps].iter_mut().for_each(|events| *events = events.saturating_add(share));
    }

    /// The process and the slot of a lane.
    pub(super) fn slot(&self, catalog: &Catalog, lane: Lane) -> (u32, Slot) {
        let slot = match lane.kind {
            Kind::Plot => Slot::Plot(self.first_sites[lane.key as usize]),
            Kind::Frame | Kind::FrameTime => Slot::Frames(self.first_sites[lane.key as usize]),
            Kind::Span => Slot::Async,
            _ => Slot::Thread(lane.thread),
        };
        (catalog.process_number(lane.thread), slot)
    }
}

/// What tracks are sorted by.
type Rank = (Reverse<u64>, u32, (Slot, bool, u64));

fn order<T>(trace: &Trace) -> impl Fn(&((u32, Slot), T)) -> Rank {
    let (catalog, totals) = (trace.catalog(), trace.totals());
    // An imported trace may have dozens of processes, of which the busiest come first.
    let mut zones = vec![0_u64; catalog.processes.len()];
    for (thread, totals) in
        catalog.threads.iter().zip(&totals.threads).filter(|_| !trace.is_capture())
    {
        let sum = &mut zones[thread.process as usize];
        *sum = sum.saturating_add(totals.zones);
    }
    move |&((process, slot), _)| {
        let within = match slot {
            Slot::Thread(thread) => {
                let tid = catalog.threads[thread as usize]
                    .tid
                    .number()
                    .map_or(u64::MAX, |tid| tid as u64);
                (Slot::Thread(0), totals.threads[thread as usize].zones == 0, tid)
            }
            _ => (slot, false, 0),
        };
        (Reverse(zones[process as usize]), process, within)
    }
}

pub(super) fn track_id(trace: &Trace, (process, slot): (u32, Slot)) -> String {
    let process = trace.identities().processes[process as usize];
    let named = |site: u32| hash_of((process, &trace.catalog().sites[site as usize].name));
    match slot {
        Slot::Frames(site) => format!("f{:x}", named(site)),
        Slot::Thread(thread) => format!("t{}", trace.thread_identity(thread)),
        Slot::Async => format!("a{process}"),
        Slot::Plot(site) => format!("p{:x}", named(site)),
    }
}

fn label(noun: &str, name: &str, id: &Id) -> String {
    match id {
        Id::Number(id) if name.is_empty() => format!("{noun} {id}"),
        Id::Number(id)
            if !name.contains(&format!(" {id}"))
                && (noun == "process" || *id < FIRST_MADE_UP_ID) =>
        {
            format!("{name} ({id})")
        }
        _ if name.is_empty() => "whole process".into(),
        _ => name.into(),
    }
}

fn track(trace: &Trace, (process, slot): (u32, Slot), lanes: &[(Lane, Vec<Cell>)]) -> Track {
    let catalog = trace.catalog();
    let track = Track { id: track_id(trace, (process, slot)), process, ..Track::default() };
    let site_name = |site: u32| catalog.sites[site as usize].name.clone();
    let cells_of = |kind: Kind| {
        lanes.iter().filter(move |(lane, _)| lane.kind == kind).flat_map(|(_, cells)| cells)
    };
    match slot {
        Slot::Frames(site) => {
            let frames = cells_of(Kind::FrameTime)
                .map(|cell| [cell.longest_start - trace.totals().start, cell.longest]);
            Track { r#type: "frames", name: site_name(site), frames: frames.collect(), ..track }
        }
        Slot::Thread(thread) => {
            let thread = &catalog.threads[thread as usize];
            let (zones, others): (Vec<Lane>, Vec<Lane>) =
                lanes.iter().map(|(lane, _)| lane).partition(|lane| lane.kind == Kind::Zone);
            Track {
                r#type: "thread",
                name: label("thread", &thread.name, &thread.tid),
                depth: zones.iter().map(|lane| lane.key as usize + 1).max().unwrap_or(0),
                kinds: others.iter().map(|lane| lane.kind.traits().name).collect(),
                ..track
            }
        }
        Slot::Async => {
            let mut edges: Vec<_> = cells_of(Kind::Span)
                .flat_map(|cell| [(cell.start, 1), (cell.end + 1, -1)])
                .collect();
            edges.sort_unstable();
            let open = edges.iter().scan(0_i64, |open, (_, change)| {
                *open += change;
                Some(*open as usize)
            });
            Track {
                r#type: "async",
                name: "async".into(),
                threads: lanes.iter().map(|(lane, _)| trace.thread_identity(lane.thread)).collect(),
                depth: open.max().unwrap_or(1).min(MAX_ASYNC_ROWS),
                ..track
            }
        }
        Slot::Plot(site) => {
            // Chrome's counters hold each value until the next.
            let imported = crate::catalog::PlotStyle {
                step: !catalog.source_phases.is_empty(),
                ..Default::default()
            };
            let style = catalog.plots.get(&site_name(site)).unwrap_or(&imported);
            let style = Style {
                unit: unit_name(style.unit),
                step: style.step,
                fill: style.fill,
                color: style.color,
            };
            Track { r#type: "plot", name: site_name(site), style: Some(style), ..track }
        }
    }
}
