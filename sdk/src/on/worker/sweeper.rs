//! Decides what each sweep of the rings is for, and does what is due at its end.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use crossbeam_channel::Receiver;
use tickscope_ring::{Drain, Folding, Packed, Packer, Timebase};
use tickscope_wire::incident::{Trigger, TriggerKind};
use tickscope_wire::{Cause, Nanos};

use super::congestion::{Advice, Congestion};
use super::descriptions::Descriptions;
use super::outlet::Outlet;
use super::pace::{Nap, Pace};
use super::snapshots::Snapshots;
use super::tickets::Tickets;
use crate::on::state::clock;
use crate::on::state::pauses::{Pause, Pauses};
use crate::on::state::process::{self, Phase};
use crate::on::state::runtime::{Runtime, SnapshotRequest};
use crate::on::sys::{self, Descriptor};

/// What was asked for before a sweep began.
struct Requests {
    ticket: Option<u64>,
    ending: Option<Cause>,
    /// When the sweep began, if it repeats every open zone.
    restated_at: Option<Nanos>,
}

/// How the next chunk is to be packed.
pub(super) struct Plan {
    pub folding: Option<Folding>,
}

pub(super) struct Sweeper {
    runtime: &'static Runtime,
    pub drain: Drain<'static>,
    pub outlet: Outlet,
    snapshots: Snapshots,
    descriptions: Descriptions,
    pace: Pace,
    congestion: Congestion,
    tickets: Tickets,
    pauses: Pauses,
    /// No more signal handlers are to come.
    has_handlers: bool,
    /// What the current sweep is for, if there is one.
    serving: Option<Requests>,
    /// The exit has been noted. A stream is whole only if its end marker comes last, so from then on
    /// a sweep must be asked for, and repeats the marker.
    has_exited: bool,
}

impl Sweeper {
    pub(super) fn new(
        runtime: &'static Runtime,
        mut outlet: Outlet,
        timebase: Timebase,
        snapshot_requests: Receiver<Arc<SnapshotRequest>>,
        has_handlers: bool,
    ) -> Sweeper {
        let drain = Drain::new(runtime.arena, outlet.backlog.identity.stream, timebase);
        let mut descriptions = Descriptions::default();
        outlet.define(Descriptions::first());
        outlet.define(descriptions.new_labels(runtime));
        outlet.journal(|black_box, backlog| {
            black_box.open()?;
            black_box.describe(runtime, backlog, &drain).map(|()| black_box.close())
        });
        Sweeper {
            runtime,
            drain,
            outlet,
            snapshots: Snapshots::new(snapshot_requests),
            descriptions,
            pace: Pace::new(has_handlers),
            has_handlers,
            congestion: Congestion::default(),
            tickets: Tickets::default(),
            pauses: Pauses::default(),
            serving: None,
            has_exited: false,
        }
    }

    pub(super) fn open(&mut self, rings_file: Option<Descriptor<File>>) -> io::Result<()> {
        self.outlet.open(rings_file)?;
        self.outlet.define(self.descriptions.discover(self.runtime));
        self.outlet.define(self.descriptions.new_modules(self.runtime));
        Ok(())
    }

    /// Takes in what may have changed in the program.
    pub(super) fn look_around(&mut self, has_handlers: bool) {
        self.has_handlers = has_handlers;
        self.outlet.define(self.descriptions.new_modules(self.runtime));
    }

    /// Whether the backlog holds on to what is not written. Otherwise it keeps the newest history.
    fn keeps_unwritten(&self) -> bool {
        let Some(link) = self.outlet.sink.link() else { return false };
        match self.runtime.settings.wait_when_full {
            true => !link.is_hopeless(),
            // A snapshot cannot wait for a collector that has stopped reading.
            false => {
                link.is_expected() && !(self.snapshots.are_wanted() && Congestion::is_stalled(link))
            }
        }
    }

    /// Begins a sweep if one is due. Returns `None` unless there may be something to pack.
    pub(super) fn plan(&mut self) -> Option<Plan> {
        let (settings, keeps_unwritten) = (self.runtime.settings, self.keeps_unwritten());
        if keeps_unwritten && self.outlet.backlog.is_full_of_unwritten() {
            if settings.wait_when_full {
                // The rings cannot be drained, so a snapshot gets what there is.
                self.snapshots.accept();
                self.snapshots.fill(&self.outlet.backlog);
            }
            return None;
        }
        let link = self.outlet.sink.link().filter(|_| keeps_unwritten && !settings.wait_when_full);
        let advice = link.map(|link| self.congestion.advise(link, &self.outlet.backlog));
        let Advice::Pack(folding) = advice.unwrap_or(Advice::Pack(None)) else { return None };
        if self.serving.is_none() {
            self.serving = Some(self.begin_sweep()?);
        }
        self.runtime.folders.set_slope(self.drain.observe(clock::reading()).slope());
        let folding = folding.unwrap_or_default();
        let (below, insists) =
            (folding.below.max(settings.min_duration), settings.min_duration > 0);
        Some(Plan { folding: (below > 0).then_some(Folding { below, insists, ..folding }) })
    }

