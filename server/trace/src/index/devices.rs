//! Which threads of a trace are the tracks of devices.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::contents::ThreadTotals;
use crate::model::catalog::Id;
use crate::model::{field, gpu};
use crate::{Catalog, Event};

/// What a thread of the catalog stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Host,
    /// A track of the device with this number, which is one more than that of its first track.
    Device(u32),
    /// The calls of CUDA that this thread has made. They are known only later, so they cannot lie among its zones.
    Calls(Option<u32>),
}

/// The threads that work with the same devices: those of one rank, and of one process if that has devices itself.
pub(crate) type Team = (Option<u32>, Option<u32>);

/// The devices of a trace.
pub struct Devices {
    roles: Vec<Role>,
    teams: Vec<Team>,
    names: BTreeMap<u32, String>,
}

/// What PyTorch calls the device that a process stands for.
fn label(catalog: &Catalog, process: u32) -> Option<String> {
    let mut labels = catalog.metadata.iter().filter(|it| it.name == "process_labels");
    let members = &labels.find(|it| catalog.process_number(it.thread) == process)?.members;
    let label = field::member(&format!("{{{}}}", members.trim_start_matches(',')), "args.labels")?
        .to_string();
    label.starts_with("GPU").then_some(label)
}

impl Devices {
    pub(super) fn of(catalog: &Catalog, totals: &[ThreadTotals]) -> Devices {
        let threads = || (0..).zip(catalog.threads.iter().zip(totals));
        let hosts = threads().filter(|(_, (_, totals))| !totals.is_device && totals.zones > 0);
        let with_hosts = BTreeSet::from_iter(hosts.map(|(_, (thread, _))| thread.process));
        let ranks = BTreeSet::from_iter(catalog.processes.iter().filter_map(|it| it.rank));
        let machines = BTreeSet::from_iter(
            catalog.processes.iter().map(|it| &it.host).filter(|it| !it.is_empty()),
        );
        let (mut roles, mut numbers) =
            (vec![Role::Host; catalog.threads.len()], FxHashMap::default());
        let (mut unnumbered, mut with_devices) = (BTreeMap::<_, Vec<u32>>::new(), BTreeSet::new());
        let mut by_id = None;
        for (number, (thread, totals)) in threads() {
            let process = &catalog.processes[thread.process as usize];
            if let Some(tid) = gpu::caller_of(&thread.name) {
                // The program's own copy of the SDK may be another process of the trace.
                let by_id = by_id.get_or_insert_with(|| {
                    let key = |number, id: &Id| (&*catalog.process_of(number).host, id.number());
                    FxHashMap::from_iter(
                        threads().map(|(number, (thread, _))| (key(number, &thread.tid), number)),
                    )
                });
                roles[number as usize] =
                    Role::Calls(tid.and_then(|_| by_id.get(&(&*process.host, tid)).copied()));
            } else if totals.is_device {
                let own = thread.name.split_once(" / ").map(|(device, _)| device.to_owned());
                let own = own.or_else(|| {
                    with_hosts.contains(&thread.process).then(|| catalog.thread_label(number))
                });
                with_devices.extend(with_hosts.contains(&thread.process).then_some(thread.process));
                let name = own.or_else(|| label(catalog, thread.process)).unwrap_or_else(|| {
                    let others = unnumbered.entry(process.rank).or_default();
                    others.extend((!others.contains(&thread.process)).then_some(thread.process));
                    let place =
                        others.iter().position(|&it| it == thread.process).unwrap_or(0) as i64;
                    format!(
                        "GPU {}",
                        process.pid.number().filter(|pid| *pid < 1024).unwrap_or(place)
                    )
                });
                let name = match process.rank {
                    Some(rank) if ranks.len() > 1 => format!("{name} of rank {rank}"),
                    _ if machines.len() > 1 => format!("{name} of {}", process.host),
                    _ => name,
                };
                roles[number as usize] = Role::Device(*numbers.entry(name).or_insert(number + 1));
            }
        }
        let team = |thread: u32| {
            let process = catalog.process_number(thread);
            (catalog.process_of(thread).rank, with_devices.contains(&process).then_some(process))
        };
        let mut teams = Vec::from_iter((0..roles.len() as u32).map(team));
        for (calls, role) in roles.iter().enumerate() {
            if let Role::Calls(Some(caller)) = *role {
                teams[caller as usize] = teams[calls];
            }
        }
        Devices {
            roles,
            teams,
            names: numbers.into_iter().map(|(name, number)| (number, name)).collect(),
        }
    }

    /// Whether the trace has none.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// The name of a device. Zero stands for the CPU, which has none.
    pub fn name(&self, device: u32) -> Option<&str> {
        self.names.get(&device).map(|name| &**name)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (u32, &str)> {
        self.names.iter().map(|(&number, name)| (number, &**name))
    }

    /// The number of the device that a thread is a track of, or zero.
    #[inline]
    pub(crate) fn of_thread(&self, thread: u32) -> u32 {
        if let Role::Device(device) = self.role(thread) { device } else { 0 }
    }

    #[inline]
    pub(crate) fn role(&self, thread: u32) -> Role {
        self.roles[thread as usize]
    }

    pub(crate) fn team(&self, thread: u32) -> Team {
        self.teams[thread as usize]
    }

    /// The thread that has launched work, if this is an arrow to a device.
    pub(crate) fn launcher(&self, arrow: &Event) -> Option<u32> {
        match self.role(arrow.value as u32) {
            _ if self.of_thread(arrow.thread) == 0 => None,
            Role::Host => Some(arrow.value as u32),
            Role::Calls(caller) => caller,
            Role::Device(_) => None,
        }
    }
}
