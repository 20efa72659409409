//! How many threads of its process were busy during each zone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::wait::Reason;

use super::interner::Interner;
use crate::{Event, Kind, Nanos, Selection, Trace};

/// All calls of one name.
#[derive(Clone, Default)]
pub struct ParallelismRow {
    /// The zones' name.
    pub name: String,
    /// The time in the calls. One within another of its name counts once.
    pub total: i128,
    /// The part of that in which no more than one thread was busy.
    pub serial: i128,
    /// The sum over that time of the busy threads.
    pub busy: i128,
}

/// What happens at the end of an event.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Work,
    LockWait,
    /// A call of the row with this number is over.
    Call(usize),
}

/// How many events of a thread are going on.
#[derive(Clone, Copy, Default)]
struct Thread {
    work: i32,
    lock_waits: i32,
}

/// The sums of one process, from the start up to `now`.
#[derive(Clone, Copy, Default)]
struct Sums {
    now: Nanos,
    busy_threads: i32,
    busy: i128,
    serial: i128,
}

struct Sweep<'a> {
    trace: &'a Trace,
    threads: Vec<Thread>,
    processes: Vec<Sums>,
    rows: Vec<ParallelismRow>,
}

impl Sweep<'_> {
    /// Begins an event if `sign` is 1, and ends it if that is -1.
    fn change(&mut self, time: Nanos, thread: u32, what: &End, sign: i32) {
        let sums = &mut self.processes[self.trace.catalog().process_number(thread) as usize];
        let passed = i128::from(time) - i128::from(std::mem::replace(&mut sums.now, time));
        sums.busy += passed * i128::from(sums.busy_threads);
        sums.serial += if sums.busy_threads <= 1 { passed } else { 0 };
        let thread = &mut self.threads[thread as usize];
        let is_busy = |thread: &Thread| i32::from(thread.work > 0 && thread.lock_waits == 0);
        sums.busy_threads -= is_busy(thread);
        match *what {
            End::Work => thread.work += sign,
            End::LockWait => thread.lock_waits += sign,
            End::Call(row) => {
                let (row, sign) = (&mut self.rows[row], i128::from(sign));
                row.total -= sign * i128::from(time);
                row.busy -= sign * sums.busy;
                row.serial -= sign * sums.serial;
            }
        }
        sums.busy_threads += is_busy(thread);
    }
}

/// The selected zones by name, the one with the most serial time first. A sampled thread is busy unless it is
/// blocked, and any other while it is in a zone and waits for no lock.
pub fn parallelism(trace: &Trace, selection: &Selection) -> Result<Vec<ParallelismRow>> {
    let (catalog, window) = (trace.catalog(), selection.window);
    let (mut matcher, mut names) = (selection.matcher(trace), Interner::new(catalog));
    let mut sweep = Sweep {
        trace,
        threads: vec![Thread::default(); catalog.threads.len()],
        processes: vec![Sums::default(); catalog.processes.len()],
        rows: Vec::new(),
    };
    let mut ends = BinaryHeap::<Reverse<(Nanos, u32, End)>>::new();
    // Up to when each thread's work is counted, and its calls of each name.
    let (mut worked, mut called) = (vec![Nanos::MIN; catalog.threads.len()], FxHashMap::default());
    let kinds = [Kind::Zone, Kind::Folded, Kind::Running, Kind::Wait, Kind::LockWait];
    let mut events = trace.events(window).only_kinds(&kinds).with_progress("reading");
    while let Some((whole, extra)) = events.next_event()? {
        let event @ Event { start, thread, .. } = window.clip(whole);
        while ends.peek().is_some_and(|Reverse((end, ..))| *end <= start)
            && let Some(Reverse((end, thread, what))) = ends.pop()
        {
            sweep.change(end, thread, &what, -1);
        }
        let is_work = match event.kind {
            Kind::Wait => Reason::named(catalog.name(&event, extra)) == Reason::Preempted,
            Kind::Zone | Kind::Folded => !trace.totals().threads[thread as usize].is_scheduled,
            kind => kind == Kind::Running,
        };
        let mut begun = smallvec::SmallVec::<[End; 2]>::new();
        if is_work && event.end() > worked[thread as usize] {
            worked[thread as usize] = event.end();
            begun.push(End::Work);
        }
        begun.extend((event.kind == Kind::LockWait).then_some(End::LockWait));
        if event.kind == Kind::Zone && matcher.matches(&whole, extra)? {
            let row = names.number(&event, extra);
            let until = called.entry((thread, row)).or_insert(Nanos::MIN);
            if event.end() > *until {
                *until = event.end();
                sweep.rows.resize(names.len(), ParallelismRow::default());
                begun.push(End::Call(row));
            }
        }
        for what in begun {
            sweep.change(start, thread, &what, 1);
            ends.push(Reverse((event.end(), thread, what)));
        }
    }
    while let Some(Reverse((end, thread, what))) = ends.pop() {
        sweep.change(end, thread, &what, -1);
    }
    let named = sweep.rows.into_iter().zip(names.into_names());
    let mut rows = Vec::from_iter(
        named.map(|(row, name)| ParallelismRow { name, ..row }).filter(|it| it.total > 0),
    );
    rows.sort_by(|a, b| (b.serial, b.total, &a.name).cmp(&(a.serial, a.total, &b.name)));
    Ok(rows)
}
