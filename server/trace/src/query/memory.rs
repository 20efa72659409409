use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::Level;

use super::interner::{Groups, Interner};
use crate::model::live_allocations::{self, LiveAllocations};
use crate::model::nesting::Nesting;
use crate::{Catalog, Event, Kind, Selection, Trace, Window, group_order};

const NO_ZONE: u32 = u32::MAX;
const NOT_SELECTED: u32 = u32::MAX;
const MAX_FAULTS: usize = 1000;

/// What was allocated right within the zones of one name.
#[derive(Clone, Default, serde::Serialize)]
#[allow(missing_docs)]
pub struct MemoryRow {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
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

/// Sums up the allocations that are selected, by the zone around them and by their value of the key `group_by`.
/// Later frees count too.
pub fn memory(
    trace: &Trace,
    selection: &Selection,
    group_by: Option<&str>,
) -> Result<MemoryReport> {
    let (catalog, mut matcher) = (trace.catalog(), selection.matcher(trace).grouping_by(group_by));
    let (mut groups, mut numbers) = (Groups::new(catalog), FxHashMap::default());
    let (mut names, mut nesting) = (Interner::new(catalog), Nesting::new(catalog.threads.len()));
    let (mut allocations, mut rows, mut faults) =
        (LiveAllocations::default(), Vec::<MemoryRow>::new(), Vec::new());
    let mut events = trace.events(Window::ALL).with_progress("reading");
    while let Some((event, extra)) = events.next_event()? {
        match event.kind {
            Kind::Zone => nesting.place(&event, |_| {
                (names.number(&event, extra) as u32, matcher.matches_but_for_fields(&event, extra))
            }),
            Kind::Alloc => {
                let outside = || {
                    (
                        NO_ZONE,
                        selection.name.is_none() && matcher.matches_but_for_fields(&event, extra),
                    )
                };
                let (zone, is_selected) = nesting.enclosing(&event).unwrap_or_else(outside);
                let mut number = NOT_SELECTED;
                if is_selected
                    && selection.window.holds(&event)
                    && matcher.has_fields(&event, extra)?
                {
                    let group = groups.number(matcher.group(&event, extra)?);
                    number = *numbers.entry((zone, group)).or_insert_with(|| {
                        let name =
                            if zone == NO_ZONE { "(no zone)" } else { names.name(zone as usize) };
                        rows.push(MemoryRow {
                            name: name.into(),
                            group: groups.value(group),
                            ..MemoryRow::default()
                        });
                        rows.len() as u32 - 1
                    });
                    let row = &mut rows[number as usize];
                    row.allocations += 1;
                    row.allocated_bytes =
                        row.allocated_bytes.saturating_add(live_allocations::bytes(extra));
                }
                allocations.take(catalog, &event, extra, number);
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
        let row = &mut rows[block.tag as usize];
        (row.leaks, row.leaked_bytes) =
            (row.leaks + 1, row.leaked_bytes.saturating_add(block.bytes));
    }
    rows.sort_by(|a, b| {
        let key = |row: &MemoryRow| (!row.leaked_bytes, !row.allocated_bytes);
        (key(a), &a.name, group_order(&a.group)).cmp(&(key(b), &b.name, group_order(&b.group)))
    });
    Ok(MemoryReport { zones: rows, faults, is_complete: is_complete(catalog, &allocations) })
}

/// Whether `allocations`, which has taken a whole trace, has seen every free.
pub(super) fn is_complete(catalog: &Catalog, allocations: &LiveAllocations) -> bool {
    allocations.pools.iter().all(|pool| {
        !allocations.incomplete.contains(&pool.process)
            && catalog.processes[pool.process as usize].ending.is_some()
    })
}
