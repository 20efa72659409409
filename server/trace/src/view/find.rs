//! Zones and spans by name: how long they take, and where the next one is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use regex::RegexBuilder;
use serde::{Deserialize, Serialize};

use crate::query::{self, BIN_SHIFT, Durations, PERCENTILES, Question, least_in};
use crate::{Event, Flags, Kind, Nanos, Selection, Trace, Window};

const MAX_NAMES: usize = 30;
const SLOWEST: usize = 20;

/// One zone, span or other event, as the page gets it.
#[derive(Serialize)]
pub struct Call {
    pub(super) name: String,
    kind: &'static str,
    pub(super) thread: u32,
    pub(super) start: Nanos,
    pub(super) duration: Nanos,
    pub(super) depth: u16,
    pub(super) unfinished: bool,
}

impl Call {
    /// A call of a report's row.
    pub fn of_row(trace: &Trace, kind: Kind, row: &query::Row, call: query::Call) -> Result<Call> {
        let (query::Call { thread, duration, depth, .. }, start) = (call, call.start());
        let mut event = Event { kind, thread, start, duration, depth, ..Event::default() };
        // The summaries count unfinished calls, and do not tell which they are.
        if row.durations.finished() < row.durations.count {
            let mut events = trace.events(Window::new(start, start + 1)).only_kinds(&[kind]);
            while let Some((other, _)) = events.next_event()? {
                if (other.thread, other.start, other.duration) == (thread, start, duration) {
                    event.flags = other.flags;
                }
            }
        }
        Ok(Call::named(trace, &event, &row.name))
    }

    /// Names and places an event of `trace`.
    pub fn of(trace: &Trace, event: &Event, extra: &[u8]) -> Call {
        Call::named(trace, event, trace.catalog().name(event, extra))
    }

    /// Places an event of `trace`, under any name.
    pub fn named(trace: &Trace, event: &Event, name: &str) -> Call {
        let Event { thread, start, duration, depth, kind, flags, .. } = *event;
        let (start, unfinished) = (start - trace.totals().start, flags.any(Flags::UNFINISHED));
        Call {
            name: name.into(),
            kind: kind.traits().name,
            thread,
            start,
            duration,
            depth,
            unfinished,
        }
    }
}

/// What a user typed: a part of a name in any case, or in double quotes a whole name.
#[derive(Deserialize)]
pub struct Pattern {
    /// The text as it was typed.
    pub text: String,
}

impl Pattern {
    /// Narrows a selection to the names that the pattern finds.
    pub fn within(&self, selection: Selection) -> Result<Selection> {
        let whole = self.text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let pattern =
            whole.map_or(regex::escape(&self.text), |whole| format!("^{}$", regex::escape(whole)));
        let name = RegexBuilder::new(&pattern).case_insensitive(whole.is_none()).build()?;
        Ok(Selection { name: Some(name), ..selection })
    }
}

/// All zones, or all spans, that match a pattern.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    kind: &'static str,
    /// The number of matches of the other kind.
    other_count: u64,
    has_unfinished: bool,
    name_count: usize,
    count: u64,
    total: f64,
    percentiles: [Nanos; 3],
    /// The most frequent names, with their counts.
    names: Vec<(String, u64)>,
    /// From the shortest bin to the longest: its least duration, its count, and its slowest call.
    histogram: Vec<(f64, u64, Option<Call>)>,
    slowest: Vec<Call>,
}

