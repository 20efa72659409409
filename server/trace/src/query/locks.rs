use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::interner::Interner;
use crate::model::nesting::Nesting;
use crate::{Event, Kind, Nanos, Selection, Trace};

/// The most pairs of holder and waiter that are listed for one lock. `MAX_PAIRS` is the most that
/// are counted for all locks.
const MAX_BLOCKERS: usize = 10;
const MAX_PAIRS: usize = 200_000;

/// All locks of one name.
#[derive(Default, Serialize)]
#[allow(missing_docs)]
pub struct LockRow {
    pub name: String,
    pub holds: u64,
    pub held_ns: i64,
    pub waits: u64,
    pub wait_ns: i64,
    pub longest_wait_ns: Nanos,
    /// The thread and the start of the longest wait.
    #[serde(skip)]
    pub longest_wait: Option<(u32, Nanos)>,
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

/// Sums up the selected locks. The longest total wait comes first.
pub fn locks(trace: &Trace, selection: &Selection) -> Result<Vec<LockRow>> {
    let (catalog, matcher) = (trace.catalog(), selection.matcher(trace.catalog()));
    let (mut zones, mut names, mut nesting) =
        (Interner::new(catalog), Interner::new(catalog), Nesting::new(catalog.threads.len()));
    let (mut rows, mut pairs) = (Vec::<LockRow>::new(), FxHashMap::<_, i64>::default());
    // The waits and holds of each lock that are under way, each with its zone and, if selected, its row.
    let (mut active, mut sweep_at) =
        (FxHashMap::<_, Vec<(Event, Option<usize>, Option<usize>)>>::default(), 1024);
    let mut events = trace.events(selection.window).with_progress("reading");
    while let Some((event, extra)) = events.next_event()? {
        if event.kind == Kind::ZONE {
            nesting.place(&event, |_| zones.number(&event, extra));
        }
        if !matches!(event.kind, Kind::LOCK_WAIT | Kind::LOCK_HOLD) {
            continue;
        }
        let (zone, part) = (nesting.enclosing(&event), selection.window.clip(event));
        let number = matcher.matches(&event, extra).then(|| names.number(&event, extra));
        if let Some(number) = number {
            rows.resize_with(rows.len().max(number + 1), || LockRow {
                name: names.name(number).into(),
                ..LockRow::default()
            });
            rows[number].add(&part, event.start);
        }
        let others = active
            .entry((catalog.threads[event.thread as usize].process, event.value | 1))
            .or_default();
        others.retain(|(other, ..)| other.end() > part.start);
        let own = (part, zone, number);
        for other in others.iter().filter(|(other, ..)| other.kind != part.kind) {
            let ((hold, hold_zone, _), (wait, wait_zone, row)) =
                if part.kind == Kind::LOCK_HOLD { (own, *other) } else { (*other, own) };
            let key = row.map(|row| (row, hold.thread, hold_zone, wait.thread, wait_zone));
            if let Some(key) = key.filter(|key| {
                blocks(&hold, &wait)
                    && hold.thread != wait.thread
                    && (pairs.len() < MAX_PAIRS || pairs.contains_key(key))
            }) {
                let total = pairs.entry(key).or_default();
                *total = total.saturating_add(hold.end().min(wait.end()) - part.start);
            }
        }
        others.push(own);
        if active.len() >= sweep_at {
            active.retain(|_, parts| parts.iter().any(|(other, ..)| other.end() > part.start));
            sweep_at = 1024 + 2 * active.len();
        }
    }

    let mut pairs: Vec<_> = pairs.into_iter().collect();
    pairs.sort_by_key(|&(key, wait_ns)| (std::cmp::Reverse(wait_ns), key));
    for ((row, holder, holder_zone, waiter, waiter_zone), wait_ns) in pairs {
        if rows[row].blockers.len() < MAX_BLOCKERS {
            let [holder, waiter] = [holder, waiter].map(|thread| catalog.thread_label(thread));
            let [holder_zone, waiter_zone] =
                [holder_zone, waiter_zone].map(|zone| zone.map(|zone| zones.name(zone).to_owned()));
            rows[row].blockers.push(Blocker { holder, holder_zone, waiter, waiter_zone, wait_ns });
        }
    }
    rows.sort_by_key(|row| std::cmp::Reverse((row.wait_ns, row.held_ns)));
    Ok(rows)
}

impl LockRow {
    fn add(&mut self, part: &Event, start: Nanos) {
        if part.kind == Kind::LOCK_HOLD {
            (self.holds, self.held_ns) =
                (self.holds + 1, self.held_ns.saturating_add(part.duration));
            return;
        }
        (self.waits, self.wait_ns) = (self.waits + 1, self.wait_ns.saturating_add(part.duration));
        if part.duration >= self.longest_wait_ns {
            (self.longest_wait_ns, self.longest_wait) = (part.duration, Some((part.thread, start)));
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
