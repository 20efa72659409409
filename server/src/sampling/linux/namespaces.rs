//! A process in a container may have other ids and another clock than the collector sees. Its samples must
//! have its own, to line up with its zones.

use procfs::process::Process;
use rustc_hash::FxHashMap;
use tickscope_trace::Nanos;
use tickscope_wire::meta;

use super::record::{Inside, Record, What};

pub(super) struct Namespaces {
    own_system: String,
    own_offset: Nanos,
    /// The processes that are in other namespaces.
    others: FxHashMap<u32, Inside>,
}

/// What the monotonic clock of a process is ahead of the machine's. `process` is `self` or an id.
fn clock_offset(process: &str) -> Option<Nanos> {
    let offsets = std::fs::read_to_string(format!("/proc/{process}/timens_offsets")).ok()?;
    let mut numbers = offsets.split_whitespace().skip(1).map(|word| word.parse::<Nanos>().ok());
    numbers.next()??.checked_mul(1_000_000_000)?.checked_add(numbers.next()??)
}

/// The id that a process or a thread knows itself by.
pub(super) fn inner_id(id: u32) -> Option<u32> {
    let status = Process::new(id as i32).and_then(|task| task.status()).ok()?;
    Some(status.nspid.and_then(|ids| ids.last().copied()).map_or(id, |id| id as u32))
}

impl Namespaces {
    pub(super) fn new() -> Namespaces {
        let own_offset = clock_offset("self").unwrap_or(0);
        Namespaces {
            own_system: meta::system_identity("self"),
            own_offset,
            others: FxHashMap::default(),
        }
    }

    /// What the collector's clock is ahead of the kernel's records.
    pub(super) fn own_offset(&self) -> Nanos {
        self.own_offset
    }

    /// Tells how a new thread sees itself, if that is not how the collector sees it.
    pub(super) fn look(&mut self, record: &Record) -> Option<Record> {
        let Record { pid, tid, .. } = *record;
        match record.what {
            What::Fork { .. } | What::Found { .. } | What::Name { is_exec: true, .. }
                if pid == tid =>
            {
                self.others.remove(&pid);
                self.others.extend(self.inside(pid).map(|inside| (pid, inside)));
            }
            What::Fork { .. } | What::Found { .. } => {}
            What::Exit if pid == tid => return self.others.remove(&pid).and(None),
            _ => return None,
        }
        let what = What::Inside(self.others.get(&pid)?.clone(), inner_id(tid)?);
        Some(Record { what, ..*record })
    }

    fn inside(&self, pid: u32) -> Option<Inside> {
        // A process has no namespaces any more once it has ended.
        let system = meta::system_identity(&pid.to_string());
        let (clock, _) = system.split_once(' ').filter(|_| system != self.own_system)?;
        let shift = match self.own_system.split_once(' ') {
            Some((own, _)) if own == clock => 0,
            _ => clock_offset(&pid.to_string())? - self.own_offset,
        };
        Some(Inside { pid: inner_id(pid)?, system, shift })
    }
}
