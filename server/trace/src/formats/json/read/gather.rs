//! Gives the events of all blocks one catalog, and hands them to the sorters.

use std::hash::BuildHasher;

use anyhow::{Result, ensure};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use tickscope_wire::extra::{self, Entry, Sink};

use super::events::ParsedBlock;
use crate::import::{Binding, FlowPoint, Flows, Sorter};
use crate::model::catalog::{FIRST_MADE_UP_ID, Id, Metadata, Process, Site, Thread, phase};
use crate::model::json::scan;
use crate::{Batch, Catalog, Event, Flags, Kind, Nanos};

const MAX_THREADS: usize = 1_000_000;
/// The most bytes of events that wait at time zero.
const MAX_HELD: usize = 32 << 20;
const FAR_FROM_ZERO: Nanos = 60_000_000_000;
/// Past this many bytes of sites, an event with a new name carries that name itself.
const SHARED_NAMES: usize = 12 << 20;
/// The most bytes that the catalog may hold.
const MAX_CATALOG: usize = 48 << 20;
/// Past this many events without a time, one that repeats another is left out.
const REPEATED_METADATA: usize = 50_000;

pub(crate) struct Gatherer {
    pub catalog: Catalog,
    pub whole: Sorter,
    /// Beginnings and ends, which are paired once they are in order.
    pub halves: Sorter,
    pub flows: Flows,
    /// Copies of the events that hold V8's profiles.
    pub profiles: Sorter,
    /// The threads that have samples.
    pub sampled: FxHashSet<u32>,
    /// The catalog's number for each stack that an exported wait may name.
    pub exported_stacks: FxHashMap<u64, u32>,
    /// The number of events so far, and the times that they span.
    pub events: u64,
    pub start: Nanos,
    pub end: Nanos,
    /// Events that should have a time, and have none.
    pub timeless: u64,
    /// Events with a time that no trace can hold.
    pub out_of_range: u64,
    /// The machine that the next threads are on. Zero is the one that took the trace.
    pub machine: u64,
    /// Zones of no length and points of flows at time zero. They may have no time at all.
    at_zero: (Batch, Vec<Option<FlowPoint>>),
    /// The sites by all their parts as one key. Comparing the parts apart takes some processors 100 ns for each that
    /// is empty, since its pointer leads nowhere.
    sites: FxHashMap<Box<[u8]>, u32>,
    site_key: Vec<u8>,
    processes: FxHashMap<(u64, Id), u32>,
    pids: FxHashSet<Id>,
    threads: FxHashMap<(u32, Id), u32>,
    metadata_seen: FxHashSet<u64>,
    site_bytes: usize,
    other_bytes: usize,
}

impl Gatherer {
    pub(crate) fn new(sort_budget: usize) -> Gatherer {
        let mut gatherer = Gatherer {
            catalog: Catalog { is_in_whole_micros: true, sites: Vec::new(), ..Catalog::default() },
            whole: Sorter::new(sort_budget / 2),
            exported_stacks: FxHashMap::default(),
            halves: Sorter::new(sort_budget / 2),
            flows: Flows::new(sort_budget / 4),
            profiles: Sorter::new(sort_budget / 8),
            sampled: FxHashSet::default(),
            events: 0,
            start: Nanos::MAX,
            end: Nanos::MIN,
            timeless: 0,
            out_of_range: 0,
            machine: 0,
            at_zero: Default::default(),
            sites: FxHashMap::default(),
            site_key: Vec::new(),
            pids: FxHashSet::default(),
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            metadata_seen: FxHashSet::default(),
            site_bytes: 0,
            other_bytes: 0,
        };
        gatherer.site(&Site::default(), true);
        gatherer
    }

