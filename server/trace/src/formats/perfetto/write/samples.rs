//! A sample as a `PerfSample`, with its stack interned under the catalog's own numbers.

use super::ids::Ids;
use super::sequence::{Interner, Sequence};
use crate::formats::perfetto::schema::{callstack, frame, interned, mapping, packet, perf_sample};
use crate::{Catalog, Event};

pub(super) fn write(out: &mut Sequence, catalog: &Catalog, ids: &Ids<'_>, sample: &Event) {
    out.timed(sample.start, packet::PERF_SAMPLE, |out, interner| {
        let pid = ids.pid(sample.thread);
        out.number(perf_sample::PID, pid as u64);
        out.number(perf_sample::TID, ids.tid(sample.thread).unwrap_or(pid) as u64);
        if intern_stack(interner, catalog, sample.value) {
            out.number(perf_sample::CALLSTACK_IID, sample.value);
        }
    });
}

/// Has a stack interned under its own number. Returns false for an empty one, which Perfetto counts as an error.
pub(super) fn intern_stack(interner: &mut Interner, catalog: &Catalog, iid: u64) -> bool {
    let is_there = catalog.stack_frames(iid).next().is_some();
    if is_there && interner.lacks(interned::CALLSTACKS, iid) {
        let frames = catalog.stack_frames(iid).map(|site| frame(interner, catalog, site));
        let frames: Vec<_> = frames.collect();
        interner.add(interned::CALLSTACKS, iid, |stack| {
            frames.iter().rev().for_each(|&frame| stack.number(callstack::FRAME_IIDS, frame));
        });
    }
    is_there
}

/// The id of a function's frame. Perfetto wants a mapping for it, whose path is the site's category.
fn frame(interner: &mut Interner, catalog: &Catalog, number: u32) -> u64 {
    let (site, iid) = (&catalog.sites[number as usize], u64::from(number) + 1);
    if interner.lacks(interned::FRAMES, iid) {
        interner.text(interned::FUNCTION_NAMES, iid, &site.name);
        interner.text(interned::MAPPING_PATHS, iid, &site.category);
        interner.add(interned::MAPPINGS, iid, |entry| entry.number(mapping::PATH_IIDS, iid));
        interner.add(interned::FRAMES, iid, |entry| {
            entry.number(frame::FUNCTION_IID, iid);
            entry.number(frame::MAPPING_IID, iid);
            // Perfetto takes frames at one address for one.
            entry.number(frame::ADDRESS, iid);
        });
    }
    iid
}
