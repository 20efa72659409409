//! One event up close.

use anyhow::Result;
use serde::Serialize;
use tickscope_wire::meta::STACK_FIELD;

use super::{Address, Call, LONGEST_TEXT};
use crate::model::json::scan;
use crate::query::allocation_stacks::Functions;
use crate::query::code::{Place, Places};
use crate::query::{self, Description};
use crate::{Event, Kind, Trace, Window};

const MAX_HOLDERS: usize = 50;
const MAX_PARENTS: usize = 100;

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
    source: Option<Place>,
    /// The functions that the event was recorded in, the innermost first.
    callers: Vec<String>,
}

/// The members of a JSON object, or any other value under the key `args`.
fn fields(json: &str) -> Vec<(String, String)> {
    if !json.starts_with('{') {
        return vec![("args".into(), json.into())];
    }
    let shown = |value: &[u8]| match scan::decode(value) {
        text if text.is_empty() => "\"\"".into(),
        text if text.len() > LONGEST_TEXT => {
            format!("{}…", &text[..text.floor_char_boundary(LONGEST_TEXT)])
        }
        text => text.into_owned(),
    };
    scan::members(json).map(|(key, value)| (scan::decode(key).into_owned(), shown(value))).collect()
}

/// Describes the event at an address. This reads only the chunks at the event's start, or for a
/// wait, those for as long as it lasts.
pub fn inspect(trace: &Trace, address: &Address) -> Result<Inspection> {
    let ((around, event), mut holds) = (address.resolve(trace)?, Vec::new());
    if event.kind == Kind::LockWait {
        let mut all =
            trace.events(Window::new(event.start, event.end())).only_kinds(&[Kind::LockHold]);
        while let Some((hold, _)) = all.next_event()?.filter(|_| holds.len() < MAX_HOLDERS) {
            holds.extend(query::blocks(&hold, &event).then_some(hold));
        }
    }
    Inspection::of(
        trace,
        (&event, around.extra(&event)),
        around.iter(),
        &holds,
        &mut (Places::of(trace), Functions::of(trace)),
    )
}

impl Inspection {
    /// `around` are the events of the thread that are under way at the event's start, and `holds` are of any locks.
    pub(super) fn of<'a>(
        trace: &Trace,
        (event, extra): (&Event, &[u8]),
        around: impl Iterator<Item = (&'a Event, &'a [u8])>,
        holds: &[Event],
        (places, functions): &mut (Places, Functions),
    ) -> Result<Inspection> {
        let catalog = trace.catalog();
        let is_parent = |zone: &Event| {
            zone.kind == Kind::Zone
                && (event.kind != Kind::Zone
                    || zone.depth < event.depth && zone.end() >= event.end())
        };
        let is_holder = |hold: &&Event| {
            query::blocks(hold, event)
                && Window::new(event.start, event.end()).holds(hold)
                && catalog.process_number(hold.thread) == catalog.process_number(event.thread)
        };
        let holders = holds.iter().take_while(|_| event.kind == Kind::LockWait).filter(is_holder);
        let holders =
            holders.map(|hold| Call::named(trace, hold, &catalog.thread_label(hold.thread)));
        let parents: Vec<_> = around.filter(|(zone, _)| is_parent(zone)).collect();
        let nearest = &parents[parents.len().saturating_sub(MAX_PARENTS)..];
        let mut description = Description::of(trace, event, extra);
        description.name = &description.name[..description.name.floor_char_boundary(LONGEST_TEXT)];
        let objects = [description.args.take(), description.members.take()];
        Ok(Inspection {
            event: serde_json::to_value(description)?,
            fields: objects
                .iter()
                .flatten()
                .flat_map(|json| fields(json.get()))
                .filter(|(key, _)| key != STACK_FIELD)
                .collect(),
            callers: functions.callers(trace, event, extra),
            parent_count: parents.len(),
            parents: nearest.iter().map(|(zone, extra)| Call::of(trace, zone, extra)).collect(),
            holders: holders.take(MAX_HOLDERS).collect(),
            source: places.of_event(trace, event, extra),
        })
    }

    /// Where the event is in the source.
    pub fn source(&self) -> Option<&Place> {
        self.source.as_ref()
    }
}
