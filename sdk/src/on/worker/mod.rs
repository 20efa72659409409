//! The background thread: drains the rings into the backlog, and the backlog into its sink.

mod backlog;
mod black_box;
mod connection;
mod demand;
mod file;
mod incidents;
mod link;
mod machine;
mod modules;
mod sink;
mod snapshots;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use tickscope_ring::{Drain, Timebase};
use tickscope_wire::incident::{Trigger, TriggerKind};
use tickscope_wire::meta::{Definition, Site};
use tickscope_wire::{Cause, Nanos};

use self::backlog::Backlog;
pub(super) use self::backlog::Identity;
pub(super) use self::black_box::BlackBox;
use self::demand::Demand;
use self::incidents::Incidents;
use self::link::Link;
use self::machine::Machine;
use self::modules::Modules;
use self::sink::BacklogSink;
use self::snapshots::Snapshots;
use super::state::control::POLL;
use super::state::fork_pause::between_forks;
use super::state::process::Phase;
use super::state::runtime::{Runtime, SnapshotRequest};
use super::state::settings::Destination;
use super::state::{clock, gate, labels, process, thread};
use super::sys::{self, ProgramThreads};

/// The longest that an event waits in its ring, and the worker's sleep in a quiet program.
const SWEEP_INTERVAL: Duration = Duration::from_millis(100);
/// The sweep interval once no thread has recorded for [`IDLE_AFTER`], when waking is most of what
/// the SDK costs.
const IDLE_SWEEP_INTERVAL: Duration = Duration::from_millis(250);
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// The longest sleep while recording waits on demand. The rings then get next to nothing, so they are
/// swept when the worker wakes to dial.
const WAITING_SLEEP: Duration = Duration::from_secs(1);
/// The worker's sleep in a busy program, which grows while it finds too little to sweep. Polling
/// spares the threads from waking it.
const BUSY_SLEEP: Duration = Duration::from_millis(1);
const LONGEST_BUSY_SLEEP: Duration = Duration::from_millis(5);
const STAY_BUSY: Duration = Duration::from_millis(250);
/// A quiet program still sends a chunk this often, so that its open zones are known to last.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// The program has this long to install its own handlers for SIGINT and its kin. Until then such a
/// signal loses what has not been sent, so sweeps come more often.
const HANDLER_DELAY: Duration = Duration::from_millis(1500);
const UNGUARDED_SWEEP_INTERVAL: Duration = Duration::from_millis(4);
/// How long the start waits for the collector's host name to be resolved.
const LOOKUP_PATIENCE: Duration = Duration::from_millis(20);
/// The number of the SDK's threads: the worker and its helper.
const OWN_THREADS: usize = 2;

/// What was asked for before a sweep began.
#[derive(Default)]
struct Requests {
    ticket: Option<u64>,
    ending: Option<Cause>,
    /// When the sweep began, if it repeats every open zone.
    restated_at: Option<Nanos>,
}

pub(super) struct Worker {
    runtime: &'static Runtime,
    drain: Drain<'static>,
    backlog: Backlog,
    sink: BacklogSink,
    black_box: Option<BlackBox>,
    snapshots: Snapshots,
    demand: Demand,
    machine: Machine,
    modules: Modules,
    /// The program's own threads. It is `None` once they have all ended, or where that cannot be
    /// told.
    program_threads: Option<ProgramThreads>,
    /// Installs the handlers that are to come after [`HANDLER_DELAY`].
    pub late_handlers: Option<fn()>,
    began: Instant,
    last_look_at_program: Instant,
    serving: Requests,
    last_ticket: u64,
    /// The exit has been noted. A stream is whole only if its end marker comes last, so from then on
    /// a sweep must be asked for, and repeats the marker.
    has_exited: bool,
    /// Tickets that are served once the chunks below a sequence number are written.
    awaiting: VecDeque<(u64, u64)>,
    labels_seen: u64,
    was_connected: bool,
    last_sweep: Instant,
    last_chunk: Instant,
    last_heard: Instant,
    busy_until: Instant,
}

