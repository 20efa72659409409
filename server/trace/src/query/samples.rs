//! Sampled call stacks, by function and as a tree below the zones that they fell in.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::interner::Interner;
use super::name_tree::NameTree;
use super::paths::MAX_NODES;
use super::{CallTree, TreeNode};
use crate::model::nesting::Nesting;
use crate::{Catalog, Kind, Selection, Trace};

/// The selected samples: first by the zones around them, and below those by their functions. Every
/// figure counts samples. With a `zone`, only samples within a zone of that name count, and with a
/// least duration, only those within a zone that lasts so long.
pub fn sample_tree(trace: &Trace, selection: &Selection, zone: Option<&str>) -> Result<CallTree> {
    let (catalog, matcher) = (trace.catalog(), selection.matcher(trace.catalog()));
    let (mut names, mut nesting) = (Interner::new(catalog), Nesting::new(catalog.threads.len()));
    let mut paths = NameTree::new();
    let mut counts = FxHashMap::<(usize, u64), u64>::default();
    let mut events = trace
        .events(selection.window)
        .only_kinds(&[Kind::Zone, Kind::Sample])
        .with_progress("reading");
    while let Some((event, extra)) = events.next_event()? {
        let outside = (0, zone.is_none() && selection.min_duration == 0);
        if event.kind == Kind::Zone {
            nesting.place(&event, |parent| {
                let ((parent, is_within), name) =
                    (parent.unwrap_or(outside), names.number(&event, extra));
                (
                    paths.extend(parent, name as u32, false),
                    is_within
                        || zone.is_none_or(|zone| zone == names.name(name))
                            && event.duration >= selection.min_duration,
                )
            });
        } else if let (path, true) = nesting.enclosing(&event).unwrap_or(outside)
            && matcher.matches(&event, extra)
        {
            *counts.entry((path, event.value)).or_default() += 1;
        }
    }

    add_stacks(catalog, counts, &mut paths, &mut names);
    if paths.nodes.len() >= MAX_NODES {
        trace.observer().warn(&format!(
            "the samples have over {MAX_NODES} paths; the rest count for their callers"
        ));
    }
    let mut tree = paths.finish(names.into_names());
    tree.nodes.iter_mut().for_each(|node| node.count = node.total as u64);
    Ok(tree)
}

/// Adds each stack's functions below the path of zones that it was sampled in. `counts` has the
/// samples by path and stack.
fn add_stacks(
    catalog: &Catalog,
    counts: FxHashMap<(usize, u64), u64>,
    paths: &mut NameTree,
    names: &mut Interner<'_>,
) {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable();
    // Stacks share their callers, and each of those is followed once under each path of zones.
    let mut known = FxHashMap::<(usize, u32), usize>::default();
    for ((path, stack), count) in counts {
        let stack = u32::try_from(stack)
            .ok()
            .filter(|&it| (it as usize) < catalog.stacks.len())
            .unwrap_or(0);
        let callers =
            std::iter::successors(Some(stack), |&it| Some(catalog.stacks[it as usize].caller));
        let new: Vec<_> =
            callers.take_while(|&it| it != 0 && !known.contains_key(&(path, it))).collect();
        let above =
            new.last().map_or(stack, |&outermost| catalog.stacks[outermost as usize].caller);
        let mut leaf = known.get(&(path, above)).copied().unwrap_or(path);
        if known.len() > 2 * MAX_NODES {
            known.clear();
        }
        for stack in new.into_iter().rev() {
            leaf = paths.extend(leaf, names.of_site(catalog.stacks[stack as usize].site), true);
            known.insert((path, stack), leaf);
        }
        if stack == 0 {
            leaf = paths.extend(path, names.intern("(no stack)"), true);
        }
        paths.nodes[leaf].self_time += i128::from(count);
    }
}

impl CallTree {
    /// Leaves out, below each zone, the outer functions that all of its samples share. Those led to
    /// the zone, and say nothing of what it did.
    pub fn drop_shared_callers(&mut self) {
        /// For each node above the current one: how many of its path are dropped, and whether the
        /// functions right below it may be.
        struct Above(u32, bool);
        let (mut path, old) = (Vec::<Above>::new(), std::mem::take(&mut self.nodes));
        for (index, node) in old.iter().enumerate() {
            path.truncate(node.depth as usize);
            let &Above(dropped, may_drop) = path.last().unwrap_or(&Above(0, false));
            let only_calls_one = old
                .get(index + 1)
                .is_some_and(|next| next.depth > node.depth && next.total == node.total);
            let is_dropped = may_drop && node.is_function && only_calls_one;
            path.push(Above(dropped + u32::from(is_dropped), is_dropped || !node.is_function));
            self.nodes
                .extend((!is_dropped).then(|| TreeNode { depth: node.depth - dropped, ..*node }));
        }
    }
}

/// The samples of one function.
#[derive(Clone, Default)]
pub struct FunctionRow {
    /// The function's name.
    pub name: String,
    /// The samples in which the function was running itself.
    pub self_samples: u64,
    /// The samples in which the function was anywhere on the stack.
    pub total_samples: u64,
}

/// The functions of a [`sample_tree`], the one with the most samples of its own first.
pub fn functions(tree: &CallTree) -> Vec<FunctionRow> {
    let (mut rows, mut path, mut on_path) =
        (FxHashMap::<u32, FunctionRow>::default(), Vec::new(), FxHashSet::default());
    for node in &tree.nodes {
        while let Some((_, name)) = path.pop_if(|&mut (depth, _)| depth >= node.depth) {
            on_path.remove(&name);
        }
        if !node.is_function {
            continue;
        }
        let row = rows.entry(node.name).or_default();
        row.self_samples += node.self_time as u64;
        // A function that calls itself counts once.
        if on_path.insert(node.name) {
            row.total_samples += node.count;
            path.push((node.depth, node.name));
        }
    }
    let mut rows: Vec<_> = rows
        .into_iter()
        .map(|(name, row)| FunctionRow { name: tree.names[name as usize].clone(), ..row })
        .collect();
    rows.sort_by(|a, b| {
        (b.self_samples, b.total_samples, &a.name).cmp(&(a.self_samples, a.total_samples, &b.name))
    });
    rows
}
