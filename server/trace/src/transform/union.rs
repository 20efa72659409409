//! One catalog for the inputs of a merge, and each input's events in its terms.

use std::borrow::Cow;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::extra::{self, Imported};

use super::Input;
use super::alignment::Alignment;
use crate::formats::json;
use crate::model::catalog::{
    Attachment, FIRST_MADE_UP_ID, Id, Metadata, Parent, Process, Site, Stack, Thread, phase,
};
use crate::model::json::scan;
use crate::{Catalog, Event, Kind, Nanos};

/// How one input's numbers and times become those of the merged trace.
pub(super) struct Translation {
    sites: Vec<u32>,
    threads: Vec<u32>,
    stacks: Vec<u32>,
    pub shift: Nanos,
    family: usize,
    /// For each of the input's attachments, its number there and in the merged trace.
    pub attachments: Vec<(usize, usize)>,
}

/// What becomes of processes that have one id, and are not known to be one run.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum EqualPids {
    #[default]
    KeptApart,
    Joined,
}

#[derive(Default)]
struct Union {
    equal_pids: EqualPids,
    catalog: Catalog,
    sites: FxHashMap<Site, u32>,
    runs: FxHashMap<(u64, Option<Nanos>), u32>,
    stacks: FxHashMap<Stack, u32>,
    pids: FxHashMap<Id, u32>,
    made_up: i64,
    threads: FxHashMap<(u32, Id), u32>,
    metadata: FxHashSet<Metadata>,
}

pub(super) fn unite(
    inputs: &[Input],
    alignment: &Alignment,
    equal_pids: EqualPids,
) -> Result<(Catalog, Vec<Translation>)> {
    let mut union = Union { equal_pids, ..Union::default() };
    union.sites.insert(Site::default(), 0);
    (union.catalog.epoch, union.catalog.is_in_whole_micros) = (alignment.epoch, true);
    let mut translation = Vec::new();
    for ((input, &shift), &family) in inputs.iter().zip(&alignment.shifts).zip(&alignment.families)
    {
        let totals = input.trace.totals();
        let fits = |&shift: &Nanos| {
            [totals.start, totals.end]
                .iter()
                .all(|time| Event::is_valid_time(time.saturating_add(shift)))
        };
        let shift = Nanos::try_from(shift)
            .ok()
            .filter(fits)
            .context("the traces lie over a century apart")?;
        let known = union.catalog.processes.len();
        translation.push(union.add(input, shift, family));
        let are_all_new =
            union.catalog.processes.len() - known == input.trace.catalog().processes.len();
        if equal_pids == EqualPids::Joined && known > 0 && are_all_new {
            let warning = "none of its processes has the id of one in an earlier input";
            input.trace.observer().warn(warning);
        }
    }
    // Parts of one trace make a part of it.
    let parent = |input: &Input| input.trace.catalog().parent.filter(|_| input.offset.is_none());
    union.catalog.parent = parent(&inputs[0])
        .filter(|first| {
            inputs.iter().all(|input| parent(input).is_some_and(|it| it.id == first.id))
        })
        .and_then(|first| {
            Some(Parent { start: first.start.checked_add(translation[0].shift)?, ..first })
        });
    Ok((union.catalog, translation))
}

impl Union {
    fn add(&mut self, input: &Input, shift: Nanos, family: usize) -> Translation {
        let own = input.trace.catalog();
        let processes: Vec<_> = own
            .processes
            .iter()
            .map(|process| self.process(process, input.offset, shift))
            .collect();
        let sites: Vec<_> = own.sites.iter().map(|site| self.site(site)).collect();
        let threads: Vec<_> = own
            .threads
            .iter()
            .map(|thread| self.thread(thread, processes[thread.process as usize]))
            .collect();
        let stacks = self.add_stacks(own, &sites);
        self.add_metadata(own, &threads);
        self.catalog.plots.extend(own.plots.clone());
        self.catalog.is_in_whole_micros &= own.is_in_whole_micros && shift % 1000 == 0;
        let attachments = input
            .trace
            .attachments(|attachment| !json::holds_samples(&input.trace, attachment))
            .filter_map(|(old, attachment)| Some((old, self.attach(attachment)?)));
        Translation { sites, threads, stacks, shift, family, attachments: attachments.collect() }
    }