impl sys::Task for Worker {
    fn run(mut self: Box<Self>) {
        /// Releases whoever waits for the worker, even if it panics.
        struct Stopped(&'static Runtime);
        impl Drop for Stopped {
            fn drop(&mut self) {
                process::end();
                self.0.control.has_stopped.store(true, SeqCst);
                self.0.helper_jobs.wake_helper();
            }
        }
        thread::ignore_for_good();
        let Stopped(runtime) = &Stopped(self.runtime);
        if let Err(error) = between_forks(|| self.open()) {
            self.black_box.take().into_iter().for_each(BlackBox::discard);
            return runtime.helper_jobs.warn(format!("not recording: {error}"));
        }
        runtime.control.is_ready.store(true, SeqCst);
        match self.work() {
            Ok(()) => self.finish(),
            Err(error) => runtime.helper_jobs.warn(format!("recording has stopped: {error}")),
        }
    }
}

impl Worker {
    /// Makes the worker. This runs on the thread that starts recording, so that a black box is
    /// whole before any event.
    pub(super) fn new(
        runtime: &'static Runtime,
        identity: Identity,
        timebase: Timebase,
        destination: &'static Destination,
        black_box: Option<BlackBox>,
        snapshot_requests: Receiver<Arc<SnapshotRequest>>,
    ) -> Worker {
        let (memory, now) = (runtime.settings.memory, Instant::now());
        let mut worker = Worker {
            runtime,
            drain: Drain::new(runtime.arena, identity.stream, timebase, memory.chunk_events()),
            backlog: Backlog::new(identity, memory.backlog()),
            sink: BacklogSink::Planned(destination),
            black_box,
            snapshots: Snapshots::new(snapshot_requests),
            demand: Demand::default(),
            machine: Machine::default(),
            modules: Modules::default(),
            program_threads: None,
            late_handlers: None,
            began: now,
            last_look_at_program: now,
            serving: Requests::default(),
            last_ticket: 0,
            has_exited: false,
            awaiting: VecDeque::new(),
            labels_seen: 0,
            was_connected: false,
            last_sweep: now,
            last_chunk: now,
            last_heard: now,
            busy_until: now,
        };
        let overflow = Site { name: "(too many names)".into(), ..Site::default() };
        let mut definitions =
            vec![Definition::Site(gate::first_id(), overflow), Definition::Host(sys::host_name())];
        definitions.extend(clock::counter_flaw().map(|flaw| {
            Definition::Missing(
                "cycle counter".into(),
                format!("{flaw}, so the system's clock is read"),
            )
        }));
        worker.define(definitions);
        worker.define_labels();
        worker.journal(|black_box, drain, backlog| black_box.describe(backlog, drain));
        worker
    }

    pub(super) fn has_black_box(&self) -> bool {
        self.black_box.is_some()
    }

    /// Opens every file that the worker will need, and dials for the first time.
    fn open(&mut self) -> io::Result<()> {
        let Runtime { control, settings, .. } = self.runtime;
        control.register_worker();
        sys::leave_shared_descriptors();
        sys::prepare_for_sandbox();
        self.sink.open(self.runtime, &self.backlog)?;
        self.journal(|black_box, _, _| black_box.open());
        self.program_threads = ProgramThreads::open();
        if settings.measures_machine {
            let definitions;
            (self.machine, definitions) = Machine::discover(&settings.sysfs);
            self.define(definitions);
        }
        self.define_modules();
        self.began = Instant::now();
        self.send()?;
        while self.sink.link().is_some_and(Link::is_resolving)
            && self.began.elapsed() < LOOKUP_PATIENCE
        {
            std::thread::sleep(POLL);
            self.send()?;
        }
        Ok(())
    }

    fn work(&mut self) -> io::Result<()> {
        while !self.runtime.control.should_stop.load(SeqCst) {
            let has_worked = between_forks(|| {
                self.look_at_program();
                let has_worked = self.sweep()? | self.snapshots.advance(&self.runtime.control);
                self.send().map(|()| has_worked)
            })?;
            if !has_worked {
                self.sleep();
            }
        }
        Ok(())
    }

    fn look_at_program(&mut self) {
        let now = Instant::now();
        if now < self.last_look_at_program + SWEEP_INTERVAL / 2 {
            return;
        }
        self.last_look_at_program = now;
        self.define_modules();
        if let Some(install) = self.late_handlers.take_if(|_| now >= self.began + HANDLER_DELAY)
            && !sys::is_newly_sandboxed()
        {
            install();
        }
        if self.program_threads.take_if(|threads| threads.have_all_ended(OWN_THREADS)).is_some() {
            self.runtime.control.is_abandoned.store(true, SeqCst);
            self.runtime.helper_jobs.wake_helper();
        }
    }

    /// Whether the backlog holds on to what is not written, and so makes the threads wait.
    fn loses_nothing(&self) -> bool {
        self.runtime.settings.wait_when_full && !self.sink.link().is_some_and(Link::is_hopeless)
    }

