//! Zones and async spans by their path from the top.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;

use super::interner::Interner;
use super::lanes::LanesByThread;
use super::summaries::{self, Sums, sum_up};
use crate::index::Visitor;
use crate::model::open_spans::OpenSpans;
use crate::model::selection::Matcher;
use crate::{Kind, Nanos, Selection, Trace, Window};

/// Past this many paths, a zone on a new one counts as its parent's own time.
pub(super) const MAX_NODES: usize = 500_000;

/// All zones that have one path of names.
#[derive(Clone, Default, Encode, Decode)]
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
    let mut sums = TreeSums::new(trace, selection, usize::MAX);
    let is_plain = selection.is_by_name_at_most() && selection.name.is_none();
    sum_up(trace, selection.window, is_plain, &mut sums)?;
    Ok(sums.paths.into_tree(trace, sums.names))
}

/// Sums up the selected async spans, each below its parent. Self time is that with no child open.
pub fn span_tree(trace: &Trace, selection: &Selection) -> Result<CallTree> {
    let (catalog, window) = (trace.catalog(), selection.window);
    let (matcher, mut names) = (selection.matcher(catalog), Interner::new(catalog));
    let (mut paths, mut open) = (Paths::new(), OpenSpans::new(catalog));
    // A span's path may lead through spans that ended before the window.
    let events = trace.events(Window::new(Nanos::MIN, window.to));
    let mut spans = events.with_progress("reading").only_spans();
    while let Some((span, extra)) = spans.next_span()? {
        let (from, to) = (span.start.max(window.from), span.end().min(window.to));
        open.place(&span, extra, |parent: Option<&mut Rc<OpenSpan>>| {
            let parent = parent.map_or_else(Rc::default, |parent| parent.clone());
            if !matcher.matches(&span, extra) {
                return parent;
            }
            let node = paths.child(parent.node, names.number(&span, extra) as u32);
            if node != NONE && window.holds(&span) {
                let covered = parent.covered.replace(parent.covered.get().max(to));
                paths.add(node, true, to - from, (to.min(parent.end) - from.max(covered)).max(0));
            }
            Rc::new(OpenSpan { node, covered: Cell::new(from), end: to })
        });
    }
    Ok(paths.into_tree(trace, names))
}

/// A selected span. One that is not selected shares that of its parent.
#[derive(Default)]
struct OpenSpan {
    node: u32,
    /// Its children so far cover it up to here.
    covered: Cell<Nanos>,
    end: Nanos,
}

/// In place of a name: the zone is not selected. In place of a node: there was no room for the path.
const NONE: u32 = u32::MAX;

/// Node 0 stands above all others, and a parent comes before its children.
struct Paths {
    nodes: Vec<TreeNode>,
    parents: Vec<u32>,
    numbers: FxHashMap<(u32, u32), u32>,
}

impl Paths {
    fn new() -> Paths {
        Paths { nodes: vec![TreeNode::default()], parents: vec![0], numbers: FxHashMap::default() }
    }

    /// Adds some time to a node, of which `taken` is no longer its parent's own.
    #[inline]
    fn add(&mut self, number: u32, is_new_call: bool, time: Nanos, taken: Nanos) {
        if let Some(node) = self.nodes.get_mut(number as usize) {
            node.count += u64::from(is_new_call);
            node.total += i128::from(time);
            node.self_time += i128::from(time);
            self.nodes[self.parents[number as usize] as usize].self_time -= i128::from(taken);
        }
    }

    /// Leaves out the paths that have no call, and none below them.
    fn into_tree(self, trace: &Trace, names: Interner<'_>) -> CallTree {
        if self.nodes.len() >= MAX_NODES {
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
        CallTree { nodes: depth_first(&self.nodes, edges), names: names.into_names() }
    }

    #[inline]
    fn child(&mut self, parent: u32, name: u32) -> u32 {
        if parent == NONE {
            return NONE;
        }
        if let Some(&known) = self.numbers.get(&(parent, name)) {
            return known;
        }
        if self.nodes.len() >= MAX_NODES && parent != 0 {
            return NONE;
        }
        self.numbers.insert((parent, name), self.nodes.len() as u32);
        self.nodes.push(TreeNode { name, ..TreeNode::default() });
        self.parents.push(parent);
        self.nodes.len() as u32 - 1
    }
}

/// The nodes with their parents, and the names.
type Summary = (Vec<TreeNode>, Vec<u32>, Vec<String>);

struct TreeSums<'a> {
    selection: &'a Selection,
    matcher: Matcher<'a>,
    max_nodes: usize,
    names: Interner<'a>,
    paths: Paths,
    /// These three are about the stretch that is being read.
    window: Window,
    counts_from: Nanos,
    lanes: LanesByThread,
}