    /// The number of a site in the merged trace. Equal sites share one.
    fn site(&mut self, site: &Site) -> u32 {
        *self.sites.entry(site.clone()).or_insert_with(|| {
            self.catalog.sites.push(site.clone());
            self.catalog.sites.len() as u32 - 1
        })
    }

    /// The number of a thread in the merged trace, where its process has the number `process`.
    fn thread(&mut self, thread: &Thread, process: u32) -> u32 {
        let all = &mut self.catalog.threads;
        let number = *self.threads.entry((process, thread.tid.clone())).or_insert_with(|| {
            all.push(Thread { process, ..thread.clone() });
            all.len() as u32 - 1
        });
        let name = &mut all[number as usize].name;
        if name.is_empty() {
            name.clone_from(&thread.name);
        }
        number
    }

    /// Adds an input's stacks, and returns their new numbers. `sites` has those of its sites.
    fn add_stacks(&mut self, own: &Catalog, sites: &[u32]) -> Vec<u32> {
        let mut numbers = vec![0];
        for &Stack { caller, site } in &own.stacks[1..] {
            let stack = Stack { caller: numbers[caller as usize], site: sites[site as usize] };
            numbers.push(*self.stacks.entry(stack).or_insert_with(|| {
                self.catalog.stacks.push(stack);
                self.catalog.stacks.len() as u32 - 1
            }));
        }
        numbers
    }

    /// Adds those of an input's timeless events that are new. `threads` has its threads' new numbers.
    fn add_metadata(&mut self, own: &Catalog, threads: &[u32]) {
        // The first name of a thread or a process stays, so no event may state another.
        let keeps_name = |event: &&Metadata| {
            let (merged, thread) = (&self.catalog, threads[event.thread as usize]);
            match &*event.name {
                "thread_name" => {
                    merged.threads[thread as usize].name == own.threads[event.thread as usize].name
                }
                "process_name" => {
                    merged.process_of(thread).name == own.process_of(event.thread).name
                }
                _ => true,
            }
        };
        let renumbered = own
            .metadata
            .iter()
            .filter(keeps_name)
            .map(|event| Metadata { thread: threads[event.thread as usize], ..event.clone() });
        let new: Vec<_> = renumbered.filter(|event| !self.metadata.contains(event)).collect();
        self.metadata.extend(new.iter().cloned());
        self.catalog.metadata.extend(new);
    }

    fn process(&mut self, process: &Process, offset: Option<Nanos>, shift: Nanos) -> u32 {
        let processes = &mut self.catalog.processes;
        if let Some(&known) =
            self.runs.get(&(process.origin, offset)).filter(|_| process.origin != 0)
        {
            let Process { ending, incident, .. } = &mut processes[known as usize];
            *ending = ending.take().or(process.ending.clone());
            if *incident != process.incident {
                incident.add(process.incident.clone());
            }
            return known;
        }
        let mut pid = process.pid.clone();
        while self.equal_pids == EqualPids::KeptApart && self.pids.contains_key(&pid) {
            (pid, self.made_up) = (Id::Number(FIRST_MADE_UP_ID + self.made_up), self.made_up + 1);
        }
        // A run that was moved by hand is no longer the one that other files hold.
        let origin = if offset.is_some() { 0 } else { process.origin };
        let anchor = process.anchor.saturating_add(shift).clamp(-Event::MAX_TIME, Event::MAX_TIME);
        let number = *self.pids.entry(pid.clone()).or_insert(processes.len() as u32);
        let new = Process { pid, origin, anchor, ..process.clone() };
        match processes.get_mut(number as usize) {
            Some(known) => join(known, new),
            None => processes.push(new),
        }
        self.runs.insert((process.origin, offset), number);
        number
    }

