//! The rows of a report: calls by their name, and by the value of a field.

use bincode::{Decode, Encode};
use rustc_hash::FxHashMap;
use tickscope_wire::columns::Section;
use tickscope_wire::folded::FoldedCalls;

use super::buckets::{BIN_SHIFT, Buckets, bucket_of};
use super::calls::{Call, KEPT_IN_A_ROW, Slowest};
use super::field_sum::FieldSum;
use super::integer_groups::{Group, IntegerGroups};
use super::polls::PollSums;
use crate::index::{NO_VALUE, Values};
use crate::model::field::Field;
use crate::query::Durations;
use crate::{Catalog, Event, Flags, Nanos, Window};

/// Past this many rows, or bytes of their names and values, the rest share a row.
const MAX_ROWS: usize = 250_000;
const MAX_BYTES: usize = 32 << 20;
const OTHER_NAMES: &str = "(other names)";
const FOLDED_GROUP: &str = "(folded)";
pub(crate) const OTHER_VALUES: &str = "(other values)";
/// This many rows know the slowest call of each bin, which takes a few kilobytes a row.
const ROWS_WITH_BINS: usize = 2048;
/// This many rows know their slowest calls. The others know only one.
pub(crate) const ROWS_WITH_SLOWEST: usize = crate::query::summaries::MAX_ROWS;
/// The row of what is not selected. It is never shown.
pub(crate) const UNSELECTED: u32 = 0;
/// Stands for a row that is yet to be found.
const UNKNOWN: u32 = u32::MAX;

/// All zones, spans or frames of one name.
#[derive(Clone, Default, Encode, Decode)]
pub struct Row {
    /// The name of the row's calls.
    pub name: String,
    /// The calls' value of the field that the report is grouped by.
    pub group: Option<String>,
    /// For frames, their process. For zones, their [device](Row::device).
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
    /// For spans, their polls. While a report is summed up, a row of zones has those that were folded.
    pub polls: Option<Box<PollSums>>,
    /// The sum of the field that the report adds up, if any call has it.
    pub sum: Option<Box<FieldSum>>,
    slowest: Slowest,
    /// The slowest call of each bin of a histogram.
    bins: Option<Box<Buckets<Option<Call>>>>,
}

impl Row {
    /// For zones, the number of the device that they ran on, or zero for the CPU.
    pub fn device(&self) -> u32 {
        self.process
    }

    /// Counts a call, but not its part of `total` and `self_time`.
    pub(crate) fn add(&mut self, event: &Event) {
        self.durations.add(event.duration, event.flags.any(Flags::UNFINISHED));
        self.offer(event);
    }

    /// Counts the window's part of a table's calls. `is_covered` if they lie within a call of this row.
    /// Returns what they add to the total.
    pub(crate) fn add_folded(
        &mut self,
        (table, calls): (&Event, &FoldedCalls),
        window: Window,
        is_covered: bool,
    ) -> i128 {
        let share = |amount: u64| window.share(table, amount);
        let count = self.durations.add_folded(calls, share);
        let total = if is_covered { 0 } else { share(calls.total).into() };
        self.total += total;
        self.self_time += i128::from(share(calls.self_time));
        if let Some(ready) = calls.ready {
            let [busy, ready] = [calls.sum, ready].map(|time| share(time).into());
            self.polls.get_or_insert_default().add(PollSums { count, busy, ready });
        }
        total
    }