impl<'a> TreeSums<'a> {
    fn new(trace: &'a Trace, selection: &'a Selection, max_nodes: usize) -> TreeSums<'a> {
        let (matcher, names) = (selection.matcher(trace.catalog()), Interner::new(trace.catalog()));
        let paths = Paths::new();
        let (window, counts_from, lanes) = (Window::ALL, Nanos::MIN, LanesByThread::default());
        TreeSums { selection, matcher, max_nodes, names, paths, window, counts_from, lanes }
    }
}

impl Visitor for TreeSums<'_> {
    /// The name of each zone.
    type Prepared = Vec<u32>;

    fn prepare(&mut self, section: &Section) -> Option<Vec<u32>> {
        let passing =
            self.matcher.has_thread(section.thread).then(|| self.matcher.passing_rows(section))?;
        let mut own_names = section.names().peekable();
        let name = |(row, &site): (usize, &u32)| match own_names.next_if(|&(named, _)| named == row)
        {
            _ if passing.as_ref().is_some_and(|passing| !passing[row]) => NONE,
            Some((_, name)) => self.names.intern(name),
            None => self.names.of_site(site),
        };
        Some(section.sites.iter().enumerate().map(name).collect())
    }

    fn visit(&mut self, section: &Section, names: &Vec<u32>, rows: Range<usize>) {
        let (lanes, paths) = (self.lanes.entry(section.thread).or_default(), &mut self.paths);
        lanes.make_room(&section.depths[rows.clone()]);
        for row in rows {
            let (start, end) = (section.starts[row], section.ends[row]);
            let (from, to) = (start.max(self.window.from), end.min(self.window.to));
            lanes.place(section.depths[row], end, (from, to), |parent, taken| {
                let own = if names[row] == NONE {
                    return parent;
                } else {
                    paths.child(parent, names[row])
                };
                paths.add(own, start >= self.counts_from, to - from, taken);
                own
            });
        }
    }

    fn reach(&mut self, _: Nanos) -> bool {
        self.paths.nodes.len() <= self.max_nodes
    }
}

impl Sums for TreeSums<'_> {
    type Summary = Summary;
    const KIND: u64 = 1;

    fn for_summary(trace: &Trace) -> impl Sums<Summary = Summary> {
        static EVERYTHING: Selection = Selection::ALL;
        TreeSums::new(trace, &EVERYTHING, summaries::MAX_ROWS)
    }

    fn read(&mut self, trace: &Trace, window: Window, is_first: bool) -> Result<()> {
        (self.window, self.counts_from) = (window, if is_first { Nanos::MIN } else { window.from });
        self.lanes.clear();
        trace.visit(window, &[Kind::ZONE], self.selection.keys(), self)
    }

    fn merge(&mut self, (nodes, parents, names): Summary) {
        let names: Vec<_> = names.iter().map(|name| self.names.intern(name)).collect();
        let mut numbers = vec![0];
        for (node, parent) in nodes.iter().zip(parents).skip(1) {
            let parent = numbers[parent as usize];
            let number = self.paths.child(parent, names[node.name as usize]);
            numbers.push(number);
            if let Some(own) = self.paths.nodes.get_mut(number as usize) {
                (own.count, own.total) = (own.count + node.count, own.total + node.total);
                own.self_time += node.self_time;
            } else if let Some(parent) = self.paths.nodes.get_mut(parent as usize) {
                parent.self_time += node.total;
            }
        }
    }

    fn into_summary(self) -> Option<Summary> {
        let Paths { nodes, parents, .. } = self.paths;
        (nodes.len() <= self.max_nodes).then(|| (nodes, parents, self.names.into_names()))
    }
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
