//! Time by path: the trees of zones, of spans and of sampled functions.

pub(super) mod name_tree;
pub(super) mod paths;
pub(super) mod pruning;
pub(super) mod request;
pub(super) mod samples;
pub(super) mod stacks;
pub(super) mod tree;
pub(super) mod tree_nodes;
