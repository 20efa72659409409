//! A finished call tree, of zones, spans or sampled functions.

use bincode::{Decode, Encode};

/// All zones that have one path of names.
#[derive(Clone, Default, Encode, Decode)]
pub struct TreeNode {
    /// The index of the node's name in [`CallTree::names`].
    pub name: u32,
    /// The number of names before the node's own in the path.
    pub depth: u32,
    /// The number of the node's zones.
    pub count: u64,
    /// How long the node's zones took.
    pub total: i128,
    /// The part of `total` that was not spent in the nodes below.
    pub self_time: i128,
    /// Whether the node is a sampled function, and no zone.
    pub is_function: bool,
    /// Whether some calls below this node are left out. The numbers of the nodes below it are then
    /// lower bounds.
    pub is_cut: bool,
}

/// Zones by their paths, over all threads.
#[derive(Clone)]
pub struct CallTree {
    /// The nodes, each followed by those below it. The longest of some siblings comes first.
    pub nodes: Vec<TreeNode>,
    /// The names of the nodes.
    pub names: Vec<String>,
    /// Whether the trace has more paths than there is room for. The rest count as their parents'
    /// own time.
    pub is_full: bool,
}

/// The nodes below node 0, each followed by those below it and with its depth set. `edges` are pairs
/// of a parent and a child.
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
