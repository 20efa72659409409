//! What events refer to by number: processes, threads and call sites.

use std::collections::BTreeMap;
use std::fmt;

use bincode::{Decode, Encode};
use tickscope_wire::extra;
pub use tickscope_wire::meta::{PlotStyle, Site, Unit};

use crate::{Event, Kind, Nanos};

/// A process or thread id, as its source spelled it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode, serde::Serialize)]
#[serde(untagged)]
pub enum Id {
    /// There was none. For a thread: the process as a whole.
    #[default]
    Missing,
    /// The usual kind.
    Number(i64),
    /// Some producers put names here.
    Text(String),
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Id::Missing => f.write_str("-"),
            Id::Number(number) => number.fmt(f),
            Id::Text(text) => text.fmt(f),
        }
    }
}

/// One run of one program. No two in a trace have the same `pid`.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Process {
    /// Its id; a made-up one if another process of the trace had the real one.
    pub pid: Id,
    /// Its name, or nothing.
    pub name: String,
    /// Why it ended, if that was recorded.
    pub ending: Option<String>,
}

/// A thread. No two in a process have the same `tid`.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Thread {
    /// Its index in [`Catalog::processes`].
    pub process: u32,
    /// Its id; a made-up one if an earlier thread had the real one.
    pub tid: Id,
    /// Its name, or nothing.
    pub name: String,
}

/// All that the events of one trace refer to.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Catalog {
    /// The processes.
    pub processes: Vec<Process>,
    /// The threads, by [`Event::thread`].
    pub threads: Vec<Thread>,
    /// The call sites, by [`Event::site`]. The first has no name.
    pub sites: Vec<Site>,
    /// The styles of plots, by name.
    pub plots: BTreeMap<String, PlotStyle>,
    /// The Unix time, in nanoseconds, at which the trace's own time is zero, if it is known.
    pub epoch: Option<Nanos>,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog {
            processes: Vec::new(),
            threads: Vec::new(),
            sites: vec![Site::default()],
            plots: BTreeMap::new(),
            epoch: None,
        }
    }
}

impl Catalog {
    /// What an event is called: its run-time name, the text of a message, or its site's name.
    #[inline]
    pub fn name<'a>(&'a self, event: &Event, extra: &'a [u8]) -> &'a str {
        match event.kind {
            Kind::MESSAGE => extra::text(extra).unwrap_or_default(),
            Kind::GAP => "dropped events",
            _ => extra::name(extra).unwrap_or(&self.sites[event.site as usize].name),
        }
    }

    /// The process that a thread belongs to.
    pub fn process_of(&self, thread: u32) -> &Process {
        &self.processes[self.threads[thread as usize].process as usize]
    }

    /// Whether every index within it is in range, as one read from a file need not be.
    pub(crate) fn is_sound(&self) -> bool {
        !self.sites.is_empty()
            && self.threads.iter().all(|thread| (thread.process as usize) < self.processes.len())
            && self.epoch.is_none_or(|epoch| epoch.unsigned_abs() <= Event::MAX_TIME as u64)
    }
}

pub(crate) const UNITS: [(Unit, &str); 5] = [
    (Unit::Number, "number"),
    (Unit::Bytes, "bytes"),
    (Unit::Percent, "percent"),
    (Unit::Nanoseconds, "nanoseconds"),
    (Unit::Watts, "watts"),
];

/// What a unit is called in JSON.
pub fn unit_name(unit: Unit) -> &'static str {
    UNITS.iter().find(|(known, _)| *known == unit).map_or("", |(_, name)| name)
}

/// What the levels of messages are called, by [`Event::value`].
pub const LEVELS: [&str; 6] = ["info", "trace", "debug", "warn", "error", "panic"];