    pub(crate) fn add(&mut self, parsed: ParsedBlock) -> Result<()> {
        let ParsedBlock { batch, flow_points, sites, threads, metadata, phases, .. } = parsed;
        self.out_of_range += parsed.out_of_range.len() as u64;
        for (phase, count) in (0..).zip(phases).filter(|&(_, count)| count > 0) {
            *self.catalog.source_phases.entry(phase).or_default() += u64::from(count);
        }
        let threads: Vec<_> = threads.into_iter().map(|(pid, tid)| self.thread(pid, tid)).collect();
        for event in metadata {
            self.add_metadata(Metadata { thread: threads[event.thread as usize], ..event });
        }
        let mut numbers = vec![None; sites.len()];
        let mut flow_points = flow_points.into_iter().peekable();
        for (place, (event, extra)) in batch.iter().enumerate() {
            let point = flow_points.next_if(|&(at, _)| at == place).map(|(_, point)| point);
            let (site, number) = (&sites[event.site as usize], &mut numbers[event.site as usize]);
            if number.is_none() {
                let is_needed = matches!(event.kind, Kind::Plot | Kind::Frame);
                *number = self.site(site, is_needed || extra::name(extra).is_some());
            }
            let event = Event { thread: threads[event.thread as usize], ..*event };
            match *number {
                Some(site) => self.push_or_hold(Event { site, ..event }, extra, point)?,
                None => {
                    let site =
                        self.site(&Site { name: String::new(), ..site.clone() }, true).unwrap_or(0);
                    let name = Entry::Name(&sites[event.site as usize].name).to_vec();
                    self.push_or_hold(Event { site, ..event }, &[&name, extra].concat(), point)?;
                }
            }
        }
        self.check_limits()
    }

    #[inline(always)]
    fn push_or_hold(&mut self, event: Event, extra: &[u8], point: Option<FlowPoint>) -> Result<()> {
        let (held, points) = &mut self.at_zero;
        if event.start != 0
            || event.duration != 0
            || event.flags.any(Flags::OPEN)
            || event.kind != Kind::Zone && point.is_none()
            || held.extras.len() + 100 * points.len() > MAX_HELD
        {
            return self.push(event, extra, point);
        }
        held.push(event, extra);
        points.push(point);
        Ok(())
    }

    /// Adds the events at time zero, once all others have come. If the trace lies far from there, zero is what
    /// their producer wrote for a time that it did not know. They are then left out, and this returns their number.
    pub(crate) fn settle_time_zero(&mut self) -> Result<usize> {
        let (held, points) = std::mem::take(&mut self.at_zero);
        if self.events > 0
            && self.start > FAR_FROM_ZERO.max((self.end - self.start).saturating_mul(100))
        {
            for event in &held.events {
                self.catalog
                    .source_phases
                    .entry(phase(event))
                    .and_modify(|count| *count = count.saturating_sub(1));
            }
            return Ok(points.len());
        }
        held.iter()
            .zip(points)
            .try_for_each(|((event, extra), point)| self.push(*event, extra, point))
            .map(|()| 0)
    }

    pub(crate) fn check_limits(&self) -> Result<()> {
        ensure!(
            self.catalog.threads.len() <= MAX_THREADS,
            "it has more than the limit of {MAX_THREADS} threads"
        );
        ensure!(
            self.site_bytes + self.other_bytes <= MAX_CATALOG,
            "its counters, categories, threads and events without a time are past the limit of {} MiB",
            MAX_CATALOG >> 20
        );
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        event: Event,
        extra: &[u8],
        point: Option<FlowPoint>,
    ) -> Result<()> {
        (self.start, self.end) = (self.start.min(event.start), self.end.max(event.end()));
        self.events += 1;
        if self.catalog.is_in_whole_micros {
            self.catalog.is_in_whole_micros = event.start % 1000 == 0 && event.duration % 1000 == 0;
        }
        if let Some(point) = point {
            self.flows.push(point, event, extra)?;
            if point.binding != Binding::Carrier {
                return Ok(());
            }
        }
        if event.kind == Kind::Other && event.value == u64::from(b'P') {
            self.profiles.push(event, extra)?;
        }
        let is_half = event.flags.any(Flags::OPEN);
        if is_half { self.halves.push(event, extra) } else { self.whole.push(event, extra) }
    }

