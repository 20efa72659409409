//! The nodes of a call tree while it is being summed up.

use rustc_hash::FxHashMap;

use super::tree_nodes::depth_first;
use crate::query::interner::Interner;
use crate::query::{CallTree, TreeNode};
use crate::{Nanos, Trace};

/// Past this many paths, a zone on a new one counts as its parent's own time.
pub(crate) const MAX_NODES: usize = 500_000;

/// In place of a name: the zone is not selected. In place of a node: there was no room for the path.
pub(crate) const NONE: u32 = u32::MAX;

/// Node 0 stands above all others, and a parent comes before its children.
pub(crate) struct Paths {
    pub nodes: Vec<TreeNode>,
    pub parents: Vec<u32>,
    numbers: FxHashMap<(u32, u32), u32>,
    /// Whether any path has found no room.
    pub is_full: bool,
}

impl Paths {
    pub(crate) fn new() -> Paths {
        Paths {
            nodes: vec![TreeNode::default()],
            parents: vec![0],
            numbers: FxHashMap::default(),
            is_full: false,
        }
    }

    /// Adds some time to a node, of which `taken` is no longer its parent's own.
    #[inline]
    pub(crate) fn add(&mut self, number: u32, calls: u64, time: Nanos, taken: Nanos) {
        if let Some(node) = self.nodes.get_mut(number as usize) {
            node.count += calls;
            node.total += i128::from(time);
            node.self_time += i128::from(time);
            self.nodes[self.parents[number as usize] as usize].self_time -= i128::from(taken);
        }
    }

    /// Drops all that lies below the nodes that `cuts` chooses, and marks those. No path can be
    /// added afterwards.
    pub(crate) fn cut(self, cuts: impl Fn(&TreeNode) -> bool) -> Paths {
        let (mut kept, mut numbers) = (Paths { is_full: self.is_full, ..Paths::new() }, vec![0]);
        for (node, parent) in self.nodes.into_iter().zip(self.parents).skip(1) {
            let parent = numbers[parent as usize];
            match kept.nodes.get_mut(parent as usize) {
                Some(above) if parent == 0 || !cuts(above) => {
                    numbers.push(kept.nodes.len() as u32);
                    kept.nodes.push(node);
                    kept.parents.push(parent);
                }
                above => {
                    if let Some(above) = above {
                        above.is_cut = true;
                    }
                    numbers.push(NONE);
                }
            }
        }
        kept
    }

    /// Leaves out the paths that have no call, and none below them.
    pub(crate) fn into_tree(self, trace: &Trace, names: Interner<'_>) -> CallTree {
        if self.is_full {
            trace.observer().warn(&format!(
                "the call tree has over {MAX_NODES} paths; the rest count as their parents' own time"
            ));
        }
        let mut is_used: Vec<_> =
            self.nodes.iter().map(|it| it.count > 0 || it.total > 0).collect();
        for (number, &parent) in self.parents.iter().enumerate().rev() {
            is_used[parent as usize] |= is_used[number];
        }
        let edges = self.parents.into_iter().map(|parent| parent as usize).zip(0..).skip(1);
        let edges = edges.filter(|&(_, number)| is_used[number]).collect();
        CallTree {
            nodes: depth_first(&self.nodes, edges),
            names: names.into_names(),
            is_full: self.is_full,
        }
    }

    #[inline]
    pub(crate) fn child(&mut self, parent: u32, name: u32) -> u32 {
        if parent == NONE {
            return NONE;
        }
        if let Some(&known) = self.numbers.get(&(parent, name)) {
            return known;
        }
        if self.nodes.len() >= MAX_NODES && parent != 0 {
            self.is_full = true;
            return NONE;
        }
        self.numbers.insert((parent, name), self.nodes.len() as u32);
        let depth = if parent == 0 { 0 } else { self.nodes[parent as usize].depth + 1 };
        self.nodes.push(TreeNode { name, depth, ..TreeNode::default() });
        self.parents.push(parent);
        self.nodes.len() as u32 - 1
    }
}
