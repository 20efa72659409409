//! The zones of one thread that have a value, and which of them lies nearest around an event.

use tickscope_wire::columns::Section;

use super::values::NO_VALUE;
use crate::{Event, Nanos};

/// A start and a depth. Of two zones with one start, the outer comes first.
type Position = (Nanos, u16);

/// A zone that has a value.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(crate) struct Holder {
    pub start: Nanos,
    pub end: Nanos,
    pub depth: u16,
    pub value: u32,
    /// The nearest holder around this one.
    outer: u32,
}

impl Holder {
    pub(crate) fn of(zones: &Section, row: usize, value: u32) -> Holder {
        Holder {
            start: zones.starts[row],
            end: zones.ends[row],
            depth: zones.depths[row],
            value,
            outer: 0,
        }
    }

    pub(crate) fn of_zone(zone: &Event, value: u32) -> Holder {
        Holder { start: zone.start, end: zone.end(), depth: zone.depth, value, outer: 0 }
    }

    pub(crate) fn with(self, value: u32) -> Holder {
        Holder { value, ..self }
    }

    #[inline]
    fn position(&self) -> Position {
        (self.start, self.depth)
    }
}

pub(crate) struct Holders {
    /// In the order of their positions. The first lies around everything, and the last after everything.
    all: Vec<Holder>,
    /// The last position that was asked about, the number of holders that had begun there, and the innermost that
    /// was open. Events mostly come in order, so a search goes on from here.
    last: (Position, usize, usize),
}

impl Holders {
    /// Of several holders that are one zone, the first counts.
    pub(crate) fn new(mut all: Vec<Holder>) -> Holders {
        let edge = |start| Holder { start, end: Nanos::MAX, depth: 0, value: NO_VALUE, outer: 0 };
        all.sort_by_key(Holder::position);
        all.dedup_by_key(|holder| holder.position());
        all.insert(0, edge(Nanos::MIN));
        for at in 1..all.len() {
            let mut outer = at - 1;
            while all[outer].end < all[at].end {
                outer = all[outer].outer as usize;
            }
            all[at].outer = outer as u32;
        }
        all.push(edge(Nanos::MAX));
        all.shrink_to_fit();
        Holders { all, last: ((Nanos::MIN, 0), 1, 0) }
    }

    /// The value of the innermost holder that is open at `position`, and lasts until `reach`.
    #[inline(always)]
    pub(crate) fn value_at(&mut self, position: Position, reach: Nanos) -> u32 {
        let (all, (last, mut begun, mut open)) = (&self.all, self.last);
        if position < last || all[begun].position() <= position {
            begun = match position >= last && position < all[begun + 1].position() {
                true => begun + 1,
                false => all.partition_point(|holder| holder.position() <= position),
            };
            open = begun - 1;
        }
        while all[open].end <= position.0 {
            open = all[open].outer as usize;
        }
        self.last = (position, begun, open);
        // An imported zone may outlast one that it began in.
        while all[open].end < reach {
            open = all[open].outer as usize;
        }
        all[open].value
    }

    /// Writes the value of each zone into `column`, and `outside` for those that have none.
    pub(crate) fn fill(&mut self, zones: &Section, outside: u32, column: &mut [u32]) {
        let times = zones.starts.iter().zip(&zones.ends);
        for (cell, ((&start, &end), &depth)) in column.iter_mut().zip(times.zip(&zones.depths)) {
            let value = self.value_at((start, depth), end);
            *cell = if value == NO_VALUE { outside } else { value };
        }
    }
}
