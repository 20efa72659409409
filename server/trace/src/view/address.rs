//! How a page names an event, and how it is found again.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::index::identities::identity_of;
use crate::{Batch, Event, Flags, Kind, Nanos, Trace, Window};

/// What tells one event from all others. As a text, it is its members in order, between underscores.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    pub(super) kind: String,
    /// The thread's identity.
    pub(super) thread: u32,
    pub(super) start: Nanos,
    pub(super) duration: Nanos,
    pub(super) depth: u16,
    /// What tells events apart that agree in all else. Zero stands for any of them.
    pub id: u64,
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Address, String> {
        fn next<'a, T: FromStr>(parts: &mut impl Iterator<Item = &'a str>) -> Option<T> {
            parts.next()?.parse().ok()
        }
        let parse = |parts: &mut std::str::Split<'_, char>| {
            let (kind, thread, start) = (next(parts)?, next(parts)?, next(parts)?);
            let (duration, depth, id) = (next(parts)?, next(parts)?, next(parts)?);
            Some(Address { kind, thread, start, duration, depth, id })
        };
        parse(&mut text.split('_')).ok_or_else(|| format!("`{text}` names no event"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { kind, thread, start, duration, depth, id } = self;
        write!(f, "{kind}_{thread}_{start}_{duration}_{depth}_{id}")
    }
}

impl Address {
    /// The event that is meant, with its name.
    pub fn event(&self, trace: &Trace) -> Result<(Event, String)> {
        let (around, event) = self.resolve(trace)?;
        Ok((event, trace.catalog().name(&event, around.extra(&event)).into()))
    }

    /// The events of the thread that are under way at the start, and which of them is meant.
    pub(super) fn resolve(&self, trace: &Trace) -> Result<(Batch, Event)> {
        let (start, mut around) = (super::absolute(trace, self.start), Batch::default());
        let thread = trace.thread_with_identity(self.thread)?;
        let mut events = trace.events(Window::new(start, start + 1));
        while let Some((event, extra)) = events.next_event()? {
            if event.thread == thread && (event.kind == Kind::Zone || event.start == start) {
                around.push(event, extra);
            }
        }
        let is_candidate = |it: &&Event| it.start == start && it.kind.traits().name == self.kind;
        // In a live trace, an open zone has grown since it was drawn.
        let likeliest = around.events.iter().filter(is_candidate).min_by_key(|event| {
            (
                identity_of(trace.catalog(), event, around.extra(event)) != self.id,
                event.depth != self.depth,
                event.duration.abs_diff(self.duration),
            )
        });
        let event = *likeliest.context("this trace has no such event")?;
        Ok((around, event))
    }
}

/// One zone, span or other event, as the page gets it.
#[derive(Serialize)]
pub struct Call {
    /// Where it is.
    #[serde(flatten)]
    pub address: Address,
    pub(super) name: String,
    unfinished: bool,
}

impl Call {
    /// Names and places an event of `trace`.
    pub fn of(trace: &Trace, event: &Event, extra: &[u8]) -> Call {
        let mut call = Call::named(trace, event, trace.catalog().name(event, extra));
        call.address.id = identity_of(trace.catalog(), event, extra);
        call
    }

    /// Places an event of `trace`, under any name.
    pub fn named(trace: &Trace, event: &Event, name: &str) -> Call {
        let Event { thread, start, duration, depth, kind, flags, .. } = *event;
        let (thread, start) = (trace.thread_identity(thread), start - trace.totals().start);
        Call {
            address: Address {
                kind: kind.traits().name.into(),
                thread,
                start,
                duration,
                depth,
                id: 0,
            },
            name: name[..name.floor_char_boundary(super::LONGEST_TEXT)].into(),
            unfinished: flags.any(Flags::UNFINISHED),
        }
    }
}
