//! Builds a [`CallTree`] from paths of names, of which each has an amount of its own.

use rustc_hash::FxHashMap;

use super::paths::MAX_NODES;
use super::tree_nodes::depth_first;
use crate::query::{CallTree, TreeNode};

/// Paths of names, each by its parent's number. Path 0 is the empty one.
pub(super) struct NameTree {
    pub nodes: Vec<TreeNode>,
    parents: Vec<usize>,
    numbers: FxHashMap<(usize, u32, bool), usize>,
}

impl NameTree {
    pub(super) fn new() -> NameTree {
        NameTree {
            nodes: vec![TreeNode::default()],
            parents: vec![0],
            numbers: FxHashMap::default(),
        }
    }

    /// The number of the path that is `parent` and then `name`. Past the limit on nodes, that is
    /// `parent` itself.
    pub(super) fn extend(&mut self, parent: usize, name: u32, is_function: bool) -> usize {
        let key = (parent, name, is_function);
        if self.nodes.len() < MAX_NODES && !self.numbers.contains_key(&key) {
            self.numbers.insert(key, self.nodes.len());
            self.nodes.push(TreeNode { name, is_function, ..TreeNode::default() });
            self.parents.push(parent);
        }
        self.numbers.get(&key).copied().unwrap_or(parent)
    }

    /// Works the totals out from the nodes' own amounts, and leaves out those that have none.
    pub(super) fn finish(self, names: Vec<String>) -> CallTree {
        let NameTree { mut nodes, parents, .. } = self;
        for number in (1..nodes.len()).rev() {
            nodes[number].total += nodes[number].self_time;
            nodes[parents[number]].total += nodes[number].total;
            nodes[parents[number]].count += nodes[number].count;
        }
        let used = (1..nodes.len()).filter(|&number| nodes[number].total > 0);
        let edges = used.map(|number| (parents[number], number)).collect();
        CallTree { nodes: depth_first(&nodes, edges), names, is_full: nodes.len() >= MAX_NODES }
    }
}

impl CallTree {
    /// The tree of stacks of functions, each with the outermost first and with its amount.
    pub fn of_stacks<'a>(stacks: impl Iterator<Item = (&'a [String], u64)>) -> CallTree {
        let (mut tree, mut names, mut numbers) =
            (NameTree::new(), Vec::new(), FxHashMap::default());
        for (stack, amount) in stacks {
            let leaf = stack.iter().fold(0, |parent, name| {
                let number = *numbers.entry(name).or_insert_with(|| {
                    names.push(name.clone());
                    names.len() as u32 - 1
                });
                tree.extend(parent, number, true)
            });
            tree.nodes[leaf].self_time += i128::from(amount);
        }
        tree.finish(names)
    }

    /// The same amounts from the bottom up: first by the node that has them itself, and below that by its callers.
    pub fn inverted(self) -> CallTree {
        let (mut tree, mut path) = (NameTree::new(), Vec::new());
        for node in &self.nodes {
            path.truncate(node.depth as usize);
            path.push((node.name, node.is_function));
            if node.self_time > 0 {
                let leaf = path
                    .iter()
                    .rfold(0, |below, &(name, is_function)| tree.extend(below, name, is_function));
                tree.nodes[leaf].self_time += node.self_time;
            }
        }
        let tree = tree.finish(self.names);
        CallTree { is_full: tree.is_full || self.is_full, ..tree }
    }
}
