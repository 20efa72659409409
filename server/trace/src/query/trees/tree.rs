//! Zones and spans by their path from the top.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use tickscope_wire::columns::Section;

use super::paths::{NONE, Paths};
use super::pruning::Pruning;
use crate::index::{Devices, Matcher, Visitor};
use crate::model::catalog::FOLDED_ZONES;
use crate::model::folded::FoldedPart;
use crate::model::nesting::ZoneStacks;
use crate::model::open_spans::OpenSpans;
use crate::query::interner::Interner;
use crate::query::summaries::{self, Sums, read_on_all_cores, sum_up};
use crate::query::{CallTree, TreeNode};
use crate::{Kind, Nanos, Selection, Trace, Window};

/// Sums up the selected zones. One that is not selected is left out of the paths. The folded zones
/// within a path make one node below it. A device's zones lie below its name.
pub fn call_tree(trace: &Trace, selection: &Selection) -> Result<CallTree> {
    let sums = TreeSums::<false>::of(trace, selection)?;
    Ok(sums.paths.into_tree(trace, sums.names))
}

/// The tree of [`call_tree`], except that one with very many paths lacks those below its narrow
/// nodes. That is all that a flame graph can show, and it has summaries where the whole tree has
/// none.
pub fn pruned_call_tree(trace: &Trace, selection: &Selection) -> Result<CallTree> {
    let sums = TreeSums::<true>::of(trace, selection)?;
    Ok(sums.pruning.finish(sums.paths).into_tree(trace, sums.names))
}

/// Sums up the selected spans, each below its parent. Self time is the time with no child open.
pub fn span_tree(trace: &Trace, selection: &Selection) -> Result<CallTree> {
    let (catalog, window) = (trace.catalog(), selection.window);
    let (mut matcher, mut names) = (selection.matcher(trace), Interner::new(catalog));
    let (mut paths, mut open) = (Paths::new(), OpenSpans::new(catalog));
    // A span's path may lead through spans that ended before the window.
    let events = trace.events(Window::new(Nanos::MIN, window.to));
    let mut spans = events.with_progress("reading").only_spans();
    while let Some((span, extra)) = spans.next_span()? {
        let (from, to) = (span.start.max(window.from), span.end().min(window.to));
        let is_selected = matcher.matches(&span, extra)?;
        open.place(&span, extra, |parent: Option<&mut Rc<OpenSpan>>| {
            let parent = parent.map_or_else(Rc::default, |parent| parent.clone());
            if !is_selected {
                return parent;
            }
            let node = paths.child(parent.node, names.number(&span, extra) as u32);
            if node != NONE && window.holds(&span) {
                let covered = parent.covered.replace(parent.covered.get().max(to));
                paths.add(node, 1, to - from, (to.min(parent.end) - from.max(covered)).max(0));
            }
            Rc::new(OpenSpan { node, covered: Cell::new(from), end: to })
        });
    }
    Ok(paths.into_tree(trace, names))
}

/// A selected span that is open. A span that is not selected shares its parent's.
#[derive(Default)]
struct OpenSpan {
    node: u32,
    /// The span's children so far cover it up to this time.
    covered: Cell<Nanos>,
    end: Nanos,
}

/// A tree as it is stored: its nodes, their parents, and the names.
type Summary = (Vec<TreeNode>, Vec<u32>, Vec<String>);

struct TreeSums<'a, const IS_PRUNED: bool> {
    devices: &'a Devices,
    matcher: Matcher<'a>,
    max_nodes: usize,
    names: Interner<'a>,
    paths: Paths,
    pruning: Pruning,
    /// This field and the next two are about the window that is being read.
    window: Window,
    counts_from: Nanos,
    stacks: ZoneStacks,
}

impl<'a, const IS_PRUNED: bool> TreeSums<'a, IS_PRUNED> {
    fn of(trace: &'a Trace, selection: &'a Selection) -> Result<Self> {
        let mut sums = TreeSums::new(trace, selection, usize::MAX);
        if selection.is_by_name_at_most() && selection.name.is_none() {
            sum_up(trace, selection.window, &mut sums)?;
        } else {
            let fresh = || TreeSums::new(trace, selection, summaries::MAX_ROWS);
            read_on_all_cores(trace, selection.window, fresh, &mut sums)?;
        }
        Ok(sums)
    }

    fn new(trace: &'a Trace, selection: &'a Selection, max_nodes: usize) -> Self {
        let (matcher, names) = (selection.matcher(trace), Interner::new(trace.catalog()));
        let (paths, pruning) = (Paths::new(), Pruning::new());
        let (window, counts_from, stacks) = (Window::ALL, Nanos::MIN, ZoneStacks::default());
        TreeSums {
            devices: trace.devices(),
            matcher,
            max_nodes,
            names,
            paths,
            pruning,
            window,
            counts_from,
            stacks,
        }
    }
}

