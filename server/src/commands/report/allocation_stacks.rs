//! `report --memory --stacks`.

use anyhow::Result;
use serde_json::json;
use tickscope_trace::query::allocation_stacks::{self, StackRow};
use tickscope_trace::{Selection, Trace};

use super::resources::INCOMPLETE;
use crate::commands::arguments::Printing;
use crate::sheet::{Cell, Column, Sheet};
use crate::{functions, terminal, units};

/// A table shows this many of a stack's innermost functions.
const SHOWN: usize = 4;

/// The stacks of the selected allocations. A pattern for names picks those with such a function.
pub(crate) fn rows(trace: &Trace, mut selection: Selection) -> Result<Vec<StackRow>> {
    let pattern = selection.name.take();
    let mut report =
        allocation_stacks::report(trace, &selection, &mut functions::allocation_namer())?;
    if report.rows.is_empty() {
        terminal::note(
            "no allocation has a call stack; that takes tickscope::Allocator and TICKSCOPE_ALLOC_STACKS=512KiB",
        );
    } else if !report.is_complete {
        terminal::note(INCOMPLETE);
    }
    if let Some(pattern) = pattern {
        report.rows.retain(|row| row.stack.iter().any(|name| pattern.is_match(name)));
    }
    Ok(report.rows)
}

pub(crate) fn print(trace: &Trace, selection: Selection, printing: &Printing) -> Result<()> {
    const COLUMNS: &[Column] = &[
        ("leaked_bytes", ">leaked"),
        ("allocated_bytes", ">allocated"),
        ("samples", ">samples"),
        ("stack", "stack"),
    ];
    let bytes = |bytes: f64| {
        let bytes = bytes.round() as u64;
        Cell::Shown(bytes.into(), units::size(bytes))
    };
    let rows = rows(trace, selection)?.into_iter().map(|row| {
        let stack = Cell::Shown(json!(row.stack), in_short(&row.stack));
        vec![bytes(row.leaked_bytes), bytes(row.allocated_bytes), Cell::Count(row.samples), stack]
    });
    printing.print(Sheet::new(COLUMNS, rows))
}

/// The innermost functions that are the program's own, without their type arguments. A bare name is that
/// of inlined code, which is most often the standard library's.
fn in_short(stack: &[String]) -> String {
    let is_own = |name: &&str| {
        let path = name.trim_start_matches(['<', '&']);
        name.contains("::")
            && !["std::", "core::", "alloc::", "T as "].iter().any(|it| path.starts_with(it))
    };
    let all =
        stack.iter().map(|name| name.split('<').next().filter(|it| !it.is_empty()).unwrap_or(name));
    let own: Vec<_> = all.clone().filter(is_own).collect();
    let names = if own.is_empty() { all.collect() } else { own };
    let (outer, inner) = names.split_at(names.len().saturating_sub(SHOWN));
    format!("{}{}", if outer.is_empty() { "" } else { "… > " }, inner.join(" > "))
}
