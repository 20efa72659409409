//! What the worker itself tells of the process: its host, command line, labels, modules and machine.

use std::time::UNIX_EPOCH;

use tickscope_wire::meta::{self, Definition, Launch, Site};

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

    /// Tells how the program was started, and begins to measure the machine if that is wanted. This opens files.
    pub(super) fn discover(&mut self, runtime: &Runtime) -> Vec<Definition> {
        let mut definitions = Vec::new();
        if runtime.settings.measures_machine {
            (self.machine, definitions) = Machine::discover(&runtime.settings.sysfs);
        }
        definitions.push(Definition::Launch(launch()));
        definitions
    }

    pub(super) fn new_labels(&mut self, runtime: &Runtime) -> Vec<Definition> {
        within_budget(labels::changes(&mut self.labels_seen), runtime)
    }

    pub(super) fn new_modules(&mut self, runtime: &Runtime) -> Vec<Definition> {
        within_budget(self.modules.changes(), runtime)
    }
}

fn launch() -> Launch {
    /// A command line is cut after this many bytes.
    const LONGEST: usize = 2048;
    let mut room = LONGEST;
    let command = std::env::args_os().map_while(|word| {
        let word = word.to_string_lossy();
        let kept = &word[..word.floor_char_boundary(room.checked_sub(1)?)];
        room = room.saturating_sub(word.len() + 1);
        Some(if kept.len() < word.len() { format!("{kept}…") } else { kept.into() })
    });
    let executable = std::env::current_exe().unwrap_or_default();
    let stamp = executable.metadata().ok().and_then(|file| {
        Some((file.len(), file.modified().ok()?.duration_since(UNIX_EPOCH).ok()?.as_secs()))
    });
    Launch {
        command: command.collect(),
        executable: executable.to_string_lossy().into_owned(),
        stamp: stamp.unwrap_or_default(),
    }
}

fn within_budget(mut changes: Vec<Definition>, runtime: &Runtime) -> Vec<Definition> {
    // A change may get a chunk to itself, whose header then counts too.
    changes.retain(|change| runtime.names.spend(meta::encode(change).len() + 128));
    changes
}
