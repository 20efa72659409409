//! The rows of a report: calls by their name, and by the value of a field.

use std::io::Write;

use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;

use super::Durations;
use super::buckets::{BIN_SHIFT, Buckets, bucket_of};
use super::calls::{Call, KEPT_IN_A_ROW, Slowest};
use super::polls::PollSums;
use crate::model::field;
use crate::{Catalog, Event, Flags, Nanos};

/// Past this many rows, or bytes of their names and values, the rest share a row.
const MAX_ROWS: usize = 250_000;
const MAX_BYTES: usize = 32 << 20;
const OTHER_NAMES: &str = "(other names)";
const OTHER_VALUES: &str = "(other values)";
/// This many rows know the slowest call of each bin, which takes a few kilobytes a row.
const ROWS_WITH_BINS: usize = 2048;
/// This many rows know their slowest calls. The others know only one.
pub(super) const ROWS_WITH_SLOWEST: usize = super::summaries::MAX_ROWS;
/// The row of what is not selected. It is never shown.
pub(super) const UNSELECTED: u32 = 0;

/// All zones, spans or frames of one name.
#[derive(Clone, Default, Encode, Decode)]
pub struct Row {
    /// The name of the row's calls.
    pub name: String,
    /// The calls' value of the field that the report is grouped by.
    pub group: Option<String>,
    /// For frames, their process.
    pub process: u32,
    /// The site of one of the calls.
    pub site: u32,
    /// How long the calls took, each with its whole length.
    pub durations: Durations,
    /// The calls' time within the window. A zone within another of this row counts once.
    pub total: i128,
    /// For zones, the part of `total` that was not spent in zones within them.
    pub self_time: i128,
    /// The time that the calls were on a processor, and the rest of their time, where that is
    /// known.
    pub scheduled: Option<[i128; 2]>,
    /// For spans, their polls.
    pub polls: Option<Box<PollSums>>,
    slowest: Slowest,
    /// The slowest call of each bin of a histogram.
    bins: Option<Box<Bins>>,
    /// A thread, and the time up to which `total` includes that thread's zones.
    pub(super) counted: (u32, Nanos),
}

#[derive(Clone, Default, Encode, Decode)]
struct Bins {
    /// One more than the duration of each of `calls`. Every zone is compared with these, so they
    /// are stored apart.
    limits: Buckets<Nanos>,
    calls: Buckets<Option<Call>>,
}

impl Bins {
    #[inline(always)]
    fn offer(&mut self, duration: Nanos, call: impl FnOnce() -> Call) {
        let bin = bucket_of(duration) >> BIN_SHIFT;
        if let limit = self.limits.at(bin)
            && duration >= *limit
        {
            std::hint::cold_path();
            (*limit, *self.calls.at(bin)) = (duration + 1, Some(call()));
        }
    }
}

impl Row {
    /// Counts a call. `event` gives the whole event, which is seldom needed.
    #[inline(always)]
    pub(super) fn add(&mut self, duration: Nanos, flags: Flags, event: impl Fn() -> Event) {
        self.durations.add(duration, flags.any(Flags::UNFINISHED));
        if duration >= self.slowest.floor {
            std::hint::cold_path();
            self.slowest.offer(Call::of(&event()));
        }
        if let Some(bins) = &mut self.bins {
            bins.offer(duration, || Call::of(&event()));
        }
    }

    fn merge(&mut self, other: &Row) {
        self.durations.merge(&other.durations);
        (self.total, self.self_time) = (self.total + other.total, self.self_time + other.self_time);
        if let Some([running, waiting]) = other.scheduled {
            self.add_scheduled(running, waiting);
        }
        if let Some(polls) = &other.polls {
            self.polls.get_or_insert_default().add(**polls);
        }
        other.slowest.calls().for_each(|call| self.slowest.offer(call));
        if let Some((own, others)) = self.bins.as_mut().zip(other.bins.as_ref()) {
            own.limits.merge(&others.limits, |own, other| *own = (*own).max(*other));
            own.calls.merge(&others.calls, |own, other| *own = (*own).max(*other));
        }
    }

    pub(super) fn add_scheduled(&mut self, running: i128, waiting: i128) {
        let times = self.scheduled.get_or_insert_default();
        *times = [times[0] + running, times[1] + waiting];
    }

    /// The row's 20 slowest calls, in no order. In a report with very many rows it may be only one.
    pub(crate) fn slowest_calls(&self) -> impl Iterator<Item = Call> {
        self.slowest.calls()
    }

    /// The call that took longest.
    pub fn longest(&self) -> Call {
        self.slowest.calls().max().unwrap_or_default()
    }

    /// The slowest call of each bin of a histogram, as far as they are known.
    pub(crate) fn slowest_by_bin(&self) -> impl Iterator<Item = (usize, Call)> {
        self.bins
            .iter()
            .flat_map(|bins| bins.calls.iter())
            .filter_map(|(bin, call)| Some((bin, (*call)?)))
    }
}

