//! Samples the process and the machine, and says so where it cannot.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tickscope_wire::meta::{Cpu, Definition, MACHINE_CATEGORY, PlotStyle, Site, Unit};
use tickscope_wire::{Event, Kind, Nanos};

use crate::on::state::{gate, name_budget};
use crate::on::sys::{self, KernelFile, ResidentMemory};

const INTERVAL: Nanos = 100_000_000;
/// Samples are sent together this often, which spares an idle program most of their cost.
const BATCH: Nanos = 1_000_000_000;
const MAX_WAITING: usize = 256;

enum Source {
    Cpu,
    Resident(Option<ResidentMemory>),
    /// A counter of microjoules, and the value past which it wraps.
    Energy(KernelFile, u64),
}

impl Source {
    fn read(&self) -> Option<u64> {
        match self {
            Source::Cpu => sys::process_cpu().map(|nanos| nanos as u64),
            Source::Resident(memory) => memory.as_ref()?.bytes(),
            Source::Energy(counter, _) => counter.read()?.trim().parse().ok(),
        }
    }

    fn value(&self, before: u64, now: u64, passed: Nanos) -> f64 {
        match *self {
            Source::Cpu => {
                (1000.0 * now.saturating_sub(before) as f64 / passed as f64).round() / 10.0
            }
            Source::Resident(_) => now as f64,
            Source::Energy(_, range) => {
                let used = now
                    .checked_sub(before)
                    .unwrap_or_else(|| range.saturating_sub(before).saturating_add(now));
                1000.0 * used as f64 / passed as f64
            }
        }
    }
}

struct Gauge {
    site: u32,
    source: Source,
    last: (Nanos, u64),
}

#[derive(Default)]
pub(super) struct Machine {
    gauges: Vec<Gauge>,
    pub waiting: VecDeque<Event>,
}

impl Machine {
    pub(super) fn discover(sysfs: &Path) -> (Machine, Vec<Definition>) {
        let (mut machine, mut definitions) = (Machine::default(), Vec::new());
        let missing =
            |what: &str, why: &dyn ToString| Definition::Missing(what.into(), why.to_string());
        let sysfs = cfg!(target_os = "linux").then_some(sysfs).ok_or("it is read on Linux only");
        let cpus = sysfs.map_err(String::from).and_then(topology);
        definitions.push(cpus.map_or_else(|why| missing("CPU topology", &why), Definition::Cpus));
        let mut sources = vec![
            ("process CPU".into(), Unit::Percent, Source::Cpu),
            ("resident memory".into(), Unit::Bytes, Source::Resident(ResidentMemory::open())),
        ];
        match sysfs.map_err(String::from).and_then(power_domains) {
            Ok(domains) => sources
                .extend(domains.into_iter().map(|(name, source)| (name, Unit::Watts, source))),
            Err(why) => definitions.push(missing("power", &why)),
        }
        for (name, unit, source) in sources {
            let Some((first, site)) = source.read().zip(name_budget::next_site()) else {
                definitions.push(missing(&name, &"this system does not tell it"));
                continue;
            };
            machine.gauges.push(Gauge { site, source, last: (sys::monotonic(), first) });
            definitions.push(Definition::Plot(
                name.clone(),
                PlotStyle { unit, fill: true, ..PlotStyle::default() },
            ));
            definitions.push(Definition::Site(
                site,
                Site { name, category: MACHINE_CATEGORY.into(), ..Site::default() },
            ));
        }
        (machine, definitions)
    }

    /// Takes the samples that are due. Returns whether those that wait are worth a chunk.
    pub(super) fn sample(&mut self, now: Nanos) -> bool {
        // The worker wakes about once an interval, and may be a little early.
        for Gauge { site, source, last } in
            self.gauges.iter_mut().filter(|gauge| now - gauge.last.0 >= INTERVAL * 9 / 10)
        {
            let Some(reading) = source.read() else { continue };
            let value = Event::pack_plot_value(source.value(last.1, reading, now - last.0));
            *last = (now, reading);
            if gate::level() != gate::SHUT {
                self.waiting.push_back(Event {
                    kind: Kind::Plot,
                    start: now,
                    site: *site,
                    value,
                    ..Event::default()
                });
            }
        }
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
        self.waiting.front().is_some_and(|oldest| now - oldest.start >= BATCH)
    }
}

fn read_number<T: std::str::FromStr>(path: &Path) -> io::Result<T> {
    fs::read_to_string(path)?.trim().parse().map_err(|_| io::ErrorKind::InvalidData.into())
}

/// The entries of a folder whose names begin with `prefix`, in order. Each comes as the rest of its
/// name and its path.
fn entries(folder: &Path, prefix: &str) -> Vec<(String, PathBuf)> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = all
        .filter_map(|entry| {
            Some((entry.file_name().to_str()?.strip_prefix(prefix)?.to_owned(), entry.path()))
        })
        .collect();
    found.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
    found
}

fn topology(sysfs: &Path) -> Result<Vec<Cpu>, String> {
    let (folder, mut cpus) = (sysfs.join("devices/system/cpu"), Vec::<Cpu>::new());
    for (number, path) in entries(&folder, "cpu") {
        // The kernel has -1 for what it does not know.
        let [package, die, core] = ["physical_package_id", "die_id", "core_id"]
            .map(|file| read_number(&path.join("topology").join(file)).ok());
        if let (Ok(number), Some(_)) = (number.parse(), core) {
            let siblings =
                cpus.iter().filter(|cpu| (cpu.package, cpu.die, cpu.core) == (package, die, core));
            cpus.push(Cpu { number, package, die, core, thread: siblings.count() as u32 });
        }
    }
    if cpus.is_empty() {
        Err(format!("{} describes no processor", folder.display()))
    } else {
        Ok(cpus)
    }
}

/// RAPL's domains. `intel-rapl:0:1` is a part of `intel-rapl:0`; AMD's have these names too.
fn power_domains(sysfs: &Path) -> Result<Vec<(String, Source)>, String> {
    let folder = sysfs.join("class/powercap");
    let name = |id: &str| {
        fs::read_to_string(folder.join(format!("intel-rapl:{id}/name")))
            .map_or(id.into(), |name| name.trim().to_owned())
    };
    let domains = entries(&folder, "intel-rapl:").into_iter().map(|(id, path)| {
        let read = |file: &str| {
            read_number::<u64>(&path.join(file))
                .map_err(|error| format!("cannot read {}: {error}", path.join(file).display()))
        };
        let range = read("energy_uj").and(read("max_energy_range_uj"))?;
        let whole = id.split_once(':').map_or(String::new(), |(whole, _)| name(whole) + " ");
        let counter =
            KernelFile::open(&path.join("energy_uj")).map_err(|error| error.to_string())?;
        Ok((format!("power {whole}{}", name(&id)), Source::Energy(counter, range)))
    });
    let domains: Vec<_> = domains.collect::<Result<_, String>>()?;
    if domains.is_empty() {
        Err(format!("there is no RAPL counter in {}", folder.display()))
    } else {
        Ok(domains)
    }
}
