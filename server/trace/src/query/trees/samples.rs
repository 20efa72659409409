//! Samples by function and by line of the source, and the callers of a function.

use rustc_hash::{FxHashMap, FxHashSet};

use super::name_tree::NameTree;
use super::stacks::{NO_STACK, Stacks};
use crate::model::catalog::Site;
use crate::query::{CallTree, TreeNode};

/// The samples of one function, or of one line of it.
#[derive(Clone, Default)]
pub struct FunctionRow<'a> {
    /// The function's name.
    pub name: &'a str,
    /// The samples' value of the key that they are grouped by.
    pub group: Option<String>,
    /// The file and the line, if the row is of one and that is known.
    pub line: Option<(&'a str, u32)>,
    /// The samples in which it was running itself.
    pub self_samples: u64,
    /// The samples in which it was anywhere on the stack.
    pub total_samples: u64,
}

impl<'a> Stacks<'a> {
    /// The functions, the one with the most samples of its own first.
    pub fn functions(&self) -> Vec<FunctionRow<'a>> {
        self.rows(|_| None)
    }

    /// The same for each line of each function.
    pub fn lines(&self) -> Vec<FunctionRow<'a>> {
        self.rows(|site| Some((&*site.file, site.line)).filter(|_| !site.file.is_empty()))
    }

    fn rows(&self, line: impl Fn(&'a Site) -> Option<(&'a str, u32)>) -> Vec<FunctionRow<'a>> {
        let (mut rows, mut on_stack) =
            (FxHashMap::<_, FunctionRow<'a>>::default(), FxHashSet::default());
        for (place, amount) in &self.amounts {
            let sites =
                self.frames(place.stack).into_iter().map(|site| &self.catalog.sites[site as usize]);
            let mut keys = Vec::from_iter(sites.map(|site| (&*site.name, line(site))));
            keys.extend(keys.is_empty().then_some((NO_STACK, None)));
            on_stack.clear();
            // A function that calls itself counts once.
            for (depth, key) in keys.into_iter().filter(|&key| on_stack.insert(key)).enumerate() {
                let row = rows.entry((key, place.group)).or_insert_with(|| FunctionRow {
                    group: self.groups.value(place.group),
                    name: key.0,
                    line: key.1,
                    ..Default::default()
                });
                row.total_samples += amount.count;
                row.self_samples += if depth == 0 { amount.count } else { 0 };
            }
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_cached_key(|row| {
            (!row.self_samples, !row.total_samples, row.name, row.line, row.group.clone())
        });
        rows
    }
}

impl CallTree {
    /// A function, and below it those that called it, and so on up to the zones. Of its calls within each other,
    /// the outermost counts.
    pub fn callers_of(self, function: &str) -> CallTree {
        let (mut tree, mut path, mut within) = (NameTree::new(), Vec::new(), None);
        for node in &self.nodes {
            path.truncate(node.depth as usize);
            path.push((node.name, node.is_function));
            within = within.filter(|&depth| node.depth > depth);
            if within.is_none() && node.is_function && self.names[node.name as usize] == function {
                within = Some(node.depth);
                let leaf = path
                    .iter()
                    .rfold(0, |below, &(name, is_function)| tree.extend(below, name, is_function));
                tree.nodes[leaf].self_time += node.total;
                tree.nodes[leaf].count += node.count;
            }
        }
        tree.finish(self.names)
    }

    /// Leaves out, below each zone, the outer functions that are known to have only led to it: those up to the
    /// function that it is named after, or else those of the language that start a thread.
    pub fn drop_shared_callers(&mut self) {
        let name = |node: &TreeNode| &*self.names[node.name as usize];
        let mut is_dropped = vec![false; self.nodes.len()];
        let mut above = Vec::<&TreeNode>::new();
        for (first, node) in self.nodes.iter().enumerate() {
            above.truncate(node.depth as usize);
            if let Some(zone) = above.last().filter(|it| !it.is_function && node.is_function) {
                let pairs = self.nodes[first..].windows(2);
                let shared = pairs
                    .take_while(|it| it[1].depth > it[0].depth && it[1].total == it[0].total)
                    .count();
                let chain = &self.nodes[first..=first + shared];
                let is_the_zones = |it: &TreeNode| {
                    name(it)
                        .strip_suffix(name(zone))
                        .is_some_and(|path| path.is_empty() || path.ends_with("::"))
                };
                let starts_thread = |it: &TreeNode| name(it).contains("begin_short_backtrace");
                let after_start = chain[..shared].iter().rposition(starts_thread).map(|at| at + 1);
                let leading = chain.iter().position(is_the_zones).or(after_start).unwrap_or(0);
                is_dropped[first..first + leading].fill(true);
            }
            above.push(node);
        }
        // For each node above the current one, how many of its path are dropped.
        let mut dropped = Vec::new();
        let nodes = std::mem::take(&mut self.nodes).into_iter().zip(is_dropped);
        self.nodes = Vec::from_iter(nodes.filter_map(|(node, is_dropped)| {
            dropped.truncate(node.depth as usize);
            let before = dropped.last().copied().unwrap_or(0);
            dropped.push(before + u32::from(is_dropped));
            (!is_dropped).then_some(TreeNode { depth: node.depth - before, ..node })
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn without_shared_callers(path: &[&str]) -> Vec<String> {
        let node = |depth: u32| TreeNode {
            name: depth,
            depth,
            total: 9,
            is_function: depth > 0,
            ..TreeNode::default()
        };
        let (nodes, names) = (
            (0..path.len() as u32).map(node).collect(),
            path.iter().map(|&it| it.into()).collect(),
        );
        let mut tree = CallTree { nodes, names, is_full: false };
        tree.drop_shared_callers();
        assert!(tree.nodes.iter().zip(0..).all(|(node, depth)| node.depth == depth));
        tree.nodes.iter().map(|node| tree.names[node.name as usize].clone()).collect()
    }

    #[test]
    fn what_a_zone_has_called_stays_even_if_all_its_samples_share_it() {
        let path = ["step", "main", "game::step", "solve", "dot"];
        assert_eq!(without_shared_callers(&path), ["step", "game::step", "solve", "dot"]);
        let path = ["my zone", "main", "solve", "dot"];
        assert_eq!(without_shared_callers(&path), path);
    }
}
