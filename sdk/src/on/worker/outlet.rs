//! Where chunks go: into the black box and the backlog, and from there into the sink.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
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
use crate::on::sys::{self, Descriptor, SignOfLife};

pub(super) struct Outlet {
    runtime: &'static Runtime,
    pub backlog: Backlog,
    pub sink: BacklogSink,
    pub demand: Demand,
    black_box: Option<BlackBox>,
    /// The worker's copy of [`Runtime::rings_file`].
    rings_file: Option<Descriptor<File>>,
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
            rings_file: None,
            was_connected: false,
        }
    }

    pub(super) fn open(&mut self, rings_file: Option<Descriptor<File>>) -> io::Result<()> {
        self.rings_file = rings_file.inspect(|file| file.close_in_children(SignOfLife::Rings));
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
            if let Some(folder) = black_box.folder().map(Path::display) {
                self.runtime.helper_jobs.warn(format!("giving up the black box {folder}: {error}"));
            }
            self.discard_black_box();
        }
    }

    pub(super) fn discard_black_box(&mut self) {
        if let Some(black_box) = self.black_box.take() {
            black_box.remove(self.runtime);
        }
    }

    /// Whether a collector holds the black box.
    pub(super) fn is_held(&self) -> bool {
        self.black_box.as_ref().is_some_and(|black_box| black_box.folder().is_none())
    }

    /// Hands a new black box to the collector at an address of this machine, if that takes one.
    fn hand_over(&mut self, collector: SocketAddr, rings: &Descriptor<File>, drain: &Drain<'_>) {
        if let Ok(rings) = rings.get()
            && !sys::is_newly_sandboxed()
            && let Some(holder) = BlackBox::find_holder(collector)
        {
            let change = (holder, self.black_box.take());
            self.black_box =
                BlackBox::hand_over(change, rings, self.runtime, &self.backlog, drain).ok();
        }
    }

    /// Does so for a process that has no worker yet, and so cannot have a host name resolved.
    pub(super) fn hand_over_without_worker(&mut self, drain: &Drain<'_>) {
        let runtime = self.runtime;
        if let Some(Destination::Collector(address)) = &runtime.settings.destination
            && let Ok(address) = address.host_and_port.replace("localhost:", "127.0.0.1:").parse()
            && SocketAddr::ip(&address).is_loopback()
            && let Ok(Some(rings)) = runtime.rings_file.try_lock().as_deref()
        {
            self.hand_over(address, rings, drain);
            self.black_box.iter_mut().for_each(BlackBox::close);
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
    pub(super) fn send(&mut self, drain: &Drain<'_>) -> io::Result<()> {
        let control = &self.runtime.control;
        let ticket = control.requested.load(SeqCst);
        let is_awaited = ticket > control.delivered.load(SeqCst);
        self.sink.send(&mut self.backlog, is_awaited.then_some(ticket))?;
        if let Some(collector) = self.sink.take_local_peer()
            && let Some(rings) = self.rings_file.take()
        {
            self.hand_over(collector, &rings, drain);
            self.rings_file = Some(rings);
        }
        let is_left_alone = |link: &Link| !(link.is_established() || link.is_expected());
        if self.is_held() && self.sink.link().is_some_and(is_left_alone) {
            self.discard_black_box();
        }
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
        if is_whole {
            self.discard_black_box();
        }
        match self.black_box.take().as_ref().map(BlackBox::folder) {
            Some(Some(folder)) if !trouble.is_empty() => {
                let folder = folder.display();
                trouble += &format!("; `collector recover {folder} -o trace.json.gz` gets it back");
            }
            Some(None) if self.sink.link().is_some_and(Link::is_established) => trouble.clear(),
            _ => {}
        }
        if let Ok(mut shared) = self.runtime.trouble.lock() {
            *shared = trouble;
        }
        // Windows resets a connection that is open when its process ends, and drops what is unread.
        self.sink = BacklogSink::Closed;
    }
}
