//! Flame graphs of zones, of samples, of waits, of allocations, and of one request.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tickscope_trace::query::{self, CallTree, StackQuestion, Stacks, allocation_stacks};
use tickscope_trace::{Kind, Selection};

use super::request::Request;
use crate::functions;

/// A flame graph leaves out what is narrower than this share of it.
const NARROWEST: i128 = 20_000;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Amount {
    Zones,
    Samples,
    Waits,
    Leaked,
    Allocated,
    Request,
}

#[derive(Deserialize)]
struct Wanted {
    of: Amount,
    /// Whether the graph is from the bottom up.
    #[serde(default)]
    inverted: bool,
    /// The identity of the one thread that it is of.
    thread: Option<u32>,
    /// Whether to include what lies below narrow nodes too, however long that takes.
    #[serde(default)]
    whole: bool,
    /// Whether the functions of libraries count for the program's own.
    #[serde(default)]
    own: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Graph<Node> {
    nodes: Vec<Node>,
    /// The number of nodes that are too narrow to be sent.
    narrow: usize,
    is_pruned: bool,
    is_full: bool,
}

pub(super) fn graph(request: &Request) -> Result<String> {
    let (trace, Wanted { of, inverted, thread, whole, own }) =
        (&request.trace, request.parameters()?);
    let only_thread = thread.map(|thread| trace.thread_with_identity(thread)).transpose()?;
    let selection = Selection { only_thread, ..request.selection()? };
    let mut tree = match of {
        Amount::Zones if inverted || whole => query::call_tree(trace, &selection)?,
        Amount::Zones => query::pruned_call_tree(trace, &selection)?,
        Amount::Samples | Amount::Waits => {
            let kind = if let Amount::Waits = of { Kind::Wait } else { Kind::Sample };
            let asked = StackQuestion { kind, zone: None, is_own: own, group_by: None };
            Stacks::of(trace, &selection, asked)?.into_tree()
        }
        Amount::Request => request.span_tree()?.tree.clone(),
        Amount::Leaked | Amount::Allocated => {
            let report =
                allocation_stacks::report(trace, &selection, &mut functions::allocation_namer())?;
            CallTree::of_stacks(report.rows.iter().map(|row| {
                let bytes =
                    if let Amount::Leaked = of { row.leaked_bytes } else { row.allocated_bytes };
                (without_runtime(&row.stack), bytes.round() as u64)
            }))
        }
    };
    tree.drop_shared_callers();
    let tree = if inverted { tree.inverted() } else { tree };
    let whole: i128 = tree.nodes.iter().filter(|node| node.depth == 0).map(|node| node.total).sum();
    let nodes = tree.nodes.iter().filter(|node| node.total * NARROWEST >= whole).map(|node| {
        let name = &tree.names[node.name as usize];
        let (total, self_time) = (node.total as f64, node.self_time as f64);
        (name, node.depth, total, self_time, node.count, node.is_function, node.is_cut)
    });
    let (nodes, is_pruned) = (Vec::from_iter(nodes), tree.nodes.iter().any(|node| node.is_cut));
    let narrow = tree.nodes.len() - nodes.len();
    Ok(serde_json::to_string(&Graph { nodes, narrow, is_pruned, is_full: tree.is_full })?)
}

/// Leaves out the functions that lead to `main` or to a thread's closure, as Rust's backtraces do.
fn without_runtime(stack: &[String]) -> &[String] {
    let last = stack.iter().rposition(|name| name.contains("__rust_begin_short_backtrace"));
    last.map(|last| &stack[last + 1..]).filter(|rest| !rest.is_empty()).unwrap_or(stack)
}
