use anyhow::Result;
use rustc_hash::FxHashMap;

use super::interner::Interner;
use crate::model::nesting::Nesting;
use crate::{Kind, Selection, Trace};

/// Past this many paths, a zone on a new one counts as its parent's own time.
pub(super) const MAX_NODES: usize = 500_000;

/// All zones that have one path of names.
#[derive(Clone, Default)]
pub struct TreeNode {
    /// Its index in [`CallTree::names`].
    pub name: u32,
    /// The number of names before its own in the path.
    pub depth: u32,
    /// How many they are.
    pub count: u64,
    /// How long they took.
    pub total: i128,
    /// The part of that which was not spent in the nodes below.
    pub self_time: i128,
    /// It is a sampled function, and no zone.
    pub is_function: bool,
}

/// Zones by their paths, over all threads.
pub struct CallTree {
    /// Each node is followed by those below it. The longest of some siblings comes first.
    pub nodes: Vec<TreeNode>,
    /// The names of the nodes.
    pub names: Vec<String>,
}

/// Sums up the selected zones. One that is not selected is left out of the paths.
pub fn call_tree(trace: &Trace, selection: &Selection) -> Result<CallTree> {
    let (catalog, matcher) = (trace.catalog(), selection.matcher(trace.catalog()));
    let (mut names, mut nesting) = (Interner::new(catalog), Nesting::new(catalog.threads.len()));
    // Node 0 stands above all others.
    let (mut nodes, mut numbers) = (vec![TreeNode::default()], FxHashMap::default());
    trace.events(selection.window).with_progress("reading").for_each(|event, extra| {
        if event.kind != Kind::ZONE || !matcher.matches(&event, extra) {
            return;
        }
        let (zone, name, mut own) =
            (super::clip(event, selection.window), names.number(&event, extra) as u32, None);
        let placement = nesting.place(&zone, |parent| {
            let parent = parent.unwrap_or(Some(0))?;
            own = numbers.get(&(parent, name)).copied();
            if own.is_none() && (nodes.len() < MAX_NODES || parent == 0) {
                own = Some(*numbers.entry((parent, name)).or_insert(nodes.len()));
                nodes.push(TreeNode { name, ..TreeNode::default() });
            }
            own
        });
        let Some(node) = own.map(|own| &mut nodes[own]) else { return };
        node.count += 1;
        node.total += i128::from(zone.duration);
        node.self_time += i128::from(zone.duration);
        if let Some((Some(parent), taken)) = placement.parent {
            nodes[parent].self_time -= i128::from(taken);
        }
    })?;
    if nodes.len() >= MAX_NODES {
        trace.observer().warn(&format!(
            "the call tree has over {MAX_NODES} paths; the rest count as their parents' own time"
        ));
    }
    let edges = numbers.into_iter().map(|((parent, _), child)| (parent, child)).collect();
    Ok(CallTree { nodes: depth_first(&nodes, edges), names: names.into_names() })
}

pub(super) fn depth_first(nodes: &[TreeNode], mut edges: Vec<(usize, usize)>) -> Vec<TreeNode> {
    edges.sort_by_key(|&(parent, child)| (parent, nodes[child].total, std::cmp::Reverse(child)));
    let (mut ordered, mut pending) = (Vec::new(), vec![(0, 0)]);
    while let Some((number, level)) = pending.pop() {
        ordered.extend((number != 0).then(|| TreeNode { depth: level - 1, ..nodes[number] }));
        let children = edges[edges.partition_point(|edge| edge.0 < number)..]
            .iter()
            .take_while(|edge| edge.0 == number);
        pending.extend(children.map(|&(_, child)| (child, level + 1)));
    }
    ordered
}
