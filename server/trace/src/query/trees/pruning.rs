//! Keeps a tree of very many paths small, by leaving out what lies below its narrow nodes.
//!
//! A node is narrow or wide by its time so far, and a call is added before those within it. So a
//! long call opens its node at once, and what a node's children lack is at most a narrow node's time.

use super::paths::Paths;
use crate::query::TreeNode;
use crate::query::summaries::MAX_ROWS;

/// A node is narrow if it has less than this share of all time, which is about a pixel.
const NARROW: i128 = 1024;

pub(super) struct Pruning {
    /// The time of the outermost zones so far.
    pub whole: i128,
    /// No node above this depth is cut, or one long stall would make all else narrow.
    spared_depth: u32,
    /// The depth is found again when the tree has more nodes than this.
    valid_up_to: usize,
}

impl Pruning {
    /// Pruning that cuts nothing while the tree fits in a summary.
    pub(super) fn new() -> Pruning {
        Pruning { whole: 0, spared_depth: u32::MAX, valid_up_to: MAX_ROWS }
    }

    /// Whether to leave out what comes next below the node with this number.
    #[inline]
    pub(super) fn cuts_below(&mut self, paths: &Paths, number: u32) -> bool {
        if paths.nodes.len() > self.valid_up_to {
            self.fit(paths);
        }
        number != 0 && self.cuts(&paths.nodes[number as usize])
    }

    /// Cuts the narrow nodes of a finished tree. A tree that is small and lacks nothing stays whole.
    pub(super) fn finish(mut self, paths: Paths) -> Paths {
        if paths.nodes.len() > MAX_ROWS {
            self.fit(&paths);
        }
        paths.cut(|node| self.cuts(node) || node.is_cut && self.is_narrow(node))
    }

    fn is_narrow(&self, node: &TreeNode) -> bool {
        node.total * NARROW < self.whole
    }

    fn cuts(&self, node: &TreeNode) -> bool {
        node.depth >= self.spared_depth && self.is_narrow(node)
    }

    /// Spares the upper levels as far as they fit in half a summary.
    #[cold]
    fn fit(&mut self, paths: &Paths) {
        let mut sizes = Vec::new();
        for depth in paths.nodes[1..].iter().map(|node| node.depth as usize) {
            sizes.resize(sizes.len().max(depth + 1), 0);
            sizes[depth] += 1;
        }
        let sums = sizes.iter().scan(0, |sum, size| {
            *sum += size;
            Some(*sum)
        });
        self.spared_depth = sums.skip(1).take_while(|&sum| sum <= MAX_ROWS / 2).count() as u32;
        self.valid_up_to = paths.nodes.len() + paths.nodes.len() / 4;
    }
}
