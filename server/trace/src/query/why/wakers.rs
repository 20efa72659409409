//! Finds the thread that a wait names as the one that has ended it.

use rustc_hash::FxHashMap;
use tickscope_wire::extra::{self, Value};
use tickscope_wire::wait::{WAKER, WAKER_PROCESS};

use crate::{Catalog, Event};

pub(super) struct Wakers<'a> {
    catalog: &'a Catalog,
    /// The threads with each id.
    by_id: FxHashMap<i64, Vec<u32>>,
}

impl<'a> Wakers<'a> {
    pub(super) fn new(catalog: &'a Catalog) -> Wakers<'a> {
        let mut by_id = FxHashMap::<_, Vec<_>>::default();
        for (number, id) in
            (0..).zip(&catalog.threads).filter_map(|(it, thread)| Some((it, thread.tid.number()?)))
        {
            by_id.entry(id).or_default().push(number);
        }
        Wakers { catalog, by_id }
    }

    /// If the system has reused the id, this is an earlier thread, which has done nothing at the time of the wait.
    pub(super) fn of(&self, wait: &Event, extra: &[u8]) -> Option<u32> {
        let id = |key| match extra::field(extra, key) {
            Some(Value::Unsigned(id)) => i64::try_from(id).ok(),
            _ => None,
        };
        let is_of_the_process = |&thread: &u32| match id(WAKER_PROCESS) {
            Some(pid) => self.catalog.process_of(thread).pid.number() == Some(pid),
            None => self.catalog.process_number(thread) == self.catalog.process_number(wait.thread),
        };
        self.by_id.get(&id(WAKER)?)?.iter().copied().find(is_of_the_process)
    }
}
