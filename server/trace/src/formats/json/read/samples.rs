//! Makes events of the top-level members `stackFrames` and `samples`, which may come in any order
//! and are read once the file has ended.

use std::fmt;

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;
use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::events;
use super::gather::Gatherer;
use super::top_level::TopLevel;
use crate::Kind;
use crate::formats::json::{FRAMES_KEY, SAMPLES_KEY};
use crate::model::catalog::{Id, Site, Stack};
use crate::model::json::scan;

/// The most bytes of `stackFrames`, which are held in memory.
const MAX_STACK_FRAMES: u64 = 256 << 20;

/// A value of a stack frame or a sample, for which producers write numbers and strings alike.
type Token = Option<Box<RawValue>>;

fn bytes(token: &Token) -> &[u8] {
    token.as_ref().map_or(b"", |raw| raw.get().as_bytes())
}

fn text(token: &Token) -> String {
    scan::decode(bytes(token)).into_owned()
}

#[derive(Deserialize)]
struct StackFrame {
    name: Token,
    category: Token,
    file: Token,
    line: Token,
    parent: Token,
}

#[derive(Deserialize)]
struct Sample {
    ts: Token,
    pid: Token,
    tid: Token,
    sf: Token,
}

struct Reader<'a> {
    gatherer: &'a mut Gatherer,
    /// The stack frames that no sample has needed yet.
    frames: FxHashMap<String, StackFrame>,
    stacks: FxHashMap<String, u32>,
    /// The process of each thread, for samples that name none.
    pids: FxHashMap<Id, Id>,
}

pub(super) fn read(top_level: &TopLevel, gatherer: &mut Gatherer) -> Result<()> {
    let Some(frames) = top_level.value(FRAMES_KEY)?.filter(|_| top_level.has(SAMPLES_KEY)) else {
        return Ok(());
    };
    ensure!(
        frames.get_ref().limit() <= MAX_STACK_FRAMES,
        "`{FRAMES_KEY}` is longer than the limit of {} MiB",
        MAX_STACK_FRAMES >> 20
    );
    let frames = serde_json::from_reader(frames)?;
    let catalog = &gatherer.catalog;
    let pids = catalog
        .threads
        .iter()
        .map(|thread| (thread.tid.clone(), catalog.processes[thread.process as usize].pid.clone()))
        .collect();
    let has_waits = catalog.sites.iter().any(|site| site.category == Kind::Wait.traits().category);
    let mut reader = Reader { gatherer, frames, stacks: FxHashMap::default(), pids };
    // The export numbers its stack frames from 1 up.
    for number in (1..=reader.frames.len() as u64).filter(|_| has_waits) {
        let stack = reader.stack(number.to_string());
        reader.gatherer.exported_stacks.insert(number, stack);
    }
    let Some(samples) = top_level.value(SAMPLES_KEY)? else { return Ok(()) };
    Ok(serde_json::Deserializer::from_reader(samples).deserialize_seq(reader)?)
}

impl Reader<'_> {
    /// The number of the stack that ends in the stack frame `id`. Each frame is taken out as it is
    /// used, so a circle of parents ends.
    fn stack(&mut self, mut id: String) -> u32 {
        let mut new = Vec::new();
        while let Some(frame) = self.frames.remove(&id) {
            let parent = text(&frame.parent);
            new.push((std::mem::replace(&mut id, parent), frame));
        }
        let known = self.stacks.get(&id).copied().unwrap_or(0);
        new.into_iter().rfold(known, |caller, (id, frame)| {
            let [name, category, file, line] =
                [&frame.name, &frame.category, &frame.file, &frame.line].map(text);
            let site = self.gatherer.site(
                &Site { name, category, file, line: line.parse().unwrap_or(0), color: None },
                true,
            );
            let stacks = &mut self.gatherer.catalog.stacks;
            stacks.push(Stack { caller, site: site.unwrap_or(0) });
            *self.stacks.entry(id).or_insert(stacks.len() as u32 - 1)
        })
    }

    fn add(&mut self, sample: &Sample) -> Result<()> {
        let start = scan::nanos(bytes(&sample.ts));
        self.gatherer.out_of_range += u64::from(start == Err(scan::OUT_OF_RANGE));
        let Ok(start) = start else { return Ok(()) };
        let (stack, tid) = (self.stack(text(&sample.sf)), events::id(bytes(&sample.tid)));
        let pid = if sample.pid.is_some() {
            events::id(bytes(&sample.pid))
        } else {
            self.pids.get(&tid).cloned().unwrap_or_default()
        };
        let thread = self.gatherer.thread(pid, tid);
        self.gatherer.add_sample(thread, start, stack)?;
        self.gatherer.check_limits()
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of samples")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut samples: A) -> Result<(), A::Error> {
        while let Some(sample) = samples.next_element()? {
            self.add(&sample).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
