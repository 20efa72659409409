//! Joins the points of flows into arrows. They come in any order.
//!
//! The usual flow is a start and an end. Its arrow replaces both events, and holds their JSON as a span
//! does. The events of any other flow are kept, and the arrows between them only point at them.

use anyhow::Result;
use rustc_hash::FxHashMap;
use tickscope_wire::extra::{self, Imported};

use super::Sorter;
use crate::{Catalog, Event, Flags, Kind, Nanos};

/// The most bytes of arrows that wait for a zone to begin. Further ones end where their flows do.
const MAX_WAITING: usize = 16 << 20;

/// Points of one moment are taken in this order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Start,
    Step,
    End,
    /// An end after which the id is free: a step with it then begins another flow.
    Last,
}

impl Role {
    pub(crate) const ALL: [Role; 4] = [Role::Start, Role::Step, Role::End, Role::Last];
}

/// Where an arrow meets a point.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    /// At the point's own time.
    Here,
    /// At the start of its thread's next zone.
    NextZone,
    /// At the start of the event that names the flow, which is stored apart.
    Carrier,
}

/// What makes an event a point of a flow.
#[derive(Clone, Copy)]
pub(crate) struct FlowPoint {
    /// The hash of all that the points of one flow share.
    pub flow: u64,
    pub role: Role,
    pub binding: Binding,
}

/// A point that arrows may start from.
struct Tail {
    /// The event, as it is kept if no arrow replaces it.
    event: Event,
    extra: Vec<u8>,
    /// Whether the point is a start that is not stored yet, and that no arrow has left.
    is_unused: bool,
    has_ended: bool,
}

/// Collects points. Each is sorted with its flow as its start, and minus its time as its duration.
pub(crate) struct Flows(Sorter);

impl Flows {
    pub(crate) fn new(sort_budget: usize) -> Flows {
        Flows(Sorter::new(sort_budget))
    }

    pub(crate) fn push(&mut self, point: FlowPoint, event: Event, extra: &[u8]) -> Result<()> {
        let sorted = Event {
            start: point.flow as Nanos,
            duration: -event.start,
            depth: point.role as u16,
            value: point.binding as u64,
            ..event
        };
        match point.binding {
            Binding::Carrier => self.0.push(sorted, &members_only(extra)),
            _ => self.0.push(sorted, extra),
        }
    }

    /// Adds the arrows, and the events that they do not replace, to `out`, which has all zones.
    pub(crate) fn finish(
        self,
        catalog: &Catalog,
        out: Sorter,
        sort_budget: usize,
    ) -> Result<Sorter> {
        let mut joiner = Joiner { catalog, out, current: None, earlier: None, has_unbound: false };
        let mut flow = 0;
        self.0.drain(|sorted, extra| {
            if std::mem::replace(&mut flow, sorted.start) != sorted.start {
                joiner.end_flow()?;
            }
            let role = Role::ALL[usize::from(sorted.depth)];
            let binding =
                [Binding::Here, Binding::NextZone, Binding::Carrier][sorted.value as usize];
            let event = Event {
                kind: Kind::Other,
                value: b"stff"[role as usize].into(),
                start: -sorted.duration,
                site: sorted.site,
                thread: sorted.thread,
                ..Event::default()
            };
            joiner.take(role, binding, event, extra)
        })?;
        joiner.end_flow()?;
        if joiner.has_unbound { bind(joiner.out, Sorter::new(sort_budget)) } else { Ok(joiner.out) }
    }
}

/// Follows one flow at a time.
struct Joiner<'a> {
    catalog: &'a Catalog,
    out: Sorter,
    current: Option<Tail>,
    /// The flow that last had this id. An id may be used again from the very moment at which its
    /// last flow ends.
    earlier: Option<Tail>,
    has_unbound: bool,
}

