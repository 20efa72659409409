//! One event up close.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Call;
use crate::model::catalog::FOLDED_ZONES;
use crate::model::folded::FoldedPart;
use crate::model::json::scan;
use crate::query::code::{Excerpt, SourceFolder};
use crate::query::{self, Description, Interner};
use crate::{Batch, Event, Flags, Kind, Nanos, Trace, Window};

const MAX_CHILDREN: usize = 50;
const MAX_PARENTS: usize = 100;

/// What tells one event from all others.
#[derive(Deserialize)]
pub struct Address {
    thread: u32,
    kind: String,
    start: Nanos,
    duration: Nanos,
    /// The event's depth, since zones may agree in all else.
    depth: Option<u16>,
    /// How the event's name begins, since other events may agree in all else.
    #[serde(default)]
    name: String,
}

impl Address {
    /// The event that is meant, with its name.
    pub fn event(&self, trace: &Trace) -> Result<(Event, String)> {
        let (around, event) = self.resolve(trace)?;
        Ok((event, trace.catalog().name(&event, around.extra(&event)).into()))
    }

    /// The events of the thread that are under way at the start, and which of them is meant.
    fn resolve(&self, trace: &Trace) -> Result<(Batch, Event)> {
        let (start, mut around) = (super::absolute(trace, self.start), Batch::default());
        let mut events = trace.events(Window::new(start, start + 1));
        while let Some((event, extra)) = events.next_event()? {
            if event.thread == self.thread && (event.kind == Kind::Zone || event.start == start) {
                around.push(event, extra);
            }
        }
        let candidates = around
            .events
            .iter()
            .filter(|event| event.start == start && event.kind.traits().name == self.kind);
        // In a live trace, an open zone has grown since it was drawn.
        let likeliest = candidates.min_by_key(|event| {
            (
                self.depth.map(|depth| depth != event.depth),
                !Description::name_of(trace, event, around.extra(event)).starts_with(&self.name),
                event.duration.abs_diff(self.duration),
            )
        });
        let event = *likeliest.context("there is no such event")?;
        Ok((around, event))
    }
}

/// An event, and what lies around it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    event: serde_json::Value,
    /// The event's fields and other members, each with its value as text: a page's numbers have
    /// only 53 bits.
    fields: Vec<(String, String)>,
    /// The nearest zones around the event, the outermost first. `parent_count` is the number of
    /// all.
    parents: Vec<Call>,
    parent_count: usize,
    /// For a wait, the holds that it waited for, each named after its thread.
    holders: Vec<Call>,
    source: Option<Excerpt>,
}

fn holders(trace: &Trace, wait: &Event) -> Result<Vec<Call>> {
    let (catalog, mut found) = (trace.catalog(), Vec::new());
    let process = |event: &Event| catalog.process_number(event.thread);
    let mut holds = trace.events(Window::new(wait.start, wait.end())).only_kinds(&[Kind::LockHold]);
    while let Some((hold, _)) = holds.next_event()?.filter(|_| found.len() < MAX_CHILDREN) {
        if query::blocks(&hold, wait) && process(&hold) == process(wait) {
            found.push(Call::named(trace, &hold, &catalog.thread_label(hold.thread)));
        }
    }
    Ok(found)
}

/// The members of a JSON object, or any other value under the key `args`.
fn fields(json: &str) -> Vec<(String, String)> {
    if !json.starts_with('{') {
        return vec![("args".into(), json.into())];
    }
    let shown = |value: &[u8]| match scan::decode(value) {
        text if text.is_empty() => "\"\"".into(),
        text => text.into_owned(),
    };
    scan::members(json).map(|(key, value)| (scan::decode(key).into_owned(), shown(value))).collect()
}

