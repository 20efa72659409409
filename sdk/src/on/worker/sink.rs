use std::io;
use std::net::SocketAddr;

use tickscope_wire::Nanos;

use super::backlog::Backlog;
use super::file::TickFile;
use super::incidents::Incidents;
use super::link::Link;
use crate::on::state::runtime::Runtime;
use crate::on::state::settings::Destination;

/// Where the backlog goes. Nothing here ever waits for a collector.
pub(super) enum BacklogSink {
    /// A destination that is not open yet. The worker opens it, since a child that goes on to
    /// `exec` must leave no file.
    Planned(&'static Destination),
    Collector(Box<Link>),
    File(TickFile),
    Incidents(Incidents),
    /// The worker has finished.
    Closed,
}

impl BacklogSink {
    /// Opens the planned destination. The worker calls this.
    pub(super) fn open(&mut self, runtime: &'static Runtime, backlog: &Backlog) -> io::Result<()> {
        let BacklogSink::Planned(destination) = *self else { return Ok(()) };
        *self = match destination {
            Destination::Collector(address) => {
                BacklogSink::Collector(Link::new(address, runtime)?.into())
            }
            Destination::File(path) => {
                TickFile::check(path)?;
                BacklogSink::File(TickFile::create((path, 1), backlog, None)?)
            }
            Destination::Incidents(path, margins) => {
                BacklogSink::Incidents(Incidents::new(path, *margins)?)
            }
        };
        Ok(())
    }

    /// Sends what can be sent without waiting. `awaited` is the ticket of a thread that waits for
    /// the delivery. An error is final.
    pub(super) fn send(&mut self, backlog: &mut Backlog, awaited: Option<u64>) -> io::Result<()> {
        match self {
            BacklogSink::Planned(_) | BacklogSink::Closed => {}
            BacklogSink::Collector(link) => link.send(backlog, awaited),
            BacklogSink::File(file) => {
                file.catch_up(backlog).map(|()| backlog.acknowledge(u64::MAX))?
            }
            BacklogSink::Incidents(_) => backlog.acknowledge(u64::MAX),
        }
        Ok(())
    }

    /// Marks the stream as whole once the backlog's chunks, which end below `sequence`, are out.
    pub(super) fn end_after(&mut self, sequence: u64, backlog: &Backlog) -> io::Result<()> {
        match self {
            BacklogSink::Planned(_) | BacklogSink::Closed => {}
            BacklogSink::Collector(link) => link.end_after = Some(sequence),
            BacklogSink::File(file) => {
                file.catch_up(backlog)?;
                file.write(&backlog.identity.end_chunk())?;
            }
            BacklogSink::Incidents(incidents) => incidents.end_if_due(Nanos::MAX, backlog)?,
        }
        Ok(())
    }

    /// The way to the collector, if that is where the backlog goes.
    pub(super) fn link(&self) -> Option<&Link> {
        let BacklogSink::Collector(link) = self else { return None };
        Some(link)
    }

    pub(super) fn take_local_peer(&mut self) -> Option<SocketAddr> {
        let BacklogSink::Collector(link) = self else { return None };
        link.take_local_peer()
    }

    pub(super) fn incidents(&mut self) -> Option<&mut Incidents> {
        let BacklogSink::Incidents(incidents) = self else { return None };
        Some(incidents)
    }

    pub(super) fn is_connected(&self) -> bool {
        self.link().is_some_and(Link::is_welcome)
    }
}
