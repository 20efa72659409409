//! The rank of a distributed job that the others have waited for.

use std::collections::BTreeMap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::causes::median;
use crate::index::Role;
use crate::model::gpu;
use crate::model::nesting::Nesting;
use crate::query::Interner;
use crate::{Event, Kind, Nanos, Trace, Window};

/// A rank is late if the others have waited for at least the call's length over this.
const LEAST_WAIT: Nanos = 20;

/// The rank that came last to the collectives of a call.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Straggler {
    pub rank: u32,
    /// The kernel or the zone that took most beyond its time on the other ranks.
    pub name: String,
    pub excess_ns: Nanos,
    /// How much longer a typical rank has spent in collectives.
    pub waited_ns: Nanos,
}

#[derive(Default)]
struct Times {
    /// In collectives, on the host and on devices.
    waiting: [Nanos; 2],
    /// The self time of all else, by name and by whether it is on a device.
    working: FxHashMap<(usize, bool), Nanos>,
}

/// Each rank's call of the same name that has most time in common with this one.
fn windows(trace: &Trace, call: &Event, name: &str) -> Result<BTreeMap<u32, Window>> {
    let (catalog, own) = (trace.catalog(), Window::new(call.start, call.end()));
    let ranks = catalog.processes.iter().filter_map(|process| process.rank);
    let mut found = BTreeMap::from_iter(ranks.map(|rank| (rank, (0, own))));
    let mut zones = trace.events(own).only_kinds(&[Kind::Zone]);
    while let Some((zone, extra)) = zones.next_event()?.filter(|_| found.len() > 1) {
        if let Some(best) =
            catalog.process_of(zone.thread).rank.and_then(|rank| found.get_mut(&rank))
            && trace.devices().role(zone.thread) == Role::Host
            && own.clip(zone).duration > best.0
            && catalog.name(&zone, extra) == name
        {
            *best = (own.clip(zone).duration, Window::new(zone.start, zone.end()));
        }
    }
    Ok(found.into_iter().map(|(rank, (_, window))| (rank, window)).collect())
}

pub(super) fn straggler(trace: &Trace, call: &Event, name: &str) -> Result<Option<Straggler>> {
    let (catalog, windows) = (trace.catalog(), windows(trace, call, name)?);
    let all =
        windows.values().copied().reduce(|a, b| Window::new(a.from.min(b.from), a.to.max(b.to)));
    let Some(all) = all.filter(|_| windows.len() > 1) else { return Ok(None) };
    let (mut names, mut times) = (Interner::new(catalog), BTreeMap::<u32, Times>::new());
    // A zone's tag is its name, and whether it lies in a collective.
    let mut nesting = Nesting::<(usize, bool)>::new(catalog.threads.len());
    let mut zones = trace.events(all).only_kinds(&[Kind::Zone]);
    while let Some((zone, extra)) = zones.next_event()? {
        let (category, is_device) =
            (catalog.category(&zone), trace.devices().of_thread(zone.thread) != 0);
        let Some(rank) =
            catalog.process_of(zone.thread).rank.filter(|_| !is_device || gpu::is_work(category))
        else {
            continue;
        };
        let (Times { waiting, working }, name) =
            (times.entry(rank).or_default(), names.number(&zone, extra));
        let time = (zone.end().min(windows[&rank].to) - zone.start.max(windows[&rank].from)).max(0);
        nesting.place(&zone, |parent| match parent.filter(|_| !is_device) {
            Some((_, true)) => (name, true),
            parent => {
                parent
                    .into_iter()
                    .for_each(|(outer, _)| *working.entry((outer, false)).or_default() -= time);
                let is_collective = gpu::is_collective(names.name(name));
                if is_collective {
                    waiting[usize::from(is_device)] += time;
                } else if !gpu::is_wait(category, names.name(name)) {
                    *working.entry((name, is_device)).or_default() += time;
                }
                (name, is_collective)
            }
        });
    }

    let waited = |times: &Times| times.waiting[0].max(times.waiting[1]);
    let Some((&rank, own)) = times.iter().min_by_key(|(_, times)| waited(times)) else {
        return Ok(None);
    };
    let others = || times.iter().filter(|(other, _)| **other != rank).map(|(_, times)| times);
    let waited_ns = median(others().map(waited)) - waited(own);
    let excess = |(key, time): (&(usize, bool), &Nanos)| {
        (time - median(others().map(|other| other.working.get(key).copied().unwrap_or(0))), key.0)
    };
    let worst =
        own.working.iter().map(excess).max().filter(|_| waited_ns > call.duration / LEAST_WAIT);
    Ok(worst.map(|(excess_ns, name)| Straggler {
        rank,
        name: names.name(name).into(),
        excess_ns,
        waited_ns,
    }))
}
