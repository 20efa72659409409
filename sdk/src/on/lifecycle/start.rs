//! What the first event of a process does.

use std::fs::File;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use tickscope_ring::{Arena, Folders, Layout, Producer};

use super::{handlers, threads};
use crate::on::state::control::{Control, wait_until};
use crate::on::state::helper_jobs::HelperJobs;
use crate::on::state::name_budget::NameBudget;
use crate::on::state::process::{self, Phase, START_PATIENCE, give_up};
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::{self, Address, Destination, Settings};
use crate::on::state::{clock, gate, warn};
use crate::on::sys::{self, Descriptor, Mapping, SignOfLife};
use crate::on::worker::{BlackBox, Identity, Worker};

/// Zones that gave up waiting for the start.
static LOST_EARLY: AtomicU64 = AtomicU64::new(0);

/// Starts recording, or waits for the thread that does. `None` if recording is off.
pub(crate) fn start() -> Option<&'static Runtime> {
    if !process::advance(Phase::NotStarted, Phase::Starting) {
        wait_until(START_PATIENCE, || process::phase() != Phase::Starting);
        return Runtime::current();
    }
    sys::install_process_hooks();
    let contained = || match catch_unwind(AssertUnwindSafe(start_if_wanted)) {
        Ok(Ok(phase)) => _ = process::advance(Phase::Starting, phase),
        Ok(Err(error)) => give_up(&error),
        Err(_) => process::end(),
    };
    if sys::on_large_stack(contained).is_err() {
        // So close to a limit, the allocation of a message could abort.
        sys::write_stderr("tickscope: not recording: there is no memory for it\n");
        process::end();
    }
    (0..LOST_EARLY.swap(0, SeqCst)).for_each(|_| lose_without_slot(true));
    Runtime::current().inspect(|runtime| threads::wait_until_ready(runtime))
}

/// Starts recording unless it is switched off, and returns the next phase.
fn start_if_wanted() -> io::Result<Phase> {
    let settings = settings::get();
    if !gate::choose_by_default(settings.enabled) {
        return Ok(Phase::NotStarted);
    }
    let Some(destination) = &settings.destination else {
        process::end();
        return Ok(Phase::Ending);
    };
    if sys::is_newly_sandboxed() {
        return Err(io::Error::other(threads::SANDBOXED));
    }
    sys::check_room_for(settings.memory.total())?;
    let (runtime, worker) = prepare(settings, destination)?;
    let phase = threads::start_or_defer(runtime, worker)?;
    Runtime::set_current(Some(runtime));
    handlers::install(settings);
    Ok(phase)
}

/// Makes all that needs no thread. A black box in a folder is whole afterwards, and its files are closed.
fn prepare(
    settings: &'static Settings,
    destination: &'static Destination,
) -> io::Result<(&'static Runtime, Box<Worker>)> {
    let first_reading = clock::start(settings.use_counter, &settings.sysfs);
    sys::mark_process();
    let identity = Identity::new(first_reading.nanos);
    let layout = Layout::within(settings.memory.rings());
    let black_box = settings.black_box.as_ref().and_then(|folder| {
        let complain =
            |error: &_| warn(format_args!("no black box in {}: {error}", folder.display()));
        BlackBox::create(folder, &identity, layout).inspect_err(complain).ok()
    });
    let (black_box, (rings_file, memory)) = match black_box {
        Some((black_box, memory)) => (Some(black_box), (None, memory)),
        None => (None, map_rings(destination, layout.words() as usize)?),
    };
    // `collector run` needs no handler to learn how its command has ended.
    let is_kept = black_box.is_some() || settings.is_under_run && rings_file.is_some();
    let (snapshots, snapshot_requests) = crossbeam_channel::unbounded();
    let timebase = clock::timebase_since(first_reading);
    let folders = Folders::new(settings.memory.folders(), timebase.slope());
    // Each sweep ends the tables of folded zones, so fewer sweeps make a smaller trace.
    let chunks_a_sweep = if settings.min_duration > 0 { 16 } else { 2 };
    let runtime: &'static Runtime = Box::leak(Box::new(Runtime {
        arena: Arena::new(memory.words(), layout).ok_or(io::ErrorKind::OutOfMemory)?,
        memory,
        rings_file: rings_file.into(),
        folders: folders.ok_or(io::ErrorKind::OutOfMemory)?,
        settings,
        control: Control::default(),
        helper_jobs: HelperJobs::default(),
        names: NameBudget::new(settings.memory.names()),
        pid: std::process::id(),
        sweep_pressure: settings.memory.chunk_events() as u64 * 2 * chunks_a_sweep,
        trouble: Default::default(),
        helper: Default::default(),
        snapshots,
    }));
    let are_late = handlers::are_requests_late(settings) && !is_kept;
    let late_handlers = are_late.then_some(sys::install_request_handlers as fn());
    let (origin, outputs) = ((identity, timebase), (destination, black_box));
    let worker = Worker::new(runtime, origin, outputs, snapshot_requests, late_handlers);
    Ok((runtime, Box::new(worker)))
}

/// The memory for the rings. Where a collector could be handed it, it is a file.
fn map_rings(
    destination: &Destination,
    words: usize,
) -> io::Result<(Option<Descriptor<File>>, Mapping)> {
    if let Destination::Collector(Address { is_encrypted: false, .. }) = destination
        && let Ok((file, memory)) = sys::map_memory_file(words)
    {
        let file = Descriptor::new(file).inspect(|file| file.close_in_children(SignOfLife::Rings));
        return Ok((file.ok(), memory));
    }
    Ok((None, Mapping::anonymous(words)?))
}

/// Counts an event of a thread that has no ring.
pub(crate) fn lose_without_slot(is_zone: bool) {
    match Runtime::current() {
        Some(runtime) => Producer::lose_without_slot(&runtime.arena, is_zone, clock::now()),
        None if is_zone && gate::level() != gate::SHUT => drop(LOST_EARLY.fetch_add(1, SeqCst)),
        None => {}
    }
}