    /// Seals one chunk if one is due. Returns whether it is worth coming back at once.
    fn sweep(&mut self) -> io::Result<bool> {
        if self.loses_nothing() && self.backlog.is_full_of_unwritten() {
            // The rings cannot be drained, so a snapshot gets what there is.
            self.snapshots.accept();
            self.snapshots.fill(&self.backlog);
            return Ok(false);
        }
        if !self.drain.is_sweeping() && !self.begin_sweep() {
            return Ok(false);
        }
        self.drain.observe(clock::reading());
        if let Some(sealed) = self.drain.next_chunk(|| Some(sys::monotonic())) {
            self.define(sealed.definitions);
            self.journal(|black_box, drain, backlog| {
                black_box.add_events(&sealed.bytes, drain, backlog)
            });
            self.drain.release();
            self.backlog.push(sealed.header, sealed.bytes, self.loses_nothing());
            self.keep(|incidents, backlog| incidents.take(sealed.triggers, backlog));
            self.last_chunk = Instant::now();
            if self.drain.heard_a_thread() {
                self.last_heard = self.last_chunk;
            }
        }
        if !self.drain.is_sweeping() {
            self.end_sweep()?;
        }
        Ok(true)
    }

    fn begin_sweep(&mut self) -> bool {
        let (control, now, time) = (&self.runtime.control, Instant::now(), sys::monotonic());
        let ticket = control.requested.load(SeqCst);
        self.serving.ticket = (ticket > self.last_ticket).then_some(ticket);
        self.last_ticket = ticket;
        let ends_a_file = self.snapshots.accept()
            || self.sink.incidents().is_some_and(|incidents| incidents.is_due(time));
        let is_asked = self.serving.ticket.is_some() || ends_a_file;

        if self.has_exited && !is_asked {
            return false;
        } else if self.runtime.arena.pressure() >= self.runtime.sweep_pressure {
            self.busy_until = now + STAY_BUSY;
        } else if !is_asked && now < self.next_sweep() && !self.is_waited_for(now) {
            return false;
        }
        self.last_sweep = now;
        self.define_labels();
        if is_asked {
            self.define_modules();
        }
        // With no collector, an idle program's samples must not push its zones out of the backlog.
        let has_batch = !self.demand.is_idle && self.machine.sample(time);
        if is_asked || has_batch && (self.sink.is_connected() || self.runtime.arena.pressure() > 0)
        {
            self.drain.note_events(self.machine.waiting.drain(..));
        }
        self.serving.ending = self.serving.ticket.and_then(|_| control.take_cause());
        if let Some(cause) = self.serving.ending {
            self.drain.note_ending(sys::monotonic(), cause);
            self.has_exited = process::phase() == Phase::Ending;
        }
        let needs_heartbeat = self.sink.is_connected() && now >= self.last_chunk + HEARTBEAT;
        self.serving.restated_at = (ends_a_file || self.serving.ending.is_some()).then_some(time);
        let restate = self.may_have_missed_beginnings() || self.serving.restated_at.is_some();
        self.drain.begin_sweep(is_asked || needs_heartbeat, restate);
        true
    }

    /// Whether the collector may not know of zones that are open, and so could not tell that they hang.
    fn may_have_missed_beginnings(&mut self) -> bool {
        let is_connected = self.sink.is_connected();
        let is_new = !std::mem::replace(&mut self.was_connected, is_connected);
        let is_successor = is_new && self.backlog.written().sequence > 0;
        is_connected && (std::mem::take(&mut self.backlog.has_lost) || is_successor)
    }

    fn end_sweep(&mut self) -> io::Result<()> {
        let (Requests { ticket, ending, restated_at }, sequence) =
            (std::mem::take(&mut self.serving), self.drain.position().sequence);
        self.awaiting.extend(ticket.map(|ticket| (ticket, sequence)));
        self.snapshots.fill(&self.backlog);
        if let Some(time) = restated_at {
            let crash = ending.filter(|cause| cause.is_crash());
            let crash =
                crash.map(|cause| Trigger::at(time, TriggerKind::Crash, &cause.to_string()));
            self.keep(|incidents, backlog| {
                incidents.take(Vec::from_iter(crash), backlog)?;
                incidents.end_if_due(time, backlog)
            });
        }
        if ending.is_some() || self.has_exited {
            self.sink.end_after(sequence, &self.backlog)?;
        }
        Ok(())
    }

    /// Calls `work` if incidents are being saved. A failure costs one incident's file, and no more.
    fn keep(&mut self, work: impl FnOnce(&mut Incidents, &Backlog) -> io::Result<()>) {
        if let Some(Err(error)) = self.sink.incidents().map(|it| work(it, &self.backlog)) {
            self.runtime.helper_jobs.warn(format!("an incident is not saved in full: {error}"));
        }
    }

    fn next_sweep(&self) -> Instant {
        if self.late_handlers.is_some() && self.sink.link().is_none_or(Link::is_welcome) {
            return self.last_sweep + UNGUARDED_SWEEP_INTERVAL;
        }
        let is_idle = self.last_sweep > self.last_heard + IDLE_AFTER;
        self.last_sweep + if is_idle { IDLE_SWEEP_INTERVAL } else { SWEEP_INTERVAL }
    }