impl Joiner<'_> {
    fn take(&mut self, role: Role, binding: Binding, event: Event, extra: &[u8]) -> Result<()> {
        let tail = |is_unused| Tail { event, extra: extra.to_vec(), is_unused, has_ended: false };
        if role == Role::Start {
            let last = self.current.replace(tail(binding != Binding::Carrier));
            let forgotten = std::mem::replace(&mut self.earlier, last);
            return self.keep_unused(forgotten);
        }
        let began_now = self.current.as_ref().is_some_and(|tail| tail.event.start == event.start);
        let earlier = self.earlier.as_mut().filter(|it| began_now && !it.has_ended);
        // An end leaves its flow open: PyTorch ends one launch of a graph at each of its kernels.
        if let Some(from) = earlier.filter(|_| role == Role::End).or(self.current.as_mut()) {
            from.has_ended |= role == Role::End;
            let arrow = Event {
                kind: Kind::Flow,
                duration: event.start - from.event.start,
                thread: event.thread,
                value: from.event.thread.into(),
                ..from.event
            };
            let is_unused = std::mem::take(&mut from.is_unused);
            if is_unused && role == Role::End && binding == Binding::Here {
                let is_own = self.catalog.category(&arrow) == Kind::Flow.traits().category;
                let both = if is_own { Imported::default() } else { both(&from.extra, extra) };
                return self.out.push(arrow, &both.to_vec(extra::name(extra)));
            }
            if is_unused {
                self.out.push(from.event, &from.extra)?;
            }
            let unbound = Event { start: event.start, flags: Flags::OPEN, ..arrow };
            self.has_unbound |= binding == Binding::NextZone;
            let arrow = if binding == Binding::NextZone { unbound } else { arrow };
            self.out.push(arrow, &members_only(&from.extra))?;
        } else if role == Role::End && self.catalog.category(&event) == "ac2g" {
            // PyTorch writes an end in place of the start for a call that it does not know as a launch, such as a graph's.
            self.current = Some(tail(false));
        }
        if matches!(role, Role::Step | Role::Last) {
            self.end_flow()?;
            self.current = (role == Role::Step).then(|| tail(false));
        }
        if binding == Binding::Carrier { Ok(()) } else { self.out.push(event, extra) }
    }

    fn end_flow(&mut self) -> Result<()> {
        let tails = [self.earlier.take(), self.current.take()];
        tails.into_iter().try_for_each(|tail| self.keep_unused(tail))
    }

    fn keep_unused(&mut self, tail: Option<Tail>) -> Result<()> {
        tail.filter(|it| it.is_unused).map_or(Ok(()), |it| self.out.push(it.event, &it.extra))
    }
}

fn both<'a>(start: &'a [u8], end: &'a [u8]) -> Imported<'a> {
    let end = extra::imported(end);
    Imported { end_members: end.members, end_args: end.args, ..extra::imported(start) }
}

/// The name and the other members, which hold the flow's id.
fn members_only(extra: &[u8]) -> Vec<u8> {
    let members = extra::imported(extra).members;
    Imported { members, ..Imported::default() }.to_vec(extra::name(extra))
}

/// Copies `events`, and lets each arrow that is flagged open end at its thread's next zone. Until
/// then it is sorted by its end, so that it comes just before that zone.
fn bind(events: Sorter, mut out: Sorter) -> Result<Sorter> {
    let ending_at = |unbound: Event, end: Nanos| {
        let start = unbound.start - unbound.duration;
        Event { start, duration: end - start, flags: Flags::default(), ..unbound }
    };
    let weight = |extra: &[u8]| 2 * size_of::<(Event, Vec<u8>)>() + extra.len();
    // For each thread, the start of its last zone, and the arrows that have come since.
    let mut threads = FxHashMap::<u32, (Option<Nanos>, Vec<(Event, Vec<u8>)>)>::default();
    let mut waiting_bytes = 0;
    events.drain(|event, extra| {
        let (last_start, waiting) = threads.entry(event.thread).or_default();
        if event.kind == Kind::Zone {
            *last_start = Some(event.start);
            for (arrow, extra) in std::mem::take(waiting) {
                waiting_bytes -= weight(&extra);
                out.push(ending_at(arrow, event.start), &extra)?;
            }
        }
        if event.kind != Kind::Flow || !event.flags.any(Flags::OPEN) {
            out.push(event, extra)
        } else if *last_start == Some(event.start) || waiting_bytes > MAX_WAITING {
            out.push(ending_at(event, event.start), extra)
        } else {
            waiting_bytes += weight(extra);
            waiting.push((event, extra.to_vec()));
            Ok(())
        }
    })?;
    for (arrow, extra) in threads.into_values().flat_map(|(_, waiting)| waiting) {
        out.push(ending_at(arrow, arrow.start), &extra)?;
    }
    Ok(out)
}
