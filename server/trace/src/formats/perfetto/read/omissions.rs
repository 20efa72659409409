//! Counts what an import leaves out, for its warnings.

use std::collections::BTreeMap;

use crate::formats::perfetto::schema::packet;
use crate::formats::perfetto::wire::Malformed;

/// Past this many kinds of packet, the others are counted together.
const MAX_KINDS: usize = 32;

/// A way in which a trace is incomplete.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Dropped,
    NoState,
    NoTime,
    UnrelatedClock,
    NoInternedEntry,
    NoCounter,
    NoType,
    Profile,
    TypedArguments,
    NoPacket,
}

impl Loss {
    fn words(self) -> &'static str {
        match self {
            Loss::Dropped => "places at which the recording lost packets",
            Loss::NoState => "events that are left out, since they depend on packets that are gone",
            Loss::NoTime => "events that are left out, since their time is missing or out of range",
            Loss::UnrelatedClock => {
                "events that keep their own time, since no snapshot ties their clock to the others"
            }
            Loss::NoInternedEntry => "events that lack a name or a text, since it is not interned",
            Loss::NoCounter => "values that are left out, since their counter is not described",
            Loss::NoType => {
                "track events that are left out, since they are states or of an unknown type"
            }
            Loss::Profile => "`ProfileChunk` events that are damaged or lack their `Profile`",
            Loss::NoPacket => "fields of the file that are left out, since they are no packets",
            Loss::TypedArguments => "events whose typed arguments are left out",
        }
    }
}

#[derive(Default)]
pub(super) struct Omissions {
    /// The packets that are left out, by the number of the field that holds their data. Zero stands
    /// for the kinds past the limit.
    packets: BTreeMap<u32, u64>,
    losses: BTreeMap<Loss, u64>,
    /// The number of packets that were skipped alone, and the offset and the fault of the first.
    damaged: Option<(u64, u64, Malformed)>,
}

impl Omissions {
    pub(super) fn add(&mut self, loss: Loss, count: u64) {
        if count > 0 {
            *self.losses.entry(loss).or_default() += count;
        }
    }

    pub(super) fn add_packet(&mut self, field: u32) {
        let has_room = self.packets.len() < MAX_KINDS || self.packets.contains_key(&field);
        *self.packets.entry(if has_room { field } else { 0 }).or_default() += 1;
    }

    pub(super) fn add_damaged(&mut self, at: u64, cause: Malformed) {
        self.damaged.get_or_insert((0, at, cause)).0 += 1;
    }

    pub(super) fn warnings(&self) -> impl Iterator<Item = String> {
        let kinds = self.packets.iter().map(|(&field, count)| {
            match packet::NAMES.iter().find(|(known, _)| *known == field) {
                Some((_, name)) => format!("{count} {name}"),
                None if field == 0 => format!("{count} of other kinds"),
                None => format!("{count} with field {field}"),
            }
        });
        let kinds = kinds.collect::<Vec<_>>().join(", ");
        let packets = (!kinds.is_empty())
            .then(|| format!("packets that tickscope does not model are left out: {kinds}"));
        let damaged = self.damaged.map(|(count, at, cause)| {
            format!("damaged packets are left out: {count} of them, the first at byte {at}, where {cause}")
        });
        let losses = self.losses.iter().map(|(loss, count)| format!("{}: {count}", loss.words()));
        damaged.into_iter().chain(packets).chain(losses)
    }
}
