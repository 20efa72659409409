//! Gathers the programs of a file into one catalog, on one time axis.

use std::hash::Hash;

use bincode::{Decode, Encode};
use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::columns::Section;
use tickscope_wire::meta::{Definition, PARAMETERS_MARK, Program};

use crate::model::catalog::{FIRST_MADE_UP_ID, Id, Process, REUSED_ID_STEP, Site, Stack, Thread};
use crate::model::gpu;
use crate::{Catalog, Event, Flags, Kind, Nanos};

/// The most executables and libraries that are known of one process.
const MAX_MODULES: usize = 8192;

/// The trace's numbers for one program's sites. Zero stands for a site that it has not defined.
#[derive(Clone, Default, Encode, Decode)]
struct SiteNumbers {
    /// The sites with low numbers. A program counts its sites up from one, so nearly all are here.
    low: Vec<u32>,
    high: FxHashMap<u32, u32>,
}

impl SiteNumbers {
    const LOW: u32 = 1 << 14;

    #[inline(always)]
    fn get(&self, own: u32) -> u32 {
        *self.low.get(own as usize).or_else(|| self.high.get(&own)).unwrap_or(&0)
    }

    fn translate(&self, sites: &mut [u32]) {
        let low = &self.low[..];
        for site in sites {
            *site = low.get(*site as usize).copied().unwrap_or_else(|| self.get(*site));
        }
    }

    fn insert(&mut self, own: u32, site: u32) {
        if own < Self::LOW {
            self.low.resize(self.low.len().max(own as usize + 1), 0);
            self.low[own as usize] = site;
        } else {
            self.high.insert(own, site);
        }
    }

    fn values(&self) -> impl Iterator<Item = &u32> {
        self.low.iter().chain(self.high.values())
    }
}

/// How the numbers and times in one program's chunks become those of the trace.
#[derive(Clone, Default, Encode, Decode)]
pub(crate) struct StreamMapping {
    pub id: u64,
    pub process: u32,
    /// What is added to the stream's times to put them on the trace's axis.
    pub offset: Nanos,
    sites: SiteNumbers,
    /// The sites that stand for some of those on a device's track, where they have the category of a device's work.
    device_sites: FxHashMap<u32, u32>,
    threads: FxHashMap<u32, u32>,
    pub stacks: FxHashMap<u32, u32>,
    is_sampled: bool,
    /// The thread and time of the panic that ended the program.
    pub fatal_panic: Option<(u32, Nanos)>,
    /// Whether an earlier file or collector has the stream's beginning.
    pub is_continued: bool,
    /// The number of the stream's first events chunk that belongs in this file.
    pub first_sequence: u64,
    /// The counts of sites and of threads, if the stream uses the catalog's own numbers and needs
    /// no translation.
    pub direct: Option<(u32, u32)>,
}

impl StreamMapping {
    pub(crate) fn is_sound(&self, catalog: &Catalog) -> bool {
        if let Some((sites, threads)) = self.direct {
            return sites as usize <= catalog.sites.len()
                && threads as usize <= catalog.threads.len();
        }
        (self.process as usize) < catalog.processes.len()
            && self
                .sites
                .values()
                .chain(self.device_sites.values())
                .all(|&site| (site as usize) < catalog.sites.len())
            && self.threads.values().all(|&thread| (thread as usize) < catalog.threads.len())
    }

    /// A time of this stream on the trace's axis, unless it is out of all range.
    pub(crate) fn time(&self, own: Nanos) -> Option<Nanos> {
        own.checked_add(self.offset).filter(|&time| Event::is_valid_time(time))
    }

    pub(crate) fn times(&self, [start, end]: [Nanos; 2]) -> Option<[Nanos; 2]> {
        Some([self.time(start)?, self.time(end)?])
    }

    /// The stream's own number for one of the trace's threads.
    pub(crate) fn own_thread(&self, thread: u32) -> Option<u32> {
        self.threads.iter().find(|(_, known)| **known == thread).map(|(own, _)| *own)
    }

    /// Does what [`StreamMapping::translate`] does for a section of cells, whose values are counts and
    /// refer to nothing.
    pub(crate) fn translate_cells(&self, section: &mut Section) -> Option<()> {
        let counts = std::mem::take(&mut section.values);
        self.translate(section).map(|()| section.values = counts)
    }

