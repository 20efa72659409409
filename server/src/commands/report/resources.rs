//! The reports of memory and of locks.

use anyhow::Result;
use serde_json::json;
use tickscope_trace::{Flags, Kind, Selection, Trace, query};

use crate::commands::arguments::Printing;
use crate::sheet::{Cell, Column, GROUP, Sheet};
use crate::{terminal, units};

pub(super) const INCOMPLETE: &str =
    "warning: some allocations and frees are missing, so a leak may be none";

pub(super) fn memory(
    trace: &Trace,
    selection: &Selection,
    group_by: Option<&str>,
    printing: &Printing,
) -> Result<()> {
    const COLUMNS: &[Column] = &[
        ("name", "zone"),
        GROUP,
        ("allocations", ">allocations"),
        ("allocated_bytes", ">allocated"),
        ("leaks", ">leaks"),
        ("leaked_bytes", ">leaked"),
    ];
    let report = query::memory(trace, selection, group_by)?;
    if trace.totals().count(Kind::Alloc) == 0 {
        terminal::note("no allocation was recorded; that takes tickscope::Allocator or a Pool");
    }
    if !report.is_complete {
        terminal::note(INCOMPLETE);
    }
    let bytes = |bytes: u64| Cell::Shown(bytes.into(), units::size(bytes));
    let rows = report.zones.iter().map(|row| {
        vec![
            Cell::text(&row.name),
            Cell::group(&row.group),
            Cell::Count(row.allocations),
            bytes(row.allocated_bytes),
            Cell::Count(row.leaks),
            bytes(row.leaked_bytes),
        ]
    });
    printing.print(Sheet::new(COLUMNS, rows).grouped(group_by.is_some()))?;
    for (event, text) in &report.faults {
        let line = format!(
            "{text}, on {} at {}",
            trace.catalog().thread_label(event.thread),
            units::moment(event.start - trace.totals().start)
        );
        if printing.is_table() {
            terminal::print(terminal::plain(&line))?;
        } else {
            terminal::note(format_args!("warning: {line}"));
        }
    }
    Ok(())
}

pub(super) fn locks(
    trace: &Trace,
    selection: &Selection,
    group_by: Option<&str>,
    printing: &Printing,
) -> Result<()> {
    const COLUMNS: &[Column] = &[
        ("name", "lock"),
        GROUP,
        ("holds", ">holds"),
        ("held_ns", ">held"),
        ("waits", ">waits"),
        ("wait_ns", ">waited"),
        ("longest_wait_ns", ">longest"),
        ("blockers", "most of all"),
        ("unfinished_holds", ""),
        ("unfinished_waits", ""),
    ];
    if trace.totals().count(Kind::LockHold) == 0 {
        terminal::note("no lock was recorded; that takes the locks of tickscope::sync");
    }
    let rows = query::locks(trace, selection, group_by)?.into_iter().map(|row| {
        let worst = row
            .blockers
            .first()
            .map(|blocker| format!("{blocker} for {}", units::time(blocker.wait_ns)));
        let at_least = |nanos: i64, is_unfinished: bool| {
            let sign = if is_unfinished { "≥ " } else { "" };
            Cell::Shown(nanos.into(), format!("{sign}{}", units::time(nanos)))
        };
        let is_longest_open = row.longest_wait.is_some_and(|it| it.flags.any(Flags::UNFINISHED));
        vec![
            Cell::Text(row.name),
            Cell::group(&row.group),
            Cell::Count(row.holds),
            at_least(row.held_ns, row.unfinished_holds > 0),
            Cell::Count(row.waits),
            at_least(row.wait_ns, row.unfinished_waits > 0),
            at_least(row.longest_wait_ns, is_longest_open),
            Cell::Shown(json!(row.blockers), worst.unwrap_or_default()),
            Cell::Count(row.unfinished_holds),
            Cell::Count(row.unfinished_waits),
        ]
    });
    printing.print(Sheet::new(COLUMNS, rows).grouped(group_by.is_some()))
}
