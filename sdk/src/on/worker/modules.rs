//! Tells which code is loaded where, so that a collector can name call stacks.

use std::sync::Mutex;

use tickscope_wire::meta::{Definition, Module};

use crate::on::state::settings;
use crate::on::sys;

/// All modules that this process has loaded, and those of the parents that it was forked from.
static KNOWN: Mutex<Vec<Module>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(super) struct Modules {
    loads: u64,
    told: usize,
}

impl Modules {
    /// What has been loaded since the last call, if events get stacks.
    pub(super) fn changes(&mut self) -> Vec<Definition> {
        let Some(Ok(mut known)) = settings::has_stacks().then(|| KNOWN.try_lock()) else {
            return Vec::new();
        };
        // A thread that held the loader's lock during a `fork` never releases it in the child. So a child
        // makes do with its parent's list, if it has got one.
        let has_inherited = self.loads == 0 && !known.is_empty();
        if !has_inherited && !sys::is_newly_sandboxed() {
            for module in sys::modules_if_changed(&mut self.loads).into_iter().map(located) {
                if !known.contains(&module) {
                    known.push(module);
                }
            }
        }
        let told = std::mem::replace(&mut self.told, known.len());
        known[told..].iter().cloned().map(Definition::Module).collect()
    }
}

fn located(module: Module) -> Module {
    let path = match &*module.path {
        "" => std::env::current_exe(),
        path => std::path::absolute(path),
    };
    Module { path: path.map_or(module.path, |path| path.to_string_lossy().into_owned()), ..module }
}
