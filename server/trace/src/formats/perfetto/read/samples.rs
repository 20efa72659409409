//! Makes events of `PerfSample` packets.

use anyhow::{Result, ensure};
use rustc_hash::FxHashMap;

use super::sequences::{Interned, Sequence};
use super::tracks::shortened;
use crate::Nanos;
use crate::formats::json::Gatherer;
use crate::formats::perfetto::schema::{callstack, frame, interned, mapping, perf_sample};
use crate::formats::perfetto::wire::{self, Decoded};
use crate::model::catalog::{Id, Site, Stack};

/// The most frames in the tree of all call stacks.
const MAX_STACKS: usize = 1_500_000;
/// A stack keeps this many of its outer frames.
const MAX_DEPTH: usize = 4096;
/// A function keeps this many bytes of its name.
const MAX_NAME: usize = 4096;

#[derive(Default)]
pub(super) struct Samples {
    stacks: FxHashMap<Stack, u32>,
}

impl Samples {
    pub(super) fn add(
        &mut self,
        message: &[u8],
        start: Nanos,
        sequence: &mut Sequence,
        gatherer: &mut Gatherer,
    ) -> Result<()> {
        // A sample without a process only tells of the profiler's own state.
        if wire::find(message, perf_sample::PID)?.is_none() {
            return Ok(());
        }
        let iid = wire::find_number(message, perf_sample::CALLSTACK_IID)?;
        let stack = self.stack(sequence, iid, gatherer)?;
        let id = |field| wire::find_number(message, field).map(|id| Id::Number(id.cast_signed()));
        let thread = gatherer.thread(id(perf_sample::PID)?, id(perf_sample::TID)?);
        gatherer.add_sample(thread, start, stack)
    }

    /// The catalog's number for an interned stack.
    pub(super) fn stack(
        &mut self,
        sequence: &mut Sequence,
        iid: u64,
        gatherer: &mut Gatherer,
    ) -> Result<u32> {
        if let Some(&stack) = sequence.stacks.get(&iid) {
            return Ok(stack);
        }
        let (interned, mut caller) = (&sequence.interned, 0);
        for frame in list(interned.message(interned::CALLSTACKS, iid), callstack::FRAME_IIDS)? {
            let site = site(interned.message(interned::FRAMES, frame), interned)?;
            let stack = Stack { caller, site: gatherer.site(&site, true).unwrap_or(0) };
            gatherer.check_limits()?;
            let all = &mut gatherer.catalog.stacks;
            ensure!(all.len() < MAX_STACKS, "its stacks are past the limit of {MAX_STACKS} frames");
            caller = *self.stacks.entry(stack).or_insert_with(|| {
                all.push(stack);
                all.len() as u32 - 1
            });
        }
        sequence.stacks.insert(iid, caller);
        Ok(caller)
    }
}

/// A function, with its file's name as its category. One without a name is told by its address.
fn site(frame: &[u8], interned: &Interned) -> Decoded<Site> {
    let mapping =
        interned.message(interned::MAPPINGS, wire::find_number(frame, frame::MAPPING_IID)?);
    let file = list(mapping, mapping::PATH_IIDS)?.pop().unwrap_or(0);
    let category = shortened(interned.text(interned::MAPPING_PATHS, file)).to_owned();
    let function = wire::find_number(frame, frame::FUNCTION_IID)?;
    let name = match interned.text(interned::FUNCTION_NAMES, function) {
        "" => format!("{category}+{:#x}", wire::find_number(frame, frame::ADDRESS)?),
        name => name[..name.floor_char_boundary(MAX_NAME)].to_owned(),
    };
    Ok(Site { name, category, ..Site::default() })
}

fn list(mut message: &[u8], wanted: u32) -> Decoded<Vec<u64>> {
    let mut all = Vec::new();
    while let Some(field) = wire::next_of(&mut message, wanted)? {
        field.each_varint(|iid| all.extend((all.len() < MAX_DEPTH).then_some(iid)))?;
    }
    Ok(all)
}
