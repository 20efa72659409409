//! What each track's descriptor says, and where its events belong in the catalog.

use std::rc::Rc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use crate::formats::json::Gatherer;
use crate::formats::perfetto::schema::{counter, process, thread, track};
use crate::formats::perfetto::wire::{self, Decoded};
use crate::model::catalog::{Id, PlotStyle, Site, Unit};

/// The most tracks of threads, processes and counters. It leaves room for as many threads as JSON may have.
const MAX_LASTING: usize = 2_500_000;
/// A trace may have a track for every async operation. Those that were not used while this many bytes of
/// others came are forgotten, and then belong to no process.
const RECENT_WEIGHT: usize = 16 << 20;
/// The most tracks whose events wait for the end of the file to learn where they belong.
const MAX_LATE: usize = 100_000;
/// In a trace without threads, up to this many tracks are taken for threads.
const MAX_TAKEN_FOR_THREADS: usize = 1000;
const MAX_ANCESTORS: usize = 100;
const MAX_NAME: usize = 256;

/// Where the slices of a track go. Each number is a thread of the catalog.
#[derive(Clone)]
pub(super) enum Destination {
    /// The slices are zones of this thread.
    Thread(u32),
    /// The slices are spans, on a track of this name.
    Async(u32, Rc<str>),
    /// Their place is not known yet. This is the track's number among the late ones.
    Late(u32),
}

pub(super) struct Counter {
    /// One of the types that the format has built in, or zero.
    pub kind: u64,
    pub multiplier: f64,
    pub is_incremental: bool,
    parent: u64,
    site: Site,
    unit: Unit,
    /// The thread and the site of the counter's plot, once it has a sample.
    plot: Option<(u32, u32)>,
}

enum Lasting {
    Thread(u32),
    /// A process's track, with the thread that stands for the process as a whole.
    Process(u32),
    Counter(Box<Counter>),
}

#[derive(Clone)]
struct Plain {
    parent: u64,
    name: Rc<str>,
}

#[derive(Default)]
pub(super) struct Tracks {
    lasting: FxHashMap<u64, Lasting>,
    recent: FxHashMap<u64, Plain>,
    older: FxHashMap<u64, Plain>,
    recent_weight: usize,
    late: FxHashMap<u64, u32>,
    /// Whether the writer tells threads from other tracks.
    pub has_threads: bool,
    /// Whether the writer is tickscope, whose tracks of one name are one.
    pub is_ours: bool,
    /// The track that each name of a plot belongs to in each process.
    plots: FxHashMap<(u32, String), u64>,
}

impl Tracks {
    /// Takes a `TrackDescriptor`. Returns the pid and the tid, if it is a thread's.
    pub(super) fn describe(
        &mut self,
        mut message: &[u8],
        gatherer: &mut Gatherer,
    ) -> Decoded<Option<(i64, i64)>> {
        let (mut uuid, mut parent, mut name) = (0, 0, "".into());
        let [mut of_process, mut of_thread, mut of_counter] = [None; 3];
        while let Some((number, field)) = wire::next_field(&mut message)? {
            match number {
                track::UUID => uuid = field.number()?,
                track::PARENT => parent = field.number()?,
                track::NAME | track::STATIC_NAME | track::ATRACE_NAME => name = field.text()?,
                track::PROCESS => of_process = Some(field.bytes()?),
                track::THREAD => of_thread = Some(field.bytes()?),
                track::COUNTER => of_counter = Some(field.bytes()?),
                _ => {}
            }
        }
        let (name, mut ids) = (shortened(&name), None);
        let lasting = if let Some(message) = of_thread {
            let (thread, pid, tid) = describe_thread(message, name, gatherer)?;
            (ids, self.has_threads) = (Some((pid, tid)), true);
            Lasting::Thread(thread)
        } else if let Some(message) = of_process {
            Lasting::Process(describe_process(message, name, gatherer)?)
        } else if let Some(message) = of_counter {
            Lasting::Counter(Box::new(decode_counter(message, parent, name)?))
        } else {
            let known = self.plain(uuid).filter(|_| name.is_empty());
            self.remember(uuid, Plain { parent, name: known.map_or(name.into(), |it| it.name) });
            return Ok(None);
        };
        self.lasting.insert(uuid, lasting);
        Ok(ids)
    }

    #[inline]
    pub(super) fn check_limit(&self) -> Result<()> {
        ensure!(
            self.lasting.len() <= MAX_LASTING,
            "it has more than the limit of {MAX_LASTING} threads, processes and counters"
        );
        Ok(())
    }

