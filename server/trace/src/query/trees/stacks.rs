//! Sums up samples or waits by their call stacks, and by the zones that they fell in.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::wait::{CUT_STACK, Reason};

use super::name_tree::NameTree;
use super::paths::MAX_NODES;
use crate::model::nesting::Nesting;
use crate::query::CallTree;
use crate::query::interner::{Groups, Interner};
use crate::{Catalog, Event, Kind, Selection, Trace};

/// The name of the SDK's threads, which wait nearly all the time.
const OWN_THREADS: &str = "tickscope";
/// The function in which CPython runs all Python code.
const PYTHON_LOOP: &str = "_PyEval_EvalFrameDefault";

/// Which stacks are asked for, beside a [`Selection`]. With a least duration there, only those within a zone
/// that lasts so long count.
#[derive(Clone, Copy)]
pub struct StackQuestion<'a> {
    /// [`Kind::Sample`] or [`Kind::Wait`].
    pub kind: Kind,
    /// Only those within a zone of this name.
    pub zone: Option<&'a str>,
    /// Whether the functions of libraries count for the program's own that called them.
    pub is_own: bool,
    /// A key of which each value gets rows of its own.
    pub group_by: Option<&'a str>,
}

impl StackQuestion<'_> {
    /// All samples, with all their functions.
    pub const SAMPLES: StackQuestion<'static> =
        StackQuestion { kind: Kind::Sample, zone: None, is_own: false, group_by: None };
}

/// What tells one sum from the others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SumKey {
    /// The path of zones.
    path: usize,
    pub group: Option<u32>,
    pub stack: u64,
    pub reason: Option<Reason>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Amount {
    pub count: u64,
    /// Samples, or the nanoseconds of waits.
    pub total: i128,
}

/// The selected samples or waits.
pub struct Stacks<'a> {
    pub(super) catalog: &'a Catalog,
    trace: &'a Trace,
    is_own: bool,
    names: Interner<'a>,
    pub(super) groups: Groups<'a>,
    paths: NameTree,
    pub(super) amounts: Vec<(SumKey, Amount)>,
}

