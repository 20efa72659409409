//! Folds events that lie close together into cells, each of which keeps what stands out.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tickscope_wire::LaneKey;
use tickscope_wire::columns::{EntryWriter, RowWriter, Section};
use tickscope_wire::extra::{self, TEXT_END, Value};

use super::runs::{ZoneRun, ZoneRuns};
use crate::{Event, Flags, Kind, Nanos, Window};

/// Events that are drawn in one row, and may be folded together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    /// The thread of the lane's events.
    pub thread: u32,
    /// The kind of the lane's events.
    pub kind: Kind,
    /// What tells the lane from others of its thread and kind: the depth of zones, or the site of
    /// plot samples, frames and spans. Otherwise zero.
    pub key: u32,
}

impl Lane {
    /// The lane of an event.
    pub fn of(event: &Event) -> Lane {
        let key = match event.kind.traits().lane {
            LaneKey::Depth => event.depth.into(),
            LaneKey::Site => event.site,
            LaneKey::None => 0,
        };
        Lane { thread: event.thread, kind: event.kind, key }
    }
}

/// One event, or several of one lane.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    /// The start of the cell's first event.
    pub start: Nanos,
    /// The end of the cell's last event.
    pub end: Nanos,
    /// The number of the cell's events.
    pub count: u64,
    /// The duration of the cell's longest event.
    pub longest: Nanos,
    /// The start of the longest event.
    pub longest_start: Nanos,
    /// The site of the longest event.
    pub site: u32,
    /// The flags of the longest event.
    pub flags: Flags,
    /// The longest event's run-time name, a plot's values, or the time within runs.
    pub detail: Detail,
}

/// What only some cells have.
#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    /// Nothing more.
    None,
    /// The longest event's run-time name.
    Name(Box<str>),
    /// The lowest, the highest and the last value of a plot.
    Values([f64; 3]),
    /// The time within a thread's runs on processors.
    Busy(Nanos),
}

impl Cell {
    /// The cell of one event, which may have a run-time name.
    #[inline(always)]
    pub(crate) fn of(event: &Event, name: Option<&str>) -> Cell {
        let detail = match (event.kind, name) {
            (Kind::Plot, _) => Detail::Values([event.plot_value(); 3]),
            (Kind::Running, _) => Detail::Busy(event.duration),
            (_, Some(name)) => Detail::Name(name[..name.floor_char_boundary(256)].into()),
            (_, None) => Detail::None,
        };
        let Event { start, duration: longest, site, flags, .. } = *event;
        Cell {
            start,
            end: event.end(),
            count: 1,
            longest,
            longest_start: start,
            site,
            flags,
            detail,
        }
    }

    #[inline]
    fn can_absorb(&self, other: &Cell, width: Nanos) -> bool {
        self.end.max(other.end) - self.start.min(other.start) <= width
    }

    #[inline]
    fn absorb(&mut self, mut other: Cell) {
        let (start, end) = (self.start.min(other.start), self.end.max(other.end));
        let count = self.count.saturating_add(other.count);
        if let (Detail::Busy(own), Detail::Busy(more)) = (&mut self.detail, &mut other.detail) {
            *own = own.saturating_add(*more);
            *more = *own;
        }
        if let (Detail::Values([low, high, last]), Detail::Values(new)) =
            (&mut self.detail, &other.detail)
        {
            (*low, *high) = (low.min(new[0]), high.max(new[1]));
            *last = if other.end >= self.end { new[2] } else { *last };
        } else if other.longest > self.longest {
            *self = other;
        }
        (self.start, self.end, self.count) = (start, end, count);
    }

