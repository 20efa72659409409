//! The pruned form of a tree with very many paths has the numbers of the whole tree, or says that it
//! has less.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tickscope_trace::catalog::{Process, Site, Thread};
use tickscope_trace::index::Writer;
use tickscope_trace::output::scratch_file;
use tickscope_trace::query::{self, CallTree, TreeNode};
use tickscope_trace::{Catalog, Compression, Event, Kind, Nanos, Selection, Silent, Trace, Window};

const NAMES: u32 = 60;
const CALLS: Nanos = 24_000;
/// Each call is four zones, one within the other, in this much time.
const PERIOD: Nanos = 100;
const STALL: Nanos = 500 * PERIOD;

/// The names are random, but for those of the three outer zones from the call `steady_from` on. The
/// call `stalled` takes [`STALL`] longer.
fn random_trace(steady_from: Nanos, stalled: Option<Nanos>) -> Trace {
    let rng = &mut TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let catalog = Catalog {
        processes: vec![Process::default()],
        threads: vec![Thread::default()],
        sites: (0..=NAMES).map(|it| Site { name: it.to_string(), ..Site::default() }).collect(),
        ..Catalog::default()
    };
    let mut writer = Writer::new(scratch_file().unwrap(), &catalog, Compression::LZ4).unwrap();
    for (call, depth) in (0..CALLS).flat_map(|call| (0..4).map(move |depth| (call, depth))) {
        let site = if call >= steady_from && depth < 3 { 1 } else { rng.random_range(1..=NAMES) };
        let (start, duration) = (call * PERIOD + depth, 90 - 20 * depth - rng.random_range(0..9));
        let start = start + if stalled.is_some_and(|it| call > it) { STALL } else { 0 };
        let duration = duration + if stalled == Some(call) { STALL } else { 0 };
        writer
            .push(&Event { kind: Kind::Zone, start, duration, site, ..Event::default() }, &[])
            .unwrap();
    }
    let bounds = [1000, 12_000, 23_000].map(|call| call * PERIOD + 30);
    writer.finish(Arc::new(Silent)).unwrap().with_slice_bounds(bounds.into())
}

fn by_path(tree: &CallTree) -> BTreeMap<Vec<&str>, &TreeNode> {
    let mut path = Vec::new();
    let nodes = tree.nodes.iter().map(|node| {
        path.truncate(node.depth as usize);
        path.push(&*tree.names[node.name as usize]);
        (path.clone(), node)
    });
    nodes.collect()
}

/// Returns whether anything was cut.
fn check(trace: &Trace, window: Window) -> bool {
    let selection = Selection::within(window);
    let [whole, pruned] =
        [query::call_tree, query::pruned_call_tree].map(|it| it(trace, &selection).unwrap());
    let (whole, pruned) = (by_path(&whole), by_path(&pruned));
    let all: i128 = whole.values().filter(|node| node.depth == 0).map(|node| node.total).sum();
    assert!(pruned.keys().all(|path| whole.contains_key(path)));
    let numbers = |node: &&TreeNode| [node.count.into(), node.total, node.self_time];
    for (path, node) in &whole {
        let is_cut = |len| pruned.get(&path[..len]).is_some_and(|it| it.is_cut);
        let (right, shown) = (numbers(node), pruned.get(path).map_or([0; 3], numbers));
        if (1..path.len()).any(is_cut) {
            assert!(shown.iter().zip(right).all(|(&shown, right)| (0..=right).contains(&shown)));
            assert!((right[1] - shown[1]) * 256 < all, "{path:?} has {shown:?} of {right:?}");
        } else {
            assert_eq!(shown, right, "{path:?}");
        }
    }
    pruned.values().any(|node| node.is_cut)
}

#[test]
fn a_pruned_tree_lacks_only_what_is_below_the_nodes_that_say_so() {
    let trace = random_trace(CALLS, None);
    assert!(check(&trace, Window::ALL));
    assert!(check(&trace, Window::new(500 * PERIOD + 7, 23_500 * PERIOD + 40)));
    assert!(check(&trace, Window::new(2000 * PERIOD + 7, 20_000 * PERIOD)));
    assert!(!check(&trace, Window::new(0, 100 * PERIOD)));
}

#[test]
fn a_node_that_is_narrow_at_first_and_wide_in_all_has_its_children() {
    let trace = random_trace(12_100, None);
    check(&trace, Window::ALL);
    let pruned = query::pruned_call_tree(&trace, &Selection::ALL).unwrap();
    assert!(by_path(&pruned).contains_key(&vec!["1"; 4]));
}

#[test]
fn a_stall_on_a_rare_path_is_shown_down_to_its_innermost_zone() {
    let trace = random_trace(CALLS, Some(20_000));
    assert!(check(&trace, Window::ALL));
    let pruned = query::pruned_call_tree(&trace, &Selection::ALL).unwrap();
    assert!(pruned.nodes.iter().any(|node| node.depth == 3 && node.self_time > STALL.into()));
}