    /// Puts a section in the trace's terms, once the decoder has added the offset to its times. Returns
    /// `None` if the section makes no sense there.
    pub(crate) fn translate(&self, section: &mut Section) -> Option<()> {
        let Section { thread, kind, starts, ends, sites, flags, values, .. } = section;
        if let Some((site_count, thread_count)) = self.direct {
            let origins = if *kind == Kind::Flow { &values[..] } else { &[] };
            let is_sound = *thread < thread_count
                && sites.iter().fold(true, |is_sound, &site| is_sound & (site < site_count))
                && origins.iter().all(|&origin| origin < thread_count.into());
            return is_sound.then_some(());
        }
        // Unwinding ran these zones' guards, but their work never finished.
        if let Some((panicked, at)) = self.fatal_panic
            && (*kind, *thread) == (Kind::Zone, panicked)
            && let Some(at) = self.time(at)
        {
            let unwound = (0..flags.len()).filter(|&row| (starts[row]..ends[row]).contains(&at));
            unwound.for_each(|row| flags[row] = flags[row] | Flags::UNFINISHED);
        }
        let is_on_track = *kind == Kind::Zone && *thread & Event::TRACK != 0;
        *thread = *self.threads.get(thread)?;
        let renumber = |numbers: &FxHashMap<u32, u32>, own: u32| numbers.get(&own).copied();
        self.sites.translate(sites);
        if is_on_track {
            sites
                .iter_mut()
                .for_each(|site| *site = renumber(&self.device_sites, *site).unwrap_or(*site));
        }
        let referred = match *kind {
            kind if kind.has_stack() => Some((&self.stacks, 0)),
            Kind::Flow => Some((&self.threads, *thread)),
            _ => None,
        };
        if let Some((numbers, unknown)) = referred {
            values.resize(starts.len(), 0);
            for value in values {
                *value = renumber(numbers, *value as u32).unwrap_or(unknown).into();
            }
        }
        Some(())
    }
}

#[derive(Clone, Default)]
pub(crate) struct Names {
    pub catalog: Catalog,
    pub streams: Vec<StreamMapping>,
    by_id: FxHashMap<u64, usize>,
    /// The offset of each monotonic clock. Programs that share a clock share an offset, whatever
    /// the wall clock did between their starts.
    clocks: FxHashMap<String, Nanos>,
    /// The ids that are in use: of processes, and of the threads within a process.
    taken: FxHashSet<(Option<u32>, i64)>,
    /// How often each of those was reused.
    reuses: FxHashMap<(Option<u32>, i64), i64>,
    made_up: i64,
    /// The last system that each clock and real id was seen with.
    systems: FxHashMap<(String, u32), String>,
    /// The last process with each system and real id, and the last thread with each process and id.
    processes: FxHashMap<(String, u32), Shared>,
    threads: FxHashMap<(u32, u32), Shared>,
    /// The sites that are named after functions, with those functions' paths.
    functions: Vec<(u32, String)>,
}

/// The number of a process or a thread. The stream that the program sends and the stream of its
/// samples may each claim that number once.
#[derive(Clone, Copy)]
struct Shared {
    number: u32,
    is_claimed: [bool; 2],
}

/// The number of the process or thread that `key` stands for, or `new` if there is none left to
/// claim.
fn claim<Key: Hash + Eq>(
    known: &mut FxHashMap<Key, Shared>,
    key: Key,
    is_sampled: bool,
    new: usize,
) -> u32 {
    let fresh = Shared { number: new as u32, is_claimed: [false; 2] };
    let shared = known.entry(key).or_insert(fresh);
    if shared.is_claimed[usize::from(is_sampled)] {
        *shared = fresh;
    }
    shared.is_claimed[usize::from(is_sampled)] = true;
    shared.number
}

/// The length of the modules that two paths both begin with.
fn shared_modules(a: &str, b: &str) -> usize {
    let is_module = |part: &str| {
        part.ends_with("::") && !part.contains('<') && !part.starts_with(char::is_uppercase)
    };
    let pairs = a.split_inclusive("::").zip(b.split_inclusive("::"));
    pairs.take_while(|(a, b)| a == b && is_module(a)).map(|(module, _)| module.len()).sum()
}

