//! What events refer to by number: processes, threads and call sites.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, UNIX_EPOCH};

use bincode::{Decode, Encode};
use tickscope_wire::extra;
use tickscope_wire::gap::Missing;
pub use tickscope_wire::incident::{Incident, Trigger, TriggerKind};
pub use tickscope_wire::meta::{Cpu, Launch, Module, PlotStyle, Site, Stack, Unit};

use crate::{Cause, Event, Kind, Nanos};

/// A process or thread id, as its source spelled it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode, serde::Serialize)]
#[serde(untagged)]
pub enum Id {
    /// The source had no id. For a thread, this stands for the process as a whole.
    #[default]
    Missing,
    /// A number, which is usual.
    Number(i64),
    /// A text. Some producers put names here.
    Text(String),
}

impl Id {
    /// The number, if it is one.
    pub fn number(&self) -> Option<i64> {
        if let Id::Number(number) = self { Some(*number) } else { None }
    }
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

/// Why a process ended.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Ending {
    /// The cause, which is zero for an imported ending whose words name no cause of ours.
    pub cause: Cause,
    /// The message of the panic that led to the ending, or the words of an imported ending with no
    /// cause. It may be empty.
    pub detail: String,
}

impl Ending {
    /// The ending that is printed as these words.
    pub(crate) fn from_words(words: &str) -> Ending {
        let with_detail = || {
            let (cause, detail) =
                words.split_once(", ").filter(|(_, detail)| !detail.is_empty())?;
            Some((Cause::from_words(cause)?, detail))
        };
        let whole = Cause::from_words(words).map(|cause| (cause, ""));
        let (cause, detail) = whole.or_else(with_detail).unwrap_or((Cause::default(), words));
        Ending { cause, detail: detail.to_owned() }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ending { cause: Cause(0), detail } => f.write_str(detail),
            Ending { cause, detail } if detail.is_empty() => cause.fmt(f),
            Ending { cause, detail } => write!(f, "{cause}, {detail}"),
        }
    }
}

/// One run of one program. No two in a trace have the same `pid`.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Process {
    /// The process's id; a made-up one if another process of the trace had the real one.
    pub pid: Id,
    /// The process's name, which may be empty.
    pub name: String,
    /// Why the process ended, if that was recorded.
    pub ending: Option<Ending>,
    /// The id of the run, which is equal in all files that hold a part of it. Zero if there are no
    /// others.
    pub origin: u64,
    /// One moment of the run, by which the files that hold its parts are aligned exactly.
    pub anchor: Nanos,
    /// The logical processors of the process's machine.
    pub cpus: Vec<Cpu>,
    /// What could not be measured, and why.
    pub missing: BTreeMap<String, String>,
    /// The name of the process's machine, which may be empty.
    pub host: String,
    /// How the program was started, if it has told that.
    pub launch: Option<Launch>,
    /// The process's rank in a distributed job.
    pub rank: Option<u32>,
    /// Why the trace was kept. The triggers' times count from `anchor`, so they stay right when the
    /// process is moved in time.
    pub incident: Incident,
    /// The code that the stacks of the process's allocations may lie in, in the order of loading.
    pub modules: Vec<Module>,
}

impl Process {
    /// The program's command line and its build, in words.
    pub fn provenance(&self) -> Option<[(String, String); 2]> {
        let Launch { command, executable, stamp: (len, written) } = self.launch.as_ref()?;
        let words = command.iter().map(|word| shlex::try_quote(word).unwrap_or(word.into()));
        // The year 9999, past which no date can be printed.
        let written = UNIX_EPOCH + Duration::from_secs(*written.min(&253_402_300_799));
        let build = match len {
            0 => executable.clone(),
            _ => format!("{executable}, {len} bytes, of {}", humantime::format_rfc3339(written)),
        };
        Some([("command".into(), Vec::from_iter(words).join(" ")), ("build".into(), build)])
    }

    /// What is known of the process's machine, why the trace was kept, and what could not be
    /// measured, in words.
    pub fn facts(&self) -> impl Iterator<Item = (String, String)> {
        let cpus = (!self.cpus.is_empty()).then(|| ("CPUs".to_owned(), describe_cpus(&self.cpus)));
        let host = (!self.host.is_empty()).then(|| ("host".to_owned(), self.host.clone()));
        let Incident { triggers, unlisted, skipped } = &self.incident;
        let counts = [
            (unlisted, "further triggers", "in this trace"),
            (skipped, "skipped triggers", "before this trace came too often to be kept"),
        ];
        let counts = counts.into_iter().filter(|(count, ..)| **count > 0);
        let triggers = triggers.iter().map(|trigger| ("kept because".into(), trigger.to_string()));
        let incident = triggers
            .chain(counts.map(|(count, key, rest)| (key.into(), format!("{count} {rest}"))));
        cpus.into_iter().chain(host).chain(incident).chain(
            self.missing.iter().map(|(what, why)| (what.clone(), format!("not measured: {why}"))),
        )
    }
}