    fn begin_sweep(&mut self) -> Option<Requests> {
        let Sweeper { runtime, drain, outlet, descriptions, .. } = self;
        let (ticket, time) = (self.tickets.take_new(&runtime.control), sys::monotonic());
        let ends_a_file = self.snapshots.accept()
            || outlet.sink.incidents().is_some_and(|incidents| incidents.is_due(time));
        let is_asked = ticket.is_some() || ends_a_file;
        if self.has_exited && !is_asked
            || !self.pace.begins_sweep(runtime, outlet.sink.link(), is_asked)
        {
            return None;
        }
        outlet.define(descriptions.new_labels(runtime));
        if is_asked {
            outlet.define(descriptions.new_modules(runtime));
        }
        // With no collector, an idle program's samples must not push its zones out of the backlog.
        let has_batch = !outlet.demand.is_idle && descriptions.machine.sample(time);
        if is_asked || has_batch && (outlet.sink.is_connected() || runtime.arena.pressure() > 0) {
            drain.note_events(descriptions.machine.waiting.drain(..));
        }
        for Pause { times, has_marks } in
            self.pauses.take(outlet.backlog.identity.program.started, time)
        {
            drain.note_pause(times, has_marks);
        }
        if let Some(resumed) = outlet.demand.resumed.take() {
            drain.note_pause([resumed; 2], true);
        }
        let ending = ticket.and_then(|_| runtime.control.take_cause());
        if let Some(cause) = ending {
            let crashed = runtime.control.crashed_thread.swap(0, SeqCst);
            drain.note_ending(sys::monotonic(), cause, Some(crashed).filter(|&it| it != 0));
            self.has_exited = process::phase() == Phase::Ending;
        }
        let needs_heartbeat = outlet.sink.is_connected() && self.pace.is_heartbeat_due();
        let restated_at = (ends_a_file || ending.is_some()).then_some(time);
        let restate = outlet.may_have_missed_beginnings() || restated_at.is_some();
        drain.begin_sweep(is_asked, restate);
        if needs_heartbeat {
            drain.owe_chunk();
        }
        Some(Requests { ticket, ending, restated_at })
    }

    /// Takes the chunk that `packer` has made. Returns whether it is full.
    pub(super) fn add(&mut self, packed: Packed, packer: &mut Packer<'_>) -> bool {
        let (sealed, keeps_unwritten) = (self.drain.seal(packed), self.keeps_unwritten());
        let is_full = sealed.is_full;
        self.outlet.add(sealed, &self.drain, keeps_unwritten);
        self.drain.release(packer);
        self.pace.note_chunk(self.drain.heard_a_thread());
        is_full
    }

    pub(super) fn end_sweep_if_over(&mut self) -> io::Result<()> {
        let Some(requests) = self.serving.take_if(|_| !self.drain.is_sweeping()) else {
            return Ok(());
        };
        let (Requests { ticket, ending, restated_at }, sequence) =
            (requests, self.drain.position().sequence);
        if let Some(ticket) = ticket {
            self.tickets.await_chunks(ticket, sequence);
        }
        if let Some(time) = restated_at {
            self.snapshots.fill(&self.outlet.backlog);
            let crash = ending.filter(|cause| cause.is_crash());
            let crash =
                crash.map(|cause| Trigger::at(time, TriggerKind::Crash, &cause.to_string()));
            self.outlet.keep(|incidents, backlog| {
                incidents.take(Vec::from_iter(crash), backlog)?;
                incidents.end_if_due(time, backlog)
            });
        }
        if ending.is_some() || self.has_exited {
            self.outlet.sink.end_after(sequence, &self.outlet.backlog)?;
        }
        Ok(())
    }

    pub(super) fn send(&mut self) -> io::Result<()> {
        self.outlet.send(&self.drain)?;
        self.pace.is_guarded = self.has_handlers || self.outlet.is_held();
        self.tickets.serve(self.outlet.backlog.written().sequence, &self.runtime.control);
        Ok(())
    }

    /// Writes a part of the oldest unsaved snapshot. Returns false if there is none.
    pub(super) fn save_snapshots(&mut self) -> bool {
        self.snapshots.advance(&self.runtime.control)
    }

    pub(super) fn nap(&self) -> Nap {
        self.pace.nap(self.outlet.sink.link(), self.outlet.demand.is_idle)
    }

    pub(super) fn finish(&mut self) {
        let is_written = self.outlet.backlog.written() == self.drain.position();
        self.outlet.close(is_written && self.tickets.are_all_served() && self.serving.is_none());
    }
}