impl Names {
    pub(crate) fn find(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// Adds a stream. Without a `program`, whose chunk was damaged, it is put at `first_time`.
    pub(crate) fn add(&mut self, id: u64, program: Option<&Program>, first_time: Nanos) -> usize {
        let offset = match program {
            Some(program) => self.offset(program),
            None => self.streams.first().map_or(first_time.saturating_neg(), |other| other.offset),
        };
        let unknown = Program::default();
        let system = self.system(program.unwrap_or(&unknown));
        let Program { pid, name, delivered, is_sampled, .. } = program.unwrap_or(&unknown).clone();
        let process =
            claim(&mut self.processes, (system, pid), is_sampled, self.catalog.processes.len());
        let is_continued =
            !is_sampled && program.is_none_or(|program| program.delivered.sequence > 0);
        let first_sequence = delivered.sequence;
        let stream = StreamMapping {
            id,
            process,
            offset,
            is_continued,
            first_sequence,
            is_sampled,
            ..StreamMapping::default()
        };
        let is_new = process as usize == self.catalog.processes.len();
        if is_new {
            let pid = self.unique(None, pid.into());
            self.catalog.processes.push(Process { pid, ..Process::default() });
        }
        if is_new || !is_sampled {
            let (process, anchor) = (
                &mut self.catalog.processes[process as usize],
                program.and_then(|program| stream.time(program.started)),
            );
            (process.name, (process.origin, process.anchor)) =
                (name, anchor.map_or((0, 0), |anchor| (id, anchor)));
        }
        self.by_id.insert(id, self.streams.len());
        self.streams.push(stream);
        self.streams.len() - 1
    }

    /// The system within which a program's process id is unique. An earlier SDK does not tell its
    /// namespace of ids, and so matches any.
    fn system(&mut self, program: &Program) -> String {
        let (own, clock) = (&program.boot_id, program.clock());
        let last = self.systems.entry((clock.to_owned(), program.pid)).or_insert(own.clone());
        if last != clock && own != clock {
            own.clone_into(last);
        }
        last.clone()
    }

    /// The names of a file that brings its own catalog, for stream zero.
    pub(crate) fn of(catalog: Catalog) -> Names {
        let direct = Some((catalog.sites.len() as u32, catalog.threads.len() as u32));
        let streams = vec![StreamMapping { direct, ..StreamMapping::default() }];
        Names { catalog, streams, by_id: [(0, 0)].into_iter().collect(), ..Names::default() }
    }

    fn offset(&mut self, program: &Program) -> Nanos {
        let wall = program.started_wall.clamp(0, Event::MAX_TIME);
        let by_wall =
            (wall - *self.catalog.epoch.get_or_insert(wall)).saturating_sub(program.started);
        match program.clock() {
            "" => by_wall,
            boot => *self.clocks.entry(boot.to_owned()).or_insert(by_wall),
        }
    }

    /// Takes `id`, or makes one up if it is in use or zero. Viewers merge tracks that share an id,
    /// and take zero for none.
    fn unique(&mut self, process: Option<u32>, real: i64) -> Id {
        let mut id = real;
        while id <= 0 || !self.taken.insert((process, id)) {
            if real <= 0 {
                (id, self.made_up) = (FIRST_MADE_UP_ID + self.made_up, self.made_up + 1);
            } else {
                let reuses = self.reuses.entry((process, real)).or_default();
                *reuses += 1;
                id = real + *reuses * REUSED_ID_STEP;
            }
        }
        Id::Number(id)
    }

    pub(crate) fn define(&mut self, stream: usize, definition: Definition) {
        let (stream, catalog) = (&mut self.streams[stream], &mut self.catalog);
        match definition {
            Definition::Site(id, site) => {
                if stream.sites.get(id) == 0 {
                    stream.sites.insert(id, catalog.sites.len() as u32);
                    catalog.sites.push(site);
                }
            }
            Definition::FunctionPath(id, path) => {
                self.functions.extend(Some((stream.sites.get(id), path)).filter(|it| it.0 != 0))
            }
            Definition::Plot(name, style) => drop(catalog.plots.insert(name, style)),
            // Each file of a rotated capture repeats the definitions.
            Definition::Stack(id, _) if stream.stacks.contains_key(&id) => {}
            Definition::Stack(id, Stack { caller, site }) => {
                let caller = stream.stacks.get(&caller).copied().unwrap_or(0);
                catalog.stacks.push(Stack { caller, site: stream.sites.get(site) });
                stream.stacks.insert(id, catalog.stacks.len() as u32 - 1);
            }
            // A program knows its name better than the kernel does.
            Definition::ProcessName(_)
                if stream.is_sampled
                    && catalog.processes[stream.process as usize].origin != stream.id => {}
            Definition::ProcessName(name) => catalog.processes[stream.process as usize].name = name,
            Definition::Cpus(cpus) => catalog.processes[stream.process as usize].cpus = cpus,
            Definition::Host(host) => catalog.processes[stream.process as usize].host = host,
            Definition::Launch(launch) => {
                catalog.processes[stream.process as usize].launch = Some(launch)
            }
            Definition::Incident(mut more) => {
                let process = &mut catalog.processes[stream.process as usize];
                for trigger in &mut more.triggers {
                    trigger.start = stream.time(trigger.start).unwrap_or_default() - process.anchor;
                }
                process.incident.add(more);
            }
            Definition::Module(module) => {
                let modules = &mut catalog.processes[stream.process as usize].modules;
                if modules.len() < MAX_MODULES && !modules.contains(&module) {
                    modules.push(module);
                }
            }
            Definition::Missing(what, why) => {
                drop(catalog.processes[stream.process as usize].missing.insert(what, why))
            }
        }
    }

    /// Renames the functions that share a name, each to as much of its path as differs. Overloads get their
    /// parameters too.
    pub(crate) fn tell_functions_apart(&mut self) {
        let (sites, mut by_name) = (&mut self.catalog.sites, FxHashMap::<_, Vec<_>>::default());
        for (site, path) in &self.functions {
            by_name.entry(sites[*site as usize].name.clone()).or_default().push((*site, &**path));
        }
        for functions in by_name.values().filter(|all| all.iter().any(|one| one.1 != all[0].1)) {
            let parts = |whole| str::split_once(whole, PARAMETERS_MARK).unwrap_or((whole, ""));
            let first = parts(functions[0].1).0;
            let shared =
                functions.iter().map(|(_, whole)| shared_modules(parts(whole).0, first)).min();
            let mut overloads = FxHashMap::<_, FxHashSet<_>>::default();
            for (path, parameters) in functions.iter().map(|(_, whole)| parts(whole)) {
                overloads.entry(path).or_default().insert(parameters);
            }
            for &(site, whole) in functions {
                let (path, parameters) = parts(whole);
                let parameters = if overloads[path].len() > 1 { parameters } else { "" };
                sites[site as usize].name = [&path[shared.unwrap_or(0)..], parameters].concat();
            }
        }
    }

    pub(crate) fn site(&self, stream: usize, own: u32) -> &Site {
        let StreamMapping { sites, direct, .. } = &self.streams[stream];
        &self.catalog.sites[direct.map_or(sites.get(own), |_| own) as usize]
    }

    /// Whether some zones are a device's. Those of a program's own tracks get a category that says so, since a cut or
    /// an export would not tell them from a thread's otherwise.
    pub(crate) fn are_on_device(&mut self, stream: usize, zones: &Section) -> bool {
        let Some(&first) = zones.sites.first() else { return false };
        let (known, sites) = (&mut self.streams[stream], &mut self.catalog.sites);
        if zones.thread & Event::TRACK == 0 || known.direct.is_some() {
            return gpu::is_on_device(&self.site(stream, first).category);
        }
        for site in zones.sites.iter().map(|&own| known.sites.get(own)) {
            if sites[site as usize].category.is_empty() {
                known.device_sites.entry(site).or_insert_with(|| {
                    sites.push(Site {
                        category: gpu::DEVICE_WORK.into(),
                        ..sites[site as usize].clone()
                    });
                    sites.len() as u32 - 1
                });
            }
        }
        let category = &self.site(stream, first).category;
        category.is_empty() || gpu::is_on_device(category)
    }

    /// The trace's number for a stream's thread, which is added with `tid` if it is new.
    pub(crate) fn thread(&mut self, stream: usize, own: u32, tid: u32) -> u32 {
        let StreamMapping { threads, direct, .. } = &self.streams[stream];
        if let Some(known) = direct.map(|_| own).or(threads.get(&own).copied()) {
            return known;
        }
        let StreamMapping { process, is_sampled, .. } = self.streams[stream];
        let new = self.catalog.threads.len();
        let number = if tid == 0 && own != 0 {
            new as u32
        } else {
            claim(&mut self.threads, (process, tid), is_sampled, new)
        };
        if number as usize == new {
            let tid = if own == 0 { Id::Missing } else { self.unique(Some(process), tid.into()) };
            let name = if own & Event::TRACK == 0 {
                ""
            } else {
                &self.site(stream, own ^ Event::TRACK).name
            };
            self.catalog.threads.push(Thread { process, tid, name: name.to_owned() });
        }
        self.streams[stream].threads.insert(own, number);
        number
    }

    /// Takes in a row that describes a thread.
    pub(crate) fn describe_thread(
        &mut self,
        stream: usize,
        own: u32,
        tid: u32,
        name: Option<&str>,
    ) {
        let (thread, StreamMapping { process, is_sampled, .. }) =
            (self.thread(stream, own, tid), &self.streams[stream]);
        let knows_better = *is_sampled
            && self.threads.get(&(*process, tid)).is_some_and(|shared| shared.is_claimed[0]);
        if let Some(name) = name.filter(|_| !knows_better) {
            name.clone_into(&mut self.catalog.threads[thread as usize].name);
        }
    }
}
