//! Makes samples of V8's profiles, which Chrome, DevTools and Node write as `P` events.
//!
//! A `Profile` begins one on the thread that is sampled. Each `ProfileChunk` of its process and id adds
//! nodes to its call tree, and samples that name a node and the time since the sample before.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tickscope_wire::extra;

use super::gather::Gatherer;
use crate::import::Sorter;
use crate::model::catalog::{Site, Stack};
use crate::model::json::scan;
use crate::{Event, Nanos};

/// The nodes of all profiles are held in memory. A profile itself counts as several.
const MAX_NODES: usize = 2_000_000;
const NODES_PER_PROFILE: usize = 10;

/// A number, which may be written in a string. V8's are doubles, so `2.0` is the node `2`.
#[derive(Clone, Copy)]
struct Number(f64);

impl Number {
    fn whole(self) -> i64 {
        self.0 as i64
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Number, D::Error> {
        let token = <&RawValue>::deserialize(deserializer)?.get().as_bytes();
        scan::decode(token).parse().map(Number).map_err(D::Error::custom)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments<'a> {
    #[serde(borrow)]
    data: Chunk<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    cpu_profile: Additions<'a>,
    /// The time of each sample since the one before, in microseconds.
    time_deltas: Vec<Number>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Additions<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    samples: Vec<Number>,
}

/// A node of a profile's call tree. Producers give its parent, its children or both.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: Number,
    parent: Option<Number>,
    #[serde(default)]
    children: Vec<Number>,
    #[serde(borrow, default)]
    call_frame: CallFrame<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow)]
    url: Cow<'a, str>,
    /// The function's line, counted from zero.
    line_number: Option<Number>,
}

struct Profile {
    thread: u32,
    /// The time of the profile's last sample.
    time: Nanos,
    /// The stack of each node.
    stacks: FxHashMap<i64, u32>,
}

struct Reader<'a> {
    gatherer: &'a mut Gatherer,
    /// The open profiles, by process and id.
    profiles: FxHashMap<(u32, Vec<u8>), Profile>,
    stacks: FxHashMap<Stack, u32>,
    nodes: usize,
    /// Threads whose samples the file also has in `samples`, as our own export does.
    sampled: FxHashSet<u32>,
    unread: u64,
}

/// Reads the `P` events that were gathered. Returns how many chunks could not be read.
pub(crate) fn read(gatherer: &mut Gatherer) -> Result<u64> {
    let events = std::mem::replace(&mut gatherer.profiles, Sorter::new(0));
    let sampled = std::mem::take(&mut gatherer.sampled);
    let mut reader = Reader {
        gatherer,
        profiles: Default::default(),
        stacks: Default::default(),
        nodes: 0,
        sampled,
        unread: 0,
    };
    events.drain(|event, extra| reader.take(&event, extra))?;
    Ok(reader.unread)
}

impl Reader<'_> {
    fn take(&mut self, event: &Event, extra: &[u8]) -> Result<()> {
        let (catalog, imported) = (&self.gatherer.catalog, extra::imported(extra));
        let id = ["id", "id2"].iter().find_map(|key| scan::member(imported.members, key));
        let key = (catalog.process_number(event.thread), id.unwrap_or(b"").to_vec());
        let mut profile = match (catalog.name(event, extra), self.profiles.remove(&key)) {
            // A profile's `startTime` is on V8's clock, which need not be the trace's.
            ("Profile", _) => {
                self.nodes += NODES_PER_PROFILE + key.1.len() / 16;
                Profile { thread: event.thread, time: event.start, stacks: FxHashMap::default() }
            }
            (_, Some(profile)) => profile,
            // A part of a trace may lack the beginning, and then has the samples themselves.
            (name, None) => {
                self.unread += u64::from(name == "ProfileChunk" && self.sampled.is_empty());
                return Ok(());
            }
        };
        if !imported.args.is_empty() && !self.sampled.contains(&profile.thread) {
            match serde_json::from_str(imported.args) {
                Ok(Arguments { data }) => self.add_chunk(&mut profile, data)?,
                Err(_) => self.unread += 1,
            }
        }
        self.profiles.insert(key, profile);
        ensure!(self.nodes <= MAX_NODES, "they have more than the limit of {MAX_NODES} nodes");
        Ok(())
    }

    fn add_chunk(&mut self, profile: &mut Profile, chunk: Chunk<'_>) -> Result<()> {
        let Chunk { cpu_profile: Additions { nodes, samples }, time_deltas } = chunk;
        self.nodes += nodes.len();
        self.add_nodes(&mut profile.stacks, &nodes);
        self.unread += u64::from(samples.len() > time_deltas.len());
        for (node, delta) in samples.iter().zip(time_deltas) {
            let time = profile.time.saturating_add((delta.0 * 1000.0).round() as Nanos);
            if !Event::is_valid_time(time) {
                self.gatherer.out_of_range += 1;
                continue;
            }
            profile.time = time;
            let stack = profile.stacks.get(&node.whole()).copied().unwrap_or(0);
            self.gatherer.add_sample(profile.thread, time, stack)?;
        }
        self.gatherer.check_limits()
    }

    /// Adds the stacks of a chunk's nodes. Each node is taken out as it is used, so a circle of
    /// parents ends.
    fn add_nodes(&mut self, stacks: &mut FxHashMap<i64, u32>, nodes: &[Node<'_>]) {
        let by_children =
            nodes.iter().flat_map(|node| node.children.iter().map(|&child| (child, node.id)));
        let stated = nodes.iter().filter_map(|node| Some((node.id, node.parent?)));
        let parents: FxHashMap<_, _> = by_children
            .chain(stated)
            .map(|(child, parent)| (child.whole(), parent.whole()))
            .collect();
        let mut unused: FxHashMap<_, _> =
            nodes.iter().map(|node| (node.id.whole(), node)).collect();
        for node in nodes {
            let (mut next, mut new) = (Some(node.id.whole()), Vec::new());
            while let Some(node) = next.and_then(|id| unused.remove(&id)) {
                next = parents.get(&node.id.whole()).copied();
                new.push(node);
            }
            let mut stack = next.and_then(|id| stacks.get(&id).copied()).unwrap_or(0);
            for node in new.into_iter().rev() {
                stack = self.stack(stack, &node.call_frame);
                stacks.insert(node.id.whole(), stack);
            }
        }
    }

    fn stack(&mut self, caller: u32, frame: &CallFrame<'_>) -> u32 {
        let name = match &*frame.function_name {
            "(root)" if caller == 0 => return 0,
            "" => "(anonymous)",
            name => name,
        };
        let line = frame.line_number.and_then(|line| line.whole().checked_add(1)?.try_into().ok());
        let (name, file) = (name.to_owned(), frame.url.to_string());
        let line = line.filter(|_| !file.is_empty()).unwrap_or(0);
        let site = self.gatherer.site(&Site { name, file, line, ..Site::default() }, true);
        let (stack, all) =
            (Stack { caller, site: site.unwrap_or(0) }, &mut self.gatherer.catalog.stacks);
        *self.stacks.entry(stack).or_insert_with(|| {
            all.push(stack);
            all.len() as u32 - 1
        })
    }
}
