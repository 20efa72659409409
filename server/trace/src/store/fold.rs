//! Folds events that lie close together into cells, each of which keeps what stands out.

use rustc_hash::FxHashMap;
use tickscope_wire::extra::{self, Entry, Value};

use crate::{Batch, Event, Flags, Kind, Nanos};

/// Events that are drawn in one row, and may be folded together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    /// Their thread.
    pub thread: u32,
    /// Their kind.
    pub kind: Kind,
    /// The depth of zones. The site of plot samples, frames and lifetimes. Otherwise zero.
    pub key: u32,
}

impl Lane {
    /// The lane of an event.
    pub fn of(event: &Event) -> Lane {
        let key = match event.kind {
            Kind::ZONE => event.depth.into(),
            Kind::PLOT | Kind::FRAME | Kind::LIFETIME | super::FRAME_TIME => event.site,
            _ => 0,
        };
        Lane { thread: event.thread, kind: event.kind, key }
    }
}

/// One event, or several of one lane.
#[derive(Clone, Debug, PartialEq)]
pub struct Cell {
    /// The start of the first.
    pub start: Nanos,
    /// The end of the last.
    pub end: Nanos,
    /// How many there are.
    pub count: u64,
    /// The duration of the longest. The next four fields describe that one too.
    pub longest: Nanos,
    /// Its start.
    pub longest_start: Nanos,
    /// Its site.
    pub site: u32,
    /// Its flags.
    pub flags: Flags,
    /// What few cells have.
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
}