    /// Keeps a call if it is among the slowest, or the slowest of its bin. Returns how long a later
    /// call of that bin must take to be kept.
    #[inline]
    pub(crate) fn offer(&mut self, event: &Event) -> Nanos {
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

    pub(crate) fn has_bins(&self) -> bool {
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
        if let Some(sum) = &other.sum {
            self.sum.get_or_insert_default().add(**sum);
        }
        other.slowest.calls().for_each(|call| self.slowest.offer(call));
        if let Some((own, others)) = self.bins.as_mut().zip(other.bins.as_ref()) {
            own.merge(others, |own, other| *own = (*own).max(*other));
        }
    }

    pub(crate) fn add_scheduled(&mut self, running: i128, waiting: i128) {
        let times = self.scheduled.get_or_insert_default();
        *times = [times[0] + running, times[1] + waiting];
    }

    /// The row's 20 slowest calls, in no order. For a group, or among very many rows, it is only one.
    pub(crate) fn slowest_calls(&self) -> impl Iterator<Item = Call> {
        self.slowest.calls()
    }

    /// The call that took longest, unless all are folded.
    pub fn longest(&self) -> Option<Call> {
        self.slowest.calls().max()
    }

    /// The slowest call of each bin of a histogram, as far as they are known.
    pub(crate) fn slowest_by_bin(&self) -> impl Iterator<Item = (usize, Call)> {
        self.bins
            .iter()
            .flat_map(|bins| bins.iter())
            .filter_map(|(bin, call)| Some((bin, (*call)?)))
    }
}

pub(crate) struct Rows {
    pub all: Vec<Row>,
    /// The rows of each name. Its process and its text are one key, so that a lookup need not
    /// allocate.
    names: FxHashMap<Box<[u8]>, u32>,
    of_name: Vec<NameRows>,
    /// Each site's index into `of_name`, and the row of its calls that have no group. They are
    /// zero and [`UNKNOWN`] until they are needed.
    name_of_site: Vec<u32>,
    of_site: Vec<u32>,
    /// The row of each group, by its name's index and its value's code.
    of_group: IntegerGroups,
    texts: FxHashMap<Box<str>, i64>,
    /// The codes of the values of the current slice, as far as they were needed.
    codes: Vec<Option<Code>>,
    key: Vec<u8>,
    bytes: usize,
    pub is_cut: bool,
}

/// A value as a number. Whole numbers are the usual values of which there are very many, and stand for themselves.
#[derive(Clone, Copy)]
struct Code {
    is_text: bool,
    number: i64,
}

impl Code {
    /// Stands for the texts that came when there was no more room. No row has it.
    const UNLISTED: Code = Code { is_text: true, number: -1 };

