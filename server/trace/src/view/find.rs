//! Zones and spans by name: how long they take, and where the next one is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use regex::{Regex, RegexBuilder};
use serde::Serialize;

use super::{Address, Call};
use crate::query::{self, BIN_SHIFT, Durations, PERCENTILES, Question, least_in};
use crate::{Event, Kind, Nanos, Selection, Trace, Window};

const MAX_NAMES: usize = 30;
const SLOWEST: usize = 20;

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
}

/// What a user typed: a part of a name in any case, or in double quotes a whole name.
pub struct Pattern<'a>(pub &'a str);

impl Pattern<'_> {
    /// What finds the same texts.
    pub fn regex(&self) -> Result<Regex> {
        let whole = self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let pattern =
            whole.map_or(regex::escape(self.0), |whole| format!("^{}$", regex::escape(whole)));
        Ok(RegexBuilder::new(&pattern).case_insensitive(whole.is_none()).build()?)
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
    /// The total time, if all matches have one name. Those of several may lie within each other: see [`covered`].
    total: Option<f64>,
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
        total: rows.first().filter(|_| rows.len() == 1).map(|row| row.total as f64),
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

/// The time of the selected zones or spans, in which one within another counts once, and whether that is only a lower
/// bound.
pub fn covered(trace: &Trace, selection: &Selection, of_spans: bool) -> Result<(f64, bool)> {
    // With no name to test, the summaries give the tree.
    let of_any_name = &Selection { name: None, ..selection.clone() };
    let mut tree = match of_spans {
        true => query::span_tree(trace, selection)?,
        false => query::pruned_call_tree(trace, of_any_name)?,
    };
    if tree.nodes.iter().any(|node| node.is_cut) {
        tree = query::call_tree(trace, selection)?;
    }
    let (mut total, mut within) = (0, None);
    for node in &tree.nodes {
        within = within.filter(|&depth| node.depth > depth);
        if within.is_none() && selection.has_name(&tree.names[node.name as usize]) {
            (total, within) = (total + node.total, Some(node.depth));
        }
    }
    Ok((total as f64, tree.is_full))
}

/// A step from one call to the next.
pub struct Step {
    /// The place to step from. Its kind tells whether the step is among spans or among zones.
    pub from: Address,
    /// Whether the step goes to an earlier call.
    pub is_backwards: bool,
    /// Whether the zone that is stepped to must have the same thread and depth.
    pub is_level: bool,
}

/// The selected call that follows a place, or that comes before it.
pub fn step(trace: &Trace, selection: &Selection, step: &Step) -> Result<Option<Call>> {
    let Step { ref from, is_backwards, is_level } = *step;
    let (mut matcher, start) = (selection.matcher(trace), super::absolute(trace, from.start));
    let kind = if from.kind == Kind::Span.traits().name { Kind::Span } else { Kind::Zone };
    let is_wanted = |call: &Event| {
        let is_beside =
            (trace.thread_identity(call.thread), call.depth) == (from.thread, from.depth);
        (is_beside || !is_level || kind == Kind::Span) && selection.window.holds(call)
    };
    let place = |it: &Address| (it.start, it.thread, it.depth, it.id);
    // An address with no id stands for all that agree in the rest.
    let is_beyond = |it: &Address| {
        let order =
            (it.start, it.thread, it.depth, if from.id == 0 { 0 } else { it.id }).cmp(&place(from));
        order.is_ne() && order.is_lt() == is_backwards
    };
    let mut search = |window: Window| {
        let mut events = trace.events(window).only_starts().only_kinds(&[kind]);
        let mut found: Option<(Nanos, Call)> = None;
        while let Some((event, extra)) = events.next_event()? {
            if !is_backwards && found.as_ref().is_some_and(|(start, _)| event.start > *start) {
                break;
            }
            if is_wanted(&event) && matcher.matches(&event, extra)? {
                let call = Call::of(trace, &event, extra);
                let is_nearer = |(_, best): &(Nanos, Call)| {
                    (place(&call.address) > place(&best.address)) == is_backwards
                };
                if is_beyond(&call.address) && found.as_ref().is_none_or(is_nearer) {
                    found = Some((event.start, call));
                }
            }
        }
        anyhow::Ok(found.map(|(_, call)| call))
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
