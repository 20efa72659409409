//! Zones by name: how long they take, and where the next one is.

use anyhow::Result;
use regex::RegexBuilder;
use serde::{Deserialize, Serialize};

use crate::query::{Durations, Interner, PERCENTILES};
use crate::{Event, Flags, Kind, Nanos, Selection, Trace, Window};

const MAX_NAMES: usize = 30;
const SLOWEST: usize = 20;
/// A histogram has this many bins for each doubling of the duration.
const BINS_IN_OCTAVE: f64 = 8.0;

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

/// Reads the whole trace.
pub fn find(trace: &Trace, pattern: &Pattern) -> Result<Found> {
    let selection = pattern.selection()?;
    let (matcher, mut names) = (selection.matcher(trace.catalog()), Interner::new(trace.catalog()));
    let (mut found, mut counts, mut durations) =
        (Found::default(), Vec::new(), Durations::default());
    let zones = trace.events(Window::ALL).only_kinds(&[Kind::ZONE]).with_progress("searching");
    zones.for_each(|zone, extra| {
        if matcher.matches(&zone, extra) {
            let number = names.number(&zone, extra);
            counts.resize(counts.len().max(number + 1), 0);
            counts[number] += 1;
            durations.add(zone.duration, zone.flags.any(Flags::UNFINISHED));
            found.add(zone.duration, || Call::of(trace, &zone, extra));
        }
    })?;
    found.histogram.drain(..found.histogram.iter().take_while(|bin| bin.1 == 0).count());
    found.names = names.into_names().into_iter().zip(counts).collect();
    found.names.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    found.names.truncate(MAX_NAMES);
    let percentiles = PERCENTILES.map(|share| durations.percentile(share));
    Ok(Found { count: durations.count, total: durations.total as f64, percentiles, ..found })
}

impl Found {
    #[inline]
    fn add(&mut self, duration: Nanos, call: impl Fn() -> Call) {
        let bin = ((duration.max(1) as f64).log2() * BINS_IN_OCTAVE) as usize;
        for new in self.histogram.len()..=bin {
            self.histogram.push(((new as f64 / BINS_IN_OCTAVE).exp2(), 0, None));
        }
        let (_, count, slowest) = &mut self.histogram[bin];
        *count += 1;
        if slowest.as_ref().is_none_or(|slowest| duration > slowest.duration) {
            *slowest = Some(call());
        }
        if self.slowest.get(SLOWEST - 1).is_none_or(|last| duration > last.duration) {
            self.slowest
                .insert(self.slowest.partition_point(|call| call.duration >= duration), call());
            self.slowest.truncate(SLOWEST);
        }
    }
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
