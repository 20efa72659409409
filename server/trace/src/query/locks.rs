//! Waits for locks and holds of them, and who blocked whom.

use std::cmp::Reverse;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::interner::{Groups, Interner};
use crate::model::nesting::Nesting;
use crate::{Catalog, Event, Flags, Kind, Nanos, Selection, Trace};

/// The most pairs of holder and waiter that are listed for one lock. `MAX_PAIRS` is the most that
/// are counted for all locks.
const MAX_BLOCKERS: usize = 10;
const MAX_PAIRS: usize = 200_000;

/// All locks of one name.
#[derive(Default, Serialize)]
#[allow(missing_docs)]
pub struct LockRow {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    pub holds: u64,
    pub held_ns: i64,
    pub waits: u64,
    pub wait_ns: i64,
    pub longest_wait_ns: Nanos,
    /// How many of the holds and of the waits never ended, so that their times are lower bounds.
    pub unfinished_holds: u64,
    pub unfinished_waits: u64,
    /// The whole of the longest wait.
    #[serde(skip)]
    pub longest_wait: Option<Event>,
    /// Who made whom wait, the longest first.
    pub blockers: Vec<Blocker>,
}

/// One thread held a lock for this long while another waited. The zones are those they took it in.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct Blocker {
    pub holder: String,
    pub holder_zone: Option<String>,
    pub waiter: String,
    pub waiter_zone: Option<String>,
    pub wait_ns: i64,
}

/// Whether a hold keeps a wait from ending, if they overlap in time and are of one process.
pub(crate) fn blocks(hold: &Event, wait: &Event) -> bool {
    hold.value | 1 == wait.value | 1 && hold.value & wait.value & 1 == 0
}

/// Sums up the selected locks, by name and by their value of the key `group_by`. The longest total wait comes first.
pub fn locks(trace: &Trace, selection: &Selection, group_by: Option<&str>) -> Result<Vec<LockRow>> {
    let (catalog, mut matcher) = (trace.catalog(), selection.matcher(trace).grouping_by(group_by));
    let (mut groups, mut numbers) = (Groups::new(catalog), FxHashMap::default());
    let (mut zone_names, mut lock_names) = (Interner::new(catalog), Interner::new(catalog));
    let mut nesting = Nesting::new(catalog.threads.len());
    let (mut rows, mut blocking) = (Vec::<LockRow>::new(), Blocking::default());
    let mut events = trace.events(selection.window).with_progress("reading");
    while let Some((event, extra)) = events.next_event()? {
        if event.kind == Kind::Zone {
            nesting.place(&event, |_| zone_names.number(&event, extra));
        }
        if !matches!(event.kind, Kind::LockWait | Kind::LockHold) {
            continue;
        }
        let clipped = selection.window.clip(event);
        let mut row = None;
        if matcher.matches(&event, extra)? {
            let (name, group) =
                (lock_names.number(&event, extra), groups.number(matcher.group(&event, extra)?));
            let number = *numbers.entry((name, group)).or_insert_with(|| {
                rows.push(LockRow {
                    name: lock_names.name(name).into(),
                    group: groups.value(group),
                    ..LockRow::default()
                });
                rows.len() - 1
            });
            rows[number].add(&clipped, &event);
            row = Some(number);
        }
        let zone = nesting.enclosing(&event);
        blocking.add(catalog.process_number(event.thread), LockUse { event: clipped, zone, row });
    }
    blocking.list_blockers(&mut rows, catalog, &zone_names);
    rows.sort_by_key(|row| Reverse((row.wait_ns, row.held_ns)));
    Ok(rows)
}

/// A wait for a lock, or a hold of it.
#[derive(Clone, Copy)]
struct LockUse {
    /// The part of the wait or hold that lies in the window.
    event: Event,
    /// The number of the name of the zone that it began in.
    zone: Option<usize>,
    /// The row of its lock, if it is selected.
    row: Option<usize>,
}

/// The row of a lock, and the thread and the zone of a holder and of a waiter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Pair {
    row: usize,
    holder: (u32, Option<usize>),
    waiter: (u32, Option<usize>),
}

/// Sums up for how long each holder kept each waiter waiting.
#[derive(Default)]
struct Blocking {
    /// The waits and holds that may still be under way, by process and lock.
    active: FxHashMap<(u32, u64), Vec<LockUse>>,
    /// The length of `active` at which the locks that are not in use are next cleared out.
    sweep_at: usize,
    waited: FxHashMap<Pair, i64>,
}

impl Blocking {
    /// Takes the next wait or hold, in the order of their starts.
    fn add(&mut self, process: u32, new: LockUse) {
        let now = new.event.start;
        let others = self.active.entry((process, new.event.value | 1)).or_default();
        others.retain(|other| other.event.end() > now);
        for &other in others.iter().filter(|other| other.event.kind != new.event.kind) {
            let (hold, wait) =
                if new.event.kind == Kind::LockHold { (new, other) } else { (other, new) };
            let Some(row) = wait.row else { continue };
            let (holder, waiter) = (hold.event.thread, wait.event.thread);
            let pair = Pair { row, holder: (holder, hold.zone), waiter: (waiter, wait.zone) };
            if blocks(&hold.event, &wait.event)
                && holder != waiter
                && (self.waited.len() < MAX_PAIRS || self.waited.contains_key(&pair))
            {
                let total = self.waited.entry(pair).or_default();
                *total = total.saturating_add(hold.event.end().min(wait.event.end()) - now);
            }
        }
        others.push(new);
        if self.active.len() >= self.sweep_at {
            self.active.retain(|_, uses| uses.iter().any(|other| other.event.end() > now));
            self.sweep_at = 1024 + 2 * self.active.len();
        }
    }

    /// Gives each row the pairs that waited longest.
    fn list_blockers(self, rows: &mut [LockRow], catalog: &Catalog, zone_names: &Interner<'_>) {
        let named = |(thread, zone): (u32, Option<usize>)| {
            (catalog.thread_label(thread), zone.map(|zone| zone_names.name(zone).to_owned()))
        };
        let mut pairs: Vec<_> = self.waited.into_iter().collect();
        pairs.sort_by_key(|&(pair, wait_ns)| (Reverse(wait_ns), pair));
        for (pair, wait_ns) in pairs {
            let blockers = &mut rows[pair.row].blockers;
            if blockers.len() < MAX_BLOCKERS {
                let (holder, holder_zone) = named(pair.holder);
                let (waiter, waiter_zone) = named(pair.waiter);
                blockers.push(Blocker { holder, holder_zone, waiter, waiter_zone, wait_ns });
            }
        }
    }
}

impl LockRow {
    fn add(&mut self, part: &Event, whole: &Event) {
        let unfinished = u64::from(whole.flags.any(Flags::UNFINISHED));
        if part.kind == Kind::LockHold {
            self.unfinished_holds += unfinished;
            (self.holds, self.held_ns) =
                (self.holds + 1, self.held_ns.saturating_add(part.duration));
            return;
        }
        (self.waits, self.wait_ns) = (self.waits + 1, self.wait_ns.saturating_add(part.duration));
        self.unfinished_waits += unfinished;
        if part.duration >= self.longest_wait_ns {
            (self.longest_wait_ns, self.longest_wait) = (part.duration, Some(*whole));
        }
    }
}

impl std::fmt::Display for Blocker {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let within = |zone: &Option<String>| {
            zone.as_ref().map_or(String::new(), |zone| format!(" in {zone}"))
        };
        write!(
            f,
            "{}{} blocked {}{}",
            self.holder,
            within(&self.holder_zone),
            self.waiter,
            within(&self.waiter_zone)
        )
    }
}
