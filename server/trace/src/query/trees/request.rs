//! A request: one span with all spans below it, their polls, and the zones within those polls.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::name_tree::NameTree;
use crate::extra::Link;
use crate::index::identities::identity_of;
use crate::model::catalog::FOLDED_ZONES;
use crate::model::folded::FoldedPart;
use crate::model::nesting::Nesting;
use crate::model::open_spans::{self, OpenSpans};
use crate::query::CallTree;
use crate::query::interner::Interner;
use crate::{Batch, Event, Kind, Nanos, Trace, Window};

/// The most spans of a request's time that are looked at. `MAX_EVENTS` is the most of its own
/// events that are kept.
const MAX_SPANS: usize = 1 << 19;
const MAX_EVENTS: usize = 1 << 19;

/// One poll of a span.
#[allow(missing_docs)]
pub struct Poll {
    pub zone: Event,
    /// For how long the poll's task had been woken.
    pub ready: Nanos,
}

/// A span of a request.
#[allow(missing_docs)]
pub struct Member {
    pub span: Event,
    /// What tells the span from others with the same times.
    pub identity: u64,
    pub name: String,
    /// The number of the request's spans above this one.
    pub depth: usize,
    pub polls: Vec<Poll>,
}

/// All that one span and the spans below it did.
pub struct Request {
    /// The request's spans. Each is followed by those below it.
    pub members: Vec<Member>,
    /// The events of the spans, of their polls, and of the zones within those.
    pub events: Batch,
    /// The polls and the zones within them, by their paths.
    pub tree: CallTree,
    /// Whether the request has more events than `events` holds. The tree has them all.
    pub is_cut: bool,
}

impl Request {
    /// Reads the time from the start of `root` to the end of its last descendant. Of spans that are equal to it
    /// in all else, it takes the one with `identity`, unless that is zero.
    pub fn read(trace: &Trace, root: &Event, identity: u64) -> Result<Request> {
        Members::find(trace, root, identity)?.read_zones(trace, root)
    }
}

/// The spans of a request, before their polls are read.
struct Members {
    members: Vec<Member>,
    /// The children of each member, by their places in `members`.
    children: Vec<Vec<usize>>,
    /// The member that each span's id stands for, or `None` for another request's span.
    ids: FxHashMap<u64, Option<usize>>,
    events: Batch,
    /// The end of the last member.
    end: Nanos,
}

impl Members {
    /// Finds `root` and all spans below it.
    fn find(trace: &Trace, root: &Event, wanted: u64) -> Result<Members> {
        let (catalog, mut events) = (trace.catalog(), Batch::default());
        let process = catalog.process_number(root.thread);
        let mut ids = FxHashMap::<u64, Option<usize>>::default();
        let (mut members, mut children) = (Vec::<Member>::new(), Vec::<Vec<usize>>::new());
        let (mut open, mut end) = (OpenSpans::new(catalog), root.end());
        let mut spans = trace.events(Window::new(root.start, Nanos::MAX)).only_spans();
        while let Some((span, extra)) = spans.next_span()?
            && span.start <= end
            && ids.len().max(members.len()) < MAX_SPANS
        {
            open.place(&span, extra, |parent: Option<&mut Option<usize>>| {
                let parent = parent.and_then(|parent| *parent);
                let is_member = parent.is_some()
                    || members.is_empty()
                        && span.without_extra() == root.without_extra()
                        && [0, identity_of(catalog, &span, extra)].contains(&wanted);
                let number = is_member.then_some(members.len());
                let id = open_spans::span_of(&span, extra)
                    .filter(|_| catalog.process_number(span.thread) == process);
                ids.extend(id.map(|id| (id, number)));
                let depth = parent.map_or(0, |parent| members[parent].depth + 1);
                if let Some(parent) = parent {
                    children[parent].push(members.len());
                }
                let name = catalog.name(&span, extra);
                if is_member {
                    let identity = identity_of(catalog, &span, extra);
                    members.push(Member {
                        span,
                        identity,
                        name: name.into(),
                        depth,
                        polls: Vec::new(),
                    });
                    children.push(Vec::new());
                    events.push(span, extra);
                    end = end.max(span.end());
                }
                number
            });
        }
        Ok(Members { members, children, ids, events, end })
    }

    /// Adds the members' polls, and the zones within those.
    fn read_zones(self, trace: &Trace, root: &Event) -> Result<Request> {
        let Members { mut members, children, ids, mut events, end } = self;
        let catalog = trace.catalog();
        let process = catalog.process_number(root.thread);
        let (mut tree, mut names) = (NameTree::new(), Interner::new(catalog));
        let (mut nesting, mut is_cut) =
            (Nesting::new(catalog.threads.len()), ids.len() >= MAX_SPANS);
        let zones =
            trace.events(Window::new(root.start, end + 1)).only_kinds(&[Kind::Zone, Kind::Folded]);
        let mut zones = zones.with_progress("reading");
        while let Some((zone, extra)) = zones.next_event()? {
            if zone.kind == Kind::Folded {
                if let Some(above) = nesting.enclosing(&zone).flatten() {
                    let FoldedPart { busy, zones } = FoldedPart::of(&zone, extra, Window::ALL);
                    let node = tree.extend(above, names.intern(FOLDED_ZONES), false);
                    tree.nodes[node].count += zones;
                    tree.nodes[node].self_time += i128::from(busy);
                    tree.nodes[above].self_time -= i128::from(busy);
                }
                continue;
            }
            let polled = Link::Span
                .of(extra)
                .filter(|_| catalog.process_number(zone.thread) == process)
                .and_then(|id| ids.get(&id));
            nesting.place(&zone, |around: Option<Option<usize>>| {
                let above = match polled {
                    Some(member) => member.map(|_| around.flatten().unwrap_or(0)),
                    None => around.flatten(),
                }?;
                let node = tree.extend(above, names.number(&zone, extra) as u32, false);
                tree.nodes[node].count += 1;
                tree.nodes[node].self_time += i128::from(zone.duration);
                tree.nodes[above].self_time -= i128::from(zone.duration);
                is_cut |= events.events.len() >= MAX_EVENTS;
                if !is_cut {
                    events.push(zone, extra);
                    let ready =
                        Link::Ready.of(extra).unwrap_or(0).min(Event::MAX_TIME as u64) as Nanos;
                    polled
                        .into_iter()
                        .flatten()
                        .for_each(|&it| members[it].polls.push(Poll { zone, ready }));
                }
                Some(node)
            });
        }
        let members = parents_first(members, &children);
        Ok(Request { members, events, tree: tree.finish(names.into_names()), is_cut })
    }
}

fn parents_first(members: Vec<Member>, children: &[Vec<usize>]) -> Vec<Member> {
    let mut members: Vec<_> = members.into_iter().map(Some).collect();
    let (mut pending, mut ordered) = (Vec::from_iter(children.first().map(|_| 0)), Vec::new());
    while let Some(number) = pending.pop() {
        ordered.extend(members[number].take());
        pending.extend(children[number].iter().rev());
    }
    ordered
}
