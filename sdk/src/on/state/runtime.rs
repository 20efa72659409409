//! What the threads of a process that records share.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use crossbeam_channel::Sender;
use once_cell::sync::OnceCell;
use tickscope_ring::{Arena, Folders, Host, Ticks};
use tickscope_wire::Nanos;

use super::clock;
use super::control::{Control, POLL};
use super::helper_jobs::HelperJobs;
use super::name_budget::NameBudget;
use super::process::{self, Phase};
use super::settings::Settings;
use crate::on::sys;

/// A whole chunk, shared with whoever is still writing it out.
pub(crate) type Chunk = Arc<Vec<u8>>;

/// Asks the worker to save the newest history.
pub(crate) struct SnapshotRequest {
    pub path: PathBuf,
    /// The time from which history is wanted. `None` asks for all that there is.
    pub since: Option<Nanos>,
    pub outcome: OnceCell<io::Result<()>>,
}

pub(crate) struct Runtime {
    pub arena: Arena<'static>,
    /// The mapping that holds the arena.
    pub memory: sys::Mapping,
    /// The file in memory behind that mapping, until the worker has a copy among its own descriptors.
    pub rings_file: Mutex<Option<sys::Descriptor<File>>>,
    pub folders: Folders,
    pub settings: &'static Settings,
    pub control: Control,
    pub helper_jobs: HelperJobs,
    pub names: NameBudget,
    pub pid: u32,
    /// The arena's pressure from which the rings are worth a sweep.
    pub sweep_pressure: u64,
    /// What stopped the trace from being delivered, for the line at exit.
    pub trouble: Mutex<String>,
    /// The helper thread, which ends after the worker.
    pub helper: Mutex<Option<sys::JoinHandle>>,
    pub snapshots: Sender<Arc<SnapshotRequest>>,
}

static CURRENT: sys::LeakedRef<Runtime> = sys::LeakedRef::new();

impl Runtime {
    /// The process's runtime, which exists from the end of [`Phase::Starting`] on, unless starting failed.
    pub(crate) fn current() -> Option<&'static Runtime> {
        CURRENT.get()
    }

    pub(crate) fn set_current(runtime: Option<&'static Runtime>) {
        CURRENT.set(runtime);
    }

    /// False for a copy that came through a raw `clone`, which has no worker.
    pub(crate) fn is_of_this_process(&self) -> bool {
        self.pid == std::process::id()
    }
}

impl Host for Runtime {
    fn now(&self) -> Ticks {
        clock::now()
    }

    /// A process with no threads yet takes the slow path, which starts them when it is time.
    fn allows_fast_path(&self) -> bool {
        clock::is_fast() && process::phase() != Phase::Forked
    }

    /// The only system call of a running thread: one wake-up when a quiet program gets busy.
    fn took_block(&self, pressure: u64) {
        let is_sleeping_long = &self.control.is_sleeping_long;
        if pressure >= self.sweep_pressure
            && is_sleeping_long.load(Relaxed)
            && is_sleeping_long.swap(false, Relaxed)
        {
            self.control.wake();
        }
    }

    fn wait_for_room(&self) -> bool {
        if !self.control.needs_room.load(Relaxed) {
            self.control.needs_room.store(true, Relaxed);
            self.took_block(u64::MAX);
        }
        let waits = self.settings.wait_when_full
            && process::phase() != Phase::Forked
            && !self.control.has_stopped.load(Relaxed)
            && self.is_of_this_process();
        if waits {
            sys::keeping_errno(|| std::thread::sleep(POLL * 5));
        }
        waits
    }

    fn folders(&self) -> Option<&Folders> {
        (!self.settings.wait_when_full).then_some(&self.folders)
    }
}