    /// Appends cells of one thread and kind as rows. A row's value is the count, and fields with no
    /// key hold the rest.
    pub(crate) fn store(lanes: &[(Lane, Vec<Cell>)], rows: &mut RowWriter) {
        let mut keys = [None; 3];
        for (lane, cell) in
            lanes.iter().flat_map(|(lane, cells)| cells.iter().map(move |cell| (lane, cell)))
        {
            let (row, entries) = (rows.rows() as u32, &mut rows.entries);
            if let Detail::Name(name) = &cell.detail {
                let key = entries.key(&[extra::TAG_NAME]);
                entries.push_text(row, key, name.as_bytes());
            }
            let mut key = |tag: u8, entries: &mut EntryWriter| {
                *keys[usize::from(tag)].get_or_insert_with(|| entries.key(&[tag, TEXT_END]))
            };
            if let Detail::Values(values) = &cell.detail {
                let key = key(extra::TAG_FLOAT, entries);
                values.iter().for_each(|value| entries.push_number(row, key, value.to_bits()));
            }
            if let (Detail::Busy(busy), 2..) = (&cell.detail, cell.count) {
                let key = key(extra::TAG_FLOAT, entries);
                entries.push_number(row, key, (*busy as f64).to_bits());
            }
            if cell.count > 1 && cell.longest > 0 {
                let keys = [key(extra::TAG_UNSIGNED, entries), key(extra::TAG_SIGNED, entries)];
                entries.push_number(row, keys[0], cell.longest as u64);
                entries.push_number(row, keys[1], (cell.longest_start - cell.start) as u64);
            }
            let depth = if lane.kind.traits().lane == LaneKey::Depth { lane.key as u16 } else { 0 };
            let Cell { start, count: value, site, flags, .. } = *cell;
            let duration = cell.end - start;
            rows.push(
                &Event { start, duration, value, site, depth, flags, ..Event::default() },
                &[],
            );
        }
    }

    /// The inverse of [`Cell::store`]: a cell for each row.
    fn load(section: &Section) -> Vec<Cell> {
        let of_row = |row: Event| {
            let longest = if row.value > 1 { 0 } else { row.duration };
            Cell { count: row.value, longest, ..Cell::of(&row, None) }
        };
        let mut cells: Vec<_> = (0..section.rows()).map(|row| of_row(section.event(row))).collect();
        for (row, name) in section.names().filter(|_| section.kind != Kind::Plot) {
            cells[row].detail = Detail::Name(name.into());
        }
        section.fields("").for_each(|(row, value)| {
            let cell = &mut cells[row];
            let duration = cell.end - cell.start;
            match (value, &mut cell.detail) {
                (Value::Float(next), Detail::Values(values)) => {
                    (*values, cell.longest) = ([values[1], values[2], next], 0);
                }
                (Value::Float(stored), Detail::Busy(busy)) => {
                    *busy = (stored as Nanos).clamp(0, duration)
                }
                (Value::Unsigned(longest), _) => {
                    cell.longest = longest.min(duration as u64) as Nanos
                }
                (Value::Signed(offset), _) => {
                    cell.longest_start = cell.start + offset.clamp(0, duration - cell.longest);
                }
                _ => {}
            }
        });
        cells
    }
}

/// Folds events into cells, lane by lane. A cell that holds several events is never longer than
/// `width`.
#[derive(Clone, Default)]
pub(crate) struct LaneCells {
    pub width: Nanos,
    /// The lanes of zones, by thread and depth.
    zones: FxHashMap<u32, Vec<Vec<Cell>>>,
    others: FxHashMap<Lane, Vec<Cell>>,
    pub size: Size,
    runs: ZoneRuns,
}

/// How many lanes and cells a [`LaneCells`] holds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub lanes: usize,
    pub cells: usize,
}

impl Size {
    /// Adds a cell to a lane, and counts it unless the last one absorbs it.
    #[inline(always)]
    fn add(&mut self, cells: &mut Vec<Cell>, cell: Cell, width: Nanos) {
        if let Some(last) = cells.last_mut().filter(|last| last.can_absorb(&cell, width)) {
            return last.absorb(cell);
        }
        (self.lanes, self.cells) = (self.lanes + usize::from(cells.is_empty()), self.cells + 1);
        cells.push(cell);
    }
}

#[inline]
fn lane_at(depths: &mut Vec<Vec<Cell>>, depth: usize) -> &mut Vec<Cell> {
    if depths.len() <= depth {
        depths.resize_with(depth + 1, Vec::new);
    }
    &mut depths[depth]
}

impl LaneCells {
    pub(crate) fn new(width: Nanos) -> LaneCells {
        LaneCells { width, ..LaneCells::default() }
    }

