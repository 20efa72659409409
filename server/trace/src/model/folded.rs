//! Reads the events that stand for folded zones.

use tickscope_wire::extra::{self, Value};
use tickscope_wire::folded::ZONES_FIELD;

use crate::{Event, Nanos, Window};

/// The part of a [`Kind::Folded`](crate::Kind::Folded) event that lies in a window.
#[derive(Clone, Copy)]
pub(crate) struct FoldedPart {
    /// The time within its zones, and their number.
    pub busy: Nanos,
    pub zones: u64,
}

impl FoldedPart {
    pub(crate) fn of(event: &Event, extra: &[u8], window: Window) -> FoldedPart {
        let zones = match extra::field(extra, ZONES_FIELD) {
            Some(Value::Unsigned(zones)) => zones.min(u32::MAX.into()),
            _ => 0,
        };
        FoldedPart { busy: FoldedPart::busy(event, window), zones: window.share(event, zones) }
    }

    pub(crate) fn busy(event: &Event, window: Window) -> Nanos {
        window.share(event, event.value.min(Event::MAX_TIME as u64)) as Nanos
    }
}
