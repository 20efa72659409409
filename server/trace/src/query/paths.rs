//! The nodes of a call tree while it is being summed up.

use rustc_hash::FxHashMap;

use super::interner::Interner;
use super::tree_nodes::depth_first;
use super::{CallTree, TreeNode};
use crate::{Nanos, Trace};

/// Past this many paths, a zone on a new one counts as its parent's own time.
pub(super) const MAX_NODES: usize = 500_000;
/// An outline leaves out what lies below a node with less than this share of all time.
const NARROW: i128 = 1024;

/// In place of a name: the zone is not selected. In place of a node: there was no room for the path.
pub(super) const NONE: u32 = u32::MAX;

/// Node 0 stands above all others, and a parent comes before its children.
pub(super) struct Paths {
    pub nodes: Vec<TreeNode>,
    pub parents: Vec<u32>,
    numbers: FxHashMap<(u32, u32), u32>,
    /// Whether any path has found no room.
    pub is_full: bool,
}

impl Paths {
    pub(super) fn new() -> Paths {
        Paths {
            nodes: vec![TreeNode::default()],
            parents: vec![0],
            numbers: FxHashMap::default(),
            is_full: false,
        }
    }

    /// Adds some time to a node, of which `taken` is no longer its parent's own.
    #[inline]
    pub(super) fn add(&mut self, number: u32, is_new_call: bool, time: Nanos, taken: Nanos) {
        if let Some(node) = self.nodes.get_mut(number as usize) {
            node.count += u64::from(is_new_call);
            node.total += i128::from(time);
            node.self_time += i128::from(time);
            self.nodes[self.parents[number as usize] as usize].self_time -= i128::from(taken);
        }
    }

    /// Whether the nodes below this one are left out.
    #[inline]
    pub(super) fn is_cut(&self, number: u32) -> bool {
        self.nodes.get(number as usize).is_some_and(|node| node.is_cut)
    }

    /// The time of the outermost zones.
    pub(super) fn whole(&self) -> i128 {
        let nodes = self.nodes.iter().zip(&self.parents).skip(1);
        nodes.filter(|&(_, &parent)| parent == 0).map(|(node, _)| node.total).sum()
    }

    /// Marks the narrow nodes that have others below them as cut. The upper levels are spared, as
    /// far as they fit in `spared` nodes: one long stall would otherwise make all else narrow.
    pub(super) fn cut_narrow(&mut self, spared: usize) {
        let (whole, mut levels, mut sizes) = (self.whole(), vec![0], vec![0]);
        for &parent in &self.parents[1..] {
            let level = levels[parent as usize] + 1;
            levels.push(level);
            sizes.resize(sizes.len().max(level + 1), 0);
            sizes[level] += 1;
        }
        let sums = sizes.iter().scan(0, |sum, size| {
            *sum += size;
            Some(*sum)
        });
        let last_spared = sums.skip(1).take_while(|&sum| sum <= spared).count().max(1);
        for parent in self.parents.iter().map(|&parent| parent as usize) {
            let node = &mut self.nodes[parent];
            node.is_cut |= levels[parent] >= last_spared && node.total * NARROW < whole;
        }
    }

    /// Drops all nodes below those that are cut. If more than `max_nodes` are left, it cuts the narrow
    /// ones too. No path can be added afterwards.
    pub(super) fn into_outline(self, max_nodes: usize) -> Paths {
        let mut paths = self.pruned();
        if paths.nodes.len() <= max_nodes {
            return paths;
        }
        paths.cut_narrow(max_nodes / 2);
        paths.pruned()
    }

    fn pruned(self) -> Paths {
        let (mut kept, mut numbers) = (Paths { is_full: self.is_full, ..Paths::new() }, vec![0]);
        for (node, parent) in self.nodes.into_iter().zip(self.parents).skip(1) {
            let parent = numbers[parent as usize];
            let is_kept = parent != NONE && !kept.is_cut(parent);
            numbers.push(if is_kept { kept.nodes.len() as u32 } else { NONE });
            if is_kept {
                kept.nodes.push(node);
                kept.parents.push(parent);
            }
        }
        kept
    }

    /// Leaves out the paths that have no call, and none below them.
    pub(super) fn into_tree(self, trace: &Trace, names: Interner<'_>) -> CallTree {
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
    pub(super) fn child(&mut self, parent: u32, name: u32) -> u32 {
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
        self.nodes.push(TreeNode { name, ..TreeNode::default() });
        self.parents.push(parent);
        self.nodes.len() as u32 - 1
    }
}
