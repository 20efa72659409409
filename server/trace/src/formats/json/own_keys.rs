//! The top-level key `tickscope`, which holds what trace events have no place for.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::catalog::{Cpu, Ending, Id, PlotStyle, UNITS, unit_name};
use crate::{Catalog, Event, Nanos};

pub const KEY: &str = "tickscope";

/// The ids that some threads are written with in place of their own, by thread.
pub type StandIns = BTreeMap<u32, Id>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnKeys {
    /// The source of each name: of its first site, if there are several.
    sites: BTreeMap<String, Source>,
    plots: BTreeMap<String, Style>,
    /// How each process ended, by its id.
    endings: BTreeMap<String, String>,
    /// What is known of the machine of each process, by its id.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    machines: BTreeMap<String, Machine>,
    /// What tells `merge` that two files hold parts of one process, by its id.
    runs: BTreeMap<String, Run>,
    /// The real id of each thread that has a stand-in, by `pid/tid`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    real_tids: BTreeMap<String, Option<i64>>,
    /// What was added to the times of the source, so that Perfetto reads them exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    shift_ns: Option<Nanos>,
}

#[derive(Serialize, Deserialize)]
struct Machine {
    /// Number, package, die, core and thread.
    cpus: Vec<[Option<u32>; 5]>,
    missing: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Run {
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

impl OwnKeys {
    pub fn of(catalog: &Catalog, shift: Nanos, stand_ins: &StandIns) -> Option<OwnKeys> {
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
                Run {
                    origin: format!("{:x}", process.origin),
                    anchor_ns: process.anchor.saturating_add(shift),
                },
            )
        });
        let real_tids = stand_ins.iter().map(|(&thread, stand_in)| {
            (
                format!("{}/{stand_in}", catalog.process_of(thread).pid),
                catalog.threads[thread as usize].tid.number(),
            )
        });
        let measured = catalog
            .processes
            .iter()
            .filter(|process| process.cpus.len() + process.missing.len() > 0);
        let machines = measured.map(|process| {
            let cpus = process
                .cpus
                .iter()
                .map(|cpu| [Some(cpu.number), cpu.package, cpu.die, cpu.core, Some(cpu.thread)]);
            (
                process.pid.to_string(),
                Machine { cpus: cpus.collect(), missing: process.missing.clone() },
            )
        });
        let keys = OwnKeys {
            machines: machines.collect(),
            real_tids: real_tids.collect(),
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
            || !stand_ins.is_empty())
        .then_some(keys)
    }

    /// The inverse of [`OwnKeys::of`].
    pub fn apply(mut self, catalog: &mut Catalog) {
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
            if let Some(Machine { cpus, missing }) = self.machines.remove(&pid) {
                let cpu = |[number, package, die, core, thread]: [Option<u32>; 5]| {
                    Some(Cpu { number: number?, package, die, core, thread: thread? })
                };
                (process.cpus, process.missing) =
                    (cpus.into_iter().filter_map(cpu).collect(), missing);
            }
            if let Some(run) = self
                .runs
                .get(&pid)
                .filter(|run| run.anchor_ns.unsigned_abs() <= Event::MAX_TIME as u64)
            {
                (process.origin, process.anchor) =
                    (u64::from_str_radix(&run.origin, 16).unwrap_or(0), run.anchor_ns);
            }
        }
    }
}
