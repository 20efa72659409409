//! Where chunks go: into the black box and the backlog, and from there into the sink.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use tickscope_ring::{Drain, Sealed};
use tickscope_wire::meta::Definition;

use super::backlog::{Backlog, Identity};
use super::black_box::BlackBox;
use super::demand::Demand;
use super::incidents::Incidents;
use super::link::Link;
use super::sink::BacklogSink;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::Destination;

pub(super) struct Outlet {
    runtime: &'static Runtime,
    pub backlog: Backlog,
    pub sink: BacklogSink,
    pub demand: Demand,
    black_box: Option<BlackBox>,
    was_connected: bool,
}

impl Outlet {
    pub(super) fn new(
        runtime: &'static Runtime,
        identity: Identity,
        destination: &'static Destination,
        black_box: Option<BlackBox>,
    ) -> Outlet {
        Outlet {
            runtime,
            backlog: Backlog::new(identity, runtime.settings.memory.backlog()),
            sink: BacklogSink::Planned(destination),
            demand: Demand::default(),
            black_box,
            was_connected: false,
        }
    }

    pub(super) fn open(&mut self) -> io::Result<()> {
        self.sink.open(self.runtime, &self.backlog)?;
        self.journal(|black_box, _| black_box.open());
        Ok(())
    }

    pub(super) fn define(&mut self, definitions: Vec<Definition>) {
        for part in definitions.chunks(256) {
            let chunk = self.backlog.define(part);
            self.journal(|black_box, _| black_box.add_definitions(&chunk));
        }
    }

    /// Takes the chunk that `drain` has just sealed. With `keep_unwritten`, it pushes out no chunk that
    /// is not written yet.
    pub(super) fn add(&mut self, sealed: Sealed, drain: &Drain<'_>, keep_unwritten: bool) {
        self.define(sealed.definitions);
        self.journal(|black_box, backlog| black_box.add_events(&sealed.bytes, drain, backlog));
        self.backlog.push(sealed.header, sealed.bytes, keep_unwritten);
        self.keep(|incidents, backlog| incidents.take(sealed.triggers, backlog));
    }

    /// Calls `write` if there is a black box. A failure is the end of the box.
    pub(super) fn journal(
        &mut self,
        write: impl FnOnce(&mut BlackBox, &Backlog) -> io::Result<()>,
    ) {
        if let Some(black_box) = &mut self.black_box
            && let Err(error) = write(black_box, &self.backlog)
        {
            let folder = black_box.folder().display();
            self.runtime.helper_jobs.warn(format!("giving up the black box {folder}: {error}"));
            self.discard_black_box();
        }
    }

    pub(super) fn discard_black_box(&mut self) {
        if let Some(black_box) = self.black_box.take() {
            black_box.discard();
        }
    }

    /// Calls `work` if incidents are being saved. A failure costs one incident's file, and no more.
    pub(super) fn keep(&mut self, work: impl FnOnce(&mut Incidents, &Backlog) -> io::Result<()>) {
        if let Some(Err(error)) = self.sink.incidents().map(|it| work(it, &self.backlog)) {
            self.runtime.helper_jobs.warn(format!("an incident is not saved in full: {error}"));
        }
    }

    /// Whether the collector may not know of zones that are open, and so could not tell that they hang.
    pub(super) fn may_have_missed_beginnings(&mut self) -> bool {
        let is_connected = self.sink.is_connected();
        let is_new = !std::mem::replace(&mut self.was_connected, is_connected);
        let is_successor = is_new && self.backlog.written().sequence > 0;
        is_connected && (std::mem::take(&mut self.backlog.has_lost) || is_successor)
    }

    /// Sends what can be sent without waiting.
    pub(super) fn send(&mut self) -> io::Result<()> {
        let control = &self.runtime.control;
        let ticket = control.requested.load(SeqCst);
        let is_awaited = ticket > control.delivered.load(SeqCst);
        self.sink.send(&mut self.backlog, is_awaited.then_some(ticket))?;
        if let Some(link) = self.sink.link().filter(|_| self.runtime.settings.is_on_demand) {
            self.demand.follow(link, &mut self.backlog, is_awaited);
        }
        if let Some(ticket) = self.sink.link().and_then(Link::unreachable_since) {
            control.unreachable.store(ticket, SeqCst);
        }
        Ok(())
    }

    /// Closes the sink, and leaves word of what it lacks unless it `is_whole`.
    pub(super) fn close(&mut self, is_whole: bool) {
        if let Some(skipped @ 1..) = self.sink.incidents().map(|incidents| incidents.skipped()) {
            self.runtime
                .helper_jobs
                .warn(format!("{skipped} triggers came too often to get a file"));
        }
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