pub(super) struct Rows {
    pub all: Vec<Row>,
    /// The number of each row. Its process, name and group are one key, so that a lookup need not
    /// allocate.
    numbers: FxHashMap<Box<[u8]>, u32>,
    key: Vec<u8>,
    bytes: usize,
    /// The row of each site's calls that have no group, or [`UNSELECTED`] until it is needed.
    of_site: Vec<u32>,
    pub is_cut: bool,
}

impl Default for Rows {
    fn default() -> Rows {
        let (numbers, key, bytes, of_site, is_cut) = Default::default();
        Rows { all: vec![Row::default()], numbers, key, bytes, of_site, is_cut }
    }
}

impl Rows {
    /// The number of a row, which is added if it is new.
    pub(super) fn number(
        &mut self,
        process: u32,
        name: &str,
        group: Option<&dyn std::fmt::Display>,
        site: u32,
    ) -> u32 {
        self.key.clear();
        self.key.extend(process.to_le_bytes());
        self.key.extend_from_slice(name.as_bytes());
        if let Some(group) = group {
            // This byte parts the name from the group, since no text holds it.
            self.key.push(0xff);
            let _ = write!(self.key, "{group}");
        }
        if let Some(&known) = self.numbers.get(&*self.key) {
            return known;
        }
        let group = group.map(ToString::to_string);
        let is_full = |share: usize| {
            self.all.len() > MAX_ROWS * share / 10 || self.bytes > MAX_BYTES * share / 10
        };
        // Values leave room for the names that come after them.
        if is_full(9) && group.as_ref().is_some_and(|group| group != OTHER_VALUES) {
            self.is_cut = true;
            return self.number(process, name, Some(&OTHER_VALUES), site);
        }
        if is_full(10) && name != OTHER_NAMES {
            self.is_cut = true;
            return self.number(process, OTHER_NAMES, None, site);
        }
        let (number, bins) =
            (self.all.len() as u32, (self.all.len() <= ROWS_WITH_BINS).then(Box::default));
        let slowest =
            Slowest::new(if self.all.len() <= ROWS_WITH_SLOWEST { KEPT_IN_A_ROW } else { 1 });
        self.bytes += self.key.len();
        self.numbers.insert(self.key[..].into(), number);
        let counted = (u32::MAX, Nanos::MIN);
        self.all.push(Row {
            name: name.into(),
            group,
            process,
            site,
            slowest,
            bins,
            counted,
            ..Row::default()
        });
        number
    }

    /// The row of each event of a section. `passing` tells which are selected, unless all are.
    pub(super) fn numbers_of(
        &mut self,
        catalog: &Catalog,
        section: &Section,
        passing: Option<&[bool]>,
        group_by: Option<&str>,
    ) -> Vec<u32> {
        const UNKNOWN: u32 = u32::MAX;
        let mut numbers = match passing {
            Some(passing) => {
                passing.iter().map(|&it| if it { UNKNOWN } else { UNSELECTED }).collect()
            }
            None => vec![UNKNOWN; section.rows()],
        };
        let site_name = |row: usize| &*catalog.sites[section.sites[row] as usize].name;
        let has_names = section.has_names();
        let mut fields =
            group_by.into_iter().flat_map(|key| field::column(section, key)).peekable();
        while let Some((row, field)) = fields.next() {
            if numbers[row] != UNSELECTED && fields.peek().is_none_or(|next| next.0 != row) {
                let name = has_names.then(|| section.name(row)).flatten().unwrap_or(site_name(row));
                numbers[row] = self.number(0, name, Some(&field), section.sites[row]);
            }
        }
        for (row, name) in section.names() {
            if numbers[row] == UNKNOWN {
                numbers[row] = self.number(0, name, None, section.sites[row]);
            }
        }
        self.of_site.resize(catalog.sites.len(), UNSELECTED);
        for (row, (number, &site)) in numbers.iter_mut().zip(&section.sites).enumerate() {
            let (is_unknown, known) = (*number == UNKNOWN, self.of_site[site as usize]);
            *number = std::hint::select_unpredictable(is_unknown, known, *number);
            if is_unknown & (known == UNSELECTED) {
                *number = self.number(0, site_name(row), None, site);
                self.of_site[site as usize] = *number;
            }
        }
        numbers
    }

    pub(super) fn merge<'a>(&mut self, rows: impl Iterator<Item = &'a Row>) {
        for row in rows {
            let group = row.group.as_ref().map(|group| group as _);
            let number = self.number(row.process, &row.name, group, row.site);
            self.all[number as usize].merge(row);
        }
    }

    pub(super) fn into_selected(mut self) -> Vec<Row> {
        self.all.swap_remove(UNSELECTED as usize);
        self.all.iter_mut().for_each(|row| row.durations.fill_histogram());
        self.all
    }
}
