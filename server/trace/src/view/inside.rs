//! What a zone spent its time on.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Address, Call};
use crate::model::catalog::FOLDED_ZONES;
use crate::model::folded::FoldedPart;
use crate::query::Interner;
use crate::{Event, Flags, Kind, Nanos, Trace, Window};

const MAX_CHILDREN: usize = 50;

/// A zone's own time, and its children.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inside {
    self_time: Nanos,
    /// The time on a processor, if that is known.
    running: Option<Nanos>,
    /// The time in which the sampler did not see the thread.
    unseen: Nanos,
    samples: u64,
    /// The children that took longest, by name. `child_count` is the number of all names.
    children: Vec<Children>,
    child_count: usize,
}

/// The zones of one name right within another.
#[derive(Serialize)]
struct Children {
    name: String,
    unfinished: bool,
    count: u64,
    total: Nanos,
    slowest: Call,
}

/// Sums up the children of the zone at an address. This reads all events for as long as the zone
/// lasts.
pub fn inside(trace: &Trace, address: &Address) -> Result<Inside> {
    let ((_, zone), mut names) = (address.resolve(trace)?, Interner::new(trace.catalog()));
    let mut sums = InsideSums::new(trace, zone);
    let mut events = trace.events(Window::new(zone.start, zone.end())).with_progress("reading");
    while let Some((event, extra)) = events.next_event()? {
        if event.thread == zone.thread {
            sums.add(&event, extra, &mut names);
        }
    }
    Ok(sums.finish())
}

/// Makes an [`Inside`] of the events of a zone's thread that lie at least partly within it, in order.
pub(super) struct InsideSums<'a> {
    trace: &'a Trace,
    zone: Event,
    inside: Inside,
    /// The place of each name among the children.
    rows: FxHashMap<usize, usize>,
    /// The children so far reach up to this time.
    covered: Nanos,
    is_overlapped: bool,
}

impl<'a> InsideSums<'a> {
    pub(super) fn new(trace: &'a Trace, zone: Event) -> InsideSums<'a> {
        let running = trace.totals().threads[zone.thread as usize].is_scheduled.then_some(0);
        let inside = Inside { self_time: zone.duration, running, ..Inside::default() };
        let rows = FxHashMap::default();
        InsideSums { trace, zone, inside, rows, covered: zone.start, is_overlapped: false }
    }

    pub(super) fn add(&mut self, event: &Event, extra: &[u8], names: &mut Interner<'_>) {
        let (zone, inside) = (self.zone, &mut self.inside);
        let within = || Window::new(zone.start, zone.end()).clip(*event).duration;
        let (name, calls, time) = match event.kind {
            Kind::Sample => return inside.samples += 1,
            Kind::Gap if tickscope_wire::gap::is_of_the_sampler(extra) => {
                return inside.unseen += within();
            }
            Kind::Running => return inside.running = inside.running.map(|time| time + within()),
            Kind::Folded if event.start >= self.covered => {
                let FoldedPart { busy, zones } = FoldedPart::of(event, extra, Window::ALL);
                inside.self_time = inside.self_time.saturating_sub(busy);
                (names.intern(FOLDED_ZONES) as usize, zones, busy)
            }
            Kind::Zone if event.depth > zone.depth && event.start >= zone.start => {
                // An event that outlasts the zone only overlaps it, and has the later events within itself.
                self.is_overlapped |= event.end() > zone.end();
                // An event that ends within an earlier child lies deeper.
                if self.is_overlapped || event.end() <= self.covered && event.depth > zone.depth + 1
                {
                    return;
                }
                let own = (event.end() - self.covered.max(event.start)).max(0);
                inside.self_time = inside.self_time.saturating_sub(own);
                self.covered = self.covered.max(event.end());
                (names.number(event, extra), 1, event.duration)
            }
            _ => return,
        };
        let call = || Call::of(self.trace, event, extra);
        let row = *self.rows.entry(name).or_insert_with(|| {
            let (name, slowest) = (call().name, call());
            inside.children.push(Children { name, unfinished: false, count: 0, total: 0, slowest });
            inside.children.len() - 1
        });
        let row = &mut inside.children[row];
        (row.count, row.total) = (row.count + calls, row.total.saturating_add(time));
        row.unfinished |= event.flags.any(Flags::UNFINISHED);
        if event.duration > row.slowest.address.duration {
            row.slowest = call();
        }
    }

    pub(super) fn finish(self) -> Inside {
        let mut inside = self.inside;
        inside.children.sort_by_key(|row| std::cmp::Reverse(row.total));
        inside.child_count = inside.children.len();
        inside.children.truncate(MAX_CHILDREN);
        inside
    }
}
