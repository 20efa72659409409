//! Follows what all processes map, and unwinds their samples.

use std::fs::File;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::binary::{BinaryFile, FileId};
use super::process::{Binary, Cache, Mapping, Process};
use super::record::{CallStack, Record, What};

/// Past this many binaries, those that no process has mapped are forgotten.
const KEPT_BINARIES: usize = 256;

#[derive(Default)]
pub(super) struct Unwinder {
    processes: FxHashMap<u32, Process>,
    binaries: FxHashMap<FileId, Rc<Binary>>,
    cache: Cache,
}

impl Unwinder {
    /// Whether a process is being sampled.
    pub(super) fn knows(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    /// The stack of a blocked thread, from its stack pointer, its instruction pointer and its `memory`.
    pub(super) fn walk_blocked(
        &mut self,
        pid: u32,
        pointers: [u64; 2],
        stack: &[u8],
        memory: &File,
    ) -> CallStack {
        let Some(process) = self.processes.get_mut(&pid) else { return CallStack::default() };
        process.unwind_blocked(pointers, stack, memory, &mut self.cache)
    }

    /// Returns the record, with a sample's stack unwound. `None` for a sample that is taken twice.
    pub(super) fn take(&mut self, record: Record) -> Option<Record> {
        let Record { pid, tid, cpu, .. } = record;
        match &record.what {
            &What::Sample { event, occasion, ref snapshot } => {
                // A thread may be switched after its exit, when it has no id any more.
                let process = self.processes.get_mut(&pid)?;
                let events = process.threads.entry(tid).or_default();
                if *events.entry((cpu, occasion)).or_insert(event) != event {
                    return None;
                }
                let stack = process.unwind(snapshot, &mut self.cache);
                return Some(Record { what: What::Stack(occasion, stack), ..record });
            }
            &What::Map { start, len, offset, ref file } => {
                if self.binaries.len() >= KEPT_BINARIES {
                    self.binaries.retain(|_, binary| Rc::strong_count(binary) > 1);
                }
                // A process that ended too soon to show the file must not hide it from the next.
                let known =
                    self.binaries.get(file).filter(|it| it.file.is_found() || file.inode == 0);
                let range = start..start.saturating_add(len);
                let find = || Rc::new(Binary::new(BinaryFile::find(file, pid, &range)));
                let binary = known.cloned().unwrap_or_else(find);
                self.binaries.insert(file.clone(), binary.clone());
                self.processes.entry(pid).or_default().map(Mapping { range, offset, binary });
            }
            What::Name { is_exec: true, .. } => {
                self.processes.insert(pid, Process::new(tid, None));
            }
            &What::Fork { parent_pid, .. } if parent_pid != pid => {
                self.processes.insert(pid, Process::new(tid, self.processes.get(&parent_pid)));
            }
            What::Fork { .. } | What::Found { .. } => {
                self.processes.entry(pid).or_default().threads.entry(tid).or_default();
            }
            What::Exit => {
                let is_last = |process: &mut Process| {
                    process.threads.remove(&tid).is_some() && process.threads.is_empty()
                };
                if self.processes.get_mut(&pid).is_some_and(is_last) {
                    self.processes.remove(&pid);
                }
            }
            _ => {}
        }
        Some(record)
    }
}
