//! How busy the devices were, with what, and what the host had to do with that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::interner::Interner;
use super::launches::{Launches, Step};
use super::trees::paths::{NONE, Paths};
use super::{Question, Row, report};
use crate::index::Team;
use crate::model::gpu;
use crate::{Nanos, Selection, Trace};

/// The time of one device.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct DeviceRow {
    pub name: String,
    /// The time in which any kernel, copy or pass ran on it.
    pub busy_ns: Nanos,
    pub idle_ns: Nanos,
}

/// The host's zones of one name. Each figure includes the zones within them.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct LauncherRow {
    pub name: String,
    /// The time of the selected work that they launched.
    pub device_ns: Nanos,
    /// Their time in which all their devices were idle.
    pub idle_ns: Nanos,
}

/// Each list has the largest first.
#[allow(missing_docs)]
pub struct GpuReport {
    pub devices: Vec<DeviceRow>,
    pub kernels: Vec<Row>,
    pub zones: Vec<LauncherRow>,
}

/// The time that some intervals cover. They come in the order of their starts.
#[derive(Default)]
struct Covered {
    time: Nanos,
    until: Option<Nanos>,
}

impl Covered {
    /// Returns the time that the interval has added.
    fn add(&mut self, from: Nanos, to: Nanos) -> Nanos {
        let added = (to - self.until.map_or(from, |until| until.max(from))).max(0);
        (self.time, self.until) = (self.time + added, self.until.max(Some(to)));
        added
    }

    /// A clock that stands still while anything is covered. No interval so far may start after `time`.
    fn idle_clock(&self, time: Nanos) -> Nanos {
        time - self.time + self.until.map_or(0, |until| (until - time).max(0))
    }
}

/// Sums up the devices' work. The selection's tests apply to the kernels, and leave the busy time as it is.
pub fn gpu(trace: &Trace, selection: &Selection) -> Result<GpuReport> {
    let (catalog, devices, totals) = (trace.catalog(), trace.devices(), trace.totals());
    let (from, to) = (selection.window.from.max(totals.start), selection.window.to.min(totals.end));
    let (mut names, mut paths, mut matcher) =
        (Interner::new(catalog), Paths::new(), selection.matcher(trace));
    let (mut of_devices, mut of_teams) =
        (BTreeMap::<u32, Covered>::new(), FxHashMap::<Team, Covered>::default());
    // Each thread's paths have its number as their first name. A node's total is its idle time, and its self time
    // is the work that it launched itself.
    let (mut open, mut launchers) =
        (BinaryHeap::<Reverse<(Nanos, u32, u32)>>::new(), BTreeSet::new());
    let (mut of_tracks, mut unmarked) = (FxHashMap::<u32, Covered>::default(), 0);
    let (mut launches, mut events) = Launches::<u32>::of(trace, selection.window)?;
    loop {
        let next = events.next_event()?.filter(|_| !devices.is_empty());
        let now = next.map_or(Nanos::MAX, |(event, _)| event.start);
        let idle_clock = |thread: u32, time: Nanos| {
            let time = time.min(to).max(from);
            i128::from(
                of_teams.get(&devices.team(thread)).map_or(time, |busy| busy.idle_clock(time)),
            )
        };
        while let Some(&Reverse((end, thread, node))) = open.peek().filter(|it| it.0.0 <= now) {
            paths.nodes[node as usize].total += idle_clock(thread, end);
            open.pop();
        }
        let Some((event, extra)) = next else { break };
        let enter = |parent: Option<u32>| {
            let parent = parent.unwrap_or_else(|| paths.child(0, event.thread));
            let node = paths.child(parent, names.number(&event, extra) as u32);
            if node == NONE {
                return parent;
            }
            paths.nodes[node as usize].total -= idle_clock(event.thread, event.start);
            open.push(Reverse((event.end(), event.thread, node)));
            node
        };
        match launches.take(&event, enter) {
            Step::Other => {}
            Step::Launch(thread) => drop(launchers.insert(thread)),
            Step::Work(_) if event.end() <= from => {}
            Step::Work(launcher) => {
                let (start, end) = (event.start.max(from), event.end().min(to));
                of_devices.entry(devices.of_thread(event.thread)).or_default().add(start, end);
                of_teams.entry(devices.team(event.thread)).or_default().add(start, end);
                if matcher.matches(&event, extra)? {
                    // Passes nest, and then count once.
                    let time = match catalog.category(&event) {
                        gpu::DEVICE_WORK => {
                            of_tracks.entry(event.thread).or_default().add(start, end)
                        }
                        _ => end - start,
                    };
                    match launcher {
                        Some(node) => paths.nodes[node as usize].self_time += i128::from(time),
                        None => unmarked += time,
                    }
                }
            }
        }
    }

    let is_followed = |thread: u32| {
        launchers.contains(&thread)
            || launchers.is_empty() && of_teams.contains_key(&devices.team(thread))
    };
    let mut zones = by_name(paths, &names, is_followed);
    zones.extend((unmarked > 0).then(|| LauncherRow {
        name: "(no zone)".into(),
        device_ns: unmarked,
        idle_ns: 0,
    }));
    zones.sort_by(|a, b| (b.device_ns, b.idle_ns, &a.name).cmp(&(a.device_ns, a.idle_ns, &b.name)));
    let mut kernels = report(trace, &Question::about(selection.clone()))?.zones;
    kernels.retain(|row| {
        row.device() != 0 && gpu::is_work(&catalog.sites[row.site as usize].category)
    });
    kernels.sort_by(|a, b| (b.total, &a.name).cmp(&(a.total, &b.name)));
    let row = |(device, name): (u32, &str)| {
        let busy_ns = of_devices.get(&device).map_or(0, |busy| busy.time);
        DeviceRow { name: name.into(), busy_ns, idle_ns: (to - from).max(0) - busy_ns }
    };
    let mut devices = Vec::from_iter(devices.all().map(row));
    devices.sort_by_key(|row| Reverse(row.busy_ns));
    Ok(GpuReport { devices, kernels, zones })
}

/// Adds up the paths of the threads that are followed. A zone within another of its name counts once.
fn by_name(
    paths: Paths,
    names: &Interner<'_>,
    is_followed: impl Fn(u32) -> bool,
) -> Vec<LauncherRow> {
    let Paths { mut nodes, parents, .. } = paths;
    for node in (1..nodes.len()).rev() {
        nodes[parents[node] as usize].self_time += nodes[node].self_time;
    }
    let mut sums = BTreeMap::<u32, [i128; 2]>::new();
    for (number, node) in nodes.iter().enumerate().filter(|(_, node)| node.depth > 0) {
        let mut outer =
            std::iter::successors(Some(parents[number]), |&it| Some(parents[it as usize]));
        let found =
            outer.find(|&it| nodes[it as usize].depth == 0 || nodes[it as usize].name == node.name);
        if found
            .map(|it| &nodes[it as usize])
            .is_some_and(|root| root.depth == 0 && is_followed(root.name))
        {
            let sum = sums.entry(node.name).or_default();
            *sum = [sum[0] + node.self_time, sum[1] + node.total];
        }
    }
    let row = |(name, [device, idle]): (u32, [i128; 2])| LauncherRow {
        name: names.name(name as usize).into(),
        device_ns: device as Nanos,
        idle_ns: idle as Nanos,
    };
    sums.into_iter().filter(|(_, sums)| *sums != [0; 2]).map(row).collect()
}