    fn remember(&mut self, uuid: u64, track: Plain) {
        let weight = 100 + track.name.len();
        if self.recent.insert(uuid, track).is_none() {
            self.recent_weight += weight;
        }
        if self.recent_weight > RECENT_WEIGHT {
            (self.older, self.recent_weight) = (std::mem::take(&mut self.recent), 0);
        }
    }

    fn plain(&mut self, uuid: u64) -> Option<Plain> {
        self.recent.get(&uuid).cloned().or_else(|| {
            self.older.remove(&uuid).inspect(|track| self.remember(uuid, track.clone()))
        })
    }

    /// A track's name behind those of the tracks above it, up to a thread's or a process's.
    fn path(&mut self, mut parent: u64, mut name: Rc<str>) -> Rc<str> {
        for _ in 0..MAX_ANCESTORS {
            let Some(above) =
                (!self.is_ours && name.len() < MAX_NAME).then(|| self.plain(parent)).flatten()
            else {
                break;
            };
            name = match (&*above.name, &*name) {
                ("", _) => name,
                (_, "") => above.name,
                (outer, inner) => format!("{outer} / {inner}").into(),
            };
            parent = above.parent;
        }
        name
    }

    /// The thread that a track lies under, or the one that stands for its process or for the whole trace.
    /// `None` if a descriptor on the way has not come.
    fn owner(&mut self, mut uuid: u64, gatherer: &mut Gatherer) -> Option<u32> {
        for _ in 0..MAX_ANCESTORS {
            uuid = match self.lasting.get(&uuid) {
                Some(Lasting::Thread(thread) | Lasting::Process(thread)) => return Some(*thread),
                Some(Lasting::Counter(counter)) => counter.parent,
                None if uuid == 0 => break,
                None => self.plain(uuid)?.parent,
            };
        }
        Some(whole_trace(gatherer))
    }

    #[inline]
    pub(super) fn place(&mut self, uuid: u64, gatherer: &mut Gatherer) -> Destination {
        // The beginning and the end of a slice must be placed alike.
        if let Some(&late) = self.late.get(&uuid) {
            return Destination::Late(late);
        }
        if let Some(&Lasting::Thread(thread)) = self.lasting.get(&uuid) {
            return Destination::Thread(thread);
        }
        let is_known = self.has_threads && self.owner(uuid, gatherer).is_some();
        if is_known || self.late.len() >= MAX_LATE {
            return self.place_now(uuid, false, gatherer);
        }
        let number = self.late.len() as u32;
        Destination::Late(*self.late.entry(uuid).or_insert(number))
    }

    fn place_now(&mut self, uuid: u64, is_thread: bool, gatherer: &mut Gatherer) -> Destination {
        if let Some(&Lasting::Thread(thread)) = self.lasting.get(&uuid) {
            return Destination::Thread(thread);
        }
        let owner = self.owner(uuid, gatherer).unwrap_or_else(|| whole_trace(gatherer));
        let name =
            self.plain(uuid).map(|track| self.path(track.parent, track.name)).unwrap_or_default();
        if !is_thread {
            return Destination::Async(owner, name);
        }
        let (process, tid) = (gatherer.catalog.process_number(owner), self.late[&uuid] + 1);
        let thread = gatherer.thread_in(process, Id::Number(tid.into()));
        gatherer.catalog.threads[thread as usize].name = name.to_string();
        Destination::Thread(thread)
    }

    /// The uuid and the place of each late track, now that all descriptors have come.
    pub(super) fn place_late(&mut self, gatherer: &mut Gatherer) -> Vec<(u64, Destination)> {
        let mut late: Vec<_> = self.late.iter().map(|(uuid, number)| (*number, *uuid)).collect();
        late.sort_unstable();
        let are_threads = !self.has_threads && late.len() <= MAX_TAKEN_FOR_THREADS;
        late.iter().map(|&(_, uuid)| (uuid, self.place_now(uuid, are_threads, gatherer))).collect()
    }

    #[inline]
    pub(super) fn counter(&mut self, uuid: u64) -> Option<&mut Counter> {
        let Lasting::Counter(counter) = self.lasting.get_mut(&uuid)? else { return None };
        Some(counter)
    }

