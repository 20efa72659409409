//! Finds the call to explain, and typical ones to compare it with.

use std::cmp::Reverse;

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use rustc_hash::FxHashMap;
use tickscope_wire::format_duration;

use crate::query::reports::slowest::events_of;
use crate::query::{Call, Durations, Question, Report, Row, Subject, report};
use crate::{Batch, Event, Flags, Kind, Nanos, Selection, Trace, Window};

const LEAST_PEERS: usize = 2;
const MOST_PEERS: usize = 15;
/// With fewer calls than this, all are typical.
const LEAST_FOR_QUARTILES: u64 = 8;
/// About the most events that are read in the search for peers, and again for their profiles.
const EVENT_BUDGET: u64 = 3_000_000;
/// The most calls that one look at a window gives.
const CALLS_IN_A_LOOK: usize = 4096;
/// The most calls that are explained together.
const MOST_EXPLAINED: usize = 500;
/// The most names that a message suggests.
const MAX_SUGGESTED: usize = 5;

pub(super) struct Found {
    pub subject: Subject,
    /// What the calls are called, without a number that tells them apart.
    pub name: String,
    /// The calls to explain, the slowest first, and their peers.
    pub calls: Batch,
    pub peers: Batch,
    /// The number of further calls that are unusually slow.
    pub left_out: usize,
    /// Names that differ from others only by numbers, each with the name that stands for them all.
    pub aliases: Vec<(String, String)>,
    pub typical: Nanos,
    pub count: u64,
}

/// All calls of one name.
struct NamedCalls<'a> {
    trace: &'a Trace,
    subject: Subject,
    name: String,
    /// The question that selects these calls.
    question: Question,
    rows: Vec<&'a Row>,
    durations: Durations,
}

/// `step` for `step#12` or `step 12`, as PyTorch and many programs number their zones.
fn without_number(name: &str) -> Option<&str> {
    let rest = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    rest.strip_suffix(['#', ' ', '_']).filter(|_| rest.len() < name.len())
}

pub(super) const NOT_SELECTED: &str = "the filter leaves this call out, so it has no peers";

/// The calls among which one is explained.
#[derive(Clone, Copy)]
pub(super) enum Among<'a> {
    /// The zones, spans or frames with this name, or with none the main series of frames.
    Named(Option<&'a str>),
    /// The frames with this name in this process.
    Series(u32, &'a str),
}

/// Which call of a name is to be explained.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Slowest,
    /// The slowest call that covers this time.
    At(Nanos),
    /// This very zone or span.
    Exactly(Event),
    /// Every one that is unusually slow.
    AllSlow,
}

pub(super) fn find(
    trace: &Trace,
    question: &Question,
    among: Among<'_>,
    choice: Choice,
) -> Result<Found> {
    let all = report(trace, question)?;
    let (named_calls, name) = match among {
        Among::Named(Some(name)) => {
            (NamedCalls::named(trace, question, &all, name, choice)?, Some(name))
        }
        Among::Named(None) => (NamedCalls::of_frames(trace, question, &all)?, None),
        Among::Series(process, name) => {
            let series = all.frames.iter().find(|row| (row.process, &*row.name) == (process, name));
            let series = series.with_context(|| format!("no frame of `{name}` is selected"))?;
            (NamedCalls::exactly(trace, question, Subject::Frames, vec![series])?, None)
        }
    };
    let named = named_calls
        .rows
        .iter()
        .filter(|row| Some(&*row.name) == name)
        .filter_map(|row| row.longest());
    let call = match choice {
        Choice::Exactly(event) => Call::of(&event),
        Choice::At(time) => named_calls.call_at(time)?,
        Choice::Slowest | Choice::AllSlow => {
            let slowest =
                named.max().or(named_calls.rows.iter().filter_map(|row| row.longest()).max());
            slowest.with_context(|| {
                let (name, longest) =
                    (&named_calls.name, format_duration(named_calls.durations.max));
                format!("all calls of `{name}` were folded, and none took longer than {longest}")
            })?
        }
    };
    let load = |calls: &[Call]| events_of(trace, &named_calls.question, named_calls.subject, calls);
    let mut chosen =
        if let Choice::AllSlow = choice { named_calls.unusually_slow()? } else { vec![call] };
    let left_out = chosen.split_off(chosen.len().min(MOST_EXPLAINED)).len();
    let (calls, mut peers) = (load(&chosen)?, Batch::default());
    let is_asked_for =
        matches!(choice, Choice::Exactly(_)) && !question.selection.conditions.is_empty();
    let lack = if is_asked_for { NOT_SELECTED } else { "the call lies in a damaged chunk" };
    ensure!(chosen.is_empty() || !calls.events.is_empty(), lack);
    for (peer, extra) in load(&named_calls.peers_of(call)?)?.iter() {
        if named_calls.subject == Subject::Frames || !peer.flags.any(Flags::UNFINISHED) {
            peers.push(*peer, extra);
        }
    }
    let NamedCalls { subject, name, durations, .. } = named_calls;
    ensure!(
        peers.events.len() >= LEAST_PEERS || durations.folded > 0,
        "too few peers: `{name}` has {} other finished {}, and a comparison needs {LEAST_PEERS}; record for longer, or see where its time went with `collector report --tree`",
        peers.events.len(),
        if peers.events.len() == 1 { "call" } else { "calls" },
    );
    let (typical, count) = (durations.percentile(0.5), durations.count);
    // A condition may hide zones within the calls that pass it.
    let aliases = match question.selection.conditions.is_empty() {
        true => aliases(&all, count),
        false => aliases(&report(trace, &Question::about(Selection::ALL))?, count),
    };
    Ok(Found { subject, name, calls, peers, left_out, aliases, typical, count })
}

