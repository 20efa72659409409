//! The background thread: drains the rings into the backlog, and the backlog into its sink. While it
//! cannot keep up, its [`crew`] packs beside it.

mod backlog;
mod black_box;
mod congestion;
mod connection;
mod crew;
mod demand;
mod descriptions;
mod file;
mod incidents;
mod link;
mod machine;
mod modules;
mod outlet;
mod pace;
mod program_watch;
mod sink;
mod snapshots;
mod sweeper;
mod tickets;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;
mod vetting;

use std::io;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use tickscope_ring::Timebase;

pub(super) use self::backlog::Identity;
pub(super) use self::black_box::BlackBox;
use self::crew::{Crew, Shared, Turn};
use self::link::Link;
use self::outlet::Outlet;
use self::pace::BUSY_SLEEP;
use self::program_watch::ProgramWatch;
use self::sweeper::Sweeper;
use super::state::control::POLL;
use super::state::fork_pause::between_forks;
use super::state::runtime::{Runtime, SnapshotRequest};
use super::state::settings::Destination;
use super::state::thread;
use super::sys;

/// How long the start waits for the collector's host name to be resolved.
const LOOKUP_PATIENCE: Duration = Duration::from_millis(20);

pub(super) struct Worker {
    runtime: &'static Runtime,
    shared: Arc<Shared>,
    program: ProgramWatch,
}

impl sys::Task for Worker {
    fn run(mut self: Box<Self>) {
        /// Releases whoever waits for the worker, even if it panics.
        struct Stopped(&'static Runtime);
        impl Drop for Stopped {
            fn drop(&mut self) {
                super::state::process::end();
                self.0.control.has_stopped.store(true, SeqCst);
                self.0.helper_jobs.wake_helper();
            }
        }
        thread::ignore_for_good();
        let Stopped(runtime) = &Stopped(self.runtime);
        if let Err(error) = between_forks(|| self.open()) {
            self.shared.lock().outlet.discard_black_box();
            return runtime.helper_jobs.warn(format!("not recording: {error}"));
        }
        runtime.control.is_ready.store(true, SeqCst);
        match self.work() {
            Ok(()) => self.shared.lock().finish(),
            Err(error) => runtime.helper_jobs.warn(format!("recording has stopped: {error}")),
        }
    }
}

impl Worker {
    /// Makes the worker. This runs on the thread that starts recording, so that a black box is
    /// whole before any event. `late_handlers` installs the handlers that are to come later.
    pub(super) fn new(
        runtime: &'static Runtime,
        (identity, timebase): (Identity, Timebase),
        (destination, black_box): (&'static Destination, Option<BlackBox>),
        snapshot_requests: Receiver<Arc<SnapshotRequest>>,
        late_handlers: Option<fn()>,
    ) -> Worker {
        let outlet = Outlet::new(runtime, identity, destination, black_box);
        let is_guarded = late_handlers.is_none();
        let sweeper = Sweeper::new(runtime, outlet, timebase, snapshot_requests, is_guarded);
        let shared = Arc::new(Shared::new(runtime, sweeper));
        Worker { runtime, shared, program: ProgramWatch::new(late_handlers) }
    }

    /// Hands the rings to a collector on this machine, for a process whose worker is to start later.
    pub(super) fn hand_over_rings(&self) {
        let Sweeper { outlet, drain, .. } = &mut *self.shared.lock();
        outlet.hand_over_without_worker(drain);
    }

    /// Opens every file that the worker will need, and dials for the first time.
    fn open(&mut self) -> io::Result<()> {
        self.runtime.control.register_worker();
        let rings_file = self.runtime.rings_file.lock().unwrap_or_else(PoisonError::into_inner);
        let own_rings_file = sys::leave_shared_descriptors(rings_file.as_ref());
        drop(rings_file);
        sys::prepare_for_sandbox();
        let mut sweeper = self.shared.lock();
        sweeper.open(own_rings_file)?;
        self.program.open();
        let began = Instant::now();
        sweeper.send()?;
        while sweeper.outlet.sink.link().is_some_and(Link::is_resolving)
            && began.elapsed() < LOOKUP_PATIENCE
        {
            std::thread::sleep(POLL);
            sweeper.send()?;
        }
        Ok(())
    }

    fn work(&mut self) -> io::Result<()> {
        let (control, mut crew) = (&self.runtime.control, Crew::new(self.shared.clone()));
        let mut packer = between_forks(|| self.shared.packer());
        while !control.should_stop.load(SeqCst) {
            let (has_worked, nap) = between_forks(|| {
                if self.program.look(self.runtime) {
                    self.shared.lock().look_around(self.program.is_guarded());
                }
                let turn = self.shared.take_turn(&mut packer)?;
                if turn == Turn::Overloaded {
                    crew.grow();
                }
                crew.tidy()?;
                let mut sweeper = self.shared.lock();
                io::Result::Ok((sweeper.save_snapshots() || turn != Turn::Idle, sweeper.nap()))
            })?;
            if !has_worked {
                control.is_sleeping_long.store(!nap.is_busy && nap.length > BUSY_SLEEP, SeqCst);
                std::thread::park_timeout(nap.length);
                control.is_sleeping_long.store(false, Relaxed);
            }
        }
        Ok(())
    }
}