impl<'a> Stacks<'a> {
    /// Reads them.
    pub fn of(
        trace: &'a Trace,
        selection: &Selection,
        question: StackQuestion<'_>,
    ) -> Result<Stacks<'a>> {
        let (catalog, StackQuestion { kind, zone, is_own, group_by }) = (trace.catalog(), question);
        let selects = Selection { min_duration: 0, ..selection.clone() };
        let (mut matcher, mut groups) =
            (selects.matcher(trace).grouping_by(group_by), Groups::new(catalog));
        let (mut names, mut nesting) =
            (Interner::new(catalog), Nesting::new(catalog.threads.len()));
        let (mut paths, mut amounts) = (NameTree::new(), FxHashMap::<SumKey, Amount>::default());
        let outside = (0, zone.is_none() && selection.min_duration == 0);
        let is_ours = |event: &Event| catalog.threads[event.thread as usize].name == OWN_THREADS;
        let mut events =
            trace.events(selection.window).only_kinds(&[Kind::Zone, kind]).with_progress("reading");
        while let Some((event, extra)) = events.next_event()? {
            if event.kind == Kind::Zone {
                nesting.place(&event, |parent| {
                    let ((parent, is_within), name) =
                        (parent.unwrap_or(outside), names.number(&event, extra));
                    let is_asked = zone.is_none_or(|zone| zone == names.name(name))
                        && event.duration >= selection.min_duration;
                    (paths.extend(parent, name as u32, false), is_within || is_asked)
                });
            } else if let (path, true) = nesting.enclosing(&event).unwrap_or(outside)
                && !(kind == Kind::Wait && is_ours(&event))
                && matcher.matches(&event, extra)?
            {
                let group = groups.number(matcher.group(&event, extra)?);
                let reason =
                    (kind == Kind::Wait).then(|| Reason::named(catalog.name(&event, extra)));
                let amount =
                    amounts.entry(SumKey { path, group, stack: event.value, reason }).or_default();
                amount.count += 1;
                amount.total += reason.map_or(1, |_| selection.window.clip(event).duration.into());
            }
        }
        let mut amounts = Vec::from_iter(amounts);
        amounts.sort_unstable_by_key(|&(place, _)| place);
        Ok(Stacks { catalog, trace, is_own, names, groups, paths, amounts })
    }

    /// The number of the samples or waits.
    pub fn count(&self) -> u64 {
        self.amounts.iter().map(|(_, amount)| amount.count).sum()
    }

    /// The sites of a stack that count, the innermost first.
    pub(super) fn frames(&self, stack: u64) -> Vec<u32> {
        let mut frames = Vec::from_iter(self.catalog.stack_frames(stack));
        if self.is_own {
            let mark =
                frames.pop_if(|&mut site| self.catalog.sites[site as usize].name == CUT_STACK);
            frames = self
                .catalog
                .own_frames(stack)
                .filter(|&site| Some(site) != mark)
                .chain(mark)
                .collect();
        }
        frames
    }

    /// The amounts by their zones, and below those by their functions. A wait's reason comes last.
    pub fn into_tree(mut self) -> CallTree {
        for (SumKey { path, stack, reason, .. }, amount) in std::mem::take(&mut self.amounts) {
            let mut frames = self.frames(stack);
            // Python's zones say who called, where the interpreter's frames only repeat themselves.
            let is_python = |&site: &u32| self.catalog.sites[site as usize].name == PYTHON_LOOP;
            if let Some(at) = frames.iter().position(is_python).filter(|_| path != 0) {
                frames.truncate(at.max(1));
            }
            let mut names =
                Vec::from_iter(frames.into_iter().rev().map(|site| self.names.of_site(site)));
            match reason {
                Some(reason) => names.push(self.names.intern(&format!("({})", reason.name()))),
                None if names.is_empty() => names.push(self.names.intern(NO_STACK)),
                None => {}
            }
            let leaf =
                names.into_iter().fold(path, |above, name| self.paths.extend(above, name, true));
            self.paths.nodes[leaf].self_time += amount.total;
            self.paths.nodes[leaf].count += amount.count;
        }
        if self.paths.nodes.len() >= MAX_NODES {
            let warning =
                format!("the stacks have over {MAX_NODES} paths; the rest count for their callers");
            self.trace.observer().warn(&warning);
        }
        self.paths.finish(self.names.into_names())
    }

    /// The waits by their reasons and the names of their functions, the longest first. With `own_frames`, only so
    /// many of the program's own count, from the innermost on.
    pub fn waits(&self, own_frames: Option<usize>) -> Vec<WaitRow<'a>> {
        let mut rows = FxHashMap::<_, WaitRow<'a>>::default();
        for &(SumKey { stack, reason, group, .. }, Amount { count, total }) in &self.amounts {
            let own = |most| self.catalog.own_frames(stack).take(most).collect();
            let frames = own_frames.map_or_else(|| self.frames(stack), own).into_iter().rev();
            let stack = Vec::from_iter(frames.map(|site| &*self.catalog.sites[site as usize].name));
            let reason = reason.unwrap_or(Reason::Other);
            let row = rows.entry((reason, group, stack.clone())).or_insert(WaitRow {
                group: self.groups.value(group),
                reason,
                stack,
                count: 0,
                time: 0,
            });
            (row.count, row.time) = (row.count + count, row.time + total);
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by(|a, b| {
            (b.time, a.reason, &a.stack, &a.group).cmp(&(a.time, b.reason, &b.stack, &b.group))
        });
        rows
    }
}

/// The function of a sample that has none.
pub(super) const NO_STACK: &str = "(no stack)";

/// The waits for one reason at one stack.
#[allow(missing_docs)]
pub struct WaitRow<'a> {
    pub reason: Reason,
    pub group: Option<String>,
    /// The functions, the outermost first.
    pub stack: Vec<&'a str>,
    pub count: u64,
    pub time: i128,
}
