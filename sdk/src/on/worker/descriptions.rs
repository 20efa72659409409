//! What the worker itself tells of the process: its host, labels, modules and machine.

use tickscope_wire::meta::{self, Definition, Site};

use super::machine::Machine;
use super::modules::Modules;
use crate::on::state::runtime::Runtime;
use crate::on::state::{clock, gate, labels};
use crate::on::sys;

#[derive(Default)]
pub(super) struct Descriptions {
    pub machine: Machine,
    modules: Modules,
    labels_seen: u64,
}

impl Descriptions {
    /// What is known from the start.
    pub(super) fn first() -> Vec<Definition> {
        let overflow = Site { name: "(too many names)".into(), ..Site::default() };
        let flaw = clock::counter_flaw().map(|flaw| {
            let why = format!("{flaw}, so the system's clock is read");
            Definition::Missing("cycle counter".into(), why)
        });
        let known =
            [Definition::Site(gate::first_id(), overflow), Definition::Host(sys::host_name())];
        known.into_iter().chain(flaw).collect()
    }

    /// Begins to measure the machine, if that is wanted. This opens files.
    pub(super) fn discover_machine(&mut self, runtime: &Runtime) -> Vec<Definition> {
        let mut definitions = Vec::new();
        if runtime.settings.measures_machine {
            (self.machine, definitions) = Machine::discover(&runtime.settings.sysfs);
        }
        definitions
    }

    pub(super) fn new_labels(&mut self, runtime: &Runtime) -> Vec<Definition> {
        within_budget(labels::changes(&mut self.labels_seen), runtime)
    }

    pub(super) fn new_modules(&mut self, runtime: &Runtime) -> Vec<Definition> {
        within_budget(self.modules.changes(), runtime)
    }
}

fn within_budget(mut changes: Vec<Definition>, runtime: &Runtime) -> Vec<Definition> {
    // A change may get a chunk to itself, whose header then counts too.
    changes.retain(|change| runtime.names.spend(meta::encode(change).len() + 128));
    changes
}
