//! Finds the thread that a wait names as the one that has ended it.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::extra::{self, Value};
use tickscope_wire::wait::{WAKER, WAKER_PROCESS};

use crate::model::catalog::{Id, REUSED_ID_STEP};
use crate::{Catalog, Event, Kind, Nanos, Trace, Window};

pub(super) struct Wakers<'a> {
    catalog: &'a Catalog,
    /// The threads that had each of the system's ids.
    by_id: FxHashMap<i64, Vec<u32>>,
    /// When each thread first ran, if the system has reused its id.
    first_runs: FxHashMap<u32, Nanos>,
}

fn systems_id(id: &Id) -> Option<i64> {
    id.number().map(|id| id % REUSED_ID_STEP)
}

impl<'a> Wakers<'a> {
    pub(super) fn new(trace: &'a Trace) -> Result<Wakers<'a>> {
        let (catalog, mut by_id) = (trace.catalog(), FxHashMap::<_, Vec<_>>::default());
        for (number, id) in (0..)
            .zip(&catalog.threads)
            .filter_map(|(it, thread)| Some((it, systems_id(&thread.tid)?)))
        {
            by_id.entry(id).or_default().push(number);
        }
        let mut unseen: FxHashSet<u32> =
            by_id.values().filter(|threads| threads.len() > 1).flatten().copied().collect();
        unseen.retain(|&thread| trace.totals().threads[thread as usize].is_scheduled);
        let mut runs = trace.events(Window::ALL).only_kinds(&[Kind::Running]);
        let mut first_runs = FxHashMap::default();
        while !unseen.is_empty()
            && let Some((run, _)) = runs.next_event()?
        {
            if unseen.remove(&run.thread) {
                first_runs.insert(run.thread, run.start);
            }
        }
        Ok(Wakers { catalog, by_id, first_runs })
    }

    pub(super) fn of(&self, wait: &Event, extra: &[u8]) -> Option<u32> {
        let id = |key| match extra::field(extra, key) {
            Some(Value::Unsigned(id)) => i64::try_from(id).ok(),
            _ => None,
        };
        let is_of_the_process = |&thread: &u32| match id(WAKER_PROCESS) {
            Some(pid) => systems_id(&self.catalog.process_of(thread).pid) == Some(pid),
            None => self.catalog.process_number(thread) == self.catalog.process_number(wait.thread),
        };
        let threads = self.by_id.get(&id(WAKER)?)?.iter().copied().filter(is_of_the_process);
        let first_run = |thread: &u32| self.first_runs.get(thread).copied();
        threads.filter(|thread| first_run(thread) <= Some(wait.end())).max_by_key(first_run)
    }
}