    /// The thread and the site of a counter's samples.
    pub(super) fn plot(&mut self, uuid: u64, gatherer: &mut Gatherer) -> Option<(u32, u32)> {
        if let Some(plot) = self.counter(uuid)?.plot {
            return Some(plot);
        }
        let thread = self.owner(uuid, gatherer).unwrap_or_else(|| whole_trace(gatherer));
        let Counter { parent, ref site, unit, .. } = *self.counter(uuid)?;
        let mut site = site.clone();
        // Plots are known by process and name, so two tracks of one process need two names.
        if !self.is_ours {
            let owner = &gatherer.catalog.threads[thread as usize];
            site.name = self.path(parent, site.name.into()).to_string();
            if owner.tid != Id::Missing {
                site.name = format!("{} / {}", gatherer.catalog.thread_label(thread), site.name);
            }
            if *self.plots.entry((owner.process, site.name.clone())).or_insert(uuid) != uuid {
                site.name = format!("{} #{uuid}", site.name);
            }
        }
        let site = plot_site(&site, unit, gatherer);
        Some(*self.counter(uuid)?.plot.insert((thread, site)))
    }
}

/// The site of a counter, whose values hold until the next.
pub(super) fn plot_site(site: &Site, unit: Unit, gatherer: &mut Gatherer) -> u32 {
    if !gatherer.catalog.plots.contains_key(&site.name) {
        let style = PlotStyle { unit, step: true, ..PlotStyle::default() };
        gatherer.catalog.plots.insert(site.name.clone(), style);
    }
    gatherer.site(site, true).unwrap_or(0)
}

fn whole_trace(gatherer: &mut Gatherer) -> u32 {
    gatherer.thread(Id::Missing, Id::Missing)
}

pub(super) fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME)]
}

/// Takes a `ThreadDescriptor`. Returns the thread's number, its pid and its tid.
pub(super) fn describe_thread(
    message: &[u8],
    track_name: &str,
    gatherer: &mut Gatherer,
) -> Decoded<(u32, i64, i64)> {
    let id = |field| wire::find_number(message, field).map(u64::cast_signed);
    let (pid, tid) = (id(thread::PID)?, id(thread::TID)?);
    let thread = gatherer.thread(Id::Number(pid), Id::Number(tid));
    let name = &mut gatherer.catalog.threads[thread as usize].name;
    rename(name, &wire::find_text(message, thread::NAME)?, track_name);
    Ok((thread, pid, tid))
}

/// Takes a `ProcessDescriptor`. Returns the thread that stands for the process as a whole.
pub(super) fn describe_process(
    message: &[u8],
    track_name: &str,
    gatherer: &mut Gatherer,
) -> Decoded<u32> {
    let pid = wire::find_number(message, process::PID)?.cast_signed();
    let thread = gatherer.thread(Id::Number(pid), Id::Missing);
    let command = wire::next_of(&mut &*message, process::COMMAND_LINE)?;
    let command = command.map_or(Ok("".into()), wire::Field::text)?;
    let catalog = &mut gatherer.catalog;
    let name = &mut catalog.processes[catalog.threads[thread as usize].process as usize].name;
    let fallback = if track_name.is_empty() { &command } else { track_name };
    rename(name, &wire::find_text(message, process::NAME)?, fallback);
    Ok(thread)
}

/// Sets a name. One that is `stated` replaces the old name, and `fallback` only an empty one.
pub(super) fn rename(name: &mut String, stated: &str, fallback: &str) {
    if !stated.is_empty() || name.is_empty() {
        shortened(if stated.is_empty() { fallback } else { stated }).clone_into(name);
    }
}

fn decode_counter(message: &[u8], parent: u64, name: &str) -> Decoded<Counter> {
    let number = |field| wire::find_number(message, field);
    let kind = number(counter::TYPE)?;
    let name = match (name, kind) {
        ("", counter::THREAD_TIME) => "thread_time",
        ("", counter::INSTRUCTIONS) => "thread_instruction_count",
        _ => name,
    };
    let unit = match (number(counter::UNIT)?, kind) {
        (counter::NANOSECONDS, _) | (_, counter::THREAD_TIME) => Unit::Nanoseconds,
        (counter::BYTES, _) => Unit::Bytes,
        _ => Unit::Number,
    };
    let category = shortened(&wire::find_text(message, counter::CATEGORIES)?).to_owned();
    let name = match (unit, shortened(&wire::find_text(message, counter::UNIT_NAME)?)) {
        (Unit::Number, unit) if !unit.is_empty() => format!("{name} ({unit})"),
        _ => name.to_owned(),
    };
    let multiplier = number(counter::MULTIPLIER)?.cast_signed();
    Ok(Counter {
        kind,
        multiplier: if multiplier == 0 { 1.0 } else { multiplier as f64 },
        is_incremental: number(counter::IS_INCREMENTAL)? != 0,
        parent,
        site: Site { name, category, ..Site::default() },
        unit,
        plot: None,
    })
}
