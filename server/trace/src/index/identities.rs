//! Numbers for processes, threads and events that stay the same when a trace grows, loses its first files, or is cut.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::model::catalog::{FIRST_MADE_UP_ID, Id};
use crate::model::open_spans::span_of;
use crate::{Catalog, Event, Kind};

/// The identities of a trace's processes and threads, in the order of its catalog.
pub(crate) struct Identities {
    pub processes: Vec<u32>,
    pub threads: Vec<u32>,
}

/// A hash that a double holds exactly.
pub(crate) fn hash_of(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value) >> 16
}

/// What tells an event from others with the same thread, kind and times. A zone needs nothing, for it has its depth.
pub(crate) fn identity_of(catalog: &Catalog, event: &Event, extra: &[u8]) -> u64 {
    match event.kind {
        Kind::Zone => 0,
        // A span that is open may still get fields.
        Kind::Span if span_of(event, extra).is_some() => hash_of(event.value),
        _ => hash_of((&catalog.sites[event.site as usize].name, extra)),
    }
}

/// Makes hashes distinct.
fn distinct(hashes: impl Iterator<Item = u64>) -> Vec<u32> {
    let mut taken = FxHashSet::default();
    let first_free = |(number, hash): (usize, u64)| {
        let tries =
            (0..).map(|attempt| if attempt == 0 { hash } else { hash_of((number, attempt)) });
        tries.map(|hash| hash as u32).find(|&id| taken.insert(id)).unwrap_or_default()
    };
    hashes.enumerate().map(first_free).collect()
}

impl Identities {
    pub(super) fn of(catalog: &Catalog) -> Identities {
        // A made-up id depends on what else the trace has.
        let is_real = |id: &&Id| id.number().is_none_or(|number| number < FIRST_MADE_UP_ID);
        let processes = distinct(catalog.processes.iter().map(|it| match it.origin {
            0 => hash_of(&it.pid),
            origin => hash_of(origin),
        }));
        let threads = distinct(catalog.threads.iter().map(|it| {
            hash_of((processes[it.process as usize], Some(&it.tid).filter(is_real).ok_or(&it.name)))
        }));
        Identities { processes, threads }
    }
}