impl Cell {
    /// The cell of one event.
    #[inline]
    pub fn of(event: &Event, extra: &[u8]) -> Cell {
        let detail = match (event.kind, extra::name(extra)) {
            (Kind::PLOT, _) => Detail::Values([event.plot_value(); 3]),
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
    fn absorb(&mut self, other: Cell) {
        let (start, end) = (self.start.min(other.start), self.end.max(other.end));
        let count = self.count.saturating_add(other.count);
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

    /// Appends the cell as a row: its value is the count, and its extra bytes hold the rest.
    pub(super) fn store(&self, lane: Lane, batch: &mut Batch) {
        let mut bytes = Vec::new();
        match &self.detail {
            Detail::None => {}
            Detail::Name(name) => Entry::Name(name).write(&mut bytes),
            Detail::Values(values) => values
                .iter()
                .for_each(|&value| Entry::Field("", Value::Float(value)).write(&mut bytes)),
        }
        if self.count > 1 && self.longest > 0 {
            for number in [self.longest, self.longest_start - self.start] {
                Entry::Field("", Value::Signed(number)).write(&mut bytes);
            }
        }
        let Lane { thread, kind, key } = lane;
        let depth = if kind == Kind::ZONE { key as u16 } else { 0 };
        let Cell { start, count: value, site, flags, .. } = *self;
        let duration = self.end - start;
        batch.push(
            Event { start, duration, value, site, thread, depth, kind, flags, ..Event::default() },
            &bytes,
        );
    }

    /// The inverse of [`Cell::store`].
    pub(super) fn load(row: &Event, extra: &[u8]) -> Cell {
        let mut cell = Cell { count: row.value, ..Cell::of(row, extra) };
        let mut values = extra::entries(extra).filter_map(|entry| match entry {
            Entry::Field(_, value) => Some(value),
            _ => None,
        });
        match [values.next(), values.next(), values.next()] {
            [Some(Value::Float(low)), Some(Value::Float(high)), Some(Value::Float(last))] => {
                (cell.detail, cell.longest) = (Detail::Values([low, high, last]), 0);
            }
            [Some(Value::Signed(longest)), Some(Value::Signed(offset)), _] => {
                cell.longest = longest.clamp(0, row.duration);
                cell.longest_start += offset.clamp(0, row.duration - cell.longest);
            }
            _ if cell.count > 1 => cell.longest = 0,
            _ => {}
        }
        cell
    }
}

/// Cells by lane. One that holds several events is never longer than the width.
#[derive(Clone, Default)]
pub(super) struct Folder {
    pub width: Nanos,
    /// The lanes of zones, by thread and depth.
    zones: FxHashMap<u32, Vec<Vec<Cell>>>,
    others: FxHashMap<Lane, Vec<Cell>>,
    pub lanes: usize,
    pub cells: usize,
}

impl Folder {
    pub fn new(width: Nanos) -> Folder {
        Folder { width, ..Folder::default() }
    }

    /// Adds events of one thread and kind.
    pub fn add_section(&mut self, section: &[Event], batch: &Batch) {
        let mut rest = section;
        while let Some(first) = rest.split_off_first() {
            self.add(Lane::of(first), Cell::of(first, batch.extra(first)));
            if first.kind == Kind::ZONE
                && let Some(depths) = self.zones.get_mut(&first.thread)
            {
                rest = &rest[absorb_short_zones(depths, rest, self.width)..];
            }
        }
    }

    #[inline]
    pub fn add(&mut self, lane: Lane, cell: Cell) {
        let cells = if lane.kind == Kind::ZONE {
            let depths = self.zones.entry(lane.thread).or_default();
            if depths.len() <= lane.key as usize {
                depths.resize_with(lane.key as usize + 1, Vec::new);
            }
            &mut depths[lane.key as usize]
        } else {
            self.others.entry(lane).or_default()
        };
        if let Some(last) = cells.last_mut().filter(|last| last.can_absorb(&cell, self.width)) {
            return last.absorb(cell);
        }
        (self.lanes, self.cells) = (self.lanes + usize::from(cells.is_empty()), self.cells + 1);
        cells.push(cell);
    }

    /// Adds what another folder held.
    pub fn add_lanes(&mut self, lanes: Vec<(Lane, Vec<Cell>)>) {
        for (lane, cells) in lanes {
            cells.into_iter().for_each(|cell| self.add(lane, cell));
        }
    }

    /// Puts each lane in time order, and folds it again at a width that is no smaller.
    pub fn refold(&mut self, width: Nanos) {
        (self.width, self.cells) = (width, 0);
        for cells in self.zones.values_mut().flatten().chain(self.others.values_mut()) {
            cells.sort_by_key(|cell| cell.start);
            cells.dedup_by(|next, kept| {
                let is_absorbed = kept.can_absorb(next, width);
                if is_absorbed {
                    kept.absorb(next.clone());
                }
                is_absorbed
            });
            self.cells += cells.len();
        }
    }

    /// The lanes, in order.
    pub fn into_lanes(self) -> Vec<(Lane, Vec<Cell>)> {
        let zones = self.zones.into_iter().flat_map(|(thread, depths)| {
            (0..).map(move |key| Lane { thread, kind: Kind::ZONE, key }).zip(depths)
        });
        let mut lanes: Vec<_> =
            zones.chain(self.others).filter(|(_, cells)| !cells.is_empty()).collect();
        lanes.sort_by_key(|(lane, _)| *lane);
        lanes
    }
}

/// Counts the leading zones into the last cells of their depths, as long as they change nothing
/// else there, and returns how many they are. Most zones of a dense trace pass through here alone.
#[inline]
fn absorb_short_zones(depths: &mut [Vec<Cell>], zones: &[Event], width: Nanos) -> usize {
    let mut rest = zones;
    while let Some(first) = rest.first()
        && let Some(cell) =
            depths.get_mut(usize::from(first.depth)).and_then(|cells| cells.last_mut())
    {
        let (limit, longest, mut end) = (cell.start.saturating_add(width), cell.longest, cell.end);
        let fits = |zone: &&Event| {
            let fits = zone.depth == first.depth
                && zone.start >= end
                && zone.duration <= longest
                && zone.end() <= limit;
            end = if fits { zone.end() } else { end };
            fits
        };
        let count = rest.iter().take_while(fits).count();
        if count == 0 {
            break;
        }
        (cell.end, cell.count, rest) = (end, cell.count + count as u64, &rest[count..]);
    }
    zones.len() - rest.len()
}