impl<const IS_PRUNED: bool> Visitor for TreeSums<'_, IS_PRUNED> {
    /// The name of each zone.
    type Prepared = Vec<u32>;

    fn needs_fields(&self) -> bool {
        self.matcher.needs_fields()
    }

    fn prepare(&mut self, section: &Section) -> Option<Vec<u32>> {
        let passing =
            self.matcher.has_thread(section.thread).then(|| self.matcher.test(section).passing)?;
        let mut own_names = section.names().peekable();
        let name = |(row, &site): (usize, &u32)| match own_names.next_if(|&(named, _)| named == row)
        {
            _ if passing.as_ref().is_some_and(|passing| !passing[row]) => NONE,
            Some((_, name)) => self.names.intern(name),
            None if section.kind == Kind::Folded => self.names.intern(FOLDED_ZONES),
            None => self.names.of_site(site),
        };
        Some(section.sites.iter().enumerate().map(name).collect())
    }

    fn visit(&mut self, section: &Section, names: &Vec<u32>, rows: Range<usize>) {
        let device = self
            .devices
            .name(self.devices.of_thread(section.thread))
            .map(|name| self.names.intern(name));
        let TreeSums { stacks, paths, pruning, window, .. } = self;
        let stack = stacks.entry(section.thread).or_default();
        // Adds `time` below a node, of which `taken` is no longer that node's own.
        let mut add = |parent: u32, name: u32, calls: u64, time: Nanos, taken: Nanos| {
            if parent == NONE || name == NONE {
                return parent;
            }
            if IS_PRUNED && pruning.cuts_below(paths, parent) {
                let above = &mut paths.nodes[parent as usize];
                (above.self_time, above.is_cut) = (above.self_time - i128::from(taken), true);
                return NONE;
            }
            if IS_PRUNED && parent == 0 {
                pruning.whole += i128::from(time);
            }
            let own = paths.child(parent, name);
            paths.add(own, calls, time, taken);
            own
        };
        if section.kind == Kind::Folded {
            for (row, event) in rows.map(|row| (row, section.event(row))) {
                let FoldedPart { busy, zones } =
                    FoldedPart::of(&event, &section.extra(row), *window);
                let parent = stack.open_at(event.start).last().map_or(0, |zone| zone.tag);
                add(parent, names[row], zones, busy, busy);
            }
            return;
        }
        stack.make_room(&section.depths[rows.clone()]);
        let mut stack = stack.depths();
        for row in rows {
            let (start, end) = (section.starts[row], section.ends[row]);
            let (from, to) = (start.max(window.from), end.min(window.to));
            stack.place(section.depths[row], end, (from, to), |mut parent, taken| {
                if let Some(device) = device.filter(|_| parent == 0 && names[row] != NONE) {
                    parent = add(0, device, 0, taken, taken);
                }
                add(parent, names[row], (start >= self.counts_from).into(), to - from, taken)
            });
        }
    }

    fn reach(&mut self, _: Nanos) -> bool {
        IS_PRUNED || self.paths.nodes.len() <= self.max_nodes
    }
}

impl<const IS_PRUNED: bool> Sums for TreeSums<'_, IS_PRUNED> {
    type Summary = Summary;
    const KIND: u64 = 1 + IS_PRUNED as u64;

    fn for_summary(trace: &Trace) -> impl Sums<Summary = Summary> {
        static EVERYTHING: Selection = Selection::ALL;
        TreeSums::<IS_PRUNED>::new(trace, &EVERYTHING, summaries::MAX_ROWS)
    }

    fn has_many_rows(&self) -> bool {
        !IS_PRUNED && self.paths.nodes.len() > summaries::MAX_ROWS
    }

    fn prepare_fields(&self) -> Result<()> {
        self.matcher.find_crossings()
    }

    fn read(&mut self, trace: &Trace, window: Window, is_first: bool) -> Result<()> {
        (self.window, self.counts_from) = (window, if is_first { Nanos::MIN } else { window.from });
        self.stacks.clear();
        self.matcher.reach(window.from)?;
        trace.visit(
            window,
            if self.matcher.may_pass() { &[Kind::Zone, Kind::Folded] } else { &[] },
            self,
        )
    }

    fn merge(&mut self, (nodes, parents, names): Summary) {
        let names: Vec<_> = names.iter().map(|name| self.names.intern(name)).collect();
        let mut numbers = vec![0];
        for (node, parent) in nodes.iter().zip(parents).skip(1) {
            let parent = numbers[parent as usize];
            let number = self.paths.child(parent, names[node.name as usize]);
            numbers.push(number);
            if parent == 0 {
                self.pruning.whole += node.total;
            }
            if let Some(own) = self.paths.nodes.get_mut(number as usize) {
                (own.count, own.total) = (own.count + node.count, own.total + node.total);
                own.self_time += node.self_time;
                own.is_cut |= node.is_cut;
            } else if let Some(parent) = self.paths.nodes.get_mut(parent as usize) {
                parent.self_time += node.total;
            }
        }
    }

    fn into_summary(self) -> Option<Summary> {
        let paths = if IS_PRUNED { self.pruning.finish(self.paths) } else { self.paths };
        let Paths { nodes, parents, is_full, .. } = paths;
        (nodes.len() <= self.max_nodes && !is_full)
            .then(|| (nodes, parents, self.names.into_names()))
    }
}
