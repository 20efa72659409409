//! What one recording process shares, and how it starts.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::{Duration, Instant};

use crossbeam_channel::{Sender, TryRecvError};
use tickscope_ring::{Arena, Host, Layout, Producer, Ticks};

use super::control::{Control, NameBudget, POLL};
use super::settings::{self, Settings};
use super::worker::{self, BlackBox, History, Worker};
use super::{clock, ending, gate, local, memory, sys, warn};

/// How long a thread waits for another to start the runtime. It may hold a lock that the starter
/// needs, such as its allocator's, so it cannot wait for ever.
pub const START_PATIENCE: Duration = Duration::from_secs(1);
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(10);

pub struct Runtime {
    pub arena: Arena<'static>,
    pub settings: &'static Settings,
    pub control: Control,
    pub names: NameBudget,
    pub pid: u32,
    /// Pressure from which the rings are worth a sweep.
    pub sweep_pressure: u64,
    /// What stopped the trace from being delivered, for the line at exit.
    pub trouble: std::sync::Mutex<String>,
    pub worker: once_cell::sync::OnceCell<sys::JoinHandle>,
    memory: sys::Mapping,
    snapshots: Sender<Sender<History>>,
}

static RUNTIME: sys::LeakedRef<Runtime> = sys::LeakedRef::new();

static PHASE: AtomicU8 = AtomicU8::new(IDLE);
const IDLE: u8 = 0;
const STARTING: u8 = 1;
const STARTED: u8 = 2;

/// Zones that gave up waiting for the start.
static LOST_EARLY: AtomicU64 = AtomicU64::new(0);

pub fn current() -> Option<&'static Runtime> {
    RUNTIME.get()
}

/// Starts the runtime, or waits for the thread that does. `None` if recording is off.
pub fn start() -> Option<&'static Runtime> {
    let began = Instant::now();
    while let Err(phase) = PHASE.compare_exchange(IDLE, STARTING, SeqCst, SeqCst) {
        if phase == STARTED || began.elapsed() > START_PATIENCE {
            return current();
        }
        std::thread::sleep(POLL);
    }
    sys::install_process_hooks();
    let settings = settings::get();
    if !gate::choose_by_default(settings.enabled) {
        PHASE.store(IDLE, SeqCst);
        return None;
    }
    match settings.destination.as_ref().map(|destination| launch(settings, destination)) {
        Some(Ok(runtime)) => {
            RUNTIME.set(Some(runtime));
            ending::install_handlers(settings);
            (0..LOST_EARLY.swap(0, SeqCst)).for_each(|_| lose_without_slot(true));
        }
        Some(Err(error)) => {
            warn(format_args!("not recording: {error}"));
            gate::stop();
        }
        None => gate::stop(),
    }
    PHASE.store(STARTED, SeqCst);
    current()
}

fn launch(
    settings: &'static Settings,
    destination: &'static settings::Destination,
) -> io::Result<&'static Runtime> {
    let timebase = clock::start(settings.use_counter);
    let identity = worker::Identity::new(timebase.now());
    let outlet = worker::Outlet::open(destination, &identity, settings)?;

    let layout = Layout::within(settings.memory.rings());
    let black_box = settings.black_box.as_ref().and_then(|folder| {
        let complain =
            |error: &_| warn(format_args!("no black box in {}: {error}", folder.display()));
        BlackBox::create(folder, &identity, layout).inspect_err(complain).ok()
    });
    let (black_box, memory) = match black_box {
        Some((black_box, memory)) => (Some(black_box), memory),
        None => (None, sys::Mapping::anonymous(layout.words() as usize)?),
    };
    let arena = Arena::new(memory.words(), layout).ok_or(io::ErrorKind::OutOfMemory)?;

    let (snapshots, snapshot_requests) = crossbeam_channel::unbounded();
    let runtime: &'static Runtime = Box::leak(Box::new(Runtime {
        arena,
        settings,
        control: Control::default(),
        names: NameBudget::new(settings.memory.names()),
        pid: std::process::id(),
        sweep_pressure: settings.memory.chunk_events() as u64 * 4,
        trouble: Default::default(),
        worker: Default::default(),
        memory,
        snapshots,
    }));
    let worker = Worker::new(runtime, identity, timebase, outlet, black_box, snapshot_requests);
    let _ = runtime.worker.set(sys::spawn(Box::new(|| local::ignoring(|| worker.run())))?);
    Ok(runtime)
}

/// Runs in the child of a `fork`, where only the forking thread is left. The child's first event
/// starts a runtime of its own.
#[cfg(unix)]
pub fn after_fork() {
    local::forget_ring();
    if let Some(parents) = current() {
        RUNTIME.set(None);
        memory::note_hole();
        parents.memory.leave_to_parent();
    }
    match (PHASE.swap(IDLE, SeqCst), super::control::next_site()) {
        // Whatever the starting thread held is never released here.
        (STARTING, _) | (_, None) => gate::stop(),
        (_, Some(first_id)) => gate::renew(first_id),
    }
}

pub fn lose_without_slot(is_zone: bool) {
    match current() {
        Some(runtime) => Producer::lose_without_slot(&runtime.arena, is_zone, clock::now()),
        None if is_zone && gate::level() != gate::SHUT => drop(LOST_EARLY.fetch_add(1, SeqCst)),
        None => {}
    }
}

impl Host for Runtime {
    fn now(&self) -> Ticks {
        clock::now()
    }

    fn has_fast_clock(&self) -> bool {
        clock::is_fast()
    }

    /// The only system call of a running thread: one wake-up when a quiet program gets busy.
    fn took_block(&self, pressure: u64) {
        let dozing = &self.control.is_dozing;
        if pressure >= self.sweep_pressure && dozing.load(Relaxed) && dozing.swap(false, Relaxed) {
            self.control.wake();
        }
    }

    fn wait_for_room(&self) -> bool {
        if !self.control.is_starved.load(Relaxed) {
            self.control.is_starved.store(true, Relaxed);
            self.took_block(u64::MAX);
        }
        let waits = self.settings.wait_when_full && !self.control.has_stopped.load(Relaxed);
        if waits {
            std::thread::sleep(POLL * 5);
        }
        waits
    }
}

pub fn flush(timeout: Duration) -> bool {
    current().is_none_or(|runtime| runtime.control.deliver(Some(timeout), false))
}

pub fn snapshot(path: &Path) -> io::Result<()> {
    let runtime = current().ok_or_else(|| io::Error::other("tickscope has recorded nothing"))?;
    let saved = local::ignoring(|| {
        let (reply, history) = crossbeam_channel::bounded(1);
        let _ = runtime.snapshots.send(reply);
        runtime.control.wake();
        // A blocking `recv` would register a thread-local destructor, and so pin a library.
        let began = Instant::now();
        loop {
            match history.try_recv() {
                Ok(history) => return history.save(path),
                Err(TryRecvError::Empty) if began.elapsed() < SNAPSHOT_PATIENCE => {
                    std::thread::sleep(POLL)
                }
                Err(_) => return Err(io::Error::other("tickscope's worker did not answer")),
            }
        }
    });
    // The program frees the error, so the program must have allocated it.
    saved.map_err(|own| {
        let error = io::Error::new(own.kind(), own.to_string());
        memory::as_own(|| drop(own));
        error
    })
}