/// `step` for viztracer's `step (/a/job.py:22)`, and `blur` for the kernel `void blur<2>(float*)`.
fn without_place(name: &str) -> &str {
    let head = name.strip_suffix(')').and_then(|rest| rest.split(['(', '<']).next());
    head.filter(|head| !head.is_empty())
        .map_or(name, |head| head.trim_start_matches("void ").trim_end())
}

/// A name with `N` for each number that is a word of its own.
fn with_numbers_hidden(name: &str) -> String {
    let is_number = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
    let words = name.split_inclusive(|letter: char| !letter.is_alphanumeric());
    let hide = |word: &str| {
        let (letters, end) = word
            .split_at(word.find(|letter: char| !letter.is_alphanumeric()).unwrap_or(word.len()));
        [if is_number(letters) { "N" } else { letters }, end].concat()
    };
    words.map(hide).collect()
}

/// The numbered names that most of the `calls` lack, as `draw 7` but not as `layer 3`. A peer has such a zone under
/// another number.
fn aliases(all: &Report, calls: u64) -> Vec<(String, String)> {
    let mut families = FxHashMap::<String, Vec<&str>>::default();
    for row in all.zones.iter().chain(&all.spans).filter(|row| 2 * row.durations.count < calls) {
        let family = with_numbers_hidden(&row.name);
        if family != row.name {
            families.entry(family).or_default().push(&row.name);
        }
    }
    let families =
        families.into_iter().filter(|(_, names)| names.iter().any(|name| *name != names[0]));
    families
        .flat_map(|(family, names)| {
            names.into_iter().map(move |name| (name.into(), family.clone()))
        })
        .collect()
}

