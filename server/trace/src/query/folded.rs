//! How much of a selection was folded, for the answers that cannot be exact about folded zones.

use anyhow::Result;

use crate::{Kind, Selection, Trace};

/// The folded zones that a selection may be about.
#[derive(Default)]
pub struct Folded {
    /// Their number. It is an estimate if there are any at the edges.
    pub zones: u64,
    /// Those that the selection leaves out because it tests their fields or their durations.
    pub untested: u64,
    /// Those that it takes from tables which reach out of its window.
    pub at_edges: u64,
}

/// Counts the folded zones of a selection's window, threads, names and categories.
pub fn folded(trace: &Trace, selection: &Selection) -> Result<Folded> {
    let (totals, window) = (trace.totals(), selection.window);
    let is_whole = window.from <= totals.start && window.to > totals.end;
    if totals.folded_zones == 0
        || is_whole && selection.is_by_name_at_most() && selection.name.is_none()
    {
        return Ok(Folded { zones: totals.folded_zones, ..Folded::default() });
    }
    let wider = Selection { min_duration: 0, conditions: Vec::new(), ..selection.clone() };
    let (wider, mut exact) = (wider.matcher(trace), selection.matcher(trace));
    let (mut tables, mut found) =
        (trace.events(window).only_kinds(&[Kind::FoldedCalls]), Folded::default());
    while let Some((table, extra)) = tables.next_event()? {
        let is_too_short = || {
            let calls = tickscope_wire::folded::FoldedCalls::of(extra);
            calls.is_none_or(|calls| i64::from(calls.max) < selection.min_duration)
        };
        if !wider.matches_but_for_fields(&table, extra)
            || selection.min_duration > 0 && is_too_short()
        {
            continue;
        }
        let zones = window.share(&table, table.value.min(u32::MAX.into()));
        found.zones += zones;
        if !exact.matches(&table, extra)? {
            found.untested += zones;
        } else if table.start < window.from || table.end() > window.to {
            found.at_edges += zones;
        }
    }
    Ok(found)
}
