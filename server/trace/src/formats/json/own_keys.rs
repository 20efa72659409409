//! The top-level key `tickscope`, which holds what trace events have no place for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::process_details::ProcessDetails;
use crate::model::catalog::{Ending, Id, Parent, PlotStyle, UNITS, unit_name};
use crate::{Catalog, Event, Nanos};

pub(crate) const KEY: &str = "tickscope";

/// The made-up ids that some events are written with, in place of their threads' own.
#[derive(Default)]
pub(crate) struct StandIns {
    /// The made-up id of each thread that has one.
    pub threads: BTreeMap<u32, Id>,
    /// The made-up ids for zones that outlast another that they began in, by thread and depth.
    pub overlaps: BTreeMap<(u32, u16), Id>,
    /// The real id of each process that has a made-up one in the catalog.
    pub real_pids: BTreeMap<i64, i64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OwnKeys {
    /// The source of each name: of its first site, if there are several.
    sites: BTreeMap<String, Source>,
    plots: BTreeMap<String, Style>,
    /// How each process ended, by its id.
    endings: BTreeMap<String, String>,
    /// The details of each process, by its id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    machines: BTreeMap<String, ProcessDetails>,
    /// What tells `merge` that two files hold parts of one process, by its id.
    runs: BTreeMap<String, Recording>,
    /// The real id of each process that has a stand-in.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    real_pids: BTreeMap<i64, i64>,
    /// The real id of each thread that has a stand-in, by `pid/tid`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    real_tids: BTreeMap<String, Option<i64>>,
    /// The `tid` that zones belong to which are written apart because they overlap, by `pid/tid`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    overlaps: BTreeMap<String, String>,
    /// The trace that this one was cut from, and when that began.
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<Recording>,
    /// What was added to the times of the source, so that Perfetto reads them exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    shift_ns: Option<Nanos>,
}

#[derive(Serialize, Deserialize)]
struct Recording {
    origin: String,
    anchor_ns: Nanos,
}

#[derive(Serialize, Deserialize)]
struct Source {
    file: String,
    line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct Style {
    unit: String,
    step: bool,
    fill: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    color: Option<u32>,
}

/// A tool that holds every number as a float writes `39` back as `39.0`.
fn restore_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(members) => members.values_mut().for_each(restore_integers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|&float| float as i64 as f64 == float) {
                *number = (whole as i64).into();
            }
        }
        _ => {}
    }
}

impl OwnKeys {
    pub(crate) fn parse(json: &str) -> serde_json::Result<OwnKeys> {
        // A tree of values takes several times the memory, so it is only the second try.
        serde_json::from_str(json).or_else(|_| {
            let mut value = serde_json::from_str(json)?;
            restore_integers(&mut value);
            serde_json::from_value(value)
        })
    }

    pub(crate) fn of(catalog: &Catalog, shift: Nanos, stand_ins: &StandIns) -> Option<OwnKeys> {
        let functions: BTreeSet<_> =
            catalog.stacks.iter().map(|stack| stack.site as usize).collect();
        let located = catalog
            .sites
            .iter()
            .enumerate()
            .rev()
            .filter(|(number, site)| {
                !site.file.is_empty() && !site.name.is_empty() && !functions.contains(number)
            })
            .map(|(_, site)| site);
        let sites = located.map(|site| {
            (
                site.name.clone(),
                Source { file: site.file.clone(), line: site.line, color: site.color },
            )
        });
        let plots = catalog.plots.iter().map(|(name, style)| {
            let unit = unit_name(style.unit).to_owned();
            (name.clone(), Style { unit, step: style.step, fill: style.fill, color: style.color })
        });
        let endings = catalog.processes.iter().filter_map(|process| {
            Some((process.pid.to_string(), process.ending.as_ref()?.to_string()))
        });
        let runs = catalog.processes.iter().filter(|process| process.origin != 0).map(|process| {
            (
                process.pid.to_string(),
                Recording {
                    origin: format!("{:x}", process.origin),
                    anchor_ns: process.anchor.saturating_add(shift),
                },
            )
        });
        let overlaps = stand_ins.overlaps.iter().map(|(&(thread, _), stand_in)| {
            let tid =
                stand_ins.threads.get(&thread).unwrap_or(&catalog.threads[thread as usize].tid);
            (format!("{}/{stand_in}", catalog.process_of(thread).pid), tid.to_string())
        });
        let real_tids = stand_ins.threads.iter().map(|(&thread, stand_in)| {
            (
                format!("{}/{stand_in}", catalog.process_of(thread).pid),
                catalog.threads[thread as usize].tid.number(),
            )
        });
        let machines = (catalog.processes.iter())
            .filter_map(|process| Some((process.pid.to_string(), ProcessDetails::of(process)?)));
        let keys = OwnKeys {
            machines: machines.collect(),
            real_pids: stand_ins.real_pids.clone(),
            real_tids: real_tids.collect(),
            overlaps: overlaps.collect(),
            parent: catalog.parent.map(|Parent { id, start }| Recording {
                origin: format!("{id:x}"),
                anchor_ns: start.saturating_add(shift),
            }),
            sites: sites.collect(),
            plots: plots.collect(),
            endings: endings.collect(),
            runs: runs.collect(),
            shift_ns: (shift != 0).then_some(shift),
        };
        (keys.sites.len()
            + keys.plots.len()
            + keys.endings.len()
            + keys.runs.len()
            + keys.machines.len()
            > 0
            || shift != 0
            || keys.real_pids.len() + keys.real_tids.len() + keys.overlaps.len() > 0)
            .then_some(keys)
    }