/// The names that are most worth asking about, in words.
fn suggestions(all: &Report) -> String {
    let mut rows: Vec<_> = all.spans.iter().chain(&all.zones).collect();
    rows.retain(|row| {
        row.durations.count > LEAST_PEERS as u64 || without_number(&row.name).is_some()
    });
    rows.sort_by_key(|row| Reverse(row.total));
    let mut names = Vec::new();
    for row in rows {
        let stem = without_number(&row.name).filter(|_| row.durations.count == 1);
        let name = format!("`{:.60}`", stem.unwrap_or(&row.name));
        if names.len() < MAX_SUGGESTED && !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() { String::new() } else { format!(", such as {}", names.join(", ")) }
}

impl<'a> NamedCalls<'a> {
    fn new(
        trace: &'a Trace,
        question: &Question,
        (subject, name, pattern): (Subject, &str, String),
        rows: Vec<&'a Row>,
    ) -> Result<NamedCalls<'a>> {
        let (mut question, mut durations) = (question.clone(), Durations::default());
        question.selection.name = Some(Regex::new(&pattern)?);
        rows.iter().for_each(|row| durations.merge(&row.durations));
        Ok(NamedCalls { trace, subject, name: name.into(), question, rows, durations })
    }

    fn exactly(
        trace: &'a Trace,
        question: &Question,
        subject: Subject,
        rows: Vec<&'a Row>,
    ) -> Result<NamedCalls<'a>> {
        let name = &*rows[0].name;
        NamedCalls::new(
            trace,
            question,
            (subject, name, format!("^{}$", regex::escape(name))),
            rows,
        )
    }

    /// The frames of the main series if there is one, in the process that has the slowest frame.
    fn of_frames(trace: &'a Trace, question: &Question, all: &'a Report) -> Result<NamedCalls<'a>> {
        let series = all.frames.iter().max_by_key(|row| (row.name == "frame", row.durations.max));
        let Some(series) = series else {
            match &question.frame_zone {
                Some(zone) => bail!("there are no frames: no selected zone `{zone}` starts twice"),
                None => bail!(
                    "the trace has no frames; mark them with `frame!()`, give --frame-zone, or name a zone or an async span{}",
                    suggestions(all)
                ),
            }
        };
        NamedCalls::exactly(trace, question, Subject::Frames, vec![series])
    }

    /// The calls with this name. A future's polls are zones of its name, so spans are tried first.
    fn named(
        trace: &'a Trace,
        question: &Question,
        all: &'a Report,
        name: &str,
        choice: Choice,
    ) -> Result<NamedCalls<'a>> {
        let stem = without_number(name).unwrap_or(name);
        let first = match choice {
            Choice::Exactly(zone @ Event { kind: Kind::Zone, .. })
                if trace.devices().of_thread(zone.thread) != 0 =>
            {
                3
            }
            Choice::Exactly(Event { kind: Kind::Zone, .. }) => 1,
            Choice::Exactly(Event { kind: Kind::Frame, .. }) => 2,
            _ => 0,
        };
        // PyTorch mirrors the host's zones on the device, under the same names.
        let kinds = [
            (Subject::Spans, false),
            (Subject::Zones, false),
            (Subject::Frames, false),
            (Subject::Zones, true),
        ];
        for &(subject, is_on_device) in &kinds[first..] {
            let is_there =
                |row: &&Row| subject != Subject::Zones || (row.device() != 0) == is_on_device;
            let rows = || all.rows(subject).iter().filter(is_there);
            let exact: Vec<_> = rows().filter(|row| row.name == name).collect();
            let numbered: Vec<_> =
                rows().filter(|row| without_number(&row.name) == Some(stem)).collect();
            let is_alone =
                exact.iter().map(|row| row.durations.count).sum::<u64>() <= LEAST_PEERS as u64;
            if is_alone && !numbered.is_empty() && exact.is_empty() == (stem == name) {
                let pattern = format!("^{}[# _][0-9]+$", regex::escape(stem));
                return NamedCalls::new(trace, question, (subject, stem, pattern), numbered);
            }
            if !exact.is_empty() {
                return NamedCalls::exactly(trace, question, subject, exact);
            }
        }
        let longer = |row: &&Row| without_place(&row.name) == name;
        let methods = |row: &&Row| without_place(&row.name).rsplit(['.', ':']).next() == Some(name);
        let rows = || [Subject::Spans, Subject::Zones].into_iter().flat_map(|it| all.rows(it));
        for is_meant in [&longer as &dyn Fn(&&Row) -> bool, &methods] {
            let names = BTreeSet::from_iter(rows().filter(is_meant).map(|row| &*row.name));
            match Vec::from_iter(names)[..] {
                [] => {}
                [whole] => return NamedCalls::named(trace, question, all, whole, choice),
                [first, second, ..] => {
                    bail!("`{name}` could be `{first}` or `{second}`; give the whole name")
                }
            }
        }
        bail!(
            "no selected zone, async span or series of frames is called `{name}`; name another{}",
            suggestions(all)
        )
    }

    /// The slowest calls that last at most `up_to`, within `reach` of the time `from..to`. Also
    /// returns the number of events that were read for that.
    fn calls_near(
        &self,
        (from, to): (Nanos, Nanos),
        reach: Nanos,
        up_to: Nanos,
    ) -> Result<(Vec<Call>, u64)> {
        let mut question = Question { slowest_up_to: up_to, ..self.question.clone() };
        let Window { from: first, to: last } = question.selection.window;
        let window =
            Window::new(from.saturating_sub(reach).max(first), to.saturating_add(reach).min(last));
        (question.selection.window, question.slowest) =
            (window, Some((self.subject, CALLS_IN_A_LOOK)));
        let mut calls = report(self.trace, &question)?.slowest;
        let place = |call: &Call| match self.subject {
            Subject::Frames => self.trace.catalog().process_number(call.thread),
            Subject::Zones => self.trace.devices().of_thread(call.thread),
            Subject::Spans => 0,
        };
        calls.retain(|call| self.rows.iter().any(|row| row.process == place(call)));
        Ok((calls, self.trace.events_to_read(window)))
    }

    /// The calls that take half as long again as the median, and lie three times the spread of the middle half
    /// beyond that half. The slowest comes first.
    fn unusually_slow(&self) -> Result<Vec<Call>> {
        let [low, middle, high] = [0.25, 0.5, 0.75].map(|share| self.durations.percentile(share));
        let least = (middle + middle / 2).max(high.saturating_add((high - low).saturating_mul(3)));
        let (mut calls, _) = self.calls_near((0, 0), Nanos::MAX, Nanos::MAX)?;
        calls.retain(|call| call.duration > least);
        calls.sort_unstable_by_key(|&call| Reverse(call));
        Ok(calls)
    }

    /// The longest call that covers a time.
    fn call_at(&self, time: Nanos) -> Result<Call> {
        // A frame is found only with both its marks, so the window grows until it has them.
        let mut reach =
            if self.subject == Subject::Frames { self.durations.percentile(0.5) } else { 0 };
        loop {
            let (calls, _) = self.calls_near((time, time + 1), reach, Nanos::MAX)?;
            let covers = |call: &Call| (call.start()..call.start() + call.duration).contains(&time);
            if let Some(call) = calls.into_iter().filter(covers).max() {
                return Ok(call);
            }
            ensure!(
                self.subject == Subject::Frames && reach <= self.durations.max,
                "no selected `{}` covers that time; `collector report --slowest` lists some with their starts",
                self.name
            );
            reach = reach.saturating_mul(4).saturating_add(1);
        }
    }

    /// Calls of about the median length, and of those the nearest in time.
    fn peers_of(&self, call: Call) -> Result<Vec<Call>> {
        let (end, durations) = (call.start() + call.duration, &self.durations);
        // Percentiles are not exact, so each bound gets some slack.
        let [low, middle, high] = [(0.25, 0.99), (0.6, 1.01), (0.75, 1.01)]
            .map(|(share, slack)| (durations.percentile(share) as f64 * slack) as Nanos);
        let is_peer = |other: &Call| {
            let is_nested = other.thread == call.thread
                && self.subject == Subject::Zones
                && other.start() < end
                && call.start() < other.start() + other.duration;
            let is_typical =
                durations.count < LEAST_FOR_QUARTILES || (low..=high).contains(&other.duration);
            *other != call && !is_nested && is_typical
        };
        // The summaries know some calls of every length, however far apart they lie.
        let known = self
            .rows
            .iter()
            .flat_map(|row| row.slowest_calls().chain(row.slowest_by_bin().map(|it| it.1)));
        let mut peers: Vec<_> = known.collect();
        let mut has_enough =
            self.rows.iter().all(|row| row.slowest_calls().count() as u64 == row.durations.count);
        let (mut reach, totals) =
            (high.max(1000).saturating_mul(MOST_PEERS as Nanos), self.trace.totals());
        while !has_enough {
            let (calls, events) = self.calls_near((call.start(), end), reach, middle)?;
            has_enough = calls.iter().filter(|it| is_peer(it)).count() >= MOST_PEERS
                || events > EVENT_BUDGET / 4
                || reach > totals.end - totals.start;
            peers.extend(calls);
            reach = reach.saturating_mul(4);
        }
        peers.retain(is_peer);
        peers.sort_by_key(|peer| (peer.start().abs_diff(call.start()), *peer));
        peers.dedup();
        let mut events = 0;
        let affordable = peers.iter().take(MOST_PEERS).take_while(|peer| {
            events +=
                self.trace.events_to_read(Window::new(peer.start(), peer.start() + peer.duration));
            events < EVENT_BUDGET
        });
        peers.truncate(affordable.count().max(2 * LEAST_PEERS + 1));
        Ok(peers)
    }
}