/// A thread. No two in a process have the same `tid`.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Thread {
    /// The index of the thread's process in [`Catalog::processes`].
    pub process: u32,
    /// The thread's id; a made-up one if an earlier thread had the real one.
    pub tid: Id,
    /// The thread's name, which may be empty.
    pub name: String,
}

/// An imported event that has no place in time, such as the name of a thread.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Metadata {
    /// The index of the event's thread in [`Catalog::threads`].
    pub thread: u32,
    /// The event's phase letter, or zero.
    pub phase: u8,
    /// The event's name, which may be empty.
    pub name: String,
    /// The event's other members as JSON, each after a comma.
    pub members: String,
}

/// A top-level member of an imported file. Its value is stored apart, and may be of any length.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Attachment {
    /// The member's key.
    pub key: String,
    /// The length of the member's value as JSON.
    pub len: u64,
    /// The CRC-32 of the member's value.
    pub checksum: u32,
}

/// The trace that another was cut from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Parent {
    /// An id that is equal in all files that were cut from one trace.
    pub id: u64,
    /// When that trace began, on the time axis of the cut.
    pub start: Nanos,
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
    /// The call stacks of samples. The first is empty, and a caller comes before its callees.
    pub stacks: Vec<Stack>,
    /// The styles of plots, by name.
    pub plots: BTreeMap<String, PlotStyle>,
    /// The Unix time, in nanoseconds, at which the trace's own time is zero, if it is known.
    pub epoch: Option<Nanos>,
    /// Whether every time is known to be a whole number of microseconds.
    pub is_in_whole_micros: bool,
    /// Imported events that have no place in time.
    pub metadata: Vec<Metadata>,
    /// Imported top-level members.
    pub attachments: Vec<Attachment>,
    /// If the trace is a whole import of a JSON file, the number of that file's events by phase.
    /// Otherwise empty.
    pub source_phases: BTreeMap<u8, u64>,
    /// The trace that `filter` or `split` first cut this one from.
    pub parent: Option<Parent>,
}

impl Default for Catalog {
    fn default() -> Catalog {
        Catalog {
            processes: Vec::new(),
            threads: Vec::new(),
            sites: vec![Site::default()],
            stacks: vec![Stack::default()],
            plots: BTreeMap::new(),
            epoch: None,
            is_in_whole_micros: false,
            metadata: Vec::new(),
            attachments: Vec::new(),
            source_phases: BTreeMap::new(),
            parent: None,
        }
    }
}

/// What stands for folded zones where their names are not known.
pub const FOLDED_ZONES: &str = "(folded zones)";

impl Catalog {
    /// What an event is called: its run-time name, the text of a message, or its site's name.
    #[inline]
    pub fn name<'a>(&'a self, event: &Event, extra: &'a [u8]) -> &'a str {
        match event.kind {
            Kind::Message => extra::text(extra).unwrap_or_default(),
            Kind::Gap if event.value == 0 && Missing::of(0, extra).on_all_threads => "not recorded",
            Kind::Gap => "dropped events",
            Kind::Folded => FOLDED_ZONES,
            _ => extra::name(extra).unwrap_or(&self.sites[event.site as usize].name),
        }
    }

    /// The triggers for which the trace was kept, on its time axis, each with the number of its process.
    pub fn triggers(&self) -> impl Iterator<Item = (u32, Trigger)> {
        (0..).zip(&self.processes).flat_map(|(number, process)| {
            process.incident.triggers.iter().map(move |trigger| {
                let start = process.anchor.saturating_add(trigger.start);
                let start = start.clamp(-Event::MAX_TIME, Event::MAX_TIME);
                let duration = trigger.duration.clamp(0, Event::MAX_TIME - start);
                (number, Trigger { start, duration, ..trigger.clone() })
            })
        })
    }

    /// The process that a thread belongs to.
    pub(crate) fn process_of(&self, thread: u32) -> &Process {
        &self.processes[self.threads[thread as usize].process as usize]
    }

    /// The index in [`Catalog::processes`] of the process that a thread belongs to.
    #[inline]
    pub(crate) fn process_number(&self, thread: u32) -> u32 {
        self.threads[thread as usize].process
    }

    /// Whether any process has told where its code lies, as it does for the call stacks of its events.
    pub(crate) fn has_call_stacks(&self) -> bool {
        self.processes
            .iter()
            .flat_map(|process| &process.modules)
            .any(|module| !module.is_sampled())
    }

    /// The sites of a sample's functions, the innermost first.
    pub(crate) fn stack_frames(&self, stack: u64) -> impl Iterator<Item = u32> {
        let entry = |number: u64| self.stacks.get(number as usize).filter(|_| number != 0);
        std::iter::successors(entry(stack), move |stack| entry(stack.caller.into()))
            .map(|stack| stack.site)
    }

