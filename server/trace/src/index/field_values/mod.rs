//! The values of one field, and the zones and spans that hold them. `context` reads them from a trace.

mod holders;
mod values;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

pub(super) use self::holders::{Holder, Holders};
pub(crate) use self::values::{NO_VALUE, Values};
use crate::Window;
use crate::model::field::Field;

/// A process, and what tells a span from the others in it.
pub(super) type SpanKey = (u32, u64);

/// It is `None` for a key that no span and no message has.
pub(super) type Found = Option<Arc<Crossing>>;

#[derive(Default)]
pub(super) struct KnownCrossings(pub Mutex<VecDeque<(String, Found)>>);

/// The values of the spans and zones that cross from one slice into another.
#[derive(Default)]
pub(super) struct Crossing {
    pub values: Values,
    pub spans: FxHashMap<SpanKey, u32>,
    /// The zones that have their values from messages, each with its thread. A later one counts.
    pub zones: Vec<(u32, Holder)>,
}

impl Crossing {
    pub(super) fn span(&self, span: SpanKey) -> Option<Field<'_>> {
        self.values.get(*self.spans.get(&span)?)
    }

    pub(super) fn zones_in(&self, slice: Window) -> impl Iterator<Item = (u32, Holder, Field<'_>)> {
        let within = self
            .zones
            .iter()
            .filter(move |(_, zone)| zone.start < slice.to && zone.end > slice.from);
        within.filter_map(|&(thread, zone)| Some((thread, zone, self.values.get(zone.value)?)))
    }
}