/// Sums up the selected calls of one kind or, if there are none, those of the other.
pub fn find(trace: &Trace, selection: Selection, prefers_spans: bool) -> Result<Found> {
    let report = query::report(trace, &Question::about(selection))?;
    let (kind, mut rows, others) =
        match report.zones.is_empty() || prefers_spans && !report.spans.is_empty() {
            true => (Kind::Span, report.spans, report.zones),
            false => (Kind::Zone, report.zones, report.spans),
        };
    rows.sort_by(|a, b| (b.durations.count, &a.name).cmp(&(a.durations.count, &b.name)));
    let (mut durations, mut slowest, mut by_bin) =
        (Durations::default(), Vec::new(), BTreeMap::new());
    for (number, row) in rows.iter().enumerate() {
        durations.merge(&row.durations);
        slowest.extend(row.slowest_calls().map(|call| (call, number)));
        slowest.sort_unstable_by_key(|&call| Reverse(call));
        slowest.truncate(SLOWEST);
        for (bin, call) in row.slowest_by_bin() {
            let known = by_bin.entry(bin).or_insert((call, number));
            *known = (call, number).max(*known);
        }
    }
    let mut counts = BTreeMap::<_, u64>::new();
    for (bucket, count) in durations.buckets().filter(|&(_, count)| count > 0) {
        *counts.entry(bucket >> BIN_SHIFT).or_default() += count;
    }
    let named =
        |&(call, number): &(query::Call, usize)| Call::of_row(trace, kind, &rows[number], call);
    let bins = counts
        .keys()
        .next()
        .zip(counts.keys().last())
        .into_iter()
        .flat_map(|(&first, &last)| first..=last);
    let bin = |bin: usize| {
        let (least, count) = (least_in(bin << BIN_SHIFT), counts.get(&bin).copied().unwrap_or(0));
        Ok((least as f64, count, by_bin.get(&bin).map(named).transpose()?))
    };
    Ok(Found {
        kind: kind.traits().name,
        other_count: others.iter().map(|row| row.durations.count).sum(),
        has_unfinished: durations.finished() < durations.count,
        name_count: rows.len(),
        count: durations.count,
        total: rows.iter().map(|row| row.total).sum::<i128>() as f64,
        percentiles: PERCENTILES.map(|share| durations.percentile(share)),
        names: rows
            .iter()
            .take(MAX_NAMES)
            .map(|row| (row.name.clone(), row.durations.count))
            .collect(),
        histogram: bins.map(bin).collect::<Result<_>>()?,
        slowest: slowest.iter().map(named).collect::<Result<_>>()?,
    })
}

/// A step from one call to the next.
#[derive(Deserialize)]
pub struct Step {
    /// The place to step from.
    start: Nanos,
    thread: u32,
    depth: u16,
    backwards: bool,
    /// Whether the step is among spans, and not zones.
    spans: bool,
    /// Whether the zone that is stepped to must have the same thread and depth.
    #[serde(default)]
    level: bool,
}

/// The selected call that follows a place, or that comes before it.
pub fn step(trace: &Trace, selection: &Selection, step: &Step) -> Result<Option<Call>> {
    let Step { thread, depth, backwards: is_backwards, .. } = *step;
    let (mut matcher, start) = (selection.matcher(trace), super::absolute(trace, step.start));
    let kind = if step.spans { Kind::Span } else { Kind::Zone };
    let is_wanted = |call: &Event| {
        let is_level = step.spans || (call.thread, call.depth) == (thread, depth);
        (is_level || !step.level) && selection.window.holds(call)
    };
    let mut search = |window: Window| {
        let (mut events, mut found) =
            (trace.events(window).only_starts().only_kinds(&[kind]), None);
        while let Some((zone, extra)) = events.next_event()? {
            let order = (zone.start, zone.thread, zone.depth).cmp(&(start, thread, depth));
            if order.is_ne()
                && order.is_lt() == is_backwards
                && is_wanted(&zone)
                && matcher.matches(&zone, extra)?
            {
                found = Some(Call::of(trace, &zone, extra));
                if !is_backwards {
                    break;
                }
            }
        }
        anyhow::Ok(found)
    };
    if !is_backwards {
        return search(Window::new(start, selection.window.to.max(start)));
    }
    // Events are only read forwards, so ever longer windows before the place are tried.
    let (mut to, mut length) = (start + 1, 1_000_000_i64);
    while to > trace.totals().start {
        let from = to.saturating_sub(length);
        if let Some(call) = search(Window::new(from, to))? {
            return Ok(Some(call));
        }
        (to, length) = (from, length.saturating_mul(2));
    }
    Ok(None)
}