    pub(crate) fn has_details(&self) -> bool {
        !self.machines.is_empty()
    }

    /// The thread that the events of each thread belong to.
    pub(crate) fn real_threads(&self, catalog: &Catalog) -> Vec<u32> {
        let (numbers, label) = (0..catalog.threads.len() as u32, |thread: u32| {
            catalog.threads[thread as usize].tid.to_string()
        });
        if self.overlaps.is_empty() {
            return numbers.collect();
        }
        let key = |thread: u32, tid: &str| format!("{}/{tid}", catalog.process_of(thread).pid);
        let by_key: BTreeMap<_, _> =
            numbers.clone().map(|thread| (key(thread, &label(thread)), thread)).collect();
        let real = |thread: u32| {
            by_key.get(&key(thread, self.overlaps.get(&key(thread, &label(thread)))?)).copied()
        };
        numbers.map(|thread| real(thread).unwrap_or(thread)).collect()
    }

    /// The inverse of [`OwnKeys::of`].
    pub(crate) fn apply(mut self, catalog: &mut Catalog) {
        catalog.parent =
            self.parent.take().filter(|run| Event::is_valid_time(run.anchor_ns)).and_then(|run| {
                Some(Parent {
                    id: u64::from_str_radix(&run.origin, 16).ok()?,
                    start: run.anchor_ns,
                })
            });
        for site in catalog.sites.iter_mut().filter(|site| site.file.is_empty()) {
            if let Some(source) = self.sites.get(&site.name) {
                (site.file, site.line, site.color) =
                    (source.file.clone(), source.line, source.color);
            }
        }
        for (name, Style { unit, step, fill, color }) in self.plots {
            let unit = UNITS
                .iter()
                .find(|(_, name)| *name == unit)
                .map(|&(unit, _)| unit)
                .unwrap_or_default();
            catalog.plots.insert(name, PlotStyle { unit, step, fill, color });
        }
        for thread in catalog.threads.iter_mut().filter(|_| !self.real_tids.is_empty()) {
            let pid = &catalog.processes[thread.process as usize].pid;
            if let Some(real) = self.real_tids.get(&format!("{pid}/{}", thread.tid)) {
                thread.tid = real.map_or(Id::Missing, Id::Number);
            }
        }
        for process in &mut catalog.processes {
            let pid = process.pid.to_string();
            process.ending = self.endings.get(&pid).map(|words| Ending::from_words(words));
            if let Some(details) = self.machines.remove(&pid) {
                details.apply(process);
            }
            if let Some(run) = self.runs.get(&pid).filter(|run| Event::is_valid_time(run.anchor_ns))
            {
                (process.origin, process.anchor) =
                    (u64::from_str_radix(&run.origin, 16).unwrap_or(0), run.anchor_ns);
            }
            if let Some(&real) = process.pid.number().and_then(|pid| self.real_pids.get(&pid)) {
                process.pid = Id::Number(real);
            }
        }
    }
}