    fn group(self, name: u32) -> Group {
        (2 * name + u32::from(self.is_text), self.number)
    }
}

/// The values of the current slice, and the number of each row's.
type Groups<'a> = Option<(&'a Values, &'a [u32])>;

/// The rows that a name may have beside those of its groups. Each is [`UNSELECTED`] until it is needed.
#[derive(Clone, Copy, Default)]
struct NameRows {
    ungrouped: u32,
    other_values: u32,
}

impl Default for Rows {
    fn default() -> Rows {
        let (all, of_name) = (vec![Row::default()], vec![NameRows::default()]);
        let (bytes, is_cut) = (0, false);
        Rows {
            all,
            names: Default::default(),
            of_name,
            name_of_site: Default::default(),
            of_site: Default::default(),
            of_group: Default::default(),
            texts: Default::default(),
            codes: Default::default(),
            key: Default::default(),
            bytes,
            is_cut,
        }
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
    pub(crate) fn number(
        &mut self,
        process: u32,
        name: &str,
        group: Option<&Field<'_>>,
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
        group: Option<&Field<'_>>,
    ) -> Option<u32> {
        let (new, mut is_listed, others) =
            (self.all.len() as u32, false, Field::Text(OTHER_VALUES.into()));
        let mut group = group;
        if let Some(value) = group {
            let key = self.code(value).group(index);
            if let Some(known) = self.of_group.get(key) {
                return Some(known);
            }
            is_listed = self.has_room_for_values();
            match is_listed {
                true => self.of_group.insert(key, new),
                false => (self.is_cut, group) = (true, Some(&others)),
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
        // Nothing asks for more than the longest call of a group.
        let rank = if group.is_some() { usize::MAX } else { self.all.len() };
        let bins = (rank <= ROWS_WITH_BINS).then(Box::default);
        let slowest = Slowest::new(if rank <= ROWS_WITH_SLOWEST { KEPT_IN_A_ROW } else { 1 });
        let group = group.map(ToString::to_string);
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

    /// Values leave room for the names that come after them.
    fn has_room_for_values(&self) -> bool {
        !self.is_full(9)
    }

    fn code(&mut self, value: &Field<'_>) -> Code {
        if let Some(number) = value.as_whole() {
            return Code { is_text: false, number };
        }
        let text = value.to_string();
        let number = match (whole_number(&text), self.texts.get(&*text)) {
            (Some(number), _) => return Code { is_text: false, number },
            (_, Some(&known)) => known,
            _ if !self.has_room_for_values() => return Code::UNLISTED,
            _ => self.texts.len() as i64,
        };
        self.texts.entry(text.into()).or_insert(number);
        Code { is_text: true, number }
    }

    /// Says that the values of the next sections are those of another slice.
    pub(crate) fn forget_values(&mut self) {
        self.codes.clear();
    }

    /// Numbers the selected calls of a section that have a value.
    fn number_groups(
        &mut self,
        catalog: &Catalog,
        section: &Section,
        (values, of_call): (&Values, &[u32]),
        numbers: &mut [u32],
    ) {
        self.codes.resize(values.end(), None);
        for (call, name) in section.names() {
            if let Some(value) = values.get(of_call[call]).filter(|_| numbers[call] != UNSELECTED) {
                numbers[call] = self.number(0, name, Some(&value), section.sites[call]);
            }
        }
        let (mut calls, mut len) = (vec![0; numbers.len()], 0);
        for (call, (&number, &value)) in numbers.iter().zip(of_call).enumerate() {
            calls[len] = call;
            len += usize::from((number != UNSELECTED) & (value != NO_VALUE));
        }
        calls.truncate(len);
        if section.has_names() {
            calls.retain(|&call| section.name(call).is_none());
        }
        let mut groups = Vec::with_capacity(calls.len());
        for &call in &calls {
            let (index, value) = (self.name_of_site[section.sites[call] as usize], of_call[call]);
            let code =
                self.codes[value as usize].or_else(|| values.get(value).map(|it| self.code(&it)));
            self.codes[value as usize] = code;
            groups.push(code.unwrap_or(Code::UNLISTED).group(index));
            // A name has a row of other values only once there is no room for new ones.
            numbers[call] = self.of_name[index as usize].other_values;
        }
        self.of_group.get_all(&groups, |at, number| numbers[calls[at]] = number);
        for call in calls {
            if numbers[call] == UNSELECTED {
                let site = section.sites[call];
                let name = &catalog.sites[site as usize].name;
                self.name_of_site[site as usize] = self.name(0, name).unwrap_or(0);
                numbers[call] = self.number(0, name, values.get(of_call[call]).as_ref(), site);
            }
        }
    }

    /// The row of each event of a section. `passing` tells which are selected, unless all are.
    pub(crate) fn numbers_of(
        &mut self,
        catalog: &Catalog,
        section: &Section,
        passing: Option<&[bool]>,
        groups: Groups<'_>,
    ) -> Vec<u32> {
        let site_name = |row: usize| &*catalog.sites[section.sites[row] as usize].name;
        self.of_site.resize(catalog.sites.len(), UNKNOWN);
        self.name_of_site.resize(catalog.sites.len(), 0);
        let mut numbers = section.sites.clone();
        renumber(&mut numbers, &self.of_site);
        section.names().for_each(|(row, _)| numbers[row] = UNKNOWN);
        for (number, &passes) in numbers.iter_mut().zip(passing.unwrap_or_default()) {
            *number = if passes { *number } else { UNSELECTED };
        }
        if let Some(groups) = groups {
            self.number_groups(catalog, section, groups, &mut numbers);
        }
        for (row, name) in section.names() {
            if numbers[row] == UNKNOWN {
                numbers[row] = self.number(0, name, None, section.sites[row]);
            }
        }
        const GROUP: usize = 256;
        for (first, group) in (0..).step_by(GROUP).zip(numbers.chunks_mut(GROUP)) {
            if !group.iter().fold(false, |any, &number| any | (number == UNKNOWN)) {
                continue;
            }
            for (row, number) in (first..).zip(group).filter(|it| *it.1 == UNKNOWN) {
                let site = section.sites[row];
                if self.of_site[site as usize] == UNKNOWN {
                    self.of_site[site as usize] = self.number(0, site_name(row), None, site);
                }
                *number = self.of_site[site as usize];
            }
        }
        numbers
    }

    /// Does what [`Rows::numbers_of`] does for the zones of a device, which share no row with the host's.
    pub(crate) fn numbers_on_device(
        &mut self,
        catalog: &Catalog,
        (section, device): (&Section, u32),
        passing: Option<&[bool]>,
        groups: Groups<'_>,
    ) -> Vec<u32> {
        // A kernel's name may have a thousand letters.
        let mut of_site = FxHashMap::default();
        let number = |row: usize| {
            let site = section.sites[row];
            let (name, site_name) = (section.name(row), &*catalog.sites[site as usize].name);
            match (name, groups.and_then(|(values, of_row)| values.get(of_row[row]))) {
                _ if passing.is_some_and(|passing| !passing[row]) => UNSELECTED,
                (None, None) => *of_site
                    .entry(site)
                    .or_insert_with(|| self.number(device, site_name, None, site)),
                (_, group) => self.number(device, name.unwrap_or(site_name), group.as_ref(), site),
            }
        };
        (0..section.rows()).map(number).collect()
    }

    /// The row of each table of folded calls. They have no fields, and so make a group of their own
    /// unless the key tells their place.
    pub(crate) fn numbers_of_folded(
        &mut self,
        catalog: &Catalog,
        section: &Section,
        passing: Option<&[bool]>,
        groups: Groups<'_>,
    ) -> Vec<u32> {
        let number = |row: usize| {
            let site = section.sites[row];
            let name = section.name(row).unwrap_or(&catalog.sites[site as usize].name);
            let group = groups.map(|(values, of_row)| {
                values.get(of_row[row]).unwrap_or(Field::Text(FOLDED_GROUP.into()))
            });
            match passing.is_none_or(|passing| passing[row]) {
                true => self.number(0, name, group.as_ref(), site),
                false => UNSELECTED,
            }
        };
        (0..section.rows()).map(number).collect()
    }

    pub(crate) fn merge<'a>(&mut self, rows: impl Iterator<Item = &'a Row>) {
        for row in rows {
            let group = row.group.as_deref().map(|group| Field::Text(group.into()));
            let number = self.number(row.process, &row.name, group.as_ref(), row.site);
            self.all[number as usize].merge(row);
        }
    }

    pub(crate) fn into_selected(mut self) -> Vec<Row> {
        self.all.swap_remove(UNSELECTED as usize);
        self.all.iter_mut().for_each(|row| row.durations.fill_histogram());
        self.all
    }
}

/// Replaces each number with its entry in `table`.
#[inline(never)]
fn renumber(numbers: &mut [u32], table: &[u32]) {
    // So short a loop runs at half the speed unless it is unrolled.
    let (groups, rest) = numbers.as_chunks_mut::<8>();
    groups.iter_mut().for_each(|group| group.iter_mut().for_each(|it| *it = table[*it as usize]));
    rest.iter_mut().for_each(|it| *it = table[*it as usize]);
}

/// The number that is written as `text`, and in no other way.
fn whole_number(text: &str) -> Option<i64> {
    let whole = text.parse().ok()?;
    (itoa::Buffer::new().format(whole) == text).then_some(whole)
}
