use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::Level;

use super::interner::Interner;
use crate::model::live_allocations::{self, LiveAllocations};
use crate::model::nesting::Nesting;
use crate::{Catalog, Event, Kind, Selection, Trace, Window};

const NO_ZONE: u32 = u32::MAX;
const NOT_SELECTED: u32 = u32::MAX - 1;
const MAX_FAULTS: usize = 1000;

/// What was allocated right within the zones of one name.
#[derive(Clone, Default, serde::Serialize)]
#[allow(missing_docs)]
pub struct MemoryRow {
    pub name: String,
    pub allocations: u64,
    pub allocated_bytes: u64,
    /// The number of allocations that were not freed by the end of the trace.
    pub leaks: u64,
    pub leaked_bytes: u64,
}

/// The memory of a trace.
pub struct MemoryReport {
    /// One row for each name of a zone. The greatest leak comes first, and then the most bytes.
    pub zones: Vec<MemoryRow>,
    /// Wrong frees, each with its text.
    pub faults: Vec<(Event, String)>,
    /// Whether every free was recorded. If not, some leaks may be none.
    pub is_complete: bool,
}

/// Sums up the allocations that are selected, by the zone around them. Later frees count too.
pub fn memory(trace: &Trace, selection: &Selection) -> Result<MemoryReport> {
    let (catalog, matcher) = (trace.catalog(), selection.matcher(trace.catalog()));
    let (mut names, mut nesting) = (Interner::new(catalog), Nesting::new(catalog.threads.len()));
    let (mut allocations, mut rows, mut faults) =
        (LiveAllocations::default(), FxHashMap::<u32, MemoryRow>::default(), Vec::new());
    let mut events = trace.events(Window::ALL).with_progress("reading");
    while let Some((event, extra)) = events.next_event()? {
        match event.kind {
            Kind::Zone => {
                _ = nesting.place(&event, |_| {
                    (names.number(&event, extra) as u32, matcher.matches(&event, extra))
                })
            }
            Kind::Alloc => {
                let outside =
                    || (NO_ZONE, selection.name.is_none() && matcher.matches(&event, extra));
                let (zone, is_selected) = nesting.enclosing(&event).unwrap_or_else(outside);
                let is_selected = is_selected && selection.window.holds(&event);
                allocations.take(
                    catalog,
                    &event,
                    extra,
                    if is_selected { zone } else { NOT_SELECTED },
                );
                if is_selected {
                    let row = rows.entry(zone).or_default();
                    (row.allocations, row.allocated_bytes) = (
                        row.allocations + 1,
                        row.allocated_bytes.saturating_add(live_allocations::bytes(extra)),
                    );
                }
            }
            Kind::Free | Kind::Gap => {
                allocations.take(catalog, &event, extra, 0);
                allocations.faults.clear();
            }
            Kind::Message
                if event.value == Level::Fault as u64
                    && selection.window.holds(&event)
                    && faults.len() < MAX_FAULTS =>
            {
                faults.push((event, catalog.name(&event, extra).to_owned()));
            }
            _ => {}
        }
    }
    for block in allocations
        .pools
        .iter()
        .flat_map(|pool| pool.live.values())
        .filter(|block| block.tag != NOT_SELECTED)
    {
        let row = rows.entry(block.tag).or_default();
        (row.leaks, row.leaked_bytes) =
            (row.leaks + 1, row.leaked_bytes.saturating_add(block.bytes));
    }
    let name = |zone: u32| {
        if zone == NO_ZONE { "(no zone)" } else { names.name(zone as usize) }.to_owned()
    };
    let mut zones: Vec<_> =
        rows.into_iter().map(|(zone, row)| MemoryRow { name: name(zone), ..row }).collect();
    zones.sort_by(|a, b| {
        (b.leaked_bytes, b.allocated_bytes, &a.name).cmp(&(
            a.leaked_bytes,
            a.allocated_bytes,
            &b.name,
        ))
    });
    Ok(MemoryReport { zones, faults, is_complete: is_complete(catalog, &allocations) })
}

/// Whether `allocations`, which has taken a whole trace, has seen every free.
pub(super) fn is_complete(catalog: &Catalog, allocations: &LiveAllocations) -> bool {
    allocations.pools.iter().all(|pool| {
        !allocations.incomplete.contains(&pool.process)
            && catalog.processes[pool.process as usize].ending.is_some()
    })
}
