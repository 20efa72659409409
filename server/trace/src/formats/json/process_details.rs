//! What the key `tickscope` holds of a process's machine, of why it was kept, and of its loaded code.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Nanos;
use crate::model::catalog::{Cpu, Incident, Launch, Module, Process, Trigger, TriggerKind};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ProcessDetails {
    /// For each processor, its number, package, die, core and thread.
    cpus: Vec<[Option<u32>; 5]>,
    missing: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "String::is_empty")]
    host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    rank: Option<u32>,
    /// The command line, the executable, and its length and date.
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<(Vec<String>, String, (u64, u64))>,
    #[serde(skip_serializing_if = "Option::is_none")]
    incident: Option<Kept>,
    /// For each module, its path, build id, start, end and bias.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    modules: Vec<(String, String, u64, u64, u64)>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Kept {
    /// For each trigger, its kind, text, start from the run's anchor, duration and limit.
    triggers: Vec<(String, String, Nanos, Nanos, Nanos)>,
    unlisted: u64,
    skipped: u64,
}

impl ProcessDetails {
    /// The details of a process, or `None` if there is nothing to tell.
    pub(super) fn of(process: &Process) -> Option<ProcessDetails> {
        let Process { cpus, missing, host, rank, launch, incident, modules, .. } = process.clone();
        let launch = launch.map(|it| (it.command, it.executable, it.stamp));
        let cpu = |it: Cpu| [Some(it.number), it.package, it.die, it.core, Some(it.thread)];
        let trigger =
            |it: Trigger| (it.kind.name().into(), it.text, it.start, it.duration, it.limit);
        let module = |it: Module| (it.path, it.build_id, it.start, it.end, it.bias);
        let incident = Some(incident).filter(|it| *it != Incident::default()).map(|it| Kept {
            triggers: it.triggers.into_iter().map(trigger).collect(),
            unlisted: it.unlisted,
            skipped: it.skipped,
        });
        let (cpus, modules) =
            (cpus.into_iter().map(cpu).collect(), modules.into_iter().map(module).collect());
        Some(ProcessDetails { cpus, missing, host, rank, launch, incident, modules })
            .filter(|details| *details != ProcessDetails::default())
    }

    /// The inverse of [`ProcessDetails::of`].
    pub(super) fn apply(self, process: &mut Process) {
        let cpu = |[number, package, die, core, thread]: [Option<u32>; 5]| {
            Some(Cpu { number: number?, package, die, core, thread: thread? })
        };
        let trigger = |(kind, text, start, duration, limit): (String, _, _, _, _)| {
            let (kind, _) = TriggerKind::NAMES.into_iter().find(|(_, name)| *name == kind)?;
            Some(Trigger { kind, text, start, duration, limit })
        };
        let module =
            |(path, build_id, start, end, bias)| Module { path, build_id, start, end, bias };
        process.cpus = self.cpus.into_iter().filter_map(cpu).collect();
        process.modules = self.modules.into_iter().map(module).collect();
        (process.missing, process.host, process.rank) = (self.missing, self.host, self.rank);
        process.launch =
            self.launch.map(|(command, executable, stamp)| Launch { command, executable, stamp });
        if let Some(Kept { triggers, unlisted, skipped }) = self.incident {
            let triggers = triggers.into_iter().filter_map(trigger).collect();
            process.incident = Incident { triggers, unlisted, skipped };
        }
    }
}
