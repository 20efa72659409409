//! Folded stacks: a line for each path of zones, with its self time in nanoseconds. In a trace
//! with samples, a line for each path of zones and functions, with its samples.

use std::io::{BufWriter, Write};

use anyhow::Result;

use crate::model::catalog::{CUT_STACK, MAX_SPELLED};
use crate::query::{CallTree, StackQuestion, Stacks, call_tree};
use crate::{Kind, Selection, Trace};

/// What a flame graph of a whole trace shows: its samples, or if it has none, the time of its zones.
pub(super) fn flame_tree(trace: &Trace) -> Result<CallTree> {
    match trace.totals().count(Kind::Sample) {
        0 => call_tree(trace, &Selection::ALL),
        _ => Ok(Stacks::of(trace, &Selection::ALL, StackQuestion::SAMPLES)?.into_tree()),
    }
}

pub(crate) fn export(trace: &Trace, file: &mut (dyn Write + Send)) -> Result<()> {
    let CallTree { nodes, names, .. } = flame_tree(trace)?;
    let names: Vec<_> = names.iter().map(|name| frame(name)).collect();
    let (mut out, mut path) = (BufWriter::new(file), Vec::new());
    for node in nodes {
        path.truncate(node.depth as usize);
        path.push(&*names[node.name as usize]);
        if node.self_time > 0 {
            let (outer, inner) = path.split_at(path.len().saturating_sub(MAX_SPELLED));
            let mark = if outer.is_empty() { String::new() } else { format!("{CUT_STACK};") };
            writeln!(out, "{mark}{} {}", inner.join(";"), node.self_time)?;
        }
    }
    Ok(out.flush()?)
}

/// Writes a line for each stack, whose names have the outermost first, with its weight.
pub fn write_folded<'a>(
    stacks: impl Iterator<Item = (&'a [String], u64)>,
    file: impl Write,
) -> Result<()> {
    let mut out = BufWriter::new(file);
    for (stack, weight) in stacks.filter(|&(_, weight)| weight > 0) {
        let names: Vec<_> = stack.iter().map(|name| frame(name)).collect();
        writeln!(out, "{} {weight}", names.join(";"))?;
    }
    Ok(out.flush()?)
}

/// A name as a stack frame of this format. The format has no escapes, and flame graph tools take a
/// number at the end of a name for a count.
fn frame(name: &str) -> String {
    let name = name.replace(';', ":").replace(char::is_control, " ");
    let is_number =
        |word: &str| !word.is_empty() && word.chars().all(|it| it.is_ascii_digit() || it == '.');
    match name.trim_end().rsplit_once(char::is_whitespace) {
        Some((before, last)) if is_number(last) => format!("{before}_{last}"),
        _ => name,
    }
}
