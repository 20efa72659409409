use std::io;
use std::path::Path;

use super::backlog::Backlog;
use super::file::TickFile;
use super::link::Link;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::Destination;

/// Where the backlog goes. Nothing here ever waits for a collector.
pub enum Outlet {
    Collector(Box<Link>),
    /// The worker creates it, since a child that goes on to `exec` must leave none.
    PlannedFile(&'static Path),
    File(TickFile),
}

impl Outlet {
    pub fn new(destination: &'static Destination, runtime: &'static Runtime) -> Outlet {
        match destination {
            Destination::Collector(address) => {
                let link = Link::new(address, &runtime.settings.token, &runtime.errands);
                Outlet::Collector(Box::new(link))
            }
            Destination::File(path) => Outlet::PlannedFile(path),
        }
    }

    /// Called by the worker.
    pub fn open(&mut self) -> io::Result<()> {
        if let Outlet::PlannedFile(path) = self {
            *self = Outlet::File(TickFile::create(path)?);
        }
        Ok(())
    }

    /// Moves what it can. `awaited` is the ticket of a thread that waits for the delivery. An error
    /// is for good.
    pub fn send(&mut self, backlog: &mut Backlog, awaited: Option<u64>) -> io::Result<()> {
        match self {
            Outlet::Collector(link) => link.send(backlog, awaited),
            Outlet::PlannedFile(_) => {}
            Outlet::File(file) => file.send(backlog)?,
        }
        Ok(())
    }

    /// Marks the stream as whole once the chunks below `sequence` are out.
    pub fn end_after(&mut self, sequence: u64) {
        match self {
            Outlet::Collector(link) => link.end_after = Some(sequence),
            Outlet::PlannedFile(_) => {}
            Outlet::File(file) => file.is_ending = true,
        }
    }

    /// The way to the collector, if that is where the backlog goes.
    pub fn link(&self) -> Option<&Link> {
        let Outlet::Collector(link) = self else { return None };
        Some(link)
    }

    pub fn is_connected(&self) -> bool {
        self.link().is_some_and(Link::is_welcome)
    }
}
