//! The rows of a report: calls by their name, and by the value of a field.

use std::io::Write;

use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;
use tickscope_wire::vector::fetch;

use super::Durations;
use super::buckets::{BIN_SHIFT, Buckets, bucket_of};
use super::calls::{Call, KEPT_IN_A_ROW, Slowest};
use super::polls::PollSums;
use super::whole_groups::WholeGroups;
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
/// Stands for a row that is yet to be found.
const UNKNOWN: u32 = u32::MAX;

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
    bins: Option<Box<Buckets<Option<Call>>>>,
}

impl Row {
    /// Counts a call, but not its part of `total` and `self_time`.
    pub(super) fn add(&mut self, event: &Event) {
        self.durations.add(event.duration, event.flags.any(Flags::UNFINISHED));
        self.offer(event);
    }

    /// Keeps a call if it is among the slowest, or the slowest of its bin. Returns how long a later
    /// call of that bin must take to be kept.
    #[inline]
    pub(super) fn offer(&mut self, event: &Event) -> Nanos {
        let call = Call::of(event);
        if call.duration >= self.slowest.floor {
            self.slowest.offer(call);
        }
        let Some(bins) = &mut self.bins else { return self.slowest.floor };
        let kept = bins.at(bucket_of(call.duration) >> BIN_SHIFT).get_or_insert(call);
        if call.duration > kept.duration {
            *kept = call;
        }
        self.slowest.floor.min(kept.duration + 1)
    }

    /// Fetches what [`Row::offer`] needs first.
    #[inline]
    pub(super) fn fetch_slowest(&self) {
        fetch(&self.slowest);
        fetch(&self.slowest.floor);
        fetch(&self.bins);
    }

    pub(super) fn has_bins(&self) -> bool {
        self.bins.is_some()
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
            own.merge(others, |own, other| *own = (*own).max(*other));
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
            .flat_map(|bins| bins.iter())
            .filter_map(|(bin, call)| Some((bin, (*call)?)))
    }
}

pub(super) struct Rows {
    pub all: Vec<Row>,
    /// The rows of each name. Its process and its text are one key, so that a lookup need not
    /// allocate.
    names: FxHashMap<Box<[u8]>, u32>,
    of_name: Vec<NameRows>,
    /// Each site's index into `of_name`, and the row of its calls that have no group. They are
    /// zero and [`UNKNOWN`] until they are needed.
    name_of_site: Vec<u32>,
    of_site: Vec<u32>,
    /// The row of each group, by its name's index and its value. Whole numbers are the usual values
    /// of which there are very many, and need no text.
    of_whole: WholeGroups,
    of_text: FxHashMap<Box<[u8]>, u32>,
    key: Vec<u8>,
    bytes: usize,
    pub is_cut: bool,
}

/// The rows that a name may have beside those of its groups. Each is [`UNSELECTED`] until it is needed.
#[derive(Clone, Copy, Default)]
struct NameRows {
    ungrouped: u32,
    other_values: u32,
}

impl Default for Rows {
    fn default() -> Rows {
        let (names, name_of_site, of_site, of_whole, of_text, key) = Default::default();
        let (all, of_name) = (vec![Row::default()], vec![NameRows::default()]);
        let (bytes, is_cut) = (0, false);
        Rows { all, names, of_name, name_of_site, of_site, of_whole, of_text, key, bytes, is_cut }
    }
}

impl Rows {
    /// Whether the rows have taken so many tenths of their room.
    fn is_full(&self, tenths: usize) -> bool {
        self.all.len() > MAX_ROWS * tenths / 10 || self.bytes > MAX_BYTES * tenths / 10
    }

    /// A name's index into `of_name`, unless it is new and there is no room.
    fn name(&mut self, process: u32, name: &str) -> Option<u32> {
        self.key.clear();
        self.key.extend(process.to_le_bytes());
        self.key.extend_from_slice(name.as_bytes());
        if let Some(&known) = self.names.get(&*self.key) {
            return Some(known);
        }
        (!self.is_full(10) || name == OTHER_NAMES).then(|| {
            self.names.insert(self.key[..].into(), self.of_name.len() as u32);
            self.of_name.push(NameRows::default());
            self.of_name.len() as u32 - 1
        })
    }

    /// The number of a row, which is added if it is new.
    pub(super) fn number(
        &mut self,
        process: u32,
        name: &str,
        group: Option<&dyn std::fmt::Display>,
        site: u32,
    ) -> u32 {
        let index = self.name(process, name);
        let found = index.and_then(|index| self.find_or_add(index, (process, name, site), group));
        found.unwrap_or_else(|| {
            self.is_cut = true;
            self.number(process, OTHER_NAMES, None, site)
        })
    }

