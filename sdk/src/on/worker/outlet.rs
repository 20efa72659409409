use std::io;
use std::time::{Duration, Instant};

use super::backlog::{Backlog, Identity};
use super::file::TickFile;
use super::link::Link;
use crate::on::settings::{Destination, Settings};

/// Where the backlog goes. Nothing here ever waits for a collector.
pub enum Outlet {
    Collector(Box<Link>),
    File(TickFile),
}

impl Outlet {
    pub fn open(
        destination: &'static Destination,
        identity: &Identity,
        settings: &'static Settings,
    ) -> io::Result<Outlet> {
        Ok(match destination {
            Destination::Collector(address) => {
                Outlet::Collector(Box::new(Link::new(address, &settings.token)))
            }
            Destination::File(path) => Outlet::File(TickFile::create(path, identity)?),
        })
    }

    /// Moves what it can. `awaited` is the ticket of a thread that waits for the delivery.
    pub fn send(&mut self, backlog: &mut Backlog, awaited: Option<u64>) {
        match self {
            Outlet::Collector(link) => link.send(backlog, awaited),
            Outlet::File(file) => file.send(backlog),
        }
    }

    /// Marks the stream as whole once the chunks below `sequence` are out.
    pub fn end_after(&mut self, sequence: u64) {
        match self {
            Outlet::Collector(link) => link.end_after = Some(sequence),
            Outlet::File(file) => file.is_ending = true,
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Outlet::Collector(link) if link.is_welcome())
    }

    pub fn has_failed(&self) -> bool {
        matches!(self, Outlet::File(file) if file.has_failed)
    }

    pub fn unreachable_since(&self) -> Option<u64> {
        match self {
            Outlet::Collector(link) => link.unreachable_since(),
            Outlet::File(_) => None,
        }
    }

    /// How soon it wants `send` called again.
    pub fn next_look(&self, now: Instant) -> Option<Duration> {
        match self {
            Outlet::Collector(link) => link.next_look(now),
            Outlet::File(_) => None,
        }
    }

    /// Why the trace is not whole, if it is not; nothing if that has been said already.
    pub fn trouble(&self) -> String {
        match self {
            Outlet::Collector(link) => link.trouble(),
            Outlet::File(_) => String::new(),
        }
    }
}