    /// The names of a sample's functions, the outermost first. Past [`MAX_SPELLED`], a mark stands
    /// for the outer ones.
    pub(crate) fn spelled_stack(&self, stack: u64) -> Vec<&str> {
        let sites = self.stack_frames(stack).take(MAX_SPELLED + 1);
        let mut names: Vec<_> = sites.map(|site| &*self.sites[site as usize].name).collect();
        names.iter_mut().skip(MAX_SPELLED).for_each(|name| *name = CUT_STACK);
        names.reverse();
        names
    }

    /// What to call a thread.
    pub fn thread_label(&self, thread: u32) -> String {
        let Thread { name, tid, .. } = &self.threads[thread as usize];
        if name.is_empty() { format!("thread {tid}") } else { name.clone() }
    }

    /// An event's category, or nothing.
    pub fn category(&self, event: &Event) -> &str {
        &self.sites[event.site as usize].category
    }

    /// The processes, and the threads, whose names need an event of their own in JSON.
    pub(crate) fn unstated_names(&self) -> impl Iterator<Item = (&Process, Option<usize>)> {
        let mut stated = (vec![false; self.processes.len()], vec![false; self.threads.len()]);
        for Metadata { thread, name, .. } in
            self.metadata.iter().filter(|event| event.phase == b'M')
        {
            stated.0[self.threads[*thread as usize].process as usize] |= name == "process_name";
            stated.1[*thread as usize] |= name == "thread_name";
        }
        // Perfetto counts an empty name as an error, and takes an id that is text for one.
        let is_news =
            |name: &str, id: &Id| !name.is_empty() && !matches!(id, Id::Text(text) if text == name);
        let processes =
            self.processes.iter().zip(stated.0).filter(move |(process, is_stated)| {
                !is_stated && is_news(&process.name, &process.pid)
            });
        let threads = self.threads.iter().enumerate().filter(move |(number, thread)| {
            !stated.1[*number] && is_news(&thread.name, &thread.tid)
        });
        let threads = threads
            .map(|(number, thread)| (&self.processes[thread.process as usize], Some(number)));
        processes.map(|(process, _)| (process, None)).chain(threads)
    }

    /// Whether every index within the catalog is in range, which one read from a file need not be.
    pub(crate) fn is_sound(&self) -> bool {
        !self.sites.is_empty()
            && !self.stacks.is_empty()
            && (self.stacks.iter().zip(0..)).all(|(stack, number)| {
                stack.caller < number.max(1) && (stack.site as usize) < self.sites.len()
            })
            && self.threads.iter().all(|thread| (thread.process as usize) < self.processes.len())
            && self.metadata.iter().all(|event| (event.thread as usize) < self.threads.len())
            && (self
                .processes
                .iter()
                .map(|process| process.anchor)
                .chain(self.epoch)
                .chain(self.parent.map(|parent| parent.start)))
            .all(Event::is_valid_time)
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
pub(crate) fn unit_name(unit: Unit) -> &'static str {
    UNITS.iter().find(|(known, _)| *known == unit).map_or("", |(_, name)| name)
}

/// What the levels of messages are called, by [`Event::value`].
pub(crate) const LEVELS: [&str; 8] =
    ["info", "trace", "debug", "warn", "error", "panic", "fault", "trigger"];

/// The most stack frames that are spelled out. Where each line spells out a whole path, an endless
/// recursion would otherwise take space by the square of its depth.
pub(crate) const MAX_SPELLED: usize = 512;
pub(crate) const CUT_STACK: &str = "(outer calls)";

/// Ids that are made up begin above any that Linux hands out.
pub(crate) const FIRST_MADE_UP_ID: i64 = 5_000_001;
/// An id grows by this each time that the system reuses it. Waits name their wakers by the system's ids, which
/// can so be found again, also in an export.
pub(crate) const REUSED_ID_STEP: i64 = 10_000_000;

fn describe_cpus(cpus: &[Cpu]) -> String {
    let distinct = |depth: usize| {
        let places: BTreeSet<_> =
            cpus.iter().map(|cpu| [cpu.package, cpu.die, cpu.core][..depth].to_vec()).collect();
        places.len()
    };
    format!(
        "packages {}, dies {}, cores {}, threads {}",
        distinct(1),
        distinct(2),
        distinct(3),
        cpus.len()
    )
}

/// Whether a plot sample is a further key of an imported counter, whose first sample holds the
/// whole event.
pub(crate) fn is_further_key(extra: &[u8]) -> bool {
    extra::name(extra).is_some() && extra::entries(extra).count() == 1
}

/// The phase that an event has in JSON, or zero if it has none. A span's end has `e`, and a flow's
/// `f`.
pub fn phase(event: &Event) -> u8 {
    match event.kind {
        Kind::Other if (event.value as u8).is_ascii_graphic() => event.value as u8,
        kind => kind.traits().phases.first().copied().unwrap_or(0),
    }
}