/// Describes the event at an address. This reads only the chunks at the event's start, or for a
/// wait, those for as long as it lasts.
pub fn inspect(
    trace: &Trace,
    address: &Address,
    code: Option<&SourceFolder>,
) -> Result<Inspection> {
    let (around, event) = address.resolve(trace)?;
    let is_parent = |zone: &Event| {
        zone.kind == Kind::Zone
            && (event.kind != Kind::Zone || zone.depth < event.depth && zone.end() >= event.end())
    };
    let parents: Vec<_> = around.iter().filter(|(zone, _)| is_parent(zone)).collect();
    let nearest = &parents[parents.len().saturating_sub(MAX_PARENTS)..];
    let mut description = Description::of(trace, &event, around.extra(&event));
    let objects = [description.args.take(), description.members.take()];
    Ok(Inspection {
        event: serde_json::to_value(description)?,
        fields: objects.iter().flatten().flat_map(|json| fields(json.get())).collect(),
        parent_count: parents.len(),
        parents: nearest.iter().map(|(zone, extra)| Call::of(trace, zone, extra)).collect(),
        holders: if event.kind == Kind::LockWait { holders(trace, &event)? } else { Vec::new() },
        source: Excerpt::of(trace, &event, around.extra(&event), code),
    })
}

/// What a zone spent its time on.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inside {
    self_time: Nanos,
    /// The time on a processor, if that is known.
    running: Option<Nanos>,
    /// The time in which the sampler did not see the thread.
    unseen: Nanos,
    samples: u64,
    /// The children that took longest, by name. `child_count` is the number of all names.
    children: Vec<Children>,
    child_count: usize,
}

/// The zones of one name right within another.
#[derive(Serialize)]
struct Children {
    name: String,
    unfinished: bool,
    count: u64,
    total: Nanos,
    slowest: Call,
}

/// Sums up the children of the zone at an address. This reads all events for as long as the zone
/// lasts.
pub fn inside(trace: &Trace, address: &Address) -> Result<Inside> {
    let (_, zone) = address.resolve(trace)?;
    let (mut names, mut children) = (Interner::new(trace.catalog()), Vec::<Children>::new());
    let (mut self_time, mut covered, mut is_overlapped) = (zone.duration, zone.start, false);
    let mut events = trace.events(Window::new(zone.start, zone.end())).with_progress("reading");
    let (mut running, mut unseen, mut samples) =
        (trace.totals().threads[zone.thread as usize].is_scheduled.then_some(0), 0, 0);
    while let Some((event, extra)) = events.next_event()? {
        match (event.thread == zone.thread, event.kind) {
            (true, Kind::Sample) => samples += 1,
            (true, Kind::Gap) if tickscope_wire::gap::is_of_the_sampler(extra) => {
                unseen += Window::new(zone.start, zone.end()).clip(event).duration
            }
            (true, Kind::Running) => {
                running = running
                    .map(|time| time + event.end().min(zone.end()) - event.start.max(zone.start))
            }
            _ => {}
        }
        let is_child = match event.kind {
            Kind::Zone => event.depth > zone.depth && event.start >= zone.start,
            Kind::Folded => event.start >= covered,
            _ => false,
        };
        if !is_child || event.thread != zone.thread {
            continue;
        }
        let (number, calls, time) = if event.kind == Kind::Folded {
            let FoldedPart { busy, zones } = FoldedPart::of(&event, extra, Window::ALL);
            self_time = self_time.saturating_sub(busy);
            (names.intern(FOLDED_ZONES) as usize, zones, busy)
        } else {
            // An event that outlasts the zone only overlaps it, and has the later events within itself.
            is_overlapped |= event.end() > zone.end();
            // An event that ends within an earlier child lies deeper.
            if is_overlapped || event.end() <= covered && event.depth > zone.depth + 1 {
                continue;
            }
            self_time = self_time.saturating_sub((event.end() - covered.max(event.start)).max(0));
            covered = covered.max(event.end());
            (names.number(&event, extra), 1, event.duration)
        };
        if number == children.len() {
            let (name, slowest) = (names.name(number).into(), Call::of(trace, &event, extra));
            children.push(Children { name, unfinished: false, count: 0, total: 0, slowest });
        }
        let row = &mut children[number];
        (row.count, row.total) = (row.count + calls, row.total.saturating_add(time));
        row.unfinished |= event.flags.any(Flags::UNFINISHED);
        if event.duration > row.slowest.duration {
            row.slowest = Call::of(trace, &event, extra);
        }
    }
    children.sort_by_key(|row| std::cmp::Reverse(row.total));
    let child_count = children.len();
    children.truncate(MAX_CHILDREN);
    Ok(Inside { self_time, running, unseen, samples, children, child_count })
}