    /// Adds some rows of a section.
    pub(crate) fn add_rows(&mut self, section: &Section, rows: Range<usize>) {
        // The timeline shows where folded zones were, and their tables have no place there.
        if section.kind == Kind::FoldedCalls {
            return;
        }
        let has_names = section.has_names();
        let name = |row: usize| if has_names { section.name(row) } else { None };
        if section.kind.traits().lane != LaneKey::Depth {
            for (row, event) in rows.map(|row| (row, section.event(row))) {
                self.add(Lane::of(&event), Cell::of(&event, name(row)));
            }
            return;
        }
        let depths = self.zones.entry(section.thread).or_default();
        for run in self.runs.gather(section, rows, self.width) {
            let ZoneRun { start, end, count, .. } = *run;
            let longest = section.event(run.longest_row());
            let cell = Cell { start, end, count, ..Cell::of(&longest, name(run.longest_row())) };
            self.size.add(lane_at(depths, longest.depth.into()), cell, self.width);
        }
    }

    /// Adds those cells of a node's section that lie in a window.
    pub(crate) fn add_stored(&mut self, section: &Section, window: Window) {
        let (mut cells, mut first) = (Cell::load(section).into_iter(), 0);
        let lane = |row: usize| Lane::of(&section.event(row));
        while first < section.rows() {
            let own = lane(first);
            let end =
                (first..section.rows()).find(|&row| lane(row) != own).unwrap_or(section.rows());
            let (width, size, kept) = self.lane(own);
            for (row, cell) in (first..end).zip(&mut cells) {
                // A cell's last instant lies at its very end.
                if window.holds(&section.event(row)) || cell.count > 1 && cell.end == window.from {
                    size.add(kept, cell, width);
                }
            }
            first = end;
        }
    }

    #[inline]
    pub(crate) fn add(&mut self, lane: Lane, cell: Cell) {
        let (width, size, cells) = self.lane(lane);
        size.add(cells, cell, width);
    }

    #[inline]
    fn lane(&mut self, lane: Lane) -> (Nanos, &mut Size, &mut Vec<Cell>) {
        let cells = match lane.kind.traits().lane {
            LaneKey::Depth => {
                lane_at(self.zones.entry(lane.thread).or_default(), lane.key as usize)
            }
            _ => self.others.entry(lane).or_default(),
        };
        (self.width, &mut self.size, cells)
    }

    /// Adds the lanes that another [`LaneCells`] held.
    pub(crate) fn add_lanes(&mut self, lanes: Vec<(Lane, Vec<Cell>)>) {
        for (lane, added) in lanes {
            let (width, size, cells) = self.lane(lane);
            for cell in added {
                size.add(cells, cell, width);
            }
        }
    }

    /// Puts each lane in time order, and folds it again at a width that is no smaller.
    pub(crate) fn refold(&mut self, width: Nanos) {
        (self.width, self.size.cells) = (width, 0);
        for cells in self.zones.values_mut().flatten().chain(self.others.values_mut()) {
            cells.sort_by_key(|cell| cell.start);
            cells.dedup_by(|next, kept| {
                let is_absorbed = kept.can_absorb(next, width);
                if is_absorbed {
                    kept.absorb(next.clone());
                }
                is_absorbed
            });
            self.size.cells += cells.len();
        }
    }

    pub(crate) fn shrink_to_fit(&mut self) {
        self.zones
            .values_mut()
            .flatten()
            .chain(self.others.values_mut())
            .for_each(Vec::shrink_to_fit);
        self.runs = ZoneRuns::default();
    }

    /// The lanes, in order.
    pub(crate) fn into_lanes(self) -> Vec<(Lane, Vec<Cell>)> {
        let zones = self.zones.into_iter().flat_map(|(thread, depths)| {
            (0..).map(move |key| Lane { thread, kind: Kind::Zone, key }).zip(depths)
        });
        let mut lanes: Vec<_> =
            zones.chain(self.others).filter(|(_, cells)| !cells.is_empty()).collect();
        lanes.sort_by_key(|(lane, _)| *lane);
        lanes
    }
}
