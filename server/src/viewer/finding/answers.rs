//! Asks the viewer's questions ahead of time, for as long as there is room for the answers.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tickscope_trace::query::code::{Place, SourceFolder, Sources};
use tickscope_trace::view;
use tickscope_trace::{Kind, Nanos, Window};

use super::document::Stored;
use crate::viewer::api::ANSWERS;
use crate::viewer::lists::MAX_PAGE;
use crate::viewer::request::Request;
use crate::viewer::run::Snapshot;

/// The answers that have no summaries to go by read about this many events in all.
const MOST_READ: u64 = 30_000_000;
/// The most events that are described although they are far from the subject, since an answer leads to them.
const MOST_LINKED: usize = 150;
const MOST_PLACES: usize = 500;
const MOST_MESSAGES: u64 = 10_000;

type Parameters = Vec<(&'static str, String)>;

/// A question as the page spells it.
pub(super) fn key(name: &str, parameters: &[(&'static str, String)]) -> Result<String> {
    Ok(format!("{name}?{}", serde_urlencoded::to_string(BTreeSet::from_iter(parameters))?))
}

/// The address of a call in an answer, as the page spells it.
pub(super) fn address_of(call: &Value) -> Option<String> {
    let numbers = ["thread", "start", "duration", "depth", "id"]
        .map(|key| call.get(key).map(Value::to_string));
    let numbers = numbers.into_iter().collect::<Option<Vec<_>>>()?;
    Some(format!("{}_{}", call["kind"].as_str()?, numbers.join("_")))
}

fn collect_calls(value: &Value, calls: &mut Vec<Value>) {
    match value {
        Value::Object(_) if address_of(value).is_some() => calls.push(value.clone()),
        Value::Object(members) => members.values().for_each(|it| collect_calls(it, calls)),
        Value::Array(items) => items.iter().take(30).for_each(|it| collect_calls(it, calls)),
        _ => {}
    }
}

pub(super) struct Answers {
    snapshot: Arc<Snapshot>,
    pub stored: Vec<Stored>,
    keys: BTreeSet<String>,
    /// What is left of the bytes in the file, and of the events to read.
    room: usize,
    unread: u64,
    /// The events that the answers so far lead to, and their places in the source.
    linked: Vec<Value>,
    places: BTreeSet<Place>,
}

impl Answers {
    pub(super) fn new(snapshot: Arc<Snapshot>, room: usize) -> Answers {
        Answers {
            snapshot,
            stored: Default::default(),
            keys: Default::default(),
            room,
            unread: MOST_READ,
            linked: Default::default(),
            places: Default::default(),
        }
    }

    /// Stores an answer, unless it takes over half of the room that is left. Returns whether it did.
    pub(super) fn keep(&mut self, key: String, answer: Value) -> Result<bool> {
        collect_calls(&answer, &mut self.linked);
        self.places.extend(serde_json::from_value(answer["source"].clone()));
        let stored = Stored::json(key.clone(), answer)?;
        let fits = stored.len() <= self.room / 2;
        if fits && self.keys.insert(key) {
            self.room -= stored.len();
            self.stored.push(stored);
        }
        Ok(fits)
    }

    fn answer(&self, name: &str, parameters: &[(&'static str, String)]) -> Result<Value> {
        let (_, answer) =
            ANSWERS.iter().find(|(known, _)| *known == name).context("no such question")?;
        let request =
            Request::about(self.snapshot.clone(), serde_urlencoded::to_string(parameters)?);
        Ok(serde_json::from_str(&answer(&request)?)?)
    }

    fn ask(&mut self, name: &str, parameters: &[(&'static str, String)]) -> Result<()> {
        let key = key(name, parameters)?;
        if !self.keys.contains(&key) {
            let answer = self.answer(name, parameters);
            self.keep(key, answer.unwrap_or_else(|error| json!({"error": format!("{error:#}")})))?;
        }
        Ok(())
    }

    /// Whether the events of a range can be read once more. One range may use a quarter of what is left.
    fn may_read(&mut self, range: Option<(Nanos, Nanos)>) -> bool {
        let (trace, (from, to)) = (&self.snapshot.trace, range.unzip());
        let events = trace.events_to_read(view::window(trace, from, to));
        let may = events <= self.unread / 4;
        self.unread -= if may { events } else { 0 };
        may
    }

    /// Fills the panels, for a range or for the whole trace.
    pub(super) fn ask_panels(&mut self, range: Option<(Nanos, Nanos)>) -> Result<()> {
        let with = |more: &[(&'static str, &str)]| -> Parameters {
            let range = range
                .into_iter()
                .flat_map(|(from, to)| [("from", from.to_string()), ("to", to.to_string())]);
            range.chain(more.iter().map(|&(key, value)| (key, value.into()))).collect()
        };
        self.ask("statistics", &with(&[]))?;
        self.ask("flame", &with(&[("of", "zones")]))?;
        let slow: [(Kind, &str, &[_]); 8] = [
            (Kind::Sample, "flame", &[("of", "samples")]),
            (Kind::Sample, "functions", &[]),
            (Kind::Wait, "flame", &[("of", "waits")]),
            (Kind::Zone, "flame", &[("of", "zones"), ("inverted", "true")]),
            (Kind::Sample, "flame", &[("of", "samples"), ("inverted", "true")]),
            (Kind::Wait, "flame", &[("of", "waits"), ("inverted", "true")]),
            (Kind::Alloc, "memory", &[]),
            (Kind::LockHold, "locks", &[]),
        ];
        for (kind, name, more) in slow {
            if self.snapshot.trace.totals().count(kind) > 0 && self.may_read(range) {
                self.ask(name, &with(more))?;
            }
        }
        if !self.snapshot.trace.devices().is_empty() && self.may_read(range) {
            self.ask("gpu", &with(&[]))?;
        }
        Ok(())
    }

    pub(super) fn ask_crashes(&mut self) -> Result<()> {
        let layout = json!(self.snapshot.layout);
        let processes = layout["processes"].as_array().into_iter().flatten();
        for process in processes.filter(|it| it["isCrash"] == true).take(1) {
            self.ask(
                "crash",
                &[("process", process["id"].to_string()), ("end", process["end"].to_string())],
            )?;
        }
        Ok(())
    }

    /// Stores the messages around a time. Returns how many those are, and how many the trace has.
    pub(super) fn ask_messages(&mut self, time: Nanos) -> Result<(u64, u64)> {
        let found = self.answer("messages", &[("at", time.to_string()), ("count", "1".into())])?;
        let [middle, all] = ["first", "length"].map(|key| found[key].as_u64().unwrap_or(0));
        let mut count = all.min(MOST_MESSAGES);
        loop {
            let (first, mut rows) = (middle.saturating_sub(count / 2).min(all - count), Vec::new());
            for page in (first..first + count).step_by(MAX_PAGE as usize) {
                let parameters = [("first", page), ("count", first + count - page)];
                let mut page =
                    self.answer("messages", &parameters.map(|(key, it)| (key, it.to_string())))?;
                rows.extend(page["rows"].as_array_mut().map(std::mem::take).unwrap_or_default());
            }
            if self.keep("messages?".into(), rows.into())? || count == 0 {
                return Ok((count, all));
            }
            count /= 2;
        }
    }

    /// Describes `calls`, the longest first, and the events that the answers so far lead to. Those that lie wholly
    /// within `detail` are described already, but for what lies below a span.
    pub(super) fn ask_calls(
        &mut self,
        subject: Option<Value>,
        mut calls: Vec<Value>,
        detail: Option<Window>,
    ) -> Result<()> {
        calls.sort_by_key(|call| Reverse(call["duration"].as_i64()));
        let linked = std::mem::take(&mut self.linked).into_iter().take(MOST_LINKED);
        for call in subject.into_iter().chain(linked).chain(calls.into_iter().take(MOST_LINKED)) {
            let [start, duration] =
                ["start", "duration"].map(|key| call[key].as_i64().unwrap_or(0));
            let life = view::window(&self.snapshot.trace, Some(start), Some(start + duration));
            let is_described = detail.is_some_and(|it| it.from <= life.from && life.to < it.to);
            let (event, range) = (
                [("event", address_of(&call).unwrap_or_default())],
                Some((start, start + duration)),
            );
            if !is_described {
                self.ask("inspect", &event)?;
            }
            if call["kind"] == "zone" && !is_described && self.may_read(range) {
                self.ask("inside", &event)?;
            } else if call["kind"] == "async" && self.may_read(range) {
                self.ask("request", &event)?;
                self.ask("flame", &[event[0].clone(), ("of", "request".into())])?;
            }
        }
        Ok(())
    }

    /// Stores the source around these places, and around those of the answers so far.
    pub(super) fn ask_sources(
        &mut self,
        places: BTreeSet<Place>,
        folder: Option<&SourceFolder>,
    ) -> Result<()> {
        let (trace, mut sources) = (self.snapshot.trace.clone(), Sources::of(&self.snapshot.trace));
        for place in std::mem::take(&mut self.places).union(&places).take(MOST_PLACES) {
            if let Some(folder) = folder {
                sources.complete(&trace, &place.file, folder);
            }
            let parameters = [("file", place.file.clone()), ("line", place.line.to_string())];
            self.keep(key("source", &parameters)?, json!(sources.lines_around(place)))?;
        }
        Ok(())
    }
}
