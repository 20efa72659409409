//! Folded stacks: a line for each path of zones, with its self time in nanoseconds. In a trace
//! with samples, a line for each path of zones and functions, with its samples.

use std::io::{BufWriter, Write};

use anyhow::Result;

use crate::query::{CallTree, call_tree, sample_tree};
use crate::{Kind, Selection, Trace};

pub fn export(trace: &Trace, file: &mut (dyn Write + Send)) -> Result<()> {
    let CallTree { nodes, names } = match trace.totals().count(Kind::SAMPLE) {
        0 => call_tree(trace, &Selection::ALL)?,
        _ => sample_tree(trace, &Selection::ALL, None)?,
    };
    // The format has no escapes.
    let names: Vec<_> =
        names.iter().map(|name| name.replace(';', ":").replace(char::is_control, " ")).collect();
    let (mut out, mut path) = (BufWriter::new(file), Vec::new());
    for node in nodes {
        path.truncate(node.depth as usize);
        path.push(&*names[node.name as usize]);
        if node.self_time > 0 {
            writeln!(out, "{} {}", path.join(";"), node.self_time)?;
        }
    }
    Ok(out.flush()?)
}