    fn find_or_add(
        &mut self,
        index: u32,
        (process, name, site): (u32, &str, u32),
        mut group: Option<&dyn std::fmt::Display>,
    ) -> Option<u32> {
        let (new, mut is_listed) = (self.all.len() as u32, false);
        if let Some(value) = group {
            self.key.clear();
            self.key.extend(index.to_le_bytes());
            let _ = write!(self.key, "{value}");
            let whole = whole_number(&self.key[size_of::<u32>()..]);
            let known = match whole {
                Some(whole) => self.of_whole.get((index, whole)),
                None => self.of_text.get(&*self.key).copied(),
            };
            if known.is_some() {
                return known;
            }
            // Values leave room for the names that come after them.
            is_listed = !self.is_full(9);
            match whole {
                _ if !is_listed => (self.is_cut, group) = (true, Some(&OTHER_VALUES as _)),
                Some(whole) => self.of_whole.insert((index, whole), new),
                None => drop(self.of_text.insert(self.key[..].into(), new)),
            }
        }
        if !is_listed {
            let has_room = !self.is_full(10) || name == OTHER_NAMES;
            let NameRows { ungrouped, other_values } = &mut self.of_name[index as usize];
            let number = if group.is_some() { other_values } else { ungrouped };
            if *number != UNSELECTED || !has_room {
                return (*number != UNSELECTED).then_some(*number);
            }
            *number = new;
        }
        let (group, bins) =
            (group.map(ToString::to_string), (self.all.len() <= ROWS_WITH_BINS).then(Box::default));
        let slowest =
            Slowest::new(if self.all.len() <= ROWS_WITH_SLOWEST { KEPT_IN_A_ROW } else { 1 });
        self.bytes += name.len() + group.as_ref().map_or(0, String::len);
        self.all.push(Row {
            name: name.into(),
            group,
            process,
            site,
            slowest,
            bins,
            ..Row::default()
        });
        Some(new)
    }

    /// Numbers the rows of a section's calls that have no name of their own, and a whole number as
    /// their group.
    fn number_wholes(
        &mut self,
        catalog: &Catalog,
        sites: &[u32],
        wholes: &[(usize, i64)],
        numbers: &mut [u32],
    ) {
        const AHEAD: usize = 16;
        for (at, &(row, whole)) in wholes.iter().enumerate() {
            if let Some(&(row, whole)) = wholes.get(at + AHEAD) {
                self.of_whole.fetch((self.name_of_site[sites[row] as usize], whole));
            }
            let (site, index) = (sites[row], self.name_of_site[sites[row] as usize]);
            // A name has a row of other values only once there is no room for new ones.
            let others = self.of_name[index as usize].other_values;
            numbers[row] = self.of_whole.get((index, whole)).unwrap_or(others);
            if numbers[row] == UNSELECTED {
                let name = &catalog.sites[site as usize].name;
                self.name_of_site[site as usize] = self.name(0, name).unwrap_or(0);
                numbers[row] = self.number(0, name, Some(&whole), site);
            }
        }
    }

    /// The row of each event of a section. `passing` tells which are selected, unless all are.
    pub(super) fn numbers_of(
        &mut self,
        catalog: &Catalog,
        section: &Section,
        passing: Option<&[bool]>,
        group_by: Option<&str>,
    ) -> Vec<u32> {
        let mut numbers = match passing {
            Some(passing) => {
                passing.iter().map(|&it| if it { UNKNOWN } else { UNSELECTED }).collect()
            }
            None => vec![UNKNOWN; section.rows()],
        };
        let site_name = |row: usize| &*catalog.sites[section.sites[row] as usize].name;
        let has_names = section.has_names();
        self.of_site.resize(catalog.sites.len(), UNKNOWN);
        self.name_of_site.resize(catalog.sites.len(), 0);
        let mut wholes = Vec::new();
        if let Some(key) = group_by {
            field::for_each_last(section, key, |row, field| {
                let name = has_names.then(|| section.name(row)).flatten();
                match field.as_whole().filter(|_| name.is_none()) {
                    _ if numbers[row] == UNSELECTED => {}
                    Some(whole) => wholes.push((row, whole)),
                    None => {
                        let name = name.unwrap_or(site_name(row));
                        numbers[row] = self.number(0, name, Some(&field), section.sites[row]);
                    }
                }
            });
        }
        self.number_wholes(catalog, &section.sites, &wholes, &mut numbers);
        for (row, name) in section.names() {
            if numbers[row] == UNKNOWN {
                numbers[row] = self.number(0, name, None, section.sites[row]);
            }
        }
        let mut first = 0;
        while let Some(new) = self.fill_in(&mut numbers[first..], &section.sites[first..]) {
            first += new;
            let site = section.sites[first];
            self.of_site[site as usize] = self.number(0, site_name(first), None, site);
        }
        numbers
    }

    /// Gives the events whose rows are unknown those of their sites. It stops at the first whose
    /// site has none yet, and returns its index.
    #[inline(never)]
    fn fill_in(&self, numbers: &mut [u32], sites: &[u32]) -> Option<usize> {
        let of_site = &self.of_site[..];
        let fill = |number: &mut u32, site: u32| {
            let known = of_site[site as usize];
            *number = std::hint::select_unpredictable(*number == UNKNOWN, known, *number);
            *number == UNKNOWN
        };
        let groups = numbers.as_chunks_mut::<8>().0.iter_mut().zip(sites.as_chunks::<8>().0);
        let mut done = 0;
        for (numbers, sites) in groups {
            if numbers.iter_mut().zip(sites).fold(false, |any, (it, &site)| any | fill(it, site)) {
                break;
            }
            done += numbers.len();
        }
        let mut rest = numbers[done..].iter_mut().zip(&sites[done..]);
        Some(done + rest.position(|(number, &site)| fill(number, site))?)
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

/// The number that is written as `text`, and in no other way.
fn whole_number(text: &[u8]) -> Option<i64> {
    let whole = str::from_utf8(text).ok()?.parse().ok()?;
    (itoa::Buffer::new().format(whole).as_bytes() == text).then_some(whole)
}