    /// Whether a thread waits for room. With many threads, each holding a block, room can run out
    /// below the usual pressure.
    fn is_waited_for(&self, now: Instant) -> bool {
        now >= self.last_sweep + BUSY_SLEEP && self.runtime.control.needs_room.swap(false, Relaxed)
    }

    fn define_labels(&mut self) {
        let changes = labels::changes(&mut self.labels_seen);
        self.define_within_budget(changes);
    }

    fn define_modules(&mut self) {
        let changes = self.modules.changes();
        self.define_within_budget(changes);
    }

    fn define_within_budget(&mut self, mut changes: Vec<Definition>) {
        // A change may get a chunk to itself, whose header then counts too.
        changes.retain(|change| {
            self.runtime.names.spend(tickscope_wire::meta::encode(change).len() + 128)
        });
        self.define(changes);
    }

    fn define(&mut self, definitions: Vec<Definition>) {
        for part in definitions.chunks(256) {
            let chunk = self.backlog.define(part);
            self.journal(|black_box, _, _| black_box.add_definitions(&chunk));
        }
    }

    fn journal(
        &mut self,
        write: impl FnOnce(&mut BlackBox, &Drain<'_>, &Backlog) -> io::Result<()>,
    ) {
        if let Some(black_box) = &mut self.black_box
            && let Err(error) = write(black_box, &self.drain, &self.backlog)
        {
            let folder = black_box.folder().display();
            self.runtime.helper_jobs.warn(format!("giving up the black box {folder}: {error}"));
            self.black_box.take().into_iter().for_each(BlackBox::discard);
        }
    }

    fn send(&mut self) -> io::Result<()> {
        let control = &self.runtime.control;
        let ticket = control.requested.load(SeqCst);
        let is_awaited = ticket > control.delivered.load(SeqCst);
        self.sink.send(&mut self.backlog, is_awaited.then_some(ticket))?;
        if let Some(link) = self.sink.link().filter(|_| self.runtime.settings.is_on_demand) {
            self.demand.follow(link, &mut self.backlog, is_awaited);
        }
        let written = self.backlog.written().sequence;
        while let Some((ticket, _)) =
            self.awaiting.pop_front_if(|(_, sequence)| *sequence <= written)
        {
            control.delivered.store(ticket, SeqCst);
        }
        // Flushes that timed out must not pile up. A later ticket serves the earlier ones too.
        if self.awaiting.len() > 64 {
            self.awaiting.remove(32);
        }
        if let Some(ticket) = self.sink.link().and_then(Link::unreachable_since) {
            control.unreachable.store(ticket, SeqCst);
        }
        Ok(())
    }

    fn sleep(&mut self) {
        let now = Instant::now();
        let is_busy = now < self.busy_until;
        let own = match is_busy {
            true => (now - self.last_sweep).clamp(BUSY_SLEEP, LONGEST_BUSY_SLEEP),
            false if self.demand.is_idle => WAITING_SLEEP,
            false => self.next_sweep().saturating_duration_since(now),
        };
        // While the backlog blocks sweeps, the next one is overdue for as long as that lasts.
        let own = if own.is_zero() { BUSY_SLEEP * 10 } else { own };
        let links = self.sink.link().and_then(|link| link.next_look(now));
        let nap = links.map_or(own, |links| links.min(own)).max(POLL);
        self.runtime.control.is_sleeping_long.store(!is_busy && nap > BUSY_SLEEP, SeqCst);
        std::thread::park_timeout(nap);
        self.runtime.control.is_sleeping_long.store(false, Relaxed);
    }

    fn finish(&mut self) {
        if let Some(skipped @ 1..) = self.sink.incidents().map(|incidents| incidents.skipped()) {
            self.runtime
                .helper_jobs
                .warn(format!("{skipped} triggers came too often to get a file"));
        }
        let is_whole = self.backlog.written() == self.drain.position() && self.awaiting.is_empty();
        let is_whole = is_whole && !self.drain.is_sweeping();
        let mut trouble = self.sink.link().map(Link::trouble).unwrap_or_default();
        match self.black_box.take() {
            Some(black_box) if is_whole => black_box.remove(),
            Some(black_box) if !trouble.is_empty() => {
                let folder = black_box.folder().display();
                trouble += &format!("; `collector recover {folder} -o trace.json.gz` gets it back");
            }
            _ => {}
        }
        if let Ok(mut shared) = self.runtime.trouble.lock() {
            *shared = trouble;
        }
        // Windows resets a connection that is open when its process ends, and drops what is unread.
        self.sink = BacklogSink::Closed;
    }
}