    /// Adds an attachment and returns its number, unless an equal one is there. If another value
    /// has its key, it gets the key with `#2` or the next free suffix.
    fn attach(&mut self, attachment: &Attachment) -> Option<usize> {
        let all = &mut self.catalog.attachments;
        for key in [attachment.key.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{}#{number}", attachment.key)))
        {
            let new = Attachment { key, ..*attachment };
            match all.iter().find(|known| known.key == new.key) {
                Some(known) if *known == new => break,
                Some(_) => {}
                None => {
                    all.push(new);
                    return Some(all.len() - 1);
                }
            }
        }
        None
    }
}

/// Joins two processes with one id. It keeps the first name, and the facts of the one that
/// tickscope recorded, since no other has any.
fn join(known: &mut Process, mut new: Process) {
    let name = std::mem::take(if known.name.is_empty() { &mut new.name } else { &mut known.name });
    let facts = |process: &Process| (process.facts().count(), process.origin != 0);
    if facts(&new) > facts(known) {
        *known = new;
    }
    known.name = name;
}

impl Translation {
    #[inline]
    pub(super) fn translate<'a>(&self, event: &Event, extra: &'a [u8]) -> (Event, Cow<'a, [u8]>) {
        let (site, thread) = (self.sites[event.site as usize], self.threads[event.thread as usize]);
        let mut event = Event { site, thread, start: event.start + self.shift, ..*event };
        if event.kind.has_stack() {
            event.value = self.stacks.get(event.value as usize).copied().unwrap_or(0).into();
        }
        if event.kind == Kind::Flow {
            event.value = self.threads[event.value as usize].into();
        }
        let imported = if event.kind == Kind::Span || self.family != 0 {
            extra::imported(extra)
        } else {
            Imported::default()
        };
        if imported.members.is_empty() {
            return (event, extra.into());
        }
        if event.kind == Kind::Span {
            event.value = self
                .threads
                .get(event.value as usize)
                .map_or(thread, |&end_thread| end_thread)
                .into();
        }
        if self.family == 0 || !b"XbenstfSTF".contains(&phase(&event)) {
            return (event, extra.into());
        }
        let (members, end_members) =
            (&self.own_ids(imported.members), &self.own_ids(imported.end_members));
        (event, Imported { members, end_members, ..imported }.replacing_in(extra).into())
    }

    /// Rewrites the ids in an imported event's members. The ids of flows and spans reach across
    /// processes, so each run gets its own.
    fn own_ids(&self, members: &str) -> String {
        let mark = (self.family as u64) << 44;
        let renumber = |id: &str| match (
            id.parse::<u64>(),
            id.strip_prefix('"').and_then(|id| id.strip_suffix('"')),
        ) {
            (Ok(number), _) => (number ^ mark).to_string(),
            (_, Some(text)) => match u64::from_str_radix(text.trim_start_matches("0x"), 16) {
                Ok(number) => format!(r#""0x{:x}""#, number ^ mark),
                Err(_) => format!(r#""{text}#{}""#, self.family + 1),
            },
            _ => id.to_owned(),
        };
        let rewritten = scan::members(members).map(|(key, value)| {
            let (key, value) = (String::from_utf8_lossy(key), String::from_utf8_lossy(value));
            match (&*key, scan::member(&value, "global")) {
                (r#""id""# | r#""bind_id""#, _) => format!(",{key}:{}", renumber(&value)),
                (r#""id2""#, Some(id)) => {
                    format!(r#",{key}:{{"global":{}}}"#, renumber(&String::from_utf8_lossy(id)))
                }
                _ => format!(",{key}:{value}"),
            }
        });
        rewritten.collect()
    }
}