    pub(crate) fn add_sample(&mut self, thread: u32, start: Nanos, stack: u32) -> Result<()> {
        self.sampled.insert(thread);
        let (kind, site) = (Kind::Sample, self.catalog.stacks[stack as usize].site);
        let sample = Event { kind, start, thread, site, value: stack.into(), ..Event::default() };
        self.push(sample, &[], None)
    }

    /// The number of a site. A new one gets none if there are many, unless it `is_needed`.
    pub(crate) fn site(&mut self, site: &Site, is_needed: bool) -> Option<u32> {
        let Site { name, category, file, line, color } = site;
        self.site_key.clear();
        for text in [name, category, file] {
            self.site_key.put_text(text);
        }
        [*line, color.map_or(0, |color| !color)]
            .map(u32::to_le_bytes)
            .iter()
            .for_each(|it| self.site_key.put(it));
        let known = self.sites.get(&*self.site_key).copied();
        let texts = site.name.len() + site.category.len() + site.file.len();
        let bytes = self.site_bytes + size_of::<Site>() + texts;
        if known.is_some() || bytes > SHARED_NAMES && !is_needed {
            return known;
        }
        let number = self.catalog.sites.len() as u32;
        self.site_bytes = bytes;
        self.sites.insert(self.site_key[..].into(), number);
        self.catalog.sites.push(site.clone());
        Some(number)
    }

    /// A producer that has text for an id means it as the name.
    fn name_of(&mut self, id: &Id) -> String {
        let name = if let Id::Text(text) = id { text.clone() } else { String::new() };
        self.other_bytes += 3 * name.len();
        name
    }

    pub(crate) fn thread(&mut self, pid: Id, tid: Id) -> u32 {
        let key = (if pid == Id::Missing { 0 } else { self.machine }, pid);
        let process = self.processes.get(&key).copied().unwrap_or_else(|| {
            let (name, mut pid) = (self.name_of(&key.1), key.1.clone());
            // Processes of two machines may have one id.
            let mut made_up = FIRST_MADE_UP_ID + self.pids.len() as i64;
            while !self.pids.insert(pid.clone()) {
                (pid, made_up) = (Id::Number(made_up), made_up + 1);
            }
            let host = if key.0 == 0 { String::new() } else { format!("machine {}", key.0) };
            self.catalog.processes.push(Process { pid, name, host, ..Process::default() });
            *self.processes.entry(key).or_insert(self.catalog.processes.len() as u32 - 1)
        });
        self.thread_in(process, tid)
    }

    pub(crate) fn thread_in(&mut self, process: u32, tid: Id) -> u32 {
        let key = (process, tid);
        self.threads.get(&key).copied().unwrap_or_else(|| {
            let name = self.name_of(&key.1);
            self.catalog.threads.push(Thread { process, tid: key.1.clone(), name });
            *self.threads.entry(key).or_insert(self.catalog.threads.len() as u32 - 1)
        })
    }

    fn add_metadata(&mut self, event: Metadata) {
        self.timeless += u64::from(event.phase != b'M');
        let Catalog { processes, threads, metadata, .. } = &mut self.catalog;
        let thread = &mut threads[event.thread as usize];
        let named = match (event.phase, &*event.name) {
            (b'M', "thread_name") => Some(&mut thread.name),
            (b'M', "process_name") => Some(&mut processes[thread.process as usize].name),
            _ => None,
        };
        if let Some(named) = named {
            let args = scan::member(&event.members, "args")
                .map(String::from_utf8_lossy)
                .unwrap_or_default();
            match scan::member(&args, "name").map(scan::decode).unwrap_or_default() {
                // An empty name says nothing, and Perfetto counts it as an error.
                name if name.is_empty() => return,
                name => *named = name.into_owned(),
            }
        }
        if self.metadata_seen.insert(FxBuildHasher.hash_one(&event))
            || metadata.len() < REPEATED_METADATA
        {
            // Every thread may have its name, which the limit on threads covers.
            let allowance = if event.name == "thread_name" && metadata.len() < threads.len() * 2 {
                200
            } else {
                0
            };
            let bytes = size_of::<Metadata>() + event.name.len() + event.members.len();
            self.other_bytes += bytes.saturating_sub(allowance);
            metadata.push(event);
        }
    }
}
