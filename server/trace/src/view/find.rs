//! Zones by name: how long they take, and where the next one is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use regex::RegexBuilder;
use serde::{Deserialize, Serialize};

use crate::query::{self, BIN_SHIFT, Durations, PERCENTILES, Question, least_in};
use crate::{Event, Kind, Nanos, Selection, Trace, Window};

const MAX_NAMES: usize = 30;
const SLOWEST: usize = 20;

/// One zone.
#[derive(Serialize)]
pub struct Call {
    pub(super) name: String,
    pub(super) thread: u32,
    pub(super) start: Nanos,
    pub(super) duration: Nanos,
    pub(super) depth: u16,
}

impl Call {
    /// A call of a report's row.
    pub fn of_row(trace: &Trace, row: &query::Row, call: query::Call) -> Call {
        let (query::Call { thread, duration, depth, .. }, start) =
            (call, call.start() - trace.totals().start);
        Call { name: row.name.clone(), thread, start, duration, depth }
    }

    /// Names and places an event of `trace`.
    pub fn of(trace: &Trace, zone: &Event, extra: &[u8]) -> Call {
        let Event { thread, start, duration, depth, .. } = *zone;
        Call {
            name: trace.catalog().name(zone, extra).into(),
            thread,
            start: start - trace.totals().start,
            duration,
            depth,
        }
    }
}

/// What a user typed: a part of a name in any case, or in double quotes a whole name.
#[derive(Deserialize)]
pub struct Pattern {
    /// The text.
    pub text: String,
}

impl Pattern {
    pub(super) fn selection(&self) -> Result<Selection> {
        let whole = self.text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let pattern =
            whole.map_or(regex::escape(&self.text), |whole| format!("^{}$", regex::escape(whole)));
        let name = RegexBuilder::new(&pattern).case_insensitive(whole.is_none()).build()?;
        Ok(Selection { name: Some(name), ..Selection::ALL })
    }
}

/// All zones that match a pattern.
#[derive(Default, Serialize)]
pub struct Found {
    count: u64,
    total: f64,
    percentiles: [Nanos; 3],
    /// The most frequent names, with their counts.
    names: Vec<(String, u64)>,
    /// From the shortest bin to the longest: its least duration, its count, and its slowest call.
    histogram: Vec<(f64, u64, Option<Call>)>,
    slowest: Vec<Call>,
}

/// Sums up the matches in the whole trace.
pub fn find(trace: &Trace, pattern: &Pattern) -> Result<Found> {
    let mut rows = query::report(trace, &Question::about(pattern.selection()?))?.zones;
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
    let named = |&(call, number): &(query::Call, usize)| Call::of_row(trace, &rows[number], call);
    let bins = counts
        .keys()
        .next()
        .zip(counts.keys().last())
        .into_iter()
        .flat_map(|(&first, &last)| first..=last);
    let bin = |bin: usize| {
        (
            least_in(bin << BIN_SHIFT) as f64,
            counts.get(&bin).copied().unwrap_or(0),
            by_bin.get(&bin).map(named),
        )
    };
    Ok(Found {
        count: durations.count,
        total: rows.iter().map(|row| row.total).sum::<i128>() as f64,
        percentiles: PERCENTILES.map(|share| durations.percentile(share)),
        names: rows
            .iter()
            .take(MAX_NAMES)
            .map(|row| (row.name.clone(), row.durations.count))
            .collect(),
        histogram: bins.map(bin).collect(),
        slowest: slowest.iter().map(named).collect(),
    })
}

/// The match that follows a place, or that comes before it. A place is a start, a thread and a depth.
pub fn step(
    trace: &Trace,
    pattern: &Pattern,
    (start, thread, depth): (Nanos, u32, u16),
    is_backwards: bool,
) -> Result<Option<Call>> {
    let (selection, start) = (pattern.selection()?, super::absolute(trace, start));
    let matcher = selection.matcher(trace.catalog());
    let search = |window: Window| {
        let (mut events, mut found) =
            (trace.events(window).only_starts().only_kinds(&[Kind::ZONE]), None);
        while let Some((zone, extra)) = events.next_event()? {
            let order = (zone.start, zone.thread, zone.depth).cmp(&(start, thread, depth));
            if order.is_ne() && order.is_lt() == is_backwards && matcher.matches(&zone, extra) {
                found = Some(Call::of(trace, &zone, extra));
                if !is_backwards {
                    break;
                }
            }
        }
        anyhow::Ok(found)
    };
    if !is_backwards {
        return search(Window::new(start, Nanos::MAX));
    }
    // Events are only read forwards, so ever longer stretches before the place are tried.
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
